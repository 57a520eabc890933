"""Hausdorff factorised support (Eq. 5), on the posterior's means."""

import numpy as np
from pydantic import PositiveInt
from torch import Tensor

from hfsweep.datasets.factors import Array
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.hausdorff import pair_columns, widest_gaps
from hfsweep.trainer.terms.base import Sizes, Term, Weight


class HFS(Term):
    name = "hfs"
    gamma: Weight = 100
    pairs: PositiveInt = 25

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array:
        """Pairs of latents, without replacement: [steps, pairs, 2]."""
        every = np.stack(np.triu_indices(sizes.latents, 1), axis=1)
        chosen = [rng.choice(len(every), min(self.pairs, len(every)), False) for _ in range(steps)]
        return every[np.array(chosen)]

    def loss(self, batch: Batch) -> Tensor:
        return self.gamma * widest_gaps(*pair_columns(batch.mean, batch.drawn(self))).sum(-1)
