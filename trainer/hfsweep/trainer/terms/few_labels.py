"""Few labels (Locatello et al. 2020): the first latents are taught the factors, one each."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from hfsweep.core.errors import InputError
from hfsweep.datasets import Description
from hfsweep.trainer.batch import Batch
from hfsweep.trainer.terms.base import Sizes, Term, Weight


class FewLabels(Term):
    """Cross-entropy between the sigmoid of the first latents' means and the scaled factors."""

    name = "few_labels"
    needs_labels = True
    gamma: Weight = Field(10, description="The weight of the sum over factors.")

    def check(self, data: Description, sizes: Sizes) -> None:
        if sizes.latents < len(data.space.names):
            raise InputError(
                f"few_labels needs a latent for each of the {len(data.space.names)} factors"
            )

    def loss(self, batch: Batch) -> Tensor:
        factors = batch.labelled.factors
        logits = batch.labelled.mean[..., : factors.shape[-1]]
        entropies = F.softplus(logits) - logits * factors.nan_to_num()
        return self.gamma * (entropies * ~factors.isnan()).sum(-1).mean(-1)
