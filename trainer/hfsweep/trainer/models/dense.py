"""A small dense network: the default for vectors."""

import math
from itertools import pairwise

from pydantic import Field
from torch import nn

from hfsweep.trainer.models.base import ImageShape, Model, input_shape


class Dense(Model):
    """Dense layers with ReLU. PyTorch's own first weights keep the log-variances near 0."""

    name = "dense"
    width: int = Field(64, gt=0, le=65_536, description="Of each hidden layer.")
    layers: int = Field(2, ge=0, le=64, description="Hidden layers on either side; 0 is linear.")

    def encoder(self, image: ImageShape) -> nn.Module:
        return nn.Sequential(nn.Flatten(), *self._layers(math.prod(image), 2 * self.latents))

    def decoder(self, image: ImageShape) -> nn.Module:
        unflatten = nn.Unflatten(1, input_shape(image))
        return nn.Sequential(*self._layers(self.latents, math.prod(image)), unflatten)

    def _layers(self, inputs: int, outputs: int) -> list[nn.Module]:
        widths = (inputs, *[self.width] * self.layers, outputs)
        layers = [m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.ReLU(inplace=True))]
        return [*layers[:-1]]
