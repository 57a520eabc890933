"""What follows when a task does not run to its end: one trial fails alone, whatever it does."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.work.tasks import Loss, ScoreTask, Task
from hfsweep.orchestrator.work.training import record_failure

ATTEMPTS = 4  # after a fault of the machine, with no checkpoint between them


class Recovery:
    def __init__(self, store: Store, stall_seconds: float, say: Callable[[str], None]) -> None:
        self._store, self._stall_seconds, self._say = store, stall_seconds, say
        self._losses: Counter[tuple[str, str, int]] = Counter()  # by kind, trial and checkpoint

    def after(self, task: Task, loss: Loss, checkpoint: int) -> list[Task]:
        """The tasks to try next. With none, a failure is recorded, or the work left for another run."""
        if loss.kind == "node":
            self._say("A worker was lost with its node; its work resumes from its checkpoint.")
            return [task]
        keys = [(loss.kind, trial.id, checkpoint) for trial in task.trials]
        self._losses.update(keys)
        times = min(self._losses[key] for key in keys)
        if loss.kind == "machine":
            self._say(f"A worker failed, which is no trial's fault: {loss.detail}")
            return [task] if times < ATTEMPTS else []
        if loss.kind == "exit" and times == 1:  # someone may have killed it
            self._say("A worker was lost; its work resumes from its checkpoint.")
            return [replace(task, suspect=True)]
        if halves := replace(task, suspect=True).halves():
            what = "hung" if loss.kind == "hang" else "was lost again"
            self._say(f"A worker {what}; halving its work to find the cause.")
            return list(halves)
        self._blame(task, loss)
        return []

    def _blame(self, task: Task, loss: Loss) -> None:
        reason = (
            "it ended its process: an exit, a crash in compiled code, or the out-of-memory killer"
        )
        if loss.kind == "hang":
            reason = f"it hung: no progress for {self._stall_seconds:g} s (resources.stall_seconds)"
        (trial,) = task.trials
        if isinstance(task, ScoreTask):
            (request,) = task.requests
            self._store.trial(trial.id).fail_score(request, f"{request.metric}: {reason}")
        else:
            record_failure(self._store, trial, reason)
