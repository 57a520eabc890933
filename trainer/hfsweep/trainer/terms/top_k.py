"""The top-k sparse autoencoder (Makhzani and Frey 2013; Gao et al. 2024)."""

from pydantic import Field, PositiveInt
from torch import Tensor

from hfsweep.core.errors import InputError
from hfsweep.datasets import Description
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.models.base import Model
from hfsweep.trainer.terms.base import Sizes, Term


class TopK(Term):
    """A sparse autoencoder: each row keeps its k largest latents, and the others are 0."""

    name = "top_k"
    usual_model = "sparse"
    k: PositiveInt = Field(8, description="How many latents are active in a row.")

    def suited(self, model: Model) -> Model:
        return model.adding(top_k=self.k).model_copy(update={"latent_quantizer": None})

    def check(self, data: Description, sizes: Sizes) -> None:
        if self.k >= sizes.latents:
            raise InputError(
                f"top_k keeps {self.k} latents, and the model has only {sizes.latents}; "
                "give this method more, as in `model: {latents: 256}`"
            )

    def loss(self, batch: Batch) -> Tensor:
        """The layer alone makes the codes sparse, so nothing is added to the reconstruction."""
        return batch.mean.new_zeros(len(batch.mean))
