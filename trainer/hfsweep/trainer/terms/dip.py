"""DIP-VAE (Kumar et al. 2018) is this plus `kl`: a covariance is drawn towards the identity."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term, Weight


class DIP(Term):
    """Draws the latents' covariance towards the identity. With `kl`, DIP-VAE."""

    name = "dip"
    needs_posterior = True
    variant: Literal["I", "II"] = Field(
        "I",
        description="`I` takes the covariance of the means, `II` that of the aggregate posterior.",
    )
    off_diagonal: Weight = Field(10, description="The weight of the covariances.")
    diagonal: Weight = Field(100, description="The weight of the variances' distance from 1.")

    def loss(self, batch: Batch) -> Tensor:
        centred = batch.mean - batch.mean.mean(1, keepdim=True)
        covariance = centred.mT @ centred / centred.shape[1]
        if self.variant == "II":
            covariance = covariance + torch.diag_embed(batch.logvar.exp().mean(1))
        off = 2 * covariance.triu(1).pow(2).sum((1, 2))
        on = (covariance.diagonal(dim1=1, dim2=2) - 1).pow(2).sum(1)
        return self.off_diagonal * off + self.diagonal * on
