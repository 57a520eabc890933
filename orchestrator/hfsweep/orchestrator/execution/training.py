"""Training a pack to its end, on a worker. It needs no Ray."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from hfsweep.datasets import Dataset
from hfsweep.orchestrator.execution.checkpoints import Member, resume
from hfsweep.orchestrator.execution.data import opened
from hfsweep.orchestrator.store.store import FAILED, TRIAL, Store
from hfsweep.trainer import Pack, Trial
from hfsweep.trainer.pack import State

REPORT_SECONDS = 2


@dataclass
class Update:
    steps: dict[str, int] = field(default_factory=dict)  # of the trials being trained, by id
    changed: list[str] = field(default_factory=list)  # the trials with new files
    trained: int = 0  # model-steps since the last report
    notice: str = ""


@dataclass(frozen=True)
class Trainer:
    store: Store
    device: str = "cpu"
    checkpoint_seconds: float = 120
    stopping: Callable[[], bool] = lambda: False
    clock: Callable[[], float] = time.monotonic
    as_team: bool = False

    def train(self, trials: Sequence[Trial]) -> Iterator[Update]:
        """Settle each trial as done or failed, or leave it at a checkpoint when `stopping()`.

        Faults of the machine or the store are raised: another attempt may well succeed.
        """
        data, groups = opened(trials[0].recipe.dataset), [list(trials)]
        while groups and not self.stopping():
            group = groups.pop()
            cohort, states = resume(self.store, group)
            if not cohort:
                continue
            if len(cohort) < len(group):
                groups.append([trial for trial in group if trial not in cohort])
            try:
                yield from self._train(cohort, states, data)
                continue
            except (OSError, MemoryError, torch.AcceleratorError):
                raise
            except Exception as error:  # out of GPU memory, or a fault in some member's code
                # A lost teammate looks like any error, and a GPU too full for one trial may be in use.
                if self.as_team or (isinstance(error, torch.OutOfMemoryError) and len(cohort) == 1):
                    raise
                reason, trace = f"{type(error).__name__}: {error}", traceback.format_exc()
            if len(cohort) > 1:
                half = len(cohort) // 2
                groups += [cohort[half:], cohort[:half]]
                yield Update(
                    notice=f"Halving a pack of {len(cohort)} after {reason.partition(':')[0]}."
                )
            else:
                folder = self.store.trial(cohort[0].id)
                folder.write_json(TRIAL, cohort[0].record())
                folder.write_json(FAILED, {"reason": reason, "traceback": trace})
                yield Update(changed=[cohort[0].id])

    def _train(self, trials: list[Trial], states: list[State], data: Dataset) -> Iterator[Update]:
        began, pack = self.clock(), Pack(trials, self.device, data, self.as_team)
        if states:
            pack.restore(states)
            states.clear()
        members = {index: Member(self.store, pack, index) for index in range(len(trials))}
        saved_step, save_at = pack.step, began + self.checkpoint_seconds
        while members:
            before, report_at = pack.step, min(self.clock() + REPORT_SECONDS, save_at)
            milestone = next(step for step in pack.train.kept_steps if step > pack.step)
            pack.advance(milestone, lambda: self.clock() >= report_at)  # noqa: B023
            report = Update(trained=(pack.step - before) * len(members))
            if diverged := sorted(pack.diverged.keys() & members.keys()):
                if len(diverged) > 1 and pack.device.type == "cuda":
                    # Some grouped kernels pad with zeros, and 0 x NaN could cross between members.
                    raise FloatingPointError("several members diverged at once")
                for index in diverged:
                    members.pop(index).fail(pack.diverged[index])
                    report.changed.append(trials[index].id)
            finished = pack.step == pack.train.steps
            stopping = not finished and self.stopping()
            saving, now = stopping or self.clock() >= save_at, self.clock()
            if pack.step == milestone:
                for member in members.values():
                    member.keep_weights()
            if pack.step == milestone or saving:  # a search may prune the trials at a kept step
                for member in members.values():
                    if finished:
                        member.finish(now - began)
                    else:
                        member.checkpoint(saved_step)
                    report.changed.append(member.trial.id)
                # Saving never takes more than about 2% of the time, unless asked for at every step.
                cost = 50 * (self.clock() - now) if self.checkpoint_seconds else 0
                saved_step = pack.step
                save_at = self.clock() + max(self.checkpoint_seconds, cost)
            if finished or stopping:
                members.clear()
            report.steps = {member.trial.id: pack.step for member in members.values()}
            yield report
