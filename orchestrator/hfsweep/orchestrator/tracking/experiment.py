"""A sweep's MLflow experiment: one run for each key, and what each was last told."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mlflow.entities import LoggedModelOutput, LoggedModelStatus, Metric, Param, RunTag, ViewType

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import connect, is_server

TRIAL, KEY, WINS, NOTE = "trial_id", "hfsweep.key", "winner", "mlflow.note.content"
CONTENT, CURVES, SCORES = "hfsweep.content", "hfsweep.curves_until", "hfsweep.scores"
TRAINING, SUPERSEDED, OUR_NOTE = (
    "hfsweep.training",
    "superseded",
    "mlflow.hfsweep.note",
)  # the UI hides it
MAX_TAG = 8000  # characters
MAX_NAME = 250  # of a run or a key; PostgreSQL refuses more
OTHER_SPEC, TRAINED_AGAIN = "by another spec", "by a new training"
NEWER_SUMMARY = "by a newer summary"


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
    ended: int | None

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
            info.end_time,
        )


class Experiment:
    """After any error, make a new one: the server may have done what it never confirmed."""

    def __init__(self, name: str, store: Store, uri: str) -> None:
        self._client = connect(uri, store)
        self._id = self._open(name, None if is_server(uri) else store.mlflow_artifacts)
        self.runs: dict[str, Run] = {}
        self._superseded: dict[str, Run] = {}
        for run in _all_runs(self._client, self._id):
            tags = run.data.tags
            key = tags.get(KEY) or tags.get(TRIAL)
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

    @property
    def page(self) -> str:
        """Its address within MLflow's UI."""
        return f"#/experiments/{self._id}"

    def describe(self, summary: Run, markdown: str) -> None:
        """Of the experiment and its summary. What a user wrote around our text, or over it, stays."""
        own, of_run = (
            self._client.get_experiment(self._id).tags,
            self._client.get_run(summary.id).data.tags,
        )
        # The first release kept no copy of its text, but wrote the same to both.
        looks_ours = [
            note
            for tags in (own, of_run)
            if re.search(r"over seeds \(n=|^See table.md", note := tags.get(NOTE, ""))
        ]
        for tags, put in (
            (own, partial(self._client.set_experiment_tag, self._id)),
            (of_run, partial(self._client.set_tag, summary.id)),
        ):
            note = tags.get(NOTE, "").replace("\r\n", "\n")
            earlier = tags.get(OUR_NOTE, min(looks_ours, key=len, default="")).strip()
            if not note.strip():
                note = markdown
            elif earlier and earlier in note:
                note = note.replace(earlier, markdown.strip())
            else:
                continue
            if len(note) <= MAX_TAG:
                put(NOTE, note)
                put(OUR_NOTE, markdown)

    def run(
        self, key: str, name: str, started: int | None = None, tags: Mapping[str, str] = {}
    ) -> Run:
        """`started` and `tags` are for a new one."""
        if key not in self.runs and key in self._superseded:
            self.runs[key] = self._superseded.pop(key)
            self._client.restore_run(self.runs[key].id)
            self._client.delete_tag(self.runs[key].id, SUPERSEDED)
        if key not in self.runs:
            trial_id, _, cell = key.partition(" ")
            own = {TRIAL: trial_id} | ({KEY: key} if cell else {})
            self.runs[key] = Run.of(
                self._client.create_run(self._id, started, {**tags, **own}, _shortened(name))
            )
        return self.runs[key]

    def newest(self, key: str, name: str) -> Run:
        """MLflow lists runs by their start, which cannot be changed. So this one is made anew, with
        its description, if another has started since."""
        run = self.run(key, name)
        latest = max(other.started for other in self.runs.values())
        if run.started >= latest:
            return run
        tags = self._client.get_run(run.id).data.tags
        kept = {
            k: v
            for k, v in tags.items()
            if k in (NOTE, OUR_NOTE) or not k.startswith(("mlflow.", "hfsweep."))
        }
        self.supersede(key, NEWER_SUMMARY)
        return self.run(key, name, max(latest + 1, time.time_ns() // 10**6), kept)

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

    @cached_property
    def _models(self) -> dict[str, Any]:
        """The winners' logged models, by their run's id."""
        search = partial(self._client.search_logged_models, [self._id])
        return {model.source_run_id: model for model in _pages(search) if WINS in model.tags}

    def has_model(self, run: Run) -> bool:
        return run.id in self._models and self._models[run.id].status == LoggedModelStatus.READY

    def log_model(self, run: Run, wins: str, write: Callable[[Path], None]) -> None:
        """For the Models page, with the run's settings and scores."""
        self._drop_model(run)  # one that was cut short
        data = self._client.get_run(run.id).data
        tags = {WINS: wins, TRIAL: data.tags[TRIAL]}
        safe = re.sub(r"[/:.%\"']", "_", wins)
        model = self._client.create_logged_model(self._id, safe, run.id, tags, data.params)
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "model"))
            self._client.log_model_artifacts(model.model_id, str(Path(folder, "model")))
        self._client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)])
        # At the time and step that the run has them, they add no point to its history.
        last = [
            max(self._client.get_metric_history(run.id, key), key=lambda m: (m.step, m.timestamp))
            for key in data.metrics
            if not key.startswith("loss/")
        ]
        scores = [
            Metric(m.key, m.value, m.timestamp, m.step, model_id=model.model_id) for m in last
        ]
        self._client.log_batch(run.id, scores)
        self._models[run.id] = self._client.finalize_logged_model(model.model_id, "READY")

    def _drop_model(self, run: Run) -> None:
        """Its files stay with the run. One that a user has registered only loses its tag."""
        if model := self._models.pop(run.id, None):
            if "mlflow.modelVersions" in model.tags:
                self._client.delete_logged_model_tag(model.model_id, WINS)
            else:
                self._client.delete_logged_model(model.model_id)

    def set_wins(self, run: Run, wins: str) -> None:
        if wins and wins != run.wins:
            self._client.set_tag(run.id, WINS, wins)
        elif run.wins and not wins:
            self._drop_model(run)
            self._client.delete_tag(run.id, WINS)
        run.wins = wins

    def set_status(self, run: Run, status: str, ended: int | None = None) -> None:
        if run.status == status and ended in (None, run.ended):
            return
        if status == "RUNNING":
            self._client.update_run(run.id, status)
        else:
            self._client.set_terminated(run.id, status, ended)
        run.status, run.ended = status, ended

    def close_open_runs(self) -> None:
        for run in self.runs.values():
            if run.status == "RUNNING":
                self.set_status(run, "KILLED")


