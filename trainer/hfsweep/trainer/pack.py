"""Trials of one shape, trained in lockstep as one fused model. A lone trial is a pack of one."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from hfsweep.datasets import Dataset
from hfsweep.trainer import replay, ways
from hfsweep.trainer.batch import Batch, Labelled
from hfsweep.trainer.covariates import decoder_input
from hfsweep.trainer.curves import Curves
from hfsweep.trainer.feed import BLOCK, Feed
from hfsweep.trainer.learner import Learner
from hfsweep.trainer.process import tensor_cores
from hfsweep.trainer.schedule import ramp
from hfsweep.trainer.terms.base import Adversarial
from hfsweep.trainer.trial import Trial

State = dict[str, Tensor]


class Pack:
    """Trials of one shape, trained in lockstep as one fused model.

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
    ) -> None:
        recipe = trials[0].recipe
        if any(trial.recipe.shape != recipe.shape for trial in trials):
            raise ValueError(
                "a pack's trials may differ in seed, correlation, weights and rate only"
            )
        self.trials, self.device, self.train = trials, torch.device(device), recipe.train
        data = data or recipe.dataset.load()
        self.feed = Feed(trials, data, self.device)
        self.learner = Learner(
            trials, data.description.shape, self.feed.sizes, self.device, data_parallel
        )
        self.terms = [
            type(members[0]).packed(members, self.device)
            for members in zip(*(trial.recipe.terms for trial in trials), strict=True)
        ]
        self._warmups = [term.warmup() for term in self.terms]
        names = ["total", *(term.short_name() for term in self.terms)]
        self.curves = Curves(names, len(trials), self.train.steps)
        self.step = 0
        self.diverged: dict[int, str] = {}  # member -> reason; it rides along, and harms nobody
        self._tuned_step: replay.Step | None = None
        self._untuned = self.device.type == "cuda" and not data_parallel
        self.clock = torch.zeros(1, dtype=torch.long, device=self.device)  # `step`, on the device
        self.losses = torch.zeros((BLOCK, len(trials), len(names)), device=self.device)
        self._rows = data.description.training_rows or data.description.rows

    def advance(self, until: int, pause: Callable[[], bool] = lambda: False) -> None:
        """Train up to step `until`, or until `pause()` or the last member's divergence."""
        if self._untuned:
            self._untuned, self._tuned_step = False, ways.adopt_fastest(self)
        while self.step < until and len(self.diverged) < len(self.trials):
            first, paused = self.step, False
            end = min(until, (first // BLOCK + 1) * BLOCK)
            while self.step < end and not paused:
                self.feed.stage(self.step)
                (self._tuned_step or self.device_step)()
                self.step += 1
                paused = pause()
            if self.step < self.train.steps:
                self.feed.draw_ahead(self.step)
            self._collect_losses(first)
            if paused:
                return

    def device_step(self) -> None:
        """One update. It reads and writes device tensors only, so that a CUDA graph can replay it."""
        with tensor_cores(self.device, tf32=self.train.precision == "tf32"):
            self._update()

    def _update(self) -> None:
        slot = self.clock % BLOCK
        batch, values, own_losses = self._batch(slot), [], {}
        for term, warmup in zip(self.terms, self._warmups, strict=True):
            value = term.loss(batch)
            if isinstance(value, Adversarial):
                value, own_losses[term.short_name()] = value
            if value.shape != (len(self.trials),):
                raise ValueError(
                    f"{term.short_name()} gave {list(value.shape)}, not one per member"
                )
            values.append(value * ramp(self.clock, warmup) if warmup else value)
        total = torch.stack(values).sum(0)
        self.learner.update(total, own_losses, self.clock)
        self.losses.index_copy_(0, slot, torch.stack([total, *values], dim=1).detach()[None])
        self.clock += 1

    def _batch(self, slot: Tensor) -> Batch:
        learner, size = self.learner, self.train.batch_size
        inputs, draws = self.feed.take(slot)
        pixels = inputs[:, :size] if self.train.labels else inputs
        model, given = self.trials[0].recipe.model, self.feed.given(draws)

        def widened(z: Tensor) -> Tensor:
            return decoder_input(z, model.additions.given, given)

        def labelled() -> Labelled:
            return Labelled(inputs[:, size:], *learner.encode(inputs[:, size:]), draws["factors"])

        return Batch(
            pixels,
            *learner.encode(pixels),
            self.clock,
            self._rows,
            lambda z: learner.decode(widened(z)),
            draws,
            learner.networks,
            quantized=model.is_deterministic,
            hidden_layers=lambda z: learner.hidden_layers(widened(z)),
            encode_labelled=labelled if self.train.labels else None,
            given=given,
            prior=learner.prior(given),
            log_theta=learner.log_theta,
        )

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
