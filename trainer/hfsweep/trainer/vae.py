"""One trial's model as a plain module: what a pack starts from, and what a checkpoint loads as."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.source import is_image
from hfsweep.trainer.models.base import ImageShape, Model
from hfsweep.trainer.models.quantizer import LatentQuantizer
from hfsweep.trainer.scaling import Scaling


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[None]:
    """Modules built in here start from weights that depend on the seed and purpose alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(stream(seed, purpose).integers(2**63)))
        yield


def as_input(images: Array) -> Tensor:
    """Stored observations as a `VAE` takes them: images channels first and from 0 to 1, vectors raw."""
    if images.ndim == 2:
        return torch.tensor(images, dtype=torch.float32)
    return torch.tensor(images).permute(0, 3, 1, 2).float() / 255


class VAE(nn.Module):
    """It takes pixels [batch, channels, height, width] from 0 to 1, or raw vectors [batch, features].

    `encoder` and `decoder` work on standardised vectors; the methods here convert.

    >>> VAE(Dense(latents=3), (32,))(torch.zeros(5, 32)).shape
    torch.Size([5, 3])
    """

    def __init__(self, model: Model, image: ImageShape, seed: int = 0) -> None:
        super().__init__()
        self.shape = tuple(image)
        with seeded(seed, "weights"):
            self.encoder, self.decoder = model.encoder(image), model.decoder(image)
        if model.latent_quantizer:
            head = LatentQuantizer(model.latent_quantizer, model.latents, model.latent_levels)
            self.encoder = nn.Sequential(self.encoder, head)
        self.scaling = None if is_image(image) else Scaling(image[0])

    def standardize(self, inputs: Tensor) -> Tensor:
        """What the encoder sees, and the decoder is to give back."""
        return inputs if self.scaling is None else self.scaling.forward(inputs)

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's means and log-variances, each [batch, latents]."""
        mean, logvar = self.encoder(self.standardize(pixels)).chunk(2, dim=-1)
        return mean, logvar

    def decode(self, z: Tensor) -> Tensor:
        """Logits [batch, channels, height, width], or raw vectors [batch, features]."""
        decoded: Tensor = self.decoder(z)
        return decoded if self.scaling is None else self.scaling.undo(decoded)

    def forward(self, pixels: Tensor) -> Tensor:
        """The representation: the posterior's means."""
        return self.encode(pixels)[0]

    def generate(self, z: Array, as_bytes: bool = True) -> Array:
        """Observations in the form that datasets give them."""
        with torch.inference_mode():
            decoded = self.decode(torch.tensor(np.asarray(z), dtype=torch.float32))
        if is_image(self.shape):
            decoded = 255 * decoded.sigmoid().permute(0, 2, 3, 1)
            decoded = decoded.round().byte() if as_bytes else decoded
        return decoded.numpy()
