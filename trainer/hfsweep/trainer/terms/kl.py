"""beta-VAE (Higgins et al. 2017)."""

from pydantic import Field
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term, Weight


class KL(Term):
    """The KL to the unit Gaussian: beta-VAE."""

    name = "kl"
    needs_posterior = uses_prior = True
    beta: Weight = Field(1, description="The term's weight.")

    def loss(self, batch: Batch) -> Tensor:
        return self.beta * batch.kl
