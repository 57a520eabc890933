"""What every process of Ray needs to perform a task: the plug-ins' source, and a watchdog."""

import faulthandler
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.planning.tasks import Task, TrainTask
from hfsweep.orchestrator.work.open_data import opened
from hfsweep.orchestrator.work.tasks import Fatal, Update, WorkerConfig
from hfsweep.orchestrator.work.training import REPORT_SECONDS
from hfsweep.orchestrator.work.worker import perform, trainer_for
from hfsweep.trainer.devices import gpu_allowed

T = TypeVar("T")
TUNING_SECONDS = 1200  # before its first step on a GPU, a pack may compile for minutes
_on_path: set[str] = set()  # the snapshots that this process can import from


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
        if (plugins := self.config.plugins) and plugins not in _on_path:
            sys.path.insert(0, self.config.store.snapshot(plugins).folder())
            _on_path.add(plugins)
        value: T = pickle.loads(self.content)
        return value


@contextmanager
def watchdog(config: WorkerConfig, grace: float = 0) -> Iterator[None]:
    """A hang ends this process. It needs no interpreter lock, so compiled code cannot stop it."""
    seconds = config.resources.stall_seconds + REPORT_SECONDS + grace
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def watched(config: WorkerConfig, task: Task) -> Iterator[Update | Fatal]:
    try:
        with gpu_allowed(bool(config.resources.gpu)):
            opened(task.trials[0].recipe.dataset)  # converting may rightly take long
    except InputError as error:
        yield Fatal(str(error))
        return
    events = perform(trainer_for(config), task)
    grace = TUNING_SECONDS if config.resources.gpu and isinstance(task, TrainTask) else 0
    while True:
        with watchdog(config, grace):
            event = next(events, None)
        if event is None:
            return
        if isinstance(event, Update) and event.trained:
            grace = 0
        yield event
