"""SlowVAE (Klindt et al. 2021): from one row to the next, the latents take Laplace steps.

The authors count the reconstruction twice. This term is half of the rest of their loss, so that their
weights keep their meaning beside any one reconstruction term.
"""

import math

import torch
from pydantic import Field
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import PerMember, Term, Weight


class SlowVAE(Term):
    """SlowVAE: a Laplace prior on the step between neighbours in `time`. It includes the KL."""

    name = "slow_vae"
    needs_posterior = uses_prior = needs_pairs = True
    beta: Weight = Field(1, description="The weight of the KL to the prior of a single row.")
    gamma: Weight = Field(10, description="The weight of the KL to the prior of a step.")
    rate: PerMember = Field(6, gt=0, description="Of that Laplace prior: 1 over its scale.")

    def loss(self, batch: Batch) -> Tensor:
        earlier, later = batch.paired(batch.mean)
        there, back = (
            _expected_distance(later - earlier, logvar) for logvar in batch.paired(batch.logvar)
        )
        log_normalizer = batch.mean.shape[-1] * torch.as_tensor(2 / self.rate).log()
        cross_entropies = 2 * log_normalizer + self.rate * (there + back).sum(-1).mean(-1)
        entropy = 0.5 * (batch.logvar + math.log(2 * math.pi * math.e)).sum(-1).mean(-1)
        return (self.beta * batch.kl + self.gamma * (cross_entropies - entropy)) / 2


def _expected_distance(mean: Tensor, logvar: Tensor) -> Tensor:
    """E|x| of a Gaussian x."""
    width = math.sqrt(2) * (0.5 * logvar).exp()
    scaled = mean / width
    return width / math.sqrt(math.pi) * (-scaled * scaled).exp() + mean * scaled.erf()
