"""Trials of one shape, trained in lockstep as one fused model. A lone trial is a pack of one."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hfsweep.datasets import Dataset
from hfsweep.trainer import steppers
from hfsweep.trainer.curves import Curves
from hfsweep.trainer.feed import BLOCK, Feed
from hfsweep.trainer.trial import Trial
from hfsweep.trainer.update import Update

State = dict[str, Tensor]


class Pack:
    """Trials of one shape, trained in lockstep as one fused model.

    With `compile=None`, the recipe decides whether its step is compiled.

    >>> recipe = Recipe(ToyMixture(), Correlation(), Dense(), (KL(),), Training(steps=3))
    >>> pack = Pack([Trial(recipe, seed) for seed in range(4)])
    >>> pack.advance(3)
    >>> pack.curves.of(0, 3)["step"]
    [1, 2, 3]
    """

    def __init__(
        self,
        trials: Sequence[Trial],
        device: torch.device | str = "cpu",
        data: Dataset | None = None,
        *,
        data_parallel: bool = False,
        compile: bool | None = None,
    ) -> None:
        recipe = trials[0].recipe
        if any(trial.recipe.shape != recipe.shape for trial in trials):
            raise ValueError(
                "a pack's trials may differ in seed, correlation, weights and rate only"
            )
        self.trials, self.device, self.train = trials, torch.device(device), recipe.train
        self.feed = Feed(trials, data or recipe.dataset.load(), self.device)
        self.update = Update(trials, self.feed, data_parallel)
        self.learner, self.clock = self.update.learner, self.update.clock
        self.losses = self.update.losses.transpose(0, 1)  # [steps of a block, members, names]
        self.curves = Curves(self.update.names, len(trials), self.train.steps)
        self.step = 0
        self.diverged: dict[int, str] = {}  # member -> reason; it rides along, and harms nobody
        self._compile, self._is_prepared = False if data_parallel else compile, False

    @cached_property
    def _stepper(self) -> steppers.Stepper | None:
        return steppers.choose(self.update, self.step, self._compile)

    @property
    def way(self) -> str:
        """How its step is called, such as `eager` or `compiled`."""
        return self._stepper.name if self._stepper else "eager"

    @property
    def must_compile(self) -> bool:
        """Whether its first step waits for a compiler."""
        return not self._is_prepared and bool(self._stepper and self._stepper.must_compile)

    def prepare(self) -> None:
        """Compiles or captures the step. `advance` does so too, if need be."""
        if self._stepper and not self._is_prepared:
            self._stepper = steppers.prepared(self._stepper, self.update, self.step)
        self._is_prepared = True

    def advance(self, until: int, pause: Callable[[], bool] = lambda: False) -> None:
        """Train up to step `until`, or until `pause()` or the last member's divergence."""
        self.prepare()
        while self.step < until and len(self.diverged) < len(self.trials):
            first, paused = self.step, False
            end = min(until, (first // BLOCK + 1) * BLOCK)
            while self.step < end and not paused:
                self.step += self._some_steps(end - self.step)
                paused = pause()
            if self.step < self.train.steps:
                self.feed.draw_ahead(self.step)
            self._collect_losses(first)
            if paused:
                return

    def _some_steps(self, most: int) -> int:
        if self._stepper:
            return self._stepper.run(self.step, most)
        self.feed.stage(self.step)
        self.device_step()
        return 1

    def device_step(self) -> None:
        """One update, as it is written. It reads and writes the device's tensors only."""
        self.update()

    def _collect_losses(self, first: int) -> None:
        """The only place where training waits for the device."""
        losses = self.losses[first % BLOCK :][: self.step - first].cpu().numpy()
        self.curves.add(first, losses)
        for member in np.flatnonzero(~np.isfinite(losses[..., 0]).all(0)).tolist():
            if member not in self.diverged:
                offset = np.isfinite(losses[:, member, 0]).argmin()
                term = np.isfinite(losses[offset, member, 1:]).argmin() + 1
                name, value = self.curves.names[term], losses[offset, member, term]
                self.diverged[member] = f"diverged at step {first + offset + 1}: {name} is {value}"

    def weights(self, member: int) -> State:
        """The state of that member's plain `VAE`."""
        scaling = {f"scaling.{name}": tensor for name, tensor in self.feed.scaling.items()}
        return _member(self.learner.weights() | scaling, member)

    def state(self, member: int) -> State:
        """All that `restore` needs to go on exactly."""
        return _member(self._state(), member) | {"step": torch.tensor(self.step)}

    def restore(self, states: Sequence[Mapping[str, Tensor]]) -> None:
        (self.step,) = {int(state["step"]) for state in states}
        self.clock.fill_(self.step)
        self.learner.set_step(self.step)
        for name, stacked in self._state().items():
            stacked.copy_(torch.stack([state[name] for state in states]))

    def _state(self) -> State:
        return self.learner.state() | {"curves": torch.from_numpy(self.curves.sums)}


def _member(stacked: State, member: int) -> State:
    layout = torch.contiguous_format
    return {
        name: t[member].to("cpu", copy=True, memory_format=layout) for name, t in stacked.items()
    }