def _all_runs(client: Any, experiment_id: str) -> Iterator[Any]:
    return _pages(partial(client.search_runs, [experiment_id], run_view_type=ViewType.ALL))


def _pages(search: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


def remove_experiment(name: str, store: Store, uri: str) -> None:
    """With its artifacts in the store. It is renamed, as a deleted experiment keeps its name taken."""
    client = connect(uri, store)
    if (found := client.get_experiment_by_name(name)) is None:
        return
    if found.artifact_location == store.mlflow_artifacts and not store.remote:
        root = Path(unquote(store.mlflow_artifacts.removeprefix("file://")))
        for run in _all_runs(client, found.experiment_id):
            shutil.rmtree(root / run.info.run_id, ignore_errors=True)
            for output in run.outputs.model_outputs if run.outputs else ():
                shutil.rmtree(root / "models" / output.model_id, ignore_errors=True)
        with suppress(OSError):
            (root / "models").rmdir()
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    client.rename_experiment(found.experiment_id, f"{name} (removed, {found.experiment_id})")
    client.delete_experiment(found.experiment_id)


def allowed(name: str) -> str:
    """MLflow takes few characters in a key, and refuses one that looks like an odd path."""
    parts = re.sub(r"[^\w\-. /]", "_", name).split("/")
    return _shortened("/".join(part.strip(".") or "_" for part in parts))


def _shortened(name: str) -> str:
    """A hash takes the middle's place, so names stay apart and keep their seed or score at the end."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 60]}_{digest(name, 8)}_{name[-50:]}"


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
