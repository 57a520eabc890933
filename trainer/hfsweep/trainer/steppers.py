"""Faster ways to call a pack's update than as it is written. The choice never follows from a timing."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from hfsweep.trainer import capture
from hfsweep.trainer.arithmetic import compiles
from hfsweep.trainer.compiler.library import CannotCompile
from hfsweep.trainer.compiler.program import Program
from hfsweep.trainer.compiler.tracing import Untraceable, trace
from hfsweep.trainer.graphable import gpu_fault
from hfsweep.trainer.update import Update

log = logging.getLogger(__name__)


class Stepper(ABC):
    name: str
    must_compile: bool  # in `prepare`

    @abstractmethod
    def prepare(self, step: int) -> None:
        """Once, before the first step."""

    @abstractmethod
    def run(self, step: int, most: int) -> int:
        """Takes some steps from this one, within its block, and says how many."""


class Compiled(Stepper):
    """On a CPU. The code is for one member, so it serves any pack, and packmates change no bit."""

    name = "compiled"

    def __init__(self, update: Update, step: int) -> None:
        self.update = update
        update.feed.hold_if_small()
        update.feed.stage(step)
        first = Update(update.trials[:1], update.feed.of_first_member())
        first.clock.fill_(step)
        tensors, plain_state = first.tensors() | self._shared(first), first.learner.plain_state()
        self.program = Program(trace(lambda: first(traced=True), tensors))
        recipe = update.trials[0].recipe
        if not all(part.built_in() for part in (recipe.model, *recipe.terms)):
            again = Program(trace(lambda: first(traced=True), tensors))
            if first.learner.plain_state() != plain_state or not again.does_the_same_as(
                self.program
            ):
                raise Untraceable("its Python code does something else at each step")
        self.must_compile = not self.program.library.is_cached

    @staticmethod
    def _shared(update: Update) -> dict[str, torch.Tensor]:
        return update.feed.shared() | {"clock": update.clock}

    def prepare(self, step: int) -> None:
        tensors, shared = self.update.tensors(), self._shared(self.update)
        self._members = [
            self.program.bound_to({name: t[i : i + 1] for name, t in tensors.items()} | shared)
            for i in range(len(self.update.trials))
        ]

    def run(self, step: int, most: int) -> int:
        steps, clock = min(most, self.update.feed.stage(step)), self.update.clock.numpy()
        for member in self._members:
            clock[0] = step
            member(steps)
        return steps


class Captured(Stepper):
    """On a GPU, as a CUDA graph: of Inductor's kernels if `fused`, or else of torch's own."""

    def __init__(self, update: Update, fused: bool) -> None:
        self.update = update
        if fault := gpu_fault(
            update.trials[:2], update.feed.data
        ):  # a capture that fails would spoil the process
            raise Untraceable(fault)
        self.must_compile = fused
        self.name = "compiled and captured" if fused else "captured"

    def prepare(self, step: int) -> None:
        self.update.feed.stage(step)
        call: Callable[[], None] = self.update
        if self.must_compile:
            try:
                call = capture.fused(self.update)
            except CannotCompile as error:
                self.name = "captured"
                log.warning("Training with torch's own kernels, because %s.", error)
        self._replay = capture.verified(self.update, call)

    def run(self, step: int, most: int) -> int:
        self.update.feed.stage(step)
        self._replay()
        return 1


def choose(update: Update, step: int, compile: bool | None) -> Stepper | None:
    """None if the update is to be called as it is written."""
    device = update.device.type
    wanted = compiles(update.trials[0].recipe, device) if compile is None else compile
    with _or_uncompiled(update):
        if device == "cuda" and compile is not False:
            return Captured(update, wanted)
        if device == "cpu" and wanted:
            return Compiled(update, step)
    return None


def prepared(stepper: Stepper, update: Update, step: int) -> Stepper | None:
    with _or_uncompiled(update):
        stepper.prepare(step)
        return stepper
    return None


@contextmanager
def _or_uncompiled(update: Update) -> Iterator[None]:
    try:
        yield
    except (Untraceable, CannotCompile) as error:
        recipe, what = update.trials[0].recipe, "Training"
        own = [part.reference() for part in (recipe.model, *recipe.terms) if not part.built_in()]
        if own and isinstance(error, Untraceable):
            what = f"Training with {' and '.join(own)}"
        log.warning(
            "%s is not compiled: %s. Small models then take about ten times as long.", what, error
        )
