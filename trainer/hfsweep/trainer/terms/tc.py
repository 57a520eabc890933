"""beta-TCVAE (Chen et al. 2018): the KL in three parts, each with its own weight."""

from typing import Literal

import torch
from torch import Tensor

from hfsweep.trainer.batch import Batch, log_normal, log_prior
from hfsweep.trainer.terms.base import Term, Weight


class TC(Term):
    name = "tc"
    beta: Weight = 6  # total correlation
    mutual_information: Weight = 1
    dimension_kl: Weight = 1
    estimator: Literal["released", "diagonal", "weighted"] = "released"

    def loss(self, batch: Batch) -> Tensor:
        z, mean, logvar = batch.z, batch.mean, batch.logvar
        # log q(z_i | x_j), as [members, i, j, latents]
        pairwise = log_normal(z[:, :, None], mean[:, None], logvar[:, None])
        log_weights = self._weights(z.shape[1], batch.dataset_rows, z).log()
        joint = (log_weights + pairwise.sum(-1)).logsumexp(2)
        marginals = (log_weights[..., None] + pairwise).logsumexp(2).sum(-1)
        posterior, prior = log_normal(z, mean, logvar).sum(-1), log_prior(z).sum(-1)
        return (
            self.mutual_information * (posterior - joint).mean(1)
            + self.beta * (joint - marginals).mean(1)
            + self.dimension_kl * (marginals - prior).mean(1)
        )

    def _weights(self, size: int, rows: int, like: Tensor) -> Tensor:
        """The share of sample j in the aggregate posterior at sample i, as [i, j]."""
        if self.estimator == "weighted":
            return like.new_full((size, size), 1 / (rows * size))
        others = size - 1
        stratum = max(rows - others, 0) / (rows * others)
        weights = like.new_full((size, size), 1 / others)
        if self.estimator == "diagonal":
            own = torch.eye(size, dtype=torch.bool, device=like.device)
            return weights.masked_fill(own.roll(1, 1), stratum).masked_fill(own, 1 / rows)
        # The paper's code puts those two weights in columns instead.
        weights[:, 0].fill_(1 / rows)
        weights[:, 1].fill_(stratum)
        weights[others - 1, 0].fill_(stratum)
        return weights
