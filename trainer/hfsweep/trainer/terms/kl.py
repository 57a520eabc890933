"""beta-VAE (Higgins et al. 2017)."""

from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term, Weight


class KL(Term):
    name = "kl"
    beta: Weight = 1

    def loss(self, batch: Batch) -> Tensor:
        return self.beta * batch.kl
