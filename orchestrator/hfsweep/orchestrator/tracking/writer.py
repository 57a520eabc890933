"""Brings MLflow's runs into line with the store. Doing it twice changes nothing."""

import time
from contextlib import suppress
from functools import partial

from mlflow.entities import Metric

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.spec.manifest import ArmEntry, Manifest, Target
from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.store.trials import Curves, State, TrialRecord
from hfsweep.orchestrator.tracking import experiment
from hfsweep.orchestrator.tracking.experiment import Experiment, Run, allowed
from hfsweep.orchestrator.tracking.winner import save_artifacts

MAX_NOTE = 4900  # characters; MLflow refuses a tag of over 5,000
SUMMARY = "summary"


class Writer:
    def __init__(self, manifest: Manifest, store: Store, uri: str) -> None:
        self._manifest, self._store = manifest, store
        self.experiment = Experiment(manifest.name, store, uri)
        for key in self.experiment.runs.keys() - {SUMMARY, *manifest.trials}:
            self.experiment.supersede(key, experiment.OTHER_SPEC)

    def write_trial(self, trial_id: str, live: bool) -> None:
        """`live` says that the driver is still working on the sweep."""
        record = self._store.trial(trial_id)
        if not record.has_description():
            return
        recipe_id, seed = self._manifest.trials[trial_id]
        arms, recipe = self._manifest.arms_of[recipe_id], self._manifest.recipes[recipe_id]
        state, tags = record.state(recipe.target), _labels(arms)
        with suppress(Damaged, FileNotFoundError):  # it is written once a run has repaired it
            training = _training(record, state)
            run = self._run(trial_id, _name(arms[0], seed), training)
            curves_until = record.curves_step()
            scored = [(request.step, request.evaluation, request.key) for request in state.scored]
            content = digest([tags, curves_until, scored, state.status, len(state.unscorable)])
            if run.content != content:
                metrics = (
                    _curve_points(record.curves(), run) if curves_until > run.curves_until else []
                )
                metrics += _new_scores(record, state, recipe.target, run)
                run.curves_until, run.training = max(run.curves_until, curves_until), training
                tags |= {
                    "status": state.status,
                    "reason": record.failure(state)[:1000] if state.status == "failed" else "",
                    experiment.CURVES: str(run.curves_until),
                    experiment.SCORES: run.scores[:5000],
                    experiment.TRAINING: training,
                }
                settings = {} if run.content else recipe.parameters | {"seed": seed}
                self.experiment.log(run, content, metrics, settings, tags)
            unsettled = "RUNNING" if live else "KILLED"
            status = {"done": "FINISHED", "failed": "FAILED"}.get(state.status, unsettled)
            self.experiment.set_status(run, status)

    def _run(self, trial_id: str, name: str, training: str) -> Run:
        """A run's curves and scores are those of one training, so another gets a new run."""
        run = self.experiment.run(trial_id, name)
        if (run.training or run.scores) and run.training != training:
            self.experiment.supersede(trial_id, experiment.TRAINED_AGAIN)
            return self.experiment.run(trial_id, name)
        return run

    def write_summary(self, report: Report) -> None:
        run = self.experiment.run(SUMMARY, "Summary: table and figures")
        if run.content != report.content:
            self.experiment.attach(run, report.save_to)
            fits = len(report.markdown) < MAX_NOTE
            note = report.markdown if fits else "See table.md among the artifacts."
            self.experiment.describe(note)
            self.experiment.log(run, report.content, [], {}, {experiment.NOTE: note})
        self.experiment.set_status(run, "FINISHED")

    def write_winners(self, report: Report) -> None:
        cells: dict[str, list[Key]] = {}
        for key, winner in report.winners.items():
            cells.setdefault(winner.trial_id, []).append(key)
        for trial_id, run in self.experiment.runs.items() if cells else ():
            won = cells.get(trial_id, [])
            if won and not run.wins:
                self.experiment.attach(run, partial(save_artifacts, report.winners[won[0]]))
            self.experiment.set_wins(run, "; ".join(" ".join(key) for key in won))


def _training(record: TrialRecord, state: State) -> str:
    return str(record.outcome().get("finished", "")) if state.status in ("trained", "done") else ""


def _labels(arms: list[ArmEntry]) -> dict[str, str]:
    tags = {
        label: ", ".join(dict.fromkeys(getattr(arm, label) for arm in arms))
        for label in ("dataset", "correlation", "method")
    }
    return tags | {f"method.{allowed(arm.method)}": arm.method for arm in arms}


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
