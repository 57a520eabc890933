"""The dense network of Chen et al. 2018."""

import math

from pydantic import Field, PositiveInt
from torch import nn

from hfsweep.trainer.models.base import ImageShape, Model, input_shape, kaiming, relu_after


class MLP(Model):
    """The large dense network of Chen et al. 2018."""

    name = "mlp"
    width: PositiveInt = Field(1200, description="Of each hidden layer.")

    def encoder(self, image: ImageShape) -> nn.Module:
        hidden = relu_after(
            nn.Linear(math.prod(image), self.width), nn.Linear(self.width, self.width)
        )
        return kaiming(nn.Flatten(), *hidden, nn.Linear(self.width, 2 * self.latents))

    def decoder(self, image: ImageShape) -> nn.Module:
        inputs = self.latents, self.width, self.width
        hidden = [layer for size in inputs for layer in (nn.Linear(size, self.width), nn.Tanh())]
        head = nn.Linear(self.width, math.prod(image)), nn.Unflatten(1, input_shape(image))
        return kaiming(*hidden, *head)
