"""Brings MLflow's runs into line with the store. Doing it twice changes nothing."""

import time
from functools import partial

from mlflow.entities import Metric

from hfsweep.datasets.component import digest
from hfsweep.orchestrator.plan import State, state_of
from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.spec.sweep import Sweep, parameters
from hfsweep.orchestrator.store import store as layout
from hfsweep.orchestrator.store.store import Folder, Store
from hfsweep.orchestrator.tracking.experiment import CURVES, NOTE, SCORES, Experiment, Run, allowed
from hfsweep.orchestrator.tracking.winner import save_artifacts
from hfsweep.trainer import Trial

MAX_NOTE = 4900  # characters; MLflow refuses a tag of over 5,000


class Writer:
    def __init__(self, sweep: Sweep, store: Store, uri: str) -> None:
        self._sweep, self._store = sweep, store
        self.experiment = Experiment(sweep.name, store, uri)

    def write_trial(self, trial_id: str, live: bool) -> None:
        """`live` says that the driver is still working on the sweep."""
        trial, folder = self._sweep.trials[trial_id], self._store.trial(trial_id)
        names = folder.names()
        if layout.TRIAL not in names:
            return None
        state, tags = state_of(self._sweep, trial, names), self._labels(trial)
        curves = layout.steps_of("curves", names)[-1:]
        scored = [(request.step, request.evaluation, request.key) for request in state.scored]
        content = digest([tags, curves, scored, state.status, len(state.unscorable)])
        run = self.experiment.run(trial_id, self._name(trial))
        if run.content != content:
            metrics = []
            if curves and curves[0] > run.curves_until:
                try:
                    metrics += _curve_points(folder.read_json(layout.curves_file(curves[0])), run)
                except FileNotFoundError:  # the worker has just replaced it
                    return self.write_trial(trial_id, live)
            metrics += self._new_scores(folder, state, trial, run)
            settings = {} if run.content else parameters(trial.recipe) | {"seed": trial.seed}
            reason = folder.read_json(layout.FAILED)["reason"] if state.status == "failed" else ""
            run.curves_until = max([run.curves_until, *curves])
            tags |= {"status": state.status, "reason": reason[:1000], CURVES: str(run.curves_until)}
            self.experiment.log(run, content, metrics, settings, tags | {SCORES: run.scores[:5000]})
        unsettled = "RUNNING" if live else "KILLED"
        status = {"done": "FINISHED", "failed": "FAILED"}.get(state.status, unsettled)
        return self.experiment.set_status(run, status)

    def write_summary(self, report: Report) -> None:
        run = self.experiment.run("summary", "Summary: table and figures")
        if run.content != report.content:
            self.experiment.attach(run, report.save_to)
            fits = len(report.markdown) < MAX_NOTE
            note = report.markdown if fits else "See table.md among the artifacts."
            self.experiment.describe(note)
            self.experiment.log(run, report.content, [], {}, {NOTE: note})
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

    def _labels(self, trial: Trial) -> dict[str, str]:
        arms = self._sweep.arms_of[trial.recipe.id]
        tags = {
            label: ", ".join(dict.fromkeys(getattr(arm, label) for arm in arms))
            for label in ("dataset", "correlation", "method")
        }
        return tags | {f"method.{allowed(arm.method)}": arm.method for arm in arms}

    def _name(self, trial: Trial) -> str:
        arm = self._sweep.arms_of[trial.recipe.id][0]
        parts = arm.method, self._sweep.varied(arm), arm.dataset, arm.correlation
        return " ".join([*filter(None, parts), f"seed={trial.seed}"])

    def _new_scores(self, folder: Folder, state: State, trial: Trial, run: Run) -> list[Metric]:
        """Stamped with the time now, so that after a change of settings MLflow shows the new value."""
        first, now = self._sweep.requests[trial.recipe.id][0].evaluation, time.time_ns() // 10**6
        shown, marks, metrics = run.scores.split(), [], []
        for request in state.scored:
            prefix = "" if request.evaluation == first else f"on {request.evaluation}/"
            marks.append(digest([prefix, request.step, request.key], 8))
            if marks[-1] not in shown:
                scores = folder.read_json(layout.score_file(request.step, request.key))["scores"]
                metrics += [
                    Metric(allowed(prefix + k), v, now, request.step) for k, v in scores.items()
                ]
        run.scores = " ".join(marks)
        return metrics


def _curve_points(curves: dict[str, list[float]], run: Run) -> list[Metric]:
    # A fixed time stamp lets MLflow recognise a point that it already has.
    steps = curves.pop("step")
    return [
        Metric(f"loss/{allowed(name)}", value, run.started, int(step))
        for name, values in curves.items()
        for step, value in zip(steps, values, strict=True)
        if step > run.curves_until
    ]
