"""VQ-VAE (van den Oord et al. 2017), and with two levels VQ-VAE-2 (Razavi et al. 2019).

The bottom level is a 4 x 4 grid of code vectors. The top level is 2 x 2, and the bottom is then
quantised given the top.
"""

from itertools import pairwise
from typing import Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn

from hfsweep.trainer.models.base import ImageShape, Model, kaiming, relu_after

WIDTH, DIM = 32, 4  # channels of the hidden layers, and of a code vector


class VQ(Model):
    """VQ-VAE (van den Oord et al. 2017). Its number of latents follows from its levels."""

    name = "vq"
    discrete = True
    levels: Literal[1, 2] = Field(1, description="2 is VQ-VAE-2.")
    codes: PositiveInt = Field(64, description="In each level's codebook.")
    commitment: NonNegativeFloat = Field(
        0.25, description="The weight of the encoder's distance from its codes."
    )

    @model_validator(mode="before")
    @classmethod
    def _latents_follow_from_the_levels(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given | {"latents": DIM * (20 if given.get("levels") == 2 else 16)}

    def fits(self, image: ImageShape) -> bool:
        return image[:2] in ((32, 32), (64, 64))

    def encoder(self, image: ImageShape) -> nn.Module:
        halvings = [nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(_depths(image))]
        return nn.Sequential(kaiming(*relu_after(*halvings)), Levels(self))

    def decoder(self, image: ImageShape) -> nn.Module:
        depths = _depths(image)[::-1]
        *doublings, head = [nn.ConvTranspose2d(a, b, 4, 2, 1) for a, b in pairwise(depths)]
        widen = nn.Conv2d(DIM * self.levels, WIDTH, 3, 1, 1)
        return kaiming(Grids(self.levels), *relu_after(widen, *doublings), head)


def _depths(image: ImageShape) -> list[int]:
    """Channels at each halving of the image, down to 4 x 4."""
    return [image[2], *[WIDTH] * (4 if image[0] == 64 else 3)]


class Quantiser(nn.Module):
    def __init__(self, settings: VQ) -> None:
        super().__init__()
        self.codebook = nn.Parameter(torch.randn(settings.codes, DIM) / 2)
        self.commitment = settings.commitment

    def forward(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """The nearest codes, with gradients passed straight through, and each entry's cost."""
        vectors = grid.movedim(1, -1)
        distances = (vectors.detach()[..., None, :] - self.codebook).pow(2).sum(-1)
        nearest = self.codebook[distances.argmin(-1)]
        commitment = self.commitment * (vectors - nearest.detach()) ** 2
        cost = (vectors.detach() - nearest) ** 2 + commitment
        return (nearest.detach() + (vectors - vectors.detach())).movedim(-1, 1), cost.movedim(-1, 1)


class Levels(nn.Module):
    def __init__(self, settings: VQ) -> None:
        super().__init__()
        two = settings.levels == 2
        self.top = (
            nn.Sequential(nn.Conv2d(WIDTH, DIM, 4, 2, 1), Quantiser(settings)) if two else None
        )
        self.bottom = nn.Sequential(nn.Conv2d(WIDTH + DIM * two, DIM, 1), Quantiser(settings))

    def forward(self, features: Tensor) -> Tensor:
        above = [self.top(features)] if self.top else []
        given = torch.cat([features, *(_doubled(codes) for codes, _ in above)], 1)
        levels = [self.bottom(given), *above]
        return torch.cat([level[part].flatten(1) for part in (0, 1) for level in levels], 1)


class Grids(nn.Module):
    def __init__(self, levels: int) -> None:
        super().__init__()
        self.levels = levels

    def forward(self, z: Tensor) -> Tensor:
        bottom, top = z[:, : 16 * DIM].reshape(-1, DIM, 4, 4), z[:, 16 * DIM :]
        if self.levels == 1:
            return bottom
        return torch.cat([bottom, _doubled(top.reshape(-1, DIM, 2, 2))], 1)


def _doubled(grid: Tensor) -> Tensor:
    return grid.repeat_interleave(2, 2).repeat_interleave(2, 3)
