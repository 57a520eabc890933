"""Reconstruction (Eq. 6): cross-entropy, summed over pixels and averaged over the batch."""

import torch.nn.functional as F
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term


class Bernoulli(Term):
    name = "bernoulli"
    reconstructs = True

    def loss(self, batch: Batch) -> Tensor:
        return cross_entropy(batch.logits, batch.pixels).mean(1)


def cross_entropy(logits: Tensor, pixels: Tensor) -> Tensor:
    """[..., channels, height, width] -> [...]."""
    return (F.softplus(logits) - logits * pixels).sum((-3, -2, -1))
