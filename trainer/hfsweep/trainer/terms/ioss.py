"""The independence-of-support score (Wang and Jordan 2021)."""

import math

import numpy as np
from pydantic import Field
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Sizes, Term, Weight

QUANTILE = 0.99


class IOSS(Term):
    """How far points that are uniform in the box of the posterior's means lie from the nearest row."""

    name = "ioss"
    revision = 2
    gamma: Weight = Field(
        100,
        description="The term's weight. The authors' 10,000 stands against a sum over 100 rows.",
    )
    points: int = Field(10_000, gt=0, le=1_000_000, description="Drawn afresh each step.")

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array:
        """Sums of one point from each of two sets, modulo 1, are uniform and independent in pairs.
        So 200 draws give 10,000 points."""
        return rng.random((steps, 2, math.ceil(self.points**0.5), sizes.latents))

    def working_values(self, sizes: Sizes) -> int:
        return self.points * (sizes.batch + sizes.latents)

    def loss(self, batch: Batch) -> Tensor:
        low, high = batch.mean.amin(1, keepdim=True), batch.mean.amax(1, keepdim=True)
        rows = (batch.mean - low) / (high - low + 1e-12)
        first, second = batch.drawn(self).mT.unbind(1)  # with the points last, as loops like them
        uniform = (first[..., None] + second[:, :, None]).flatten(2)[..., : self.points].frac()
        ranked = rows.sort(1).values  # the box leaves out each latent's two extreme rows
        start, extent = ranked[:, 1:2], ranked[:, -2:-1] - ranked[:, 1:2]
        points = start.detach().mT + extent.detach().mT * uniform
        # One pair of a point and a row decides, so only that one is computed with a gradient.
        beyond = self.points - math.ceil(QUANTILE * self.points)
        at = _squared_gaps(points, rows.detach()).topk(beyond + 1).indices[:, None, -1:]
        point = start + extent * uniform.take_along_dim(at, 2).mT
        nearest = (point - rows).detach().pow(2).sum(-1, keepdim=True).argmin(1, keepdim=True)
        gap: Tensor = (point - rows.take_along_dim(nearest, 1)).norm(dim=-1)[:, 0]
        return self.gamma * gap


def _squared_gaps(points: Tensor, rows: Tensor) -> Tensor:
    """From each of `points` [members, latents, points] to the nearest row, by one matrix product."""
    lengths = rows.pow(2).sum(-1, keepdim=True)
    return (lengths - 2 * rows @ points).amin(1) + points.pow(2).sum(1)
