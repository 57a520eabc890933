"""Bounds on log p(x) from several samples. Each replaces both reconstruction and the KL."""

import math
from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveFloat
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch, log_normal
from hfsweep.trainer.terms.base import Sizes, Term
from hfsweep.trainer.terms.gaussian import log_likelihood


def log_weights(batch: Batch, noise: Tensor, likelihood: Callable[[Tensor], Tensor]) -> Tensor:
    """log p(x, z) / q(z | x) as [members, batch, samples], from noise that also has an axis of latents.

    `likelihood` gets the decoder's outputs with an axis of samples in front.
    """
    z = batch.mean + (0.5 * batch.logvar).exp() * noise.movedim(2, 0)
    decoded = batch.decode(z.transpose(0, 1).flatten(1, 2)).unflatten(1, (len(z), -1))
    log_ratio = (batch.log_prior(z) - log_normal(z, batch.mean, batch.logvar)).sum(-1)
    return (likelihood(decoded.transpose(0, 1)) + log_ratio).movedim(0, 2)


class IWAE(Term):
    """Burda et al. 2016: E[log mean(w)]."""

    name = "iwae"
    needs_posterior = uses_prior = True
    reconstructs = True
    samples: int = Field(5, gt=0, le=10_000, description="Of the posterior, for each observation.")
    sigma: PositiveFloat | None = Field(
        None, description="Of a Gaussian likelihood, in place of the data's default."
    )

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array:
        return rng.standard_normal((steps, sizes.batch, self.samples, sizes.latents), np.float32)

    def working_values(self, sizes: Sizes) -> int:
        return 100 * sizes.batch * self.samples * sizes.latents  # a block of its draws

    def bound(self, log_w: Tensor) -> Tensor:
        return log_w.logsumexp(-1) - math.log(self.samples)

    def loss(self, batch: Batch) -> Tensor:
        def likelihood(decoded: Tensor) -> Tensor:
            return log_likelihood(decoded, batch.pixels, self.sigma, batch.is_image)

        return -self.bound(log_weights(batch, batch.drawn(self), likelihood)).mean(1)


class Renyi(IWAE):
    """Li and Turner 2016: E[log mean(w^(1 - alpha))] / (1 - alpha). 0 is IWAE, and 1 the ELBO."""

    name = "renyi"
    alpha: float = Field(0.5, description="The divergence's order.")

    def bound(self, log_w: Tensor) -> Tensor:
        power = 1 - self.alpha
        return super().bound(power * log_w) / power if power else log_w.mean(-1)
