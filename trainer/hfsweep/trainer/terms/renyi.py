"""Bounds on log p(x) from several samples. Each replaces both reconstruction and the KL."""

import math
from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch, log_normal, log_prior
from hfsweep.trainer.terms.base import Sizes, Term
from hfsweep.trainer.terms.gaussian import log_likelihood


def log_weights(
    decode: Callable[[Tensor], Tensor],
    pixels: Tensor,
    mean: Tensor,
    logvar: Tensor,
    noise: Tensor,
    sigma: float | None,
) -> Tensor:
    """log p(x, z) / q(z | x), as [..., batch, samples], from noise [..., batch, samples, latents]."""
    image, samples_axis = pixels.ndim > mean.ndim, mean.ndim - 1
    mean, logvar = mean.unsqueeze(-2), logvar.unsqueeze(-2)
    z = mean + (0.5 * logvar).exp() * noise
    logits = torch.unflatten(decode(z.flatten(-3, -2)), samples_axis - 1, z.shape[-3:-1])
    log_ratio = (log_prior(z) - log_normal(z, mean, logvar)).sum(-1)
    return log_likelihood(logits, pixels.unsqueeze(samples_axis), sigma, image) + log_ratio


class IWAE(Term):
    """Burda et al. 2016: E[log mean(w)]."""

    name = "iwae"
    needs_posterior = True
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
        log_w = log_weights(
            batch.decode, batch.pixels, batch.mean, batch.logvar, batch.drawn(self), self.sigma
        )
        return -self.bound(log_w).mean(1)


class Renyi(IWAE):
    """Li and Turner 2016: E[log mean(w^(1 - alpha))] / (1 - alpha). 0 is IWAE, and 1 the ELBO."""

    name = "renyi"
    alpha: float = Field(0.5, description="The divergence's order.")

    def bound(self, log_w: Tensor) -> Tensor:
        power = 1 - self.alpha
        return super().bound(power * log_w) / power if power else log_w.mean(-1)
