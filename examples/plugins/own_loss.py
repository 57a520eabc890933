"""A loss of one's own, written for one model."""

from torch import Tensor

from hfsweep.trainer import Batch, SimpleTerm, Weight


class Decorrelate(SimpleTerm):
    """The squared covariances between different latents' means."""

    weight: Weight = 10

    def loss_of_one(self, batch: Batch) -> Tensor:
        centred = batch.mean - batch.mean.mean(0)  # [batch, latents]
        covariance = centred.T @ centred / len(centred)
        return self.weight * covariance.triu(1).pow(2).sum()
