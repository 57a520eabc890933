"""The paper's convolutional network (Appendix H), and its relatives."""

import math
from itertools import pairwise
from typing import ClassVar

from pydantic import Field
from torch import nn

from hfsweep.datasets.source import is_image
from hfsweep.trainer.models.base import ImageShape, Model, kaiming, relu_after


class Conv64(Model):
    """The paper's network, for images of 64 x 64."""

    name = "conv64"
    image_size = 64
    channels: ClassVar[tuple[int, ...]] = (32, 32, 64, 64)  # each halves the image, down to 4 x 4
    dense: ClassVar[tuple[int, ...]] = (256,)

    def depths(self, image: ImageShape) -> tuple[int, ...]:
        return image[2], *self.channels

    def encoder(self, image: ImageShape) -> nn.Module:
        convolutions = [nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(self.depths(image))]
        hidden = [nn.Linear(a, b) for a, b in pairwise((16 * self.channels[-1], *self.dense))]
        head = nn.Linear(self.dense[-1], 2 * self.latents)
        return kaiming(*relu_after(*convolutions), nn.Flatten(), *relu_after(*hidden), head)

    def decoder(self, image: ImageShape) -> nn.Module:
        widths = (self.latents, *self.dense[::-1], 16 * self.channels[-1])
        hidden = [nn.Linear(a, b) for a, b in pairwise(widths)]
        unflatten = nn.Unflatten(1, (self.channels[-1], 4, 4))
        depths = self.depths(image)[::-1]
        *convolutions, head = [nn.ConvTranspose2d(a, b, 4, 2, 1) for a, b in pairwise(depths)]
        return kaiming(*relu_after(*hidden), unflatten, *relu_after(*convolutions), head)


class Conv32(Conv64):
    """About a tenth of the arithmetic of `conv64`, for work on a CPU."""

    name = "conv32"
    image_size = 32
    channels = (16, 32, 32)
    dense = (128,)


class Burgess(Conv64):
    """Burgess et al. 2018. Images of 32 pixels take one convolution fewer."""

    name = "burgess"
    channels = (32, 32, 32, 32)
    dense = (256, 256)

    def fits(self, image: ImageShape) -> bool:
        return image[:2] in ((32, 32), (64, 64))

    def depths(self, image: ImageShape) -> tuple[int, ...]:
        return super().depths(image)[: 5 if image[0] == 64 else 4]


class Conv(Model):
    """The paper's design for any height, width and channels: it halves until a side is under 8."""

    name = "conv"
    width: int = Field(
        32, gt=0, le=1024, description="Channels at first; twice as many from the third layer."
    )

    def fits(self, image: ImageShape) -> bool:
        return is_image(image) and min(image[:2]) >= 2

    def _stages(self, image: ImageShape) -> list[tuple[int, int, int]]:
        """(channels, height, width) of the image, and after each convolution."""
        stages = [(image[2], image[0], image[1])]
        while len(stages) == 1 or min(stages[-1][1:]) >= 8:
            _, height, width = stages[-1]
            stages.append((self.width * (1 if len(stages) < 3 else 2), height // 2, width // 2))
        return stages

    def encoder(self, image: ImageShape) -> nn.Module:
        stages = self._stages(image)
        convolutions = [nn.Conv2d(a[0], b[0], 4, 2, 1) for a, b in pairwise(stages)]
        hidden, head = nn.Linear(math.prod(stages[-1]), 256), nn.Linear(256, 2 * self.latents)
        return kaiming(*relu_after(*convolutions), nn.Flatten(), *relu_after(hidden), head)

    def decoder(self, image: ImageShape) -> nn.Module:
        stages = self._stages(image)[::-1]
        hidden = nn.Linear(self.latents, 256), nn.Linear(256, math.prod(stages[0]))
        *convolutions, head = [
            nn.ConvTranspose2d(a[0], b[0], 4, 2, 1, output_padding=(b[1] % 2, b[2] % 2))
            for a, b in pairwise(stages)
        ]
        unflatten = nn.Unflatten(1, stages[0])
        return kaiming(*relu_after(*hidden), unflatten, *relu_after(*convolutions), head)
