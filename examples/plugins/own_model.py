"""A model of one's own, in plain modules."""

import math

from torch import Tensor, nn

from hfsweep.trainer import Model


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner = nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.inner(x)


class Residual(Model):
    width: int = 64

    def encoder(self, image):
        first = nn.Linear(math.prod(image), self.width)
        last = nn.Linear(self.width, 2 * self.latents)
        return nn.Sequential(nn.Flatten(), first, Block(self.width), last)

    def decoder(self, image):
        height, width, channels = image
        first, last = nn.Linear(self.latents, self.width), nn.Linear(self.width, math.prod(image))
        return nn.Sequential(
            first, Block(self.width), last, nn.Unflatten(1, (channels, height, width))
        )
