"""A sweep's MLflow experiment: one run for each key, and what each was last told."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mlflow.entities import Metric, Param, RunTag, ViewType

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import connect, is_server

KEY, WINS, NOTE = "trial_id", "winner", "mlflow.note.content"
CONTENT, CURVES, SCORES = "hfsweep.content", "hfsweep.curves_until", "hfsweep.scores"
TRAINING, SUPERSEDED = "hfsweep.training", "superseded"
OTHER_SPEC, TRAINED_AGAIN = "by another spec", "by a new training"


@dataclass(slots=True)
class Run:
    id: str
    started: int
    status: str
    content: str  # a hash of what was last written whole
    curves_until: int
    scores: str  # a short hash of each score file that it shows
    wins: str  # the cells in which it is the best trial
    training: str  # tells one training of its trial from another

    @classmethod
    def of(cls, run: Any) -> "Run":
        info, tags = run.info, run.data.tags
        written = tags.get(CONTENT, ""), int(tags.get(CURVES, 0)), tags.get(SCORES, "")
        return cls(
            info.run_id,
            info.start_time,
            info.status,
            *written,
            tags.get(WINS, ""),
            tags.get(TRAINING, ""),
        )


class Experiment:
    """After any error, make a new one: the server may have done what it never confirmed."""

    def __init__(self, name: str, store: Store, uri: str) -> None:
        self._client = connect(uri, store)
        self._id = self._open(name, None if is_server(uri) else store.mlflow_artifacts)
        self.runs: dict[str, Run] = {}
        self._superseded: dict[str, Run] = {}
        for run in _all_runs(self._client, self._id):
            key, tags = run.data.tags.get(KEY), run.data.tags
            if key and run.info.lifecycle_stage == "deleted":
                if tags.get(SUPERSEDED) == OTHER_SPEC:
                    self._superseded[key] = Run.of(run)
            elif key in self.runs:
                self._client.delete_run(run.info.run_id)
            elif key:
                self.runs[key] = Run.of(run)

    def _open(self, name: str, artifacts: str | None) -> str:
        found = self._client.get_experiment_by_name(name)
        if found is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}  # opens on the runs
            return self._client.create_experiment(name, artifacts, kind)
        if found.lifecycle_stage == "deleted":  # its name cannot be used again
            self._client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def describe(self, markdown: str) -> None:
        self._client.set_experiment_tag(self._id, NOTE, markdown)

    def run(self, key: str, name: str) -> Run:
        if key not in self.runs and key in self._superseded:
            self.runs[key] = self._superseded.pop(key)
            self._client.restore_run(self.runs[key].id)
            self._client.delete_tag(self.runs[key].id, SUPERSEDED)
        if key not in self.runs:
            created = self._client.create_run(self._id, tags={KEY: key}, run_name=name)
            self.runs[key] = Run.of(created)
        return self.runs[key]

    def supersede(self, key: str, why: str) -> None:
        """The run stays, among MLflow's deleted ones, and comes back if its trial does."""
        run = self.runs.pop(key)
        self.set_wins(run, "")
        self.set_status(run, "KILLED" if run.status == "RUNNING" else run.status)
        self._client.set_tag(run.id, SUPERSEDED, why)
        self._client.delete_run(run.id)
        if why == OTHER_SPEC:
            self._superseded[key] = run

    def log(
        self,
        run: Run,
        content: str,
        metrics: list[Metric],
        settings: dict[str, Any],
        tags: dict[str, str],
    ) -> None:
        """`content` goes last, so a run that has it has the rest."""
        points = iter(metrics)
        while len(batch := list(islice(points, 800))) == 800:  # a request holds 1,000 items
            self._client.log_batch(run.id, batch)
        params = [Param(allowed(key), _text(value)) for key, value in settings.items()]
        last = [RunTag(key, value) for key, value in (tags | {CONTENT: content}).items()]
        self._client.log_batch(run.id, batch, params, last)
        run.content = content

    def attach(self, run: Run, write: Callable[[Path], None]) -> None:
        """The files that `write` puts in a folder become the run's artifacts."""
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            self._client.log_artifacts(run.id, folder)

    def set_wins(self, run: Run, wins: str) -> None:
        if wins and wins != run.wins:
            self._client.set_tag(run.id, WINS, wins)
        elif run.wins and not wins:
            self._client.delete_tag(run.id, WINS)
        run.wins = wins

    def set_status(self, run: Run, status: str) -> None:
        if run.status == status:
            return
        if status == "RUNNING":
            self._client.update_run(run.id, status)
        else:
            self._client.set_terminated(run.id, status)
        run.status = status

    def close_open_runs(self) -> None:
        for run in self.runs.values():
            if run.status == "RUNNING":
                self.set_status(run, "KILLED")


def _all_runs(client: Any, experiment_id: str) -> Iterator[Any]:
    page = client.search_runs([experiment_id], run_view_type=ViewType.ALL)
    yield from page
    while page.token:
        page = client.search_runs(
            [experiment_id], run_view_type=ViewType.ALL, page_token=page.token
        )
        yield from page


def remove_experiment(name: str, store: Store, uri: str) -> None:
    """With its artifacts in the store. It is renamed, as a deleted experiment keeps its name taken."""
    client = connect(uri, store)
    if (found := client.get_experiment_by_name(name)) is None:
        return
    if found.artifact_location == store.mlflow_artifacts and not store.remote:
        root = Path(unquote(store.mlflow_artifacts.removeprefix("file://")))
        for run in _all_runs(client, found.experiment_id):
            shutil.rmtree(root / run.info.run_id, ignore_errors=True)
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    client.rename_experiment(found.experiment_id, f"{name} (removed, {found.experiment_id})")
    client.delete_experiment(found.experiment_id)


def allowed(name: str) -> str:
    """MLflow takes few characters in a key, and refuses one that looks like an odd path."""
    return "/".join(part.strip(".") or "_" for part in re.sub(r"[^\w\-. /]", "_", name).split("/"))


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
