"""FactorVAE (Kim and Mnih 2018): total correlation as a discriminator's log-odds."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import nn

from hfsweep.core.types import Array
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.models.base import kaiming
from hfsweep.trainer.terms.base import Adversarial, Sizes, Term, Weight


class AdversarialTC(Term):
    """Total correlation as a discriminator's log-odds. With `kl`, FactorVAE."""

    name = "adversarial_tc"
    gamma: Weight = Field(10, description="The term's weight.")
    layers: PositiveInt = Field(6, description="Hidden layers of the discriminator.")
    width: PositiveInt = Field(1000, description="Of each of them.")
    lr: PositiveFloat = Field(1e-4, description="The discriminator's rate.")

    def network(self, sizes: Sizes) -> nn.Module:
        widths = (sizes.latents, *[self.width] * self.layers)
        hidden = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.LeakyReLU(0.2))]
        return kaiming(*hidden, nn.Linear(self.width, 2))

    def network_adam(self) -> dict[str, Any]:
        return {"lr": self.lr, "betas": (0.5, 0.9)}

    def draw(self, rng: np.random.Generator, steps: int, sizes: Sizes) -> Array:
        """A permutation of the batch for each latent."""
        return rng.random((steps, sizes.batch, sizes.latents)).argsort(1)

    def loss(self, batch: Batch) -> Adversarial:
        discriminate = batch.network(self)
        joint = discriminate(batch.z)
        shuffled = discriminate(batch.z.detach().gather(1, batch.drawn(self)))
        joint_odds, shuffled_odds = (
            logits[..., 0] - logits[..., 1] for logits in (joint, shuffled)
        )
        cross_entropy = 0.5 * (F.softplus(-joint_odds) + F.softplus(shuffled_odds)).mean(1)
        return Adversarial(model=self.gamma * joint_odds.mean(1), network=cross_entropy)
