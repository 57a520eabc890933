"""One update of a pack, as a function of tensors. Eager, compiled and captured are ways to call it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hfsweep.trainer.batch import Batch, Labelled
from hfsweep.trainer.covariates import decoder_input
from hfsweep.trainer.feed import BLOCK, Feed
from hfsweep.trainer.learner import Learner
from hfsweep.trainer.process import tensor_cores
from hfsweep.trainer.schedule import ramp
from hfsweep.trainer.terms.base import Adversarial
from hfsweep.trainer.trial import Trial


class Update:
    def __init__(self, trials: Sequence[Trial], feed: Feed, data_parallel: bool = False) -> None:
        self.trials, self.feed, self.device = trials, feed, feed.device
        self._recipe, about = trials[0].recipe, feed.data.description
        self.learner = Learner(trials, about.shape, feed.sizes, self.device, data_parallel)
        self.terms = [
            type(members[0]).packed(members, self.device)
            for members in zip(*(trial.recipe.terms for trial in trials), strict=True)
        ]
        self.names = ["total", *(term.short_name() for term in self.terms)]
        self.clock = torch.zeros(1, dtype=torch.long, device=self.device)  # the steps taken
        self.losses = torch.zeros((len(trials), BLOCK, len(self.names)), device=self.device)
        self._warmups = [term.warmup() for term in self.terms]
        self._rows = (
            about.training_rows or about.rows
        )  # the same for every fold, and so in any pack

    def tensors(self) -> dict[str, Tensor]:
        """All that differs between members. Each has a first axis of members."""
        settings = {
            f"settings.{term.short_name()}.{name}": value
            for term in self.terms
            for name, value in term
            if isinstance(value, Tensor)
        }
        return self.learner.tensors() | self.feed.tensors() | settings | {"losses": self.losses}

    def __call__(self, traced: bool = False) -> None:
        """It reads and writes the device's tensors only, and never waits for them."""
        with tensor_cores(self.device, tf32=self._recipe.train.precision == "tf32"):
            slot = self.clock % BLOCK
            values, own_losses = self._losses(self._batch(slot))
            total = torch.stack(values).sum(0)
            self.learner.update(total, own_losses, self.clock, traced)
            self.losses.index_copy_(1, slot, torch.stack([total, *values], 1).detach()[:, None])
            self.clock += 1

    def _losses(self, batch: Batch) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Each term's, and those of the terms' networks that have an aim of their own."""
        values, own_losses = [], {}
        for term, warmup in zip(self.terms, self._warmups, strict=True):
            value = term.loss(batch)
            if isinstance(value, Adversarial):
                if term.short_name() not in self.learner.networks:
                    raise ValueError(
                        f"{term.short_name()} gave `Adversarial`, but has no `network`"
                    )
                value, own_losses[term.short_name()] = value
            if value.shape != (len(self.trials),):
                raise ValueError(
                    f"{term.short_name()} gave {list(value.shape)}, not one per member"
                )
            values.append(value * ramp(self.clock, warmup) if warmup else value)
        return values, own_losses

    def _batch(self, slot: Tensor) -> Batch:
        learner, model, train = self.learner, self._recipe.model, self._recipe.train
        inputs, draws = self.feed.take(slot)
        size, given = train.batch_size, self.feed.given(draws)
        pixels = inputs[:, :size] if train.labels else inputs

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
            encode_labelled=labelled if train.labels else None,
            given=given,
            prior=learner.prior(given),
            log_theta=learner.log_theta,
            has_pairs=any(term.needs_pairs for term in self.terms),
        )
