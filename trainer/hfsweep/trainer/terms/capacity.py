"""AnnealedVAE (Burgess et al. 2018): the KL is held at a capacity that rises linearly."""

from pydantic import Field, PositiveInt
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import PerMember, Term, Weight


class Capacity(Term):
    """AnnealedVAE, in place of `kl`."""

    name = "capacity"
    needs_posterior = uses_prior = True
    c_max: PerMember = Field(25, description="The final capacity, in nats.")
    gamma: Weight = Field(1000, description="The weight of the KL's distance from the capacity.")
    ramp_steps: PositiveInt = Field(100_000, description="Over which the capacity rises from 0.")

    def loss(self, batch: Batch) -> Tensor:
        capacity = self.c_max * (batch.step / self.ramp_steps).clamp(max=1)
        return self.gamma * (batch.kl - capacity).abs()
