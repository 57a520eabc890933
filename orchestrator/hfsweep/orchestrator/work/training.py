"""Training a pack, with its checkpoints. Each member has its own record, so a rerun can regroup them."""

import os
import socket
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from hfsweep.core.types import Array
from hfsweep.datasets.sampling.view import view_of
from hfsweep.orchestrator.planning.continuing import take_head_start
from hfsweep.orchestrator.provenance import TRAINING, versions
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.work.faults import in_a_line, is_machines_fault
from hfsweep.orchestrator.work.open_data import opened
from hfsweep.orchestrator.work.tasks import Update
from hfsweep.trainer import Pack, Recipe, Trial
from hfsweep.trainer.arithmetic import cpu_pack_size
from hfsweep.trainer.fit import FITTED, AnyTrial, Fit
from hfsweep.trainer.pack import State
from hfsweep.trainer.pack_size import SIZES, fastest_size

REPORT_SECONDS, CURVES_SECONDS = 2, 7
SAVING_SHARE = 0.02  # of the time, at most


@dataclass(frozen=True)
class Trainer:
    store: Store
    device: str = "cpu"
    checkpoint_seconds: float = 120
    stopping: Callable[[], bool] = lambda: False
    clock: Callable[[], float] = time.monotonic
    data_parallel: bool = False
    compile: bool | None = None

    def train(self, trials: Sequence[Trial], until: int | None = None) -> Iterator[Update]:
        """Bring each trial to that step or record its failure, unless `stopping()` comes first.

        Faults of the machine or the store are raised.
        """
        until = until or trials[0].recipe.train.steps
        data, groups = opened(trials[0].recipe.dataset), [list(trials)]
        if shorter := [steps for steps in self.store.lengths() if steps < until]:
            for trial in trials:
                take_head_start(trial, self.store, shorter, until)
        while groups and not self.stopping():
            group = groups.pop()
            cohort, states = self._resume(group, until)
            if not cohort:
                continue
            if rest := [trial for trial in group if trial not in cohort]:
                groups.append(rest)
            ids = [trial.id for trial in cohort]
            yield Update(steps=dict.fromkeys(ids, int(states[0]["step"]) if states else 0))
            try:
                pack = Pack(
                    cohort,
                    self.device,
                    data,
                    data_parallel=self.data_parallel,
                    compile=self.compile,
                )
                if states:
                    pack.restore(states)
                    states.clear()
                if pack.must_compile:
                    yield Update(steps=dict.fromkeys(ids, pack.step), compiling=True)
                pack.prepare()
                yield from _Run(self, pack).to(until)
                continue
            except Exception as error:
                if not self._may_be_a_members_fault(error, cohort):
                    raise
                reason, trace = in_a_line(error), traceback.format_exc()
            pack = None  # type: ignore[assignment]  # its memory is needed for the halves
            if half := len(cohort) // 2:
                groups += [cohort[half:], cohort[:half]]
                notice = (
                    f"{len(cohort)} trials that were training together met an error "
                    f"({reason.partition(':')[0]}). They go on in two halves."
                )
                yield Update(changed=ids, notice=notice)
            else:
                record_failure(self.store, cohort[0], reason, trace)
                yield Update(changed=[cohort[0].id])

    def fit(self, trial: Fit) -> Update:
        recipe, record, began = trial.recipe, self.store.trial(trial.id), time.time()
        try:
            data = view_of(opened(recipe.dataset), trial.seed, trial.tuning).training
            weights = recipe.outside.fit(data, recipe.correlation, trial.seed)
        except Exception as error:
            if is_machines_fault(error):
                raise
            record_failure(self.store, trial, in_a_line(error), traceback.format_exc())
        else:
            record.describe(trial.record())
            record.save_weights(FITTED, weights)
            times = {"seconds": time.time() - began, "finished": time.time()}
            record.finish(
                FITTED,
                {"step": []},
                {"device": "cpu", "versions": versions(TRAINING)} | times,
                None,
            )
        return Update(changed=[trial.id])

    def pack_size(self, recipe: Recipe, share: float | None) -> int:
        """The fastest on this device: reckoned for a CPU, and timed for that share of a GPU."""
        if self.device == "cpu":
            return cpu_pack_size(recipe)
        data, captures = opened(recipe.dataset), self.compile and None
        # So short a training is captured and not compiled, which would take minutes at each size.
        short = replace(recipe, train=recipe.train.model_copy(update={"steps": 100}))

        def make(size: int) -> Pack:
            return Pack(
                [Trial(short, seed) for seed in range(size)], self.device, data, compile=captures
            )

        try:
            return fastest_size(make, recipe, torch.device(self.device), share or 1)
        except Exception:  # training will meet the same error, and knows whose fault it is
            return SIZES[0]

    def _may_be_a_members_fault(self, error: Exception, cohort: list[Trial]) -> bool:
        if self.data_parallel:  # a lost process looks like any error to the others
            return False
        if isinstance(error, torch.OutOfMemoryError):  # a GPU too full for one may be in use
            return len(cohort) > 1
        return not is_machines_fault(error)

    def _resume(self, trials: list[Trial], until: int) -> tuple[list[Trial], list[State]]:
        """The unfinished trials that can go on in lockstep, and their states (none at step 0)."""
        while True:
            available = {}
            for trial in trials:
                steps = self.store.trial(trial.id).resumable_steps(trial.recipe.train.steps)
                if steps and steps[-1] < until:
                    available[trial] = steps
            step = min((steps[-1] for steps in available.values()), default=0)
            cohort = [trial for trial, steps in available.items() if step in steps]
            found = [self.store.trial(trial.id).checkpoint(step) for trial in cohort if step]
            if None not in found:
                return cohort, [_tensors(state) for state in found if state]


