"""AnnealedVAE (Burgess et al. 2018): the KL is held at a capacity that rises linearly."""

from pydantic import PositiveInt
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import PerMember, Term, Weight


class Capacity(Term):
    name = "capacity"
    c_max: PerMember = 25
    gamma: Weight = 1000
    ramp_steps: PositiveInt = 100_000

    def loss(self, batch: Batch) -> Tensor:
        capacity = self.c_max * (batch.step / self.ramp_steps).clamp(max=1)
        return self.gamma * (batch.kl - capacity).abs()
