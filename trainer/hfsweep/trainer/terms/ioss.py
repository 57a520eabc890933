"""The independence-of-support score (Wang and Jordan 2021)."""

import math

import numpy as np
import torch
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
        first, second = batch.drawn(self).unbind(1)
        uniform = (first[:, :, None] + second[:, None]).flatten(1, 2)[:, : self.points].frac()
        ranked = rows.sort(1).values  # the box leaves out each latent's two extreme rows
        start, extent = ranked[:, 1:2], ranked[:, -2:-1] - ranked[:, 1:2]
        points = start.detach() + extent.detach() * uniform
        # One pair of a point and a row decides, so only that one is computed with a gradient.
        distances, nearest = torch.cdist(points, rows.detach()).min(-1)
        beyond = self.points - math.ceil(QUANTILE * self.points)
        at = distances.topk(beyond + 1).indices[:, -1:]
        row = rows.take_along_dim(nearest.gather(1, at)[..., None], 1)
        point = start + extent * uniform.take_along_dim(at[..., None], 1)
        gap: Tensor = (point - row).norm(dim=-1)[:, 0]
        return self.gamma * gap
