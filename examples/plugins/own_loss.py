"""A loss of one's own, written for a pack: it gives one value per member."""

from torch import Tensor

from hfsweep.trainer import Batch, Term, Weight


class Decorrelate(Term):
    """The squared covariances between different latents' means."""

    weight: Weight = 10

    def loss(self, batch: Batch) -> Tensor:
        centred = batch.mean - batch.mean.mean(1, keepdim=True)  # [members, batch, latents]
        covariance = centred.mT @ centred / centred.shape[1]
        return self.weight * covariance.triu(1).pow(2).sum((1, 2))
