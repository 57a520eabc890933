"""The top-k sparse autoencoder (Makhzani and Frey 2013; Gao et al. 2024)."""

from typing import Self

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from hfsweep.core.errors import InputError
from hfsweep.datasets import Description
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.models.base import Broadcasting, Model
from hfsweep.trainer.terms.base import Sizes, Term
from hfsweep.trainer.terms.bernoulli import Bernoulli
from hfsweep.trainer.terms.gaussian import Gaussian

# The cross-entropy of a pixel is at least its squared error under a Gaussian of this deviation.
BERNOULLI_SIGMA = 0.5


class TopK(Term):
    """A sparse autoencoder: each row keeps its k largest latents, and the others are 0."""

    name = "top_k"
    usual_model = "sparse"
    k: PositiveInt = Field(8, description="How many latents are active in a row.")
    auxiliary: float = Field(
        0,
        ge=0,
        description="The weight of the loss that revives dead latents, as a share of the "
        "reconstruction's. A spec fills in the authors' 1/32, except for counts.",
    )
    dead_after: PositiveInt = Field(
        10_000, description="A latent is dead once it has not fired in so many rows."
    )
    _sigma: float | None = None  # of the reconstruction, which sets the auxiliary loss's units

    def suited(self, model: Model) -> Model:
        return model.adding(top_k=self.k).model_copy(update={"latent_quantizer": None})

    def beside(self, reconstruction: Term) -> Self:
        own = self.model_copy()
        if isinstance(reconstruction, Gaussian):
            own._sigma = reconstruction.sigma
        else:
            own._sigma = BERNOULLI_SIGMA if isinstance(reconstruction, Bernoulli) else None
        return own

    def check(self, data: Description, sizes: Sizes) -> None:
        if self.k >= sizes.latents:
            raise InputError(
                f"top_k keeps {self.k} latents, and the model has only {sizes.latents}; "
                "give this method more, as in `model: {latents: 256}`"
            )
        if self.auxiliary and not self._sigma:
            raise InputError(
                "top_k's `auxiliary` loss is a squared error, so it goes with gaussian or "
                "bernoulli only; leave that key out"
            )

    def network(self, sizes: Sizes) -> nn.Module | None:
        return IdleRows(sizes.latents) if self.auxiliary else None

    def loss(self, batch: Batch) -> Tensor:
        """The layer alone makes the codes sparse. Here the dead latents reconstruct what the others
        left over. Sparse latents have all activations in the place of the log-variances."""
        if not (self.auxiliary and self._sigma):
            return batch.mean.new_zeros(len(batch.mean))
        is_dead = (batch.network(self)(batch.mean.detach()) >= self.dead_after).float()
        z, target = batch.logvar * is_dead[:, None], batch.pixels.flatten(2)
        if (count := max(1, target.shape[2] // 2)) < z.shape[2]:
            largest = z.topk(count, sorted=False)
            z = torch.zeros_like(z).scatter(-1, largest.indices, largest.values)

        def error(decoded: Tensor) -> Tensor:
            found = (decoded.sigmoid() if batch.is_image else decoded).flatten(2)
            return (target - found).pow(2).sum((1, 2))

        main = batch.logits.detach()
        added = batch.decode(z) - batch.decode(torch.zeros_like(z[:, :1]))  # without the bias
        # The authors divide the main error by the data's variance, and we by 2 sigma^2.
        weight = self.auxiliary * target.var(1).sum(1) / (2 * self._sigma**2)
        return weight * is_dead.amax(1) * error(main + added) / error(main).clamp(min=1e-12)


class IdleRows(Broadcasting):
    """For each latent, the rows since the last batch in which it fired. A buffer, so it is saved."""

    rows: Tensor

    def __init__(self, latents: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(latents))

    def forward(self, z: Tensor) -> Tensor:
        return self.rows.copy_((self.rows + z.shape[-2]) * (z.amax(-2) <= 0))
