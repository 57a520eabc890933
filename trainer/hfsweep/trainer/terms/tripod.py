"""Tripod (Hsu et al. 2024): rounded latents, low multi-information, and a decoder that mixes them little."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from pydantic import Field, field_validator
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch, log_normal
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.terms.base import PerMember, Sizes, Term

STEP = 0.1  # of the finite differences, in deviations of a latent
FLOOR = 0.1  # of a row's denominator, as a share of the batch's mean one


class Tripod(Term):
    """For any model. Each of its three parts is off at 0."""

    name = "tripod"
    revision = 3
    levels: int = Field(12, ge=0, le=256, description="To which each latent is rounded after tanh.")
    multiinformation: PerMember = Field(1e-4, description="Its weight, against a mean over pixels.")
    hessian: PerMember = Field(
        1e-2, description="The normalised Hessian penalty's weight, likewise."
    )

    @field_validator("levels")
    @classmethod
    def _not_one(cls, levels: int) -> int:
        if levels == 1:
            raise ValueError("expected 0, or 2 or more")
        return levels

    def suited(self, model: Model) -> Model:
        return model.model_copy(update={"latent_quantizer": "fixed", "latent_levels": self.levels})

    def structure(self) -> tuple[object, ...]:
        return *super().structure(), bool(self.hessian)

    @classmethod
    def packed(cls, members: Sequence[Self], device: torch.device) -> Self:
        """The penalty costs nine passes of the decoder, so a pack without it keeps a plain 0."""
        stacked = super().packed(members, device)
        return stacked if members[0].hessian else stacked.model_copy(update={"hessian": 0})

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array:
        """For each row, two directions of random signs and two normal ones."""
        directions = rng.standard_normal((steps, 4, sizes.batch, sizes.latents))
        directions[:, :2] = np.sign(directions[:, :2])
        return directions

    def working_values(self, sizes: Sizes) -> int:
        return 4 * sizes.batch**2 * sizes.latents

    def loss(self, batch: Batch) -> Tensor:
        unrounded = batch.logvar  # as the quantiser gives them
        spread = (unrounded.var(1, correction=0, keepdim=True) + 1e-12).sqrt()
        total = self.multiinformation * multiinformation(batch.z, spread)
        if isinstance(self.hessian, Tensor) or self.hessian:
            total = total + self.hessian * self._hessian_penalty(batch, spread)
        return batch.pixels[0, 0].numel() * total

    def _hessian_penalty(self, batch: Batch, spread: Tensor) -> Tensor:
        """Under random signs only the mixed derivatives make D vary; under normal directions all do."""
        assert batch.hidden_layers
        z, moves = batch.z[:, None], STEP * spread[:, None] * batch.drawn(self)
        hidden = batch.hidden_layers(torch.cat([z, z + moves, z - moves], 1).flatten(1, 2))
        penalty = spread.new_zeros(len(spread))
        for output in hidden:
            middle, ahead, behind = output.unflatten(1, (9, -1)).split([1, 4, 4], 1)
            second = (ahead - 2 * middle + behind) / STEP**2
            mixed, whole = ((second[:, i] - second[:, i + 1]).pow(2).mean(2) / 2 for i in (0, 2))
            # A narrow ReLU layer often has no kink along a row's directions, and so no denominator.
            least = FLOOR * whole.mean(1, keepdim=True) + 1e-8
            penalty = penalty + (mixed / whole.maximum(least)).mean(1)  # a ratio for each row
        return penalty


def multiinformation(z: Tensor, spread: Tensor) -> Tensor:
    """The mean of log q(z) - sum_j log q(z_j), by Gaussian kernels over the batch."""
    _, rows, latents = z.shape
    silverman = (4 / (latents + 2) / rows) ** (1 / (latents + 4))

    def kernels(width: Tensor) -> Tensor:
        return log_normal(z[:, :, None], z[:, None], 2 * width.log()[:, None])

    joint = kernels(spread * silverman).sum(-1).logsumexp(2) - float(np.log(rows))
    marginals = kernels(spread).logsumexp(2) - float(np.log(rows))
    return (joint - marginals.sum(-1)).mean(1)
