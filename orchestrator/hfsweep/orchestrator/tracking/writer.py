"""Brings MLflow's runs into line with the store. Doing it twice changes nothing."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from mlflow.entities import Metric

from hfsweep.core.hashing import digest
from hfsweep.metrics.base import named_apart
from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.report.figures.winners import BestTrial, readable
from hfsweep.orchestrator.report.statistics.results import CELL, training_seconds
from hfsweep.orchestrator.report.tables.layout import cell_id
from hfsweep.orchestrator.spec.plan import Cell, Target
from hfsweep.orchestrator.store.choices import Arm, Sweep
from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.store.trials import Curves, State, TrialRecord
from hfsweep.orchestrator.tracking import experiment, tags
from hfsweep.orchestrator.tracking.experiment import Experiment, Run, allowed
from hfsweep.orchestrator.tracking.summary_run import SummaryRun
from hfsweep.orchestrator.tracking.winner import save_artifacts, save_model


class Writer:
    """A trial has a run for each cell that it serves, so that a filter by method finds it. The
    first of them has its loss curves."""

    def __init__(self, sweep: Sweep, store: Store, uri: str) -> None:
        self.sweep, self._store = sweep, store
        self.experiment = Experiment(sweep.name, store, uri)
        self.summary = SummaryRun(self.experiment)

    def _arms(self, trial_id: str) -> dict[str, Arm]:
        """By their run's key. A run stays with the cell that it was made for, whatever is added."""
        arms = [use.arm for use in self.sweep.trials[trial_id]]
        keys = {f"{trial_id} {digest(arm.cell, 8)}": arm for arm in arms}
        known = self.experiment.known
        if run := known(trial_id):
            first = next((key for key, arm in keys.items() if arm.cell == run.cell), None)
        else:
            first = next((key for key in keys if not known(key)), None)
        return {trial_id: keys.pop(first), **keys} if first else keys

    def retire_unused(self) -> int:
        """Gives the number of runs that an edit has made stale. One that only a change of choice
        has left unused stays, with its note and its model."""
        sweep, runs = self.sweep, self.experiment.runs
        wanted = {key for trial_id in sweep.trials for key in self._arms(trial_id)}
        stale = []
        for key in runs.keys() - {tags.SUMMARY, *wanted}:
            trial_id = key.partition(" ")[0]
            is_held = trial_id in sweep.former or trial_id in sweep.trials
            if is_held and runs[key].cell in sweep.choice_of:
                self.experiment.set_aside(runs[key])
            else:
                stale.append(key)
        self.experiment.supersede(stale, experiment.OTHER_SPEC)
        return len(stale)

    def write_trial(self, trial_id: str, live: bool) -> None:
        """`live` says that the driver is still working on the sweep."""
        record = self._store.trial(trial_id)
        if not record.has_description():
            return
        state = record.state(self.sweep.targets[trial_id])
        with suppress(Damaged, FileNotFoundError):  # it is written once a run has repaired it
            for key, arm in self._arms(trial_id).items():
                self._write_run(key, arm, record, state, live)

    def write_curves(self, trial_id: str, curves: Curves) -> None:
        """Of a trial in training, which are ahead of those that it has stored."""
        if not (run := self.experiment.runs.get(trial_id)) or run.status != "RUNNING":
            self.write_trial(trial_id, live=True)
            run = self.experiment.runs.get(trial_id)
        if run and run.content and not run.training and (points := _curve_points(curves, run)):
            run.curves_until = int(curves["step"][-1])
            self.experiment.log(run, run.content, points, {}, {tags.CURVES: str(run.curves_until)})

    def _write_run(self, key: str, arm: Arm, record: TrialRecord, state: State, live: bool) -> None:
        uses, target = self.sweep.trials[record.id], self.sweep.targets[record.id]
        seed, has_curves = uses[0].seed, key == record.id or record.id not in self.experiment.runs
        outcome = record.outcome() if state.status in ("trained", "done") else {}
        training = str(outcome.get("finished", ""))
        duration = math.ceil(1000 * training_seconds(outcome, target.steps))
        labels = dict(zip(CELL, arm.cell, strict=True)) | {"status": state.status}
        labels[tags.ROLE] = "tuning" if arm.is_tuning(seed) else "shown"
        if has_curves:
            methods = (use.arm.cell.method for use in uses)
            labels |= {f"method.{allowed(method)}": method for method in methods}
        else:
            curves = f"{self.experiment.page}/runs/{self.experiment.runs[record.id].id}"
            labels[tags.NOTE] = (
                f"This trial is in several table cells. [Its first run]({curves}) has the "
                "loss curves."
            )
        is_new = key not in self.experiment.runs
        started = round(1000 * outcome["finished"]) - duration if duration and training else None
        run = self._run(key, _name(arm, seed), training, started, labels)
        curves_until = record.curves_step() if has_curves else 0
        scored = [(request.step, request.evaluation, request.key) for request in state.scored]
        content = digest([labels, curves_until, scored, len(state.unscorable)])
        reason = record.failure(state)[:1000] if state.status == "failed" else ""
        if run.content != content:
            metrics = _curve_points(record.curves(), run) if curves_until > run.curves_until else []
            metrics += _new_scores(record, state, target, run)
            run.curves_until, run.training = max(run.curves_until, curves_until), training
            labels.pop(tags.NOTE, None)  # from here on it is the user's
            written = ({} if is_new and not run.content else labels) | {
                "reason": reason,
                tags.CURVES: str(run.curves_until),
                tags.SCORES: run.scores[:5000],
                tags.TRAINING: training,
            }
            settings = {} if run.content else arm.candidate.parameters | {"seed": seed}
            self.experiment.log(
                run, content, metrics, {k: v for k, v in settings.items() if v is not None}, written
            )
        self.experiment.explain(
            run, f"**This trial failed.**\n\n```\n{reason}\n```" if reason else ""
        )
        unsettled = "RUNNING" if live else "KILLED"
        status = {"done": "FINISHED", "failed": "FAILED"}.get(state.status, unsettled)
        self.experiment.set_status(
            run, status, run.started + duration if duration and status != "RUNNING" else None
        )

    def _run(
        self, key: str, name: str, training: str, started: int | None, labels: dict[str, str]
    ) -> Run:
        """A run's curves and scores are those of one training, so another gets a new run."""
        run = self.experiment.run(key, name, started, labels)
        if (run.training or run.scores) and run.training != training:
            self.experiment.supersede([key], experiment.TRAINED_AGAIN)
            return self.experiment.run(key, name, started, labels)
        return run

    def _winning_key(self, cell: Cell, trial_id: str) -> str:
        return next(key for key, arm in self._arms(trial_id).items() if arm.cell == cell)

    def links(self, winners: Mapping[Cell, BestTrial]) -> dict[str, str]:
        """By a cell's id: the address of its best run."""
        runs, page = self.experiment.runs, self.experiment.page
        keys = {cell: self._winning_key(cell, best.trial_id) for cell, best in winners.items()}
        return {
            cell_id(*cell): f"{page}/runs/{runs[k].id}" for cell, k in keys.items() if k in runs
        }

    def write_winners(self, report: Report) -> None:
        cells = {
            self._winning_key(cell, best.trial_id): cell for cell, best in report.winners.items()
        }
        for key, run in self.experiment.runs.items() if cells else ():
            wins = " ".join(cells.get(key, ()))
            best = report.winners[cells[key]] if wins else None
            is_due = best and best.has_decoder and not self.experiment.has_model(run)
            if best and is_due and readable({cells[key]: best}):
                if not run.wins:  # or it has them, and a registered model may load from there
                    self.experiment.attach(run, partial(save_artifacts, best))
                self.experiment.log_model(run, wins, partial(save_model, best, signed=True))
            self.experiment.set_wins(run, wins)


