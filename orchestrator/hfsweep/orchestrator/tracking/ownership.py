"""Which of MLflow's experiments, runs and models are a store's own. Nothing else is ever changed."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from hfsweep.orchestrator.store.store import Damaged, Store
from hfsweep.orchestrator.tracking import tags

ACTIVE_AND_DELETED = 3  # mlflow.entities.ViewType.ALL, which is slow to import


class Owner:
    """One store's sweep, on one MLflow."""

    def __init__(self, client: Any, name: str, store: Store, is_own_database: bool) -> None:
        self.client, self.name, self.store = client, name, store
        self.id = store.identity.id
        # A copied store has copied its database too, but not a server.
        self.ids = [self.id, *(store.identity.copied_from if is_own_database else ())]
        self._is_own_database = is_own_database

    def experiment(self) -> Any:
        """The active one that holds the sweep's runs, whatever it is called by now; or None."""
        named = self.client.get_experiment_by_name(self.name)
        candidates = [named] if named and is_active(named) else []
        for key in map(tags.SWEEP_OF, self.ids):
            search = partial(self.client.search_experiments, filter_string=f"tags.`{key}` LIKE '%'")
            for each in pages(search):
                if each.tags[key] == self.name:
                    return each
        return next(filter(self.made_before_marks, candidates), None)

    def made_before_marks(self, experiment: Any) -> bool:
        """Whether an earlier release kept this sweep's runs there."""
        if tags.STORE in experiment.tags or not self._may_have_unmarked_runs:
            return False
        ours, _ = self.runs(experiment)
        return any(is_active(run.info) == is_active(experiment) for run in ours)

    def runs(self, experiment: Any) -> tuple[list[Any], list[Any]]:
        """Ours and all others, deleted ones too, newest first."""
        search = partial(self.client.search_runs, run_view_type=ACTIVE_AND_DELETED)
        every = list(pages(partial(search, [experiment.experiment_id])))
        own = {run.info.run_id for run in every if run.data.tags.get(tags.STORE) in self.ids}
        if tags.STORE not in experiment.tags and self._may_have_unmarked_runs:
            own |= self._unmarked(every)
        return (
            [run for run in every if run.info.run_id in own],
            [run for run in every if run.info.run_id not in own],
        )

    @property
    def _may_have_unmarked_runs(self) -> bool:
        return self._is_own_database or self.name in self.store.identity.unmarked_sweeps

    def _unmarked(self, every: list[Any]) -> set[str]:
        """Earlier releases marked nothing, so a run is ours if it shows a training of this store.

        The summary and unfinished trials show none. They go with the runs around them.
        """
        runs = [
            r for r in every if r.data.tags.keys() & {tags.STORE, tags.CONTENT} == {tags.CONTENT}
        ]
        if self._is_own_database:
            return {run.info.run_id for run in runs}
        verdicts = {run.info.run_id: self._shows_our_training(run.data.tags) for run in runs}
        around = [
            verdicts[run.info.run_id]
            for run in runs
            if is_active(run.info) and run.data.tags.get(tags.TRIAL) != tags.SUMMARY
        ]
        default = bool(around) and False not in around
        return {key for key, ours in verdicts.items() if (default if ours is None else ours)}

    def _shows_our_training(self, written: dict[str, str]) -> bool | None:
        """None if the run does not tell."""
        trial_id, training = written.get(tags.TRIAL, ""), written.get(tags.TRAINING, "")
        if trial_id == tags.SUMMARY:
            return None
        if trial_id not in self._trial_ids:
            return False
        if training or written.get(tags.SCORES):
            return training == self._training_of(self._trial_ids[trial_id])
        return None

    @cached_property
    def _trial_ids(self) -> dict[str, str]:
        """Of the store's trials, by their present ids and those from before a migration."""
        present = self.store.trial_ids()
        former = {old: new for old, new in self.store.renamed().items() if new in present}
        return {key: key for key in present} | former

    def _training_of(self, trial_id: str) -> str | None:
        with suppress(FileNotFoundError, Damaged):
            return str(self.store.trial(trial_id).outcome().get("finished", ""))
        return None

    def release(self, experiment: Any) -> None:
        """Delete an experiment of ours. It is renamed, as a deleted one keeps its name taken."""
        key = experiment.experiment_id
        if not is_active(experiment):
            self.client.restore_experiment(key)
        self.client.rename_experiment(key, f"{self.name} (removed, {key})")
        self.client.delete_experiment(key)

    def models(self, experiment_id: str) -> list[Any]:
        return list(pages(partial(self.client.search_logged_models, [experiment_id])))

    def registered(self, experiment_id: str) -> dict[str, str]:
        """The ids of runs and logged models that a registered model loads from -> its name."""
        found = {}
        for version in pages(self.client.search_model_versions):
            sources = f"{version.run_id} {version.model_id} {version.source}"
            for key in re.findall(r"(?:m-)?[0-9a-f]{32}", sources):
                found[key] = f"{version.name}, version {version.version}"
        for model in self.models(experiment_id) if found else ():
            if model.model_id in found:
                found[model.source_run_id] = found[model.model_id]
        return found


def users_text(written: Mapping[str, str], beside: Mapping[str, str] = {}) -> str:
    """The description in these tags, without what hfsweep last wrote if that is still whole.

    The first release kept no copy of its text, but wrote the same to the run and the experiment.
    """
    note, other = (each.get(tags.NOTE, "").replace("\r\n", "\n") for each in (written, beside))
    first = min(note, other, key=len) if beside else note
    is_first = re.search(r"over seeds \(n=|^See table.md", first) and (not beside or first in other)
    ours = written.get(tags.OUR_NOTE, first if is_first else "")
    return note.replace(ours.strip(), "", 1).strip()


def is_winners_model(model: Any) -> bool:
    """One that hfsweep logged, if its run is ours."""
    return tags.TRIAL in model.tags and (tags.WINS in model.tags or tags.WON in model.tags)


def is_active(entity: Any) -> bool:
    return bool(entity.lifecycle_stage == "active")


def pages(search: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))
