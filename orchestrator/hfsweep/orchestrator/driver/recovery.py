"""What follows when a task does not run to its end: one trial fails alone, whatever it does."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from hfsweep.orchestrator.planning.tasks import ScoreTask, Task
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.work.tasks import Loss
from hfsweep.orchestrator.work.training import record_failure

ATTEMPTS = 4  # after a fault of the machine, with no checkpoint between them


class Recovery:
    def __init__(self, store: Store, stall_seconds: float, say: Callable[[str], None]) -> None:
        self._store, self._stall_seconds, self._say = store, stall_seconds, say
        self._losses: Counter[tuple[str, str, int]] = Counter()  # by kind, trial and checkpoint

    def after(self, task: Task, loss: Loss, checkpoint: int) -> list[Task]:
        """The tasks to try next. With none, a failure is recorded, or the work left for another run."""
        if loss.kind == "node":
            self._say(
                "A worker was lost with its node. Its trials resume from their last checkpoints."
            )
            return [task]
        keys = [(loss.kind, trial.id, checkpoint) for trial in task.trials]
        self._losses.update(keys)
        times = min(self._losses[key] for key in keys)
        if loss.kind == "machine":
            self._say(
                "A worker failed because of its machine, so no trial counts as failed: "
                f"{loss.detail}"
            )
            return [task] if times < ATTEMPTS else []
        if loss.kind == "exit" and times == 1:  # someone may have killed it
            self._say("A worker was lost. Its trials resume from their last checkpoints.")
            return [replace(task, suspect=True)]
        if halves := replace(task, suspect=True).halves():
            what = "hung" if loss.kind == "hang" else "was lost again"
            self._say(
                f"A worker {what}. Its work is split in two, to find the trial or metric that "
                "causes this."
            )
            return list(halves)
        self._blame(task, loss)
        return []

    def _blame(self, task: Task, loss: Loss) -> None:
        reason = (
            "it ended its process, by calling exit, crashing in compiled code, or running "
            "out of memory"
        )
        if loss.kind == "hang":
            reason = (
                f"it hung: no progress was made for {self._stall_seconds:g} s. If it is only "
                "slow, raise `resources.stall_seconds`"
            )
        (trial,) = task.trials
        if isinstance(task, ScoreTask):
            (request,) = task.requests
            self._store.trial(trial.id).fail_score(request, f"{request.metric}: {reason}")
        else:
            record_failure(self._store, trial, reason)
