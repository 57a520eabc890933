"""The spatial broadcast decoder (Watters et al. 2019), behind the paper's encoder."""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from hfsweep.trainer.models.base import ImageShape, Model, kaiming, relu_after
from hfsweep.trainer.models.conv import Conv32, Conv64

ENCODERS: dict[ImageShape, type[Model]] = {(32, 32): Conv32, (64, 64): Conv64}


class Broadcast(Model):
    """The paper's encoder, and a spatial broadcast decoder (Watters et al. 2019)."""

    name = "broadcast"
    width: PositiveInt = Field(64, description="Channels of the decoder.")

    def fits(self, image: ImageShape) -> bool:
        return image[:2] in ENCODERS

    def encoder(self, image: ImageShape) -> nn.Module:
        return ENCODERS[image[:2]](latents=self.latents).encoder(image)

    def decoder(self, image: ImageShape) -> nn.Module:
        hidden = [
            nn.Conv2d(c, self.width, 3, padding=1)
            for c in (self.latents + 2, self.width, self.width)
        ]
        return kaiming(
            Tile(image[0]), *relu_after(*hidden), nn.Conv2d(self.width, image[2], 3, padding=1)
        )


class Tile(nn.Module):
    """The latents at every pixel, beside that pixel's coordinates."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, z: Tensor) -> Tensor:
        line = torch.linspace(-1, 1, self.size, device=z.device, dtype=z.dtype)
        square = self.size, self.size
        coordinates = torch.stack([line[:, None].expand(square), line.expand(square)])
        tiled = z[:, :, None, None].expand(-1, -1, *square)
        return torch.cat([tiled, coordinates.expand(len(z), -1, -1, -1)], 1)
