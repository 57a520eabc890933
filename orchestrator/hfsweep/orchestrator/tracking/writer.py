"""Brings MLflow's runs into line with the store. Doing it twice changes nothing."""

import re
import tempfile
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from hfsweep.datasets.component import digest
from hfsweep.orchestrator.plan import State, state_of
from hfsweep.orchestrator.report.build import Report
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.spec.sweep import Sweep, parameters
from hfsweep.orchestrator.store import store as layout
from hfsweep.orchestrator.store.store import Folder, Store
from hfsweep.orchestrator.tracking.server import artifact_root, connect, is_server
from hfsweep.orchestrator.tracking.winner import save_artifacts
from hfsweep.trainer import Trial

KEY, CONTENT, CURVES = "trial_id", "hfsweep.content", "hfsweep.curves_until"
SUMMARY, WINS, SCORES = "summary", "winner", "hfsweep.scores"


@dataclass(slots=True)
class Run:
    id: str
    started: int
    status: str
    content: str = ""  # a hash of what was last written whole
    curves_until: int = 0
    scores: str = ""  # a short hash of each score file that it shows
    wins: str = ""  # the cells in which it is the best trial


class Writer:
    """After any error, make a new one: the server may have done what it never confirmed."""

    def __init__(self, sweep: Sweep, store: Store, uri: str) -> None:
        self._sweep, self._store = sweep, store
        self._client = connect(uri, store)
        self.experiment = self._open_experiment(None if is_server(uri) else artifact_root(store))
        self._runs: dict[str, Run] = {}
        page: Any = None
        while page is None or page.token:
            page = self._client.search_runs([self.experiment], page_token=page and page.token)
            for run in page:
                tags, info = run.data.tags, run.info
                if tags.get(KEY) in self._runs:
                    self._client.delete_run(info.run_id)
                elif KEY in tags:
                    content, until = tags.get(CONTENT, ""), int(tags.get(CURVES, 0))
                    self._runs[tags[KEY]] = Run(
                        info.run_id,
                        info.start_time,
                        info.status,
                        content,
                        until,
                        tags.get(SCORES, ""),
                        tags.get(WINS, ""),
                    )

    def _open_experiment(self, artifacts: str | None) -> str:
        found = self._client.get_experiment_by_name(self._sweep.name)
        if found is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # opens on the runs
            return self._client.create_experiment(self._sweep.name, artifacts, kind)
        if found.lifecycle_stage == "deleted":  # its name cannot be used again
            self._client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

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
        run = self._run(trial_id, self._name(trial))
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
            self._log(run, content, metrics, settings, tags | {SCORES: run.scores[:5000]})
        unsettled = "RUNNING" if live else "KILLED"
        return self._set_status(
            run, {"done": "FINISHED", "failed": "FAILED"}.get(state.status, unsettled)
        )

    def write_summary(self, report: Report) -> None:
        run = self._run(SUMMARY, "Summary: table and figures")
        if run.content != report.content:
            with tempfile.TemporaryDirectory() as folder:
                report.save_to(Path(folder))
                self._client.log_artifacts(run.id, folder)
            note = (
                report.markdown
                if len(report.markdown) < 4900
                else "See table.md among the artifacts."
            )
            self._client.set_experiment_tag(self.experiment, "mlflow.note.content", note)
            self._log(run, report.content, [], {}, {"mlflow.note.content": note})
        self._set_status(run, "FINISHED")

    def write_winners(self, report: Report) -> None:
        cells: dict[str, list[Key]] = {}
        for key, winner in report.winners.items():
            cells.setdefault(winner.trial_id, []).append(key)
        for trial_id, run in self._runs.items() if cells else ():
            wins = "; ".join(" ".join(key) for key in cells.get(trial_id, ()))
            if wins and not run.wins:
                with tempfile.TemporaryDirectory() as folder:
                    save_artifacts(report.winners[cells[trial_id][0]], Path(folder))
                    self._client.log_artifacts(run.id, folder)
            if wins != run.wins:
                self._client.set_tag(run.id, WINS, wins) if wins else self._client.delete_tag(
                    run.id, WINS
                )
                run.wins = wins

    def close_open_runs(self) -> None:
        for run in self._runs.values():
            if run.status == "RUNNING":
                self._set_status(run, "KILLED")

    def _run(self, key: str, name: str) -> Run:
        if key not in self._runs:
            info = self._client.create_run(self.experiment, tags={KEY: key}, run_name=name).info
            self._runs[key] = Run(info.run_id, info.start_time, info.status)
        return self._runs[key]

    def _log(
        self,
        run: Run,
        content: str,
        metrics: list[Metric],
        settings: dict[str, Any],
        tags: dict[str, str],
    ) -> None:
        points = iter(metrics)
        while len(batch := list(islice(points, 800))) == 800:  # a request holds 1,000 items
            self._client.log_batch(run.id, batch)
        params = [Param(_allowed(key), _text(value)) for key, value in settings.items()]
        last = [RunTag(key, value) for key, value in (tags | {CONTENT: content}).items()]
        self._client.log_batch(run.id, batch, params, last)
        run.content = content

    def _set_status(self, run: Run, status: str) -> None:
        if run.status != status:
            if status == "RUNNING":
                self._client.update_run(run.id, status)
            else:
                self._client.set_terminated(run.id, status)
            run.status = status

    def _labels(self, trial: Trial) -> dict[str, str]:
        arms = self._sweep.arms_of[trial.recipe.id]
        tags = {
            label: ", ".join(dict.fromkeys(getattr(arm, label) for arm in arms))
            for label in ("dataset", "correlation", "method")
        }
        return tags | {f"method.{_allowed(arm.method)}": arm.method for arm in arms}

    def _name(self, trial: Trial) -> str:
        arm = self._sweep.arms_of[trial.recipe.id][0]
        return " ".join(
            filter(
                None,
                [
                    arm.method,
                    self._sweep.varied(arm),
                    arm.dataset,
                    arm.correlation,
                    f"seed={trial.seed}",
                ],
            )
        )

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
                    Metric(_allowed(prefix + k), v, now, request.step) for k, v in scores.items()
                ]
        run.scores = " ".join(marks)
        return metrics


def _curve_points(curves: dict[str, list[float]], run: Run) -> list[Metric]:
    # A fixed time stamp lets MLflow recognise a point that it already has.
    steps = curves.pop("step")
    return [
        Metric(f"loss/{_allowed(name)}", value, run.started, int(step))
        for name, values in curves.items()
        for step, value in zip(steps, values, strict=True)
        if step > run.curves_until
    ]


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _allowed(name: str) -> str:
    """MLflow takes few characters in a key, and refuses one that looks like an odd path."""
    return "/".join(part.strip(".") or "_" for part in re.sub(r"[^\w\-. /]", "_", name).split("/"))
