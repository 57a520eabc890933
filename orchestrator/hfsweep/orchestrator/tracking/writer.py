"""Brings MLflow's runs into line with the store. Doing it twice changes nothing."""

import math
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from mlflow.entities import Metric

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.report.best_trial import readable
from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.report.formats import markdown
from hfsweep.orchestrator.report.results import CELL
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables import cell_id
from hfsweep.orchestrator.spec.manifest import ArmEntry, Manifest, Target
from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.store.trials import Curves, State, TrialRecord
from hfsweep.orchestrator.tracking import experiment
from hfsweep.orchestrator.tracking.experiment import Experiment, Run, allowed
from hfsweep.orchestrator.tracking.winner import save_artifacts, save_model

MAX_NOTE = 6000  # characters, which leaves a user room in MLflow's 8,000
SUMMARY, LINKED_TABLES = "summary", "summary.md"


class Writer:
    """A trial has a run for each cell that it serves, so that a filter by method finds it. The
    first of them has its loss curves."""

    def __init__(self, manifest: Manifest, store: Store, uri: str) -> None:
        self._manifest, self._store = manifest, store
        self.experiment = Experiment(manifest.name, store, uri)
        wanted = {key for trial_id in manifest.trials for key in self._arms(trial_id)}
        for key in self.experiment.runs.keys() - {SUMMARY, *wanted}:
            self.experiment.supersede(key, experiment.OTHER_SPEC)

    def _arms(self, trial_id: str) -> dict[str, ArmEntry]:
        """By their run's key."""
        first, *others = self._manifest.arms_served_by(trial_id)
        return {trial_id: first} | {f"{trial_id} {digest(arm.cell, 8)}": arm for arm in others}

    def write_trial(self, trial_id: str, live: bool) -> None:
        """`live` says that the driver is still working on the sweep."""
        record = self._store.trial(trial_id)
        if not record.has_description():
            return
        state = record.state(self._manifest.targets[trial_id])
        with suppress(Damaged, FileNotFoundError):  # it is written once a run has repaired it
            for key, arm in self._arms(trial_id).items():
                self._write_run(key, arm, record, state, live)

    def _write_run(
        self, key: str, arm: ArmEntry, record: TrialRecord, state: State, live: bool
    ) -> None:
        recipe, seed = self._manifest.recipes[arm.recipe], self._manifest.trials[record.id][1]
        outcome = record.outcome() if state.status in ("trained", "done") else {}
        training, duration = str(outcome.get("finished", "")), _duration(outcome, recipe.target)
        labels = dict(zip(CELL, arm.cell, strict=True)) | {"status": state.status}
        labels |= {"role": "tuning"} if self._manifest.is_tuning_seed(seed, arm) else {}
        if key == record.id:
            methods = (each.method for each in self._manifest.arms_served_by(record.id))
            labels |= {f"method.{allowed(method)}": method for method in methods}
        else:
            curves = f"{self.experiment.page}/runs/{self.experiment.runs[record.id].id}"
            labels[experiment.NOTE] = (
                f"This trial serves several cells. [Its first run]({curves}) has the loss curves."
            )
        is_new = key not in self.experiment.runs
        started = round(1000 * outcome["finished"]) - duration if duration and training else None
        run = self._run(key, _name(arm, seed), training, started, labels)
        curves_until = record.curves_step() if key == record.id else 0
        scored = [(request.step, request.evaluation, request.key) for request in state.scored]
        content = digest([labels, curves_until, scored, len(state.unscorable)])
        if run.content != content:
            metrics = _curve_points(record.curves(), run) if curves_until > run.curves_until else []
            metrics += _new_scores(record, state, recipe.target, run)
            run.curves_until, run.training = max(run.curves_until, curves_until), training
            labels.pop(experiment.NOTE, None)  # from here on it is the user's
            tags = ({} if is_new and not run.content else labels) | {
                "reason": record.failure(state)[:1000] if state.status == "failed" else "",
                experiment.CURVES: str(run.curves_until),
                experiment.SCORES: run.scores[:5000],
                experiment.TRAINING: training,
            }
            settings = {} if run.content else recipe.parameters | {"seed": seed}
            self.experiment.log(
                run, content, metrics, {k: v for k, v in settings.items() if v is not None}, tags
            )
        unsettled = "RUNNING" if live else "KILLED"
        status = {"done": "FINISHED", "failed": "FAILED"}.get(state.status, unsettled)
        self.experiment.set_status(
            run, status, run.started + duration if duration and status != "RUNNING" else None
        )

    def _run(
        self, key: str, name: str, training: str, started: int | None, tags: dict[str, str]
    ) -> Run:
        """A run's curves and scores are those of one training, so another gets a new run."""
        run = self.experiment.run(key, name, started, tags)
        if (run.training or run.scores) and run.training != training:
            self.experiment.supersede(key, experiment.TRAINED_AGAIN)
            return self.experiment.run(key, name, started, tags)
        return run

    def _winning_key(self, cell: Key, trial_id: str) -> str:
        return next(key for key, arm in self._arms(trial_id).items() if arm.cell == cell)

    def write_summary(self, report: Report) -> None:
        run, links = self.experiment.newest(SUMMARY, "Summary: table and figures"), {}
        for cell, winner in report.winners.items():
            if found := self.experiment.runs.get(self._winning_key(cell, winner.trial_id)):
                links[cell_id(*cell)] = f"{self.experiment.page}/runs/{found.id}"
        summary = report.summary
        if run.content != (content := digest([report.content, links])):
            whole = markdown(summary.tables, summary.notes, links)

            def save(folder: Path) -> None:
                report.save_to(folder)
                (folder / LINKED_TABLES).write_text(whole, "utf-8")

            self.experiment.attach(run, save)
            self.experiment.describe(run, self._note(run, summary, links))
            self.experiment.log(run, content, [], {}, {})
        self.experiment.set_status(run, "FINISHED")

    def _note(self, run: Run, summary: Summary, links: dict[str, str]) -> str:
        """As many whole tables as fit."""
        files = f"{self.experiment.page}/runs/{run.id}/artifacts"
        head = (
            f"[All tables]({files}/{LINKED_TABLES}), where each number leads to its best run, "
            f"and [the report]({files}/report.html).\n\n"
        )
        tables = summary.sections[0].tables if summary.sections else []
        notes = (
            head + markdown(tables[:count], summary.notes, links)
            for count in range(len(tables), 0, -1)
        )
        return next((note for note in notes if len(note) <= MAX_NOTE), head)

    def write_winners(self, report: Report) -> None:
        cells = {
            self._winning_key(cell, best.trial_id): cell for cell, best in report.winners.items()
        }
        for key, run in self.experiment.runs.items() if cells else ():
            wins = " ".join(cells.get(key, ()))
            best = report.winners[cells[key]] if wins else None
            is_due = best and best.has_decoder and not self.experiment.has_model(run)
            if best and is_due and readable({cells[key]: best}):
                self.experiment.attach(run, partial(save_artifacts, best))
                self.experiment.log_model(run, wins, partial(save_model, best, signed=True))
            self.experiment.set_wins(run, wins)


