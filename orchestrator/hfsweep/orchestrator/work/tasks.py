"""What a worker is told, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from hfsweep.orchestrator.spec.manifest import Request
from hfsweep.orchestrator.spec.sections import Resources
from hfsweep.orchestrator.spec.sweep import Measure
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import Curves
from hfsweep.trainer import Trial
from hfsweep.trainer.fit import AnyTrial, Fit


@dataclass(frozen=True)
class WorkerConfig:
    """The same for every task of a run."""

    store: Store
    sweep: str
    token: str  # the driver withdraws it to stop the workers
    resources: Resources
    plugins: str  # the id of their snapshot, if there are any

    def is_withdrawn(self) -> bool:
        return not self.store.sweep(self.sweep).has_token(self.token)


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


@dataclass
class Update:
    steps: dict[str, int] = field(default_factory=dict)  # of the trials being trained, by id
    changed: list[str] = field(default_factory=list)  # the trials with new files
    trained: int = 0  # model-steps since the last update
    seconds: float = 0  # that these took
    pack: list[str] = field(default_factory=list)  # the trials that took them
    compiling: bool = False  # for the trials of `steps`
    notice: str = ""
    curves: dict[str, Curves] = field(default_factory=dict)  # so far, by id; only now and then


@dataclass
class Fatal:
    """No retry can help, so the sweep stops."""

    message: str


@dataclass
class Loss:
    """Why a task did not run to its end. Only an exit or a hang can be a trial's fault."""

    kind: Literal["exit", "hang", "node", "machine"]
    detail: str = ""


@dataclass
class Ended:
    task: Task
    loss: Loss | None = None


Event = Update | Fatal | Ended
