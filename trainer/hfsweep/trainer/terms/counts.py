"""Likelihoods of counts, as in scVI (Lopez et al. 2018).

The decoder's softmax gives each feature's share of a row, and the row's own total is its size factor.
"""

from typing import ClassVar

import torch.nn.functional as F
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.terms.base import Term


class Poisson(Term):
    """A Poisson likelihood of raw counts. The encoder sees them log-normalised."""

    name: ClassVar[str] = "poisson"
    reconstructs = True

    def suited(self, model: Model) -> Model:
        return model.adding(count_likelihood=self.name).model_copy(update={"log_counts": True})

    def loss(self, batch: Batch) -> Tensor:
        return -self.log_likelihood(batch.logits, batch).mean(1)

    def log_likelihood(self, decoded: Tensor, batch: Batch) -> Tensor:
        """Of each row. `decoded` may have further axes in front of the members'."""
        counts = batch.counts
        log_mean = decoded.log_softmax(-1) + counts.sum(-1, keepdim=True).clamp(min=1).log()
        return self._log_chances(counts, log_mean, batch).sum(-1) - (counts + 1).lgamma().sum(-1)

    def _log_chances(self, counts: Tensor, log_mean: Tensor, batch: Batch) -> Tensor:
        """Without the -log(counts!) that both distributions have."""
        return counts * log_mean - log_mean.exp()


class NegativeBinomial(Poisson):
    """A negative binomial likelihood of raw counts, with a learned dispersion for each feature.

    The variance is mean + mean^2 / theta. The encoder sees the counts log-normalised.
    """

    name = "negative_binomial"

    def _log_chances(self, counts: Tensor, log_mean: Tensor, batch: Batch) -> Tensor:
        assert batch.log_theta is not None
        log_theta = batch.log_theta.unsqueeze(-2)
        theta, odds = log_theta.exp(), log_mean - log_theta
        both = counts + theta
        return both.lgamma() - theta.lgamma() + counts * odds - both * F.softplus(odds)
