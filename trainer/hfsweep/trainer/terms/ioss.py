"""The independence-of-support score (Wang and Jordan 2021)."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Sizes, Term, Weight

TRIM, QUANTILE = 0.01, 0.99


class IOSS(Term):
    """How far points that are uniform in the box of the posterior's means lie from the nearest row."""

    name = "ioss"
    gamma: Weight = Field(1e4, description="The authors' weight, against a mean over pixels.")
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
        points = TRIM + (1 - 2 * TRIM) * uniform
        # One pair of a point and a row decides, so only that one is computed with a gradient.
        distances, nearest = torch.cdist(points, rows.detach()).min(-1)
        beyond = self.points - math.ceil(QUANTILE * self.points)
        at = distances.topk(beyond + 1).indices[:, -1:]
        row = rows.take_along_dim(nearest.gather(1, at)[..., None], 1)
        gap: Tensor = (points.take_along_dim(at[..., None], 1) - row).norm(dim=-1)[:, 0]
        return self.gamma * batch.pixels[0, 0].numel() * gap
