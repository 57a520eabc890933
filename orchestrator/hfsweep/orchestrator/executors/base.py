"""The driver hands tasks to an executor, and gets events back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from hfsweep.orchestrator.planning.tasks import Task
from hfsweep.orchestrator.work.tasks import Event
from hfsweep.trainer import Recipe


class Executor(ABC):
    device: str  # on which packs train

    @abstractmethod
    def slots(self) -> int:
        """How many packs can train at once."""

    @abstractmethod
    def pack_sizes(self, recipes: Sequence[Recipe], stopped: Callable[[], bool]) -> list[int]:
        """The fastest for each on this device. Finding them may take minutes, unless `stopped()`."""

    @abstractmethod
    def submit(self, task: Task) -> None:
        """In time its `Ended` follows, after all its other events, and exactly once."""

    @abstractmethod
    def poll(self) -> list[Event]:
        """What has happened since the last call. It returns within a moment, or a few steps."""
