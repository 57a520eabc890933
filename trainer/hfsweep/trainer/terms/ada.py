"""Weak supervision by pairs of images that share most factors (Locatello et al. 2020).

The latents in which a pair's posteriors differ least are taken as shared, and averaged. These terms
replace both reconstruction and the KL, which are averaged over all the images of the batch.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets import Description, Sampler
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import PerMember, Sizes, Term
from hfsweep.trainer.terms.gaussian import log_likelihood


class AdaGVAE(Term):
    """Weak supervision by pairs (Locatello et al. 2020), averaging the shared posteriors."""

    name = "ada_gvae"
    needs_posterior = uses_prior = True
    reconstructs = True
    beta: PerMember = Field(1, description="The weight of the KL.")
    changed: PositiveInt = Field(
        1, description="Factors that are drawn anew for an observation's partner."
    )

    def check(self, data: Description, sizes: Sizes) -> None:
        if sizes.batch % 2 or len(data.space.names) <= self.changed:
            raise InputError(
                f"{self.name} needs an even batch size, and over {self.changed} factors"
            )
        if data.space.partial:
            raise InputError(
                f"{self.name} pairs rows by their factors, and some lack {data.space.partial[0]}"
            )

    def arrange(self, rows: Array, sampler: Sampler, rng: np.random.Generator) -> Array:
        anchors = rows[:, : rows.shape[1] // 2]
        return np.hstack([anchors, sampler.neighbours(rng, anchors, self.changed)])

    def average(self, mean: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
        """Over axis 1, which holds the two of a pair: the mean of the means and of the variances."""
        return mean.mean(1), logvar.exp().mean(1).log()

    def loss(self, batch: Batch) -> Tensor:
        mean, logvar = (torch.unflatten(t, 1, (2, -1)) for t in (batch.mean, batch.logvar))
        ratio = logvar[:, 0] - logvar[:, 1]
        kl = ratio.exp() - ratio - 1 + (mean[:, 0] - mean[:, 1]) ** 2 * (-logvar[:, 1]).exp()
        shared = kl < (kl.amin(-1, keepdim=True) + kl.amax(-1, keepdim=True)) / 2
        mean, logvar = (
            torch.where(shared[:, None], average[:, None], own).flatten(1, 2)
            for average, own in zip(self.average(mean, logvar), (mean, logvar), strict=True)
        )
        joined = replace(batch, mean=mean, logvar=logvar)
        likelihood = log_likelihood(joined.logits, joined.pixels, None, joined.is_image)
        return -likelihood.mean(1) + self.beta * joined.kl


class AdaMLVAE(AdaGVAE):
    """Weak supervision by pairs (Locatello et al. 2020), multiplying the shared posteriors."""

    name = "ada_mlvae"
    doubled: bool = Field(
        False,
        description="Twice the product's variance, as in the paper's code and disentanglement_lib.",
    )

    def average(self, mean: Tensor, logvar: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised product of the two Gaussians."""
        return ((-logvar).softmax(1) * mean).sum(1), math.log(1 + self.doubled) - (
            -logvar
        ).logsumexp(1)
