"""One trial's model as a plain module: what a pack starts from, and what a checkpoint loads as."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from hfsweep.datasets.factors import Array
from hfsweep.datasets.streams import stream
from hfsweep.trainer.models.base import ImageShape, Model


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[None]:
    """Modules built in here start from weights that depend on the seed and purpose alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(stream(seed, purpose).integers(2**63)))
        yield


def as_input(images: Array) -> Tensor:
    """uint8 [batch, height, width, channels] -> float [batch, channels, height, width], 0 to 1."""
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


class VAE(nn.Module):
    def __init__(self, model: Model, image: ImageShape, seed: int = 0) -> None:
        super().__init__()
        with seeded(seed, "weights"):
            self.encoder, self.decoder = model.encoder(image), model.decoder(image)

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's means and log-variances, each [batch, latents]."""
        mean, logvar = self.encoder(pixels).chunk(2, dim=-1)
        return mean, logvar

    def decode(self, z: Tensor) -> Tensor:
        """Logits [batch, channels, height, width]."""
        logits: Tensor = self.decoder(z)
        return logits

    def forward(self, pixels: Tensor) -> Tensor:
        """The representation: the posterior's means."""
        return self.encode(pixels)[0]
