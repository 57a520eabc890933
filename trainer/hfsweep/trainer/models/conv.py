"""The paper's convolutional network (Appendix H), and smaller relatives."""

from itertools import pairwise
from typing import ClassVar

from torch import nn

from hfsweep.trainer.models.base import ImageShape, Model, kaiming, relu_after


class Conv64(Model):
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
