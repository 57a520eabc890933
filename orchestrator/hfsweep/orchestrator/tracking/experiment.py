"""A sweep's MLflow experiment: one run for each key, and what each was last told."""

import re
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from mlflow.entities import LoggedModelOutput, LoggedModelStatus, Metric, Param, RunTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.spec.plan import Cell
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.sweeps import usual_report_files
from hfsweep.orchestrator.tracking.ownership import is_active, is_winners_model, users_text
from hfsweep.orchestrator.tracking.server import is_server, owner_of
from hfsweep.orchestrator.tracking.tags import (
    CONTENT,
    CURVES,
    FORMER,
    KEY,
    NOTE,
    OUR_FILES,
    OUR_NOTE,
    ROLE,
    SCORES,
    STORE,
    SUMMARY,
    SUPERSEDED,
    SWEEP_OF,
    TRAINING,
    TRIAL,
    WINS,
    WON,
)

MAX_NAME = 250  # of a run or a key; PostgreSQL refuses more
OTHER_SPEC, TRAINED_AGAIN = "by another spec", "by a new training"
NEWER_SUMMARY = "by a newer summary"
PROGRESS = re.compile(r"(\*\*\w+\*\*( at [^U]+UTC)?: )?[\d,]+/[\d,]+ done, [^.\n]+\.")
FOOT = "_hfsweep rewrites this text. Keep your notes in the experiment's description._"
PINNED = 4_102_444_800_000  # the year 2100, in milliseconds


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
    cell: tuple[str, ...]
    said: str  # what we last put in its description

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
            tuple(tags.get(name, "") for name in Cell._fields),
            tags.get(OUR_NOTE, ""),
        )


