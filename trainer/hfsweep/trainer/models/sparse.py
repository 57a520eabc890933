"""The sparse autoencoder of Gao et al. 2024, and the layer that keeps its k largest latents."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from hfsweep.trainer.models.base import Broadcasting, ImageShape, Model, input_shape


class Sparse(Model):
    """One linear layer each way, with a direction of length 1 for each latent: the model of `top_k`."""

    name = "sparse"
    latents: int = Field(
        256,
        gt=0,
        le=65_536,
        description="The size of the dictionary. On few rows of your own, a spec fills in less.",
    )

    def encoder(self, image: ImageShape) -> nn.Module:
        """It starts as the decoder's transpose, which leaves fewer latents dead."""
        layer = nn.Linear(math.prod(image), 2 * self.latents, device="meta")
        with torch.random.fork_rng(devices=[]):  # so that the decoder draws the same directions
            layer.weight = nn.Parameter(_directions(2 * self.latents, math.prod(image)))
        layer.bias = nn.Parameter(torch.zeros(2 * self.latents))
        return nn.Sequential(nn.Flatten(), layer)

    def decoder(self, image: ImageShape) -> nn.Module:
        dictionary = Dictionary(self.latents, math.prod(image))
        return nn.Sequential(dictionary, nn.Unflatten(1, input_shape(image)))


def _directions(latents: int, features: int) -> Tensor:
    return F.normalize(torch.rand(latents, features) - 0.5, dim=-1)


class Dictionary(Broadcasting):
    def __init__(self, latents: int, features: int) -> None:
        super().__init__()
        self.directions = nn.Parameter(_directions(latents, features))
        self.bias = nn.Parameter(torch.zeros(features))

    def forward(self, z: Tensor) -> Tensor:
        # Scaling the codes is the same as normalising the directions, and much less work.
        lengths: Tensor = self.directions.norm(dim=-1).unsqueeze(-2)
        return (z / lengths) @ self.directions + self.bias.unsqueeze(-2)


class KeepLargest(Broadcasting):
    """It gives the codes and then, in the log-variances' place, all latents before any was dropped."""

    def __init__(self, latents: int, k: int) -> None:
        super().__init__()
        self.latents, self.k = latents, k

    def forward(self, encoded: Tensor) -> Tensor:
        every = encoded[..., : self.latents].float().relu()
        largest = every.topk(self.k, sorted=False)
        z = torch.zeros_like(every).scatter(-1, largest.indices, largest.values)
        return torch.cat([z, every], -1)