class _Run:
    """One pack, from its present step."""

    def __init__(self, trainer: Trainer, pack: Pack) -> None:
        self._trainer, self._pack, self._clock = trainer, pack, trainer.clock
        self._began, self._first_step = self._clock(), pack.step
        self._saved_step, self._save_at = pack.step, self._began + trainer.checkpoint_seconds
        self._curves_at = self._began + CURVES_SECONDS
        self._members = {i: trainer.store.trial(trial.id) for i, trial in enumerate(pack.trials)}
        for index, record in self._members.items():
            record.describe(pack.trials[index].record())

    def to(self, until: int) -> Iterator[Update]:
        pack = self._pack
        while self._members:
            kept_step = next(step for step in pack.train.kept_steps if step > pack.step)
            began, steps = time.monotonic(), self._advance(kept_step)
            update = Update(trained=steps * len(self._members), seconds=time.monotonic() - began)
            update.pack = [record.id for record in self._members.values()]
            update.changed += self._drop_diverged()
            ends = pack.step == until or self._trainer.stopping()
            due = self._clock() >= self._save_at
            if pack.step == kept_step:
                for index, record in self._members.items():
                    record.save_weights(pack.step, _arrays(pack.weights(index)))
            if ends or due or pack.step == kept_step:
                self._save()
                update.changed += [record.id for record in self._members.values()]
            if ends:
                self._members.clear()
            update.steps = {record.id: pack.step for record in self._members.values()}
            if self._clock() >= self._curves_at:
                self._curves_at = self._clock() + CURVES_SECONDS
                members = self._members.items()
                update.curves = {each.id: pack.curves.so_far(i, pack.step) for i, each in members}
            yield update

    def _advance(self, until: int) -> int:
        """Until it is time to report or to save. Gives the steps taken."""
        before, pause_at = self._pack.step, min(self._clock() + REPORT_SECONDS, self._save_at)
        self._pack.advance(until, lambda: self._clock() >= pause_at)
        return self._pack.step - before

    def _drop_diverged(self) -> list[str]:
        pack = self._pack
        diverged = sorted(pack.diverged.keys() & self._members.keys())
        if len(diverged) > 1 and pack.device.type == "cuda":
            # Some grouped kernels pad with zeros, and 0 x NaN could cross between members.
            raise FloatingPointError("several trials that were training together diverged at once")
        for index in diverged:
            curves = pack.curves.of(index, pack.step)
            self._members.pop(index).diverge(pack.step, curves, pack.diverged[index])
        return [pack.trials[index].id for index in diverged]

    def _save(self) -> None:
        pack, began = self._pack, self._clock()
        for index, record in self._members.items():
            curves = pack.curves.of(index, pack.step)
            if pack.step < pack.train.steps:
                record.save_checkpoint(
                    pack.step, _arrays(pack.state(index)), curves, self._saved_step
                )
            else:
                state = _arrays(pack.state(index)) if pack.train.keep_optimizer else None
                record.finish(pack.step, curves, self._outcome(began), state)
        now, interval = self._clock(), self._trainer.checkpoint_seconds
        self._saved_step = pack.step
        self._save_at = now + (max(interval, (now - began) / SAVING_SHARE) if interval else 0)

    def _outcome(self, now: float) -> dict[str, object]:
        device = self._pack.device
        return {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
            "host": socket.gethostname(),
            "process": os.getpid(),
            "pack_size": len(self._pack.trials),
            "parameters": self._pack.learner.parameter_count,
            "way": self._pack.way,
            "threads": torch.get_num_threads(),
            "seconds": now - self._began,  # of the attempt that finished it
            "from_step": self._first_step,
            "finished": time.time(),
            "versions": versions(TRAINING),
        }


def record_failure(store: Store, trial: AnyTrial, reason: str, trace: str = "") -> None:
    store.trial(trial.id).describe(trial.record())
    store.trial(trial.id).fail(reason, trace)


def _arrays(state: State) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in state.items()}


def _tensors(arrays: dict[str, Array]) -> State:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
