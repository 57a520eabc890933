"""What a worker is told to do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.spec.plan import Request
from hfsweep.trainer import Trial
from hfsweep.trainer.fit import AnyTrial, Fit

T = TypeVar("T")


def _halves(items: tuple[T, ...]) -> list[tuple[T, ...]]:
    """Empty if there is nothing to divide."""
    half = len(items) // 2
    return [items[:half], items[half:]] if half else []


@dataclass(frozen=True, eq=False)
class TrainTask:
    trials: tuple[Trial, ...]
    until: int
    suspect: bool = False  # it has ended a process

    def halves(self) -> list["TrainTask"]:
        return [replace(self, trials=part) for part in _halves(self.trials)]


@dataclass(frozen=True, eq=False)
class FitTask:
    trials: tuple[Fit, ...]
    suspect: bool = False

    def halves(self) -> list["FitTask"]:
        return [replace(self, trials=part) for part in _halves(self.trials)]


@dataclass(frozen=True, eq=False)
class ScoreTask:
    trial: AnyTrial
    requests: tuple[Request, ...]
    measures: Mapping[str, Measure]  # by a request's key
    suspect: bool = False

    @property
    def trials(self) -> tuple[AnyTrial, ...]:
        return (self.trial,)

    def halves(self) -> list["ScoreTask"]:
        return [replace(self, requests=part) for part in _halves(self.requests)]


Task = TrainTask | FitTask | ScoreTask