class Experiment:
    """After any error, make a new one: the server may have done what it never confirmed."""

    def __init__(self, name: str, store: Store, uri: str) -> None:
        self._owner = owner_of(name, store, uri)
        self._client, self._uri = self._owner.client, uri
        found = self._owner.experiment() or self._create(
            None if is_server(uri) else store.mlflow_artifacts
        )
        self._id = str(found.experiment_id)
        ours, others = self._owner.runs(found)
        self._mark(found, ours)
        # Earlier releases let two stores write into one experiment.
        self._is_shared = any(is_active(run.info) and CONTENT in run.data.tags for run in others)
        self.runs: dict[str, Run] = {}
        self._superseded: dict[str, Run] = {}
        renamed = store.renamed()
        for run in ours:
            tags = run.data.tags
            key = self._with_current_id(run, renamed)
            if tags.get(SUPERSEDED) == OTHER_SPEC:
                self._superseded[key] = Run.of(run)
            elif SUPERSEDED in tags or not is_active(run.info):
                continue
            elif key in self.runs:
                self._retire([Run.of(run)], "by its duplicate")
            else:
                self.runs[key] = Run.of(run)

    def _with_current_id(self, run: Any, renamed: Mapping[str, str]) -> str:
        """Its key. A run stays with its trial when a migration gives that another id."""
        tags = {name: run.data.tags[name] for name in (KEY, TRIAL) if name in run.data.tags}
        if (former := tags.get(TRIAL, "")) in renamed:
            tags = {name: value.replace(former, renamed[former]) for name, value in tags.items()}
            for name, value in tags.items() if is_active(run.info) else ():
                self._client.set_tag(run.info.run_id, name, value)
        return str(tags.get(KEY) or tags.get(TRIAL))

    def _create(self, artifacts: str | None) -> Any:
        """Under the sweep's name if that is free, and otherwise with the store's id after it."""
        owner = self._owner
        suffixed = (f"{owner.name} ({owner.id[:8]}{'+' * count})" for count in range(100))
        for name in (owner.name, *suffixed):
            if not (taken := self._client.get_experiment_by_name(name)):
                break
            is_ours = taken.tags.get(STORE) in owner.ids or owner.made_before_marks(taken)
            if is_ours and not is_active(taken):  # a user has deleted it
                owner.release(taken)
                break
        tags = {STORE: owner.id, SWEEP_OF(owner.id): owner.name, OUR_NOTE: ""}
        tags["mlflow.experimentKind"] = "custom_model_development"  # opens on the runs
        return self._client.get_experiment(self._client.create_experiment(name, artifacts, tags))

    def _mark(self, experiment: Any, ours: list[Any]) -> None:
        """What an earlier release wrote. The summary is known only by the others, so it goes first."""
        owner = self._owner
        if SWEEP_OF(owner.id) not in experiment.tags:
            self._client.set_experiment_tag(self._id, SWEEP_OF(owner.id), owner.name)
        unmarked = [run for run in ours if is_active(run.info) and STORE not in run.data.tags]
        for run in sorted(unmarked, key=lambda run: run.data.tags.get(TRIAL) != SUMMARY):
            self._client.set_tag(run.info.run_id, STORE, owner.id)

    @property
    def page(self) -> str:
        """Its address within MLflow's UI."""
        return f"#/experiments/{self._id}"

    def describe(self, summary: Run, text: str) -> None:
        """The summary's description is ours alone, and the experiment's is the user's.

        What a user saves in ours moves to a run of their own, which is never changed.
        """
        own = self._client.get_experiment(self._id).tags
        of_run = self._client.get_run(summary.id).data.tags
        if typed := PROGRESS.sub("", users_text(of_run, own)).replace(FOOT, "").strip():
            name = time.strftime("Your note of %Y-%m-%d %H:%M UTC", time.gmtime())
            kept = self._client.create_run(self._id, PINNED - 1, {NOTE: typed}, name)
            self._client.set_terminated(kept.info.run_id, end_time=PINNED - 1)
        # Earlier releases wrote their table there too, and it would go stale.
        if own.get(NOTE) and own.get(OUR_NOTE) != "" and not self._is_shared:
            if (theirs := users_text(own, of_run)) != own[NOTE].strip():
                self._client.set_experiment_tag(self._id, NOTE, theirs)
            self._client.set_experiment_tag(self._id, OUR_NOTE, "")
        text = f"{text.rstrip()}\n\n{FOOT}"
        self._set_description(summary, text, text)

    def explain(self, run: Run, text: str) -> None:
        """In a trial's description, unless the user has written there."""
        if text != run.said:
            theirs = users_text({OUR_NOTE: ""} | self._client.get_run(run.id).data.tags)
            self._set_description(run, theirs or text, text)

    def _set_description(self, run: Run, shown: str, ours: str) -> None:
        self._client.log_batch(run.id, tags=[RunTag(NOTE, shown), RunTag(OUR_NOTE, ours)])
        run.said = ours

    def run(
        self, key: str, name: str, started: int | None = None, tags: Mapping[str, str] = {}
    ) -> Run:
        """`started` and `tags` are for a new one."""
        if key not in self.runs and key in self._superseded:
            self.runs[key] = self._superseded.pop(key)
            if not is_active(self._client.get_run(self.runs[key].id).info):
                self._client.restore_run(self.runs[key].id)
            self._client.set_tag(self.runs[key].id, STORE, self._owner.id)
            self._client.delete_tag(self.runs[key].id, SUPERSEDED)
        if key not in self.runs:
            trial_id, _, cell = key.partition(" ")
            own = {TRIAL: trial_id, STORE: self._owner.id} | ({KEY: key} if cell else {})
            self.runs[key] = Run.of(
                self._client.create_run(self._id, started, {**tags, **own}, _shortened(name))
            )
        return self.runs[key]

    def known(self, key: str) -> Run | None:
        return self.runs.get(key) or self._superseded.get(key)

    def set_aside(self, run: Run) -> None:
        """It is written again if its trial comes back."""
        if run.content != FORMER:
            self.set_wins(run, "")
            self.log(run, FORMER if run.content else "", [], {}, {ROLE: FORMER})

    def pinned(self, key: str, name: str) -> Run:
        """MLflow lists runs by their start, so this one starts in the future and stays on top.

        A start cannot be changed. One from an earlier release is made anew, with its description.
        """
        if (run := self.run(key, name, PINNED)).started == PINNED:
            return run
        tags = self._client.get_run(run.id).data.tags
        kept = {
            k: v
            for k, v in tags.items()
            if k in (NOTE, OUR_NOTE) or not k.startswith(("mlflow.", "hfsweep."))
        }
        self.supersede([key], NEWER_SUMMARY)
        return self.run(key, name, PINNED, kept)

    def supersede(self, keys: Collection[str], why: str) -> None:
        """The runs stay, among MLflow's deleted ones, and come back if their trials do."""
        runs = {key: self.runs.pop(key) for key in keys}
        self._retire(list(runs.values()), why)
        if why == OTHER_SPEC:
            self._superseded |= runs

    def _retire(self, runs: list[Run], why: str) -> None:
        """`mlflow gc` takes the files of deleted runs, so one with a registered model is only tagged."""
        registered = self._owner.registered(self._id) if runs else {}
        for run in runs:
            self._drop_model(run)
            self.set_wins(run, "")
            self.set_status(run, "KILLED" if run.status == "RUNNING" else run.status)
            self._client.set_tag(run.id, SUPERSEDED, why)
            if run.id not in registered:
                self._client.delete_run(run.id)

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

    def remove_report(self, run: Run, keeping: Collection[str]) -> list[str]:
        """Make room for the files of these names. Gives those of ours that the server would not remove."""
        found = self._client.get_run(run.id)
        present = {file.path for file in self._client.list_artifacts(run.id)}
        if (marks := found.data.tags.get(OUR_FILES)) is None:
            ours = usual_report_files(present) | present & {"summary.md"}
        else:
            ours = {name for name in present if digest(name, 7) in marks.split()}
        files, stale = (
            get_artifact_repository(found.info.artifact_uri, self._uri),
            ours - {*keeping},
        )
        for name in sorted(stale):
            with suppress(Exception):  # a server may forbid it, and each backend has its own error
                files.delete_artifacts(name)
                stale.remove(name)
        marks = " ".join(digest(name, 7) for name in [*stale, *keeping][:1000])
        self._client.set_tag(run.id, OUR_FILES, marks)
        return sorted(stale)

    @cached_property
    def _models(self) -> dict[str, Any]:
        """The winners' logged models, by their run's id."""
        models = filter(is_winners_model, self._owner.models(self._id))
        return {model.source_run_id: model for model in models}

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
            if model.model_id in self._owner.registered(self._id):
                for name in model.tags.keys() & {WINS, WON}:
                    self._client.delete_logged_model_tag(model.model_id, name)
            else:
                self._client.delete_logged_model(model.model_id)

    def set_wins(self, run: Run, wins: str) -> None:
        """The model of a run that no longer wins stays, since a link to it may be in use."""
        if wins == run.wins:
            return
        if (model := self._models.get(run.id)) and model.tags.get(WINS, "") != wins:
            now, before = (WINS, WON) if wins else (WON, WINS)
            self._client.set_logged_model_tags(model.model_id, {now: wins or run.wins})
            if before in model.tags:
                self._client.delete_logged_model_tag(model.model_id, before)
            self._models[run.id] = self._client.get_logged_model(model.model_id)
        if wins:
            self._client.set_tag(run.id, WINS, wins)
        else:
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
