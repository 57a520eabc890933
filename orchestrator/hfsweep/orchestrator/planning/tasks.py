"""What a worker is told to do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.spec.plan import Request
from hfsweep.trainer import Trial
from hfsweep.trainer.fit import AnyTrial, Fit


@dataclass(frozen=True, eq=False)
class TrainTask:
    trials: tuple[Trial, ...]
    until: int
    suspect: bool = False  # it has ended a process

    def halves(self) -> list["TrainTask"]:
        half = len(self.trials) // 2
        parts = (self.trials[:half], self.trials[half:]) if half else ()
        return [replace(self, trials=part) for part in parts]


@dataclass(frozen=True, eq=False)
class FitTask:
    trials: tuple[Fit, ...]
    suspect: bool = False

    def halves(self) -> list["FitTask"]:
        half = len(self.trials) // 2
        parts = (self.trials[:half], self.trials[half:]) if half else ()
        return [replace(self, trials=part) for part in parts]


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
        half = len(self.requests) // 2
        parts = (self.requests[:half], self.requests[half:]) if half else ()
        return [replace(self, requests=part) for part in parts]


Task = TrainTask | FitTask | ScoreTask