def _duration(outcome: dict[str, Any], target: Target) -> int:
    """In milliseconds. The steps before a resumption count at the speed of those after it."""
    share = 1 - outcome.get("from_step", 0) / max(target.steps, 1)
    return math.ceil(1000 * float(outcome.get("seconds", 0)) / (share or 1))


def _name(arm: ArmEntry, seed: int) -> str:
    parts = arm.method, arm.configuration, arm.dataset, arm.correlation
    return " ".join([*filter(None, parts), f"seed={seed}"])


def _new_scores(record: TrialRecord, state: State, target: Target, run: Run) -> list[Metric]:
    """Stamped with the time now, so that after a change of settings MLflow shows the new value."""
    first, now = target.requests[0].evaluation, time.time_ns() // 10**6
    shown, marks, metrics = run.scores.split(), [], []
    for request in state.scored:
        prefix = "" if request.evaluation == first else f"on {request.evaluation}/"
        marks.append(digest([prefix, request.step, request.key], 8))
        if marks[-1] not in shown:
            scores = record.score(request)["scores"]
            metrics += [
                Metric(allowed(prefix + k), v, now, request.step) for k, v in scores.items()
            ]
    run.scores = " ".join(marks)
    return metrics


def _curve_points(curves: Curves, run: Run) -> list[Metric]:
    # A fixed time stamp lets MLflow recognise a point that it already has.
    steps = curves.pop("step")
    return [
        Metric(f"loss/{allowed(name)}", value, run.started, int(step))
        for name, values in curves.items()
        for step, value in zip(steps, values, strict=True)
        if step > run.curves_until
    ]
