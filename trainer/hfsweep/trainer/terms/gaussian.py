"""Reconstruction under a Gaussian of fixed width around the decoder's sigmoid."""

import math

from pydantic import PositiveFloat
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term
from hfsweep.trainer.terms.bernoulli import cross_entropy


class Gaussian(Term):
    name = "gaussian"
    reconstructs = True
    sigma: PositiveFloat = 0.1

    def loss(self, batch: Batch) -> Tensor:
        return -log_likelihood(batch.logits, batch.pixels, self.sigma).mean(1)


def log_likelihood(logits: Tensor, pixels: Tensor, sigma: float | None) -> Tensor:
    """log p(x | z) of each image: Gaussian, or Bernoulli if there is no `sigma`."""
    if sigma is None:
        return -cross_entropy(logits, pixels)
    squared = ((pixels - logits.sigmoid()) / sigma) ** 2
    return -0.5 * (squared + math.log(2 * math.pi * sigma**2)).sum((-3, -2, -1))
