"""Reconstruction under a Gaussian of fixed width around the decoder's output."""

import math

from pydantic import Field, PositiveFloat
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term
from hfsweep.trainer.terms.bernoulli import cross_entropy

SIGMA = 0.1


class Gaussian(Term):
    """A Gaussian likelihood: the default reconstruction of vectors."""

    name = "gaussian"
    reconstructs = True
    sigma: PositiveFloat = Field(
        SIGMA,
        description="The deviation, in units of the pixels' range or of a standardised feature.",
    )

    def loss(self, batch: Batch) -> Tensor:
        return -log_likelihood(batch.logits, batch.pixels, self.sigma, batch.is_image).mean(1)


def log_likelihood(
    decoded: Tensor, target: Tensor, sigma: float | None, image: bool = True
) -> Tensor:
    """log p(x | z) of each observation. Without `sigma`, by the data's default reconstruction term."""
    if image and sigma is None:
        return -cross_entropy(decoded, target)
    sigma, error = sigma or SIGMA, target - (decoded.sigmoid() if image else decoded)
    error = error.flatten(-3) if image else error
    normalizer = error.shape[-1] * math.log(2 * math.pi * sigma**2)
    return -0.5 * ((error * error).sum(-1) / sigma**2 + normalizer)
