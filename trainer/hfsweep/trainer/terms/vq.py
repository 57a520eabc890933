"""VQ-VAE's loss: minus the log-likelihood, plus the cost of quantising. It needs the model `vq`."""

from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term
from hfsweep.trainer.terms.bernoulli import cross_entropy


class VQ(Term):
    """VQ-VAE's whole loss, for the model `vq`."""

    name = "vq"
    reconstructs = True
    discrete = True

    def loss(self, batch: Batch) -> Tensor:
        codes, costs = batch.mean, batch.logvar  # as a discrete model's encoder gives them
        return (cross_entropy(batch.decode(codes), batch.pixels) + costs.sum(-1)).mean(1)
