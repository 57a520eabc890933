"""Hausdorff factorised support (Eq. 5): on the posterior's means, or on standardised samples."""

import math

import numpy as np
from pydantic import Field, PositiveInt
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.draws import choices
from hfsweep.trainer.hausdorff import widest_gaps
from hfsweep.trainer.terms.base import Sizes, Term, Weight


class HFS(Term):
    """Eq. 5: the widest gap in the support of each pair of the posterior's means."""

    name = "hfs"
    gamma: Weight = Field(100, description="The term's weight.")
    pairs: PositiveInt = Field(
        25, description="Of latents, drawn afresh each step; all if there are fewer."
    )

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array:
        """Pairs of latents, without replacement: [steps, pairs, 2]."""
        every = np.stack(np.triu_indices(sizes.latents, 1), axis=1)
        return every.take(choices(rng, len(every), min(self.pairs, len(every)), steps), 0)

    def operations(self, sizes: Sizes) -> int:
        return 20 * min(self.pairs, math.comb(sizes.latents, 2)) * sizes.batch**2

    def loss(self, batch: Batch) -> Tensor:
        return self.gamma * widest_gaps(batch.mean, batch.drawn(self)).sum(-1)


class StandardizedHFS(HFS):
    """Eq. 5 on samples, each latent divided by its deviation in the batch, so that shrinking a
    latent gains nothing. Wang and Jordan's IOSS (2021) normalises for the same reason."""

    name = "hfs_standardized"
    gamma: Weight = Field(1, description="The term's weight.")

    def loss(self, batch: Batch) -> Tensor:
        variance = batch.z.var(1, keepdim=True) + 1e-12  # the root's slope is infinite at 0
        return self.gamma * widest_gaps(batch.z / variance.sqrt(), batch.drawn(self)).sum(-1)
