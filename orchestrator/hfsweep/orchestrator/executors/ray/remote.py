"""What every process of Ray needs to perform a task: the plug-ins' source, and a watchdog."""

import faulthandler
import pickle
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.work.open_data import opened
from hfsweep.orchestrator.work.tasks import Fatal, Task, Update, WorkerConfig
from hfsweep.orchestrator.work.training import REPORT_SECONDS
from hfsweep.orchestrator.work.worker import perform, trainer_for

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Parcel(Generic[T]):
    """A value that may hold plug-ins. They are imported from their snapshot, not from the user's files."""

    config: WorkerConfig
    content: bytes

    @classmethod
    def of(cls, config: WorkerConfig, value: T) -> "Parcel[T]":
        return cls(config, pickle.dumps(value))

    def __repr__(self) -> str:
        return "parcel"  # Tune names folders by it

    def __deepcopy__(self, memo: Any) -> "Parcel[T]":
        return self

    def open(self) -> T:
        if self.config.plugins:
            _add_to_path(self.config.store.location, self.config.plugins)
        value: T = pickle.loads(self.content)
        return value


@cache
def _add_to_path(store: str, plugins: str) -> None:
    sys.path.insert(0, Store(store).snapshot(plugins).folder())


def watched(config: WorkerConfig, task: Task) -> Iterator[Update | Fatal]:
    """A hang ends this process. The watchdog needs no interpreter lock, so compiled code cannot stop it."""
    try:
        opened(task.trials[0].recipe.dataset)  # converting may rightly take long
    except InputError as error:
        yield Fatal(str(error))
        return
    events = perform(trainer_for(config), task)
    while True:
        faulthandler.dump_traceback_later(
            config.resources.stall_seconds + REPORT_SECONDS, exit=True, file=2
        )
        try:
            event = next(events, None)
        finally:
            faulthandler.cancel_dump_traceback_later()
        if event is None:
            return
        yield event
