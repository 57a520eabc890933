"""Guards against collapse (Appendix C). Both look at each latent's means across the batch."""

from pydantic import Field
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Term, Weight


class MinVariance(Term):
    """Eq. 14: each latent's deviation should be 1 or more."""

    name = "min_variance"
    delta: Weight = Field(1, description="The term's weight.")

    def loss(self, batch: Batch) -> Tensor:
        deviation = (batch.mean.var(1) + 1e-12).sqrt()  # the root's slope is infinite at 0
        return self.delta * (1 - deviation).relu().sum(-1)


class MinRange(Term):
    """Eq. 15: each latent should span a range."""

    name = "min_range"
    delta: Weight = Field(1, description="The term's weight.")
    low: float = Field(-1, description="Each latent should reach down to this.")
    high: float = Field(1, description="Each latent should reach up to this.")

    def loss(self, batch: Batch) -> Tensor:
        short = (self.high - batch.mean.amax(1)).relu() + (batch.mean.amin(1) - self.low).relu()
        return self.delta * short.sum(-1)
