"""DIP-VAE (Kumar et al. 2018) is this plus `kl`: a covariance is drawn towards the identity."""

from typing import Literal

import torch
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term, Weight


class DIP(Term):
    name = "dip"
    variant: Literal["I", "II"] = "I"  # the covariance of the means, or of the aggregate posterior
    off_diagonal: Weight = 10
    diagonal: Weight = 100

    def loss(self, batch: Batch) -> Tensor:
        centred = batch.mean - batch.mean.mean(1, keepdim=True)
        covariance = centred.mT @ centred / centred.shape[1]
        if self.variant == "II":
            covariance = covariance + torch.diag_embed(batch.logvar.exp().mean(1))
        off = 2 * covariance.triu(1).pow(2).sum((1, 2))
        on = (covariance.diagonal(dim1=1, dim2=2) - 1).pow(2).sum(1)
        return self.off_diagonal * off + self.diagonal * on
