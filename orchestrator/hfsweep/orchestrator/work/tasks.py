"""What a worker knows of its run, and what it answers."""

from dataclasses import dataclass, field, replace
from typing import Literal

from hfsweep.orchestrator.planning.tasks import Task
from hfsweep.orchestrator.spec.settings import Resources
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import Curves

OUTAGE_SECONDS = 300  # that a worker waits for the store


@dataclass(frozen=True)
class WorkerConfig:
    """The same for every task of a run, but for the store's permit."""

    store: Store
    sweep: str
    token: str  # the driver withdraws it to stop the workers
    resources: Resources
    plugins: str  # the id of their snapshot, if there are any

    def is_withdrawn(self) -> bool:
        return not self.store.sweep(self.sweep).has_token(self.token)

    def for_attempt(self) -> "WorkerConfig":
        """For a worker in another process, which can change the store until `end_attempt`."""
        patience = min(OUTAGE_SECONDS, self.resources.stall_seconds / 2)  # or it would seem to hang
        permit = self.store.sweep(self.sweep).grant_permit(self.token, patience)
        return replace(self, store=Store(self.store, permit=permit))

    def end_attempt(self, attempt: "WorkerConfig | None") -> None:
        if attempt and attempt.store.permit:
            self.store.sweep(self.sweep).revoke_permit(attempt.store.permit)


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