def _name(arm: Arm, seed: int) -> str:
    parts = arm.cell.method, arm.candidate.label, arm.cell.dataset, arm.cell.correlation
    return " ".join([*filter(None, parts), f"seed={seed}"])


def _new_scores(record: TrialRecord, state: State, target: Target, run: Run) -> list[Metric]:
    """Stamped with the time now, so that after a change of settings MLflow shows the new value."""
    first, now = target.requests[0].evaluation, time.time_ns() // 10**6
    shown, marks, metrics, owners = run.scores.split(), [], [], dict[str, str]()
    for request in state.scored:
        prefix = "" if request.evaluation == first else f"on {request.evaluation}/"
        marks.append(digest([prefix, request.step, request.key], 8))
        scores = named_apart(request.metric, record.score(request)["scores"], owners)
        if marks[-1] not in shown:
            metrics += [
                Metric(allowed(prefix + k), v, now, request.step) for k, v in scores.items()
            ]
    run.scores = " ".join(marks)
    return metrics


def _curve_points(curves: Curves, run: Run) -> list[Metric]:
    # A fixed time stamp lets MLflow recognise a point that it already has.
    return [
        Metric(f"loss/{allowed(name)}", value, run.started, int(step))
        for name, values in curves.items()
        for step, value in zip(curves["step"], values, strict=True)
        if name != "step" and step > run.curves_until
    ]
