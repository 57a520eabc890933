"""QLAE (Hsu et al. 2023): each latent snaps to the nearest of its own learned values."""

from pydantic import Field
from torch import Tensor

from hfsweep.trainer.batch import Batch
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.terms.base import PerMember, Term


class QLAE(Term):
    """Quantises any model's latents. Its authors train it with AdamW; see sweeps/modern.yaml."""

    name = "qlae"
    weight: PerMember = Field(
        0.01,
        description="Of the codebook and the commitment term each, against a mean over pixels.",
    )
    levels: int = Field(10, ge=2, le=256, description="The values of each latent.")

    def suited(self, model: Model) -> Model:
        return model.model_copy(
            update={"latent_quantizer": "learned", "latent_levels": self.levels}
        )

    def loss(self, batch: Batch) -> Tensor:
        costs = batch.logvar  # as the quantiser gives them
        return self.weight * batch.pixels[0, 0].numel() * costs.mean((1, 2))
