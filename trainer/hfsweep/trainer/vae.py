"""One trial's model as a plain module: what a pack starts from, and what a checkpoint loads as."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hfsweep.core.errors import choose
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.source import is_image
from hfsweep.trainer.covariates import decoder_input, width_for
from hfsweep.trainer.models.base import Broadcasting, ImageShape, Model
from hfsweep.trainer.models.quantizer import LatentQuantizer
from hfsweep.trainer.models.sparse import KeepLargest
from hfsweep.trainer.scaling import TOTAL, Scaling

Given = Mapping[str, ArrayLike]  # for a covariate, one value or one for each row
PRIOR_WIDTH = 64
LARGEST_LOGVAR = 30  # its exponential can still be squared in float32, as Adam does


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
        self.shape, self.additions = tuple(image), model.additions
        given, self._is_deterministic = model.additions.given, model.is_deterministic
        wider = model.model_copy(update={"latents": model.latents + width_for("decoder", given)})
        with seeded(seed, "weights"):
            self.encoder, self.decoder = _encoder(model, image), wider.decoder(image)
            self.prior = _prior(width_for("prior", given), model.latents)
        is_dispersed = model.additions.count_likelihood == "negative_binomial"
        self.dispersion = Dispersion(image[0]) if is_dispersed else None
        self.scaling = None if is_image(image) else Scaling(image[0], model.log_counts)

    def learned_parts(self) -> dict[str, nn.Module]:
        return {name: part for name, part in self.named_children() if name != "scaling"}

    def standardize(self, inputs: Tensor) -> Tensor:
        """What the encoder sees, and the decoder is to give back."""
        return inputs if self.scaling is None else self.scaling.forward(inputs)

    def encode(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's means and log-variances, each [batch, latents]."""
        return posterior_of(self.encoder(self.standardize(pixels)), self._is_deterministic)

    def decode(self, z: Tensor, given: Given | None = None) -> Tensor:
        """Logits [batch, channels, height, width], or raw vectors [batch, features].

        Counts come as counts per 10,000. A covariate that `given` leaves out is at its first class,
        or at the middle of its range.
        """
        decoded: Tensor = self.decoder(self.decoder_input(z, given))
        if self.additions.count_likelihood:
            return TOTAL * decoded.softmax(-1)
        return decoded if self.scaling is None else self.scaling.undo(decoded)

    def decoder_input(self, z: Tensor, given: Given | None = None) -> Tensor:
        covariates = self.additions.given
        names = [each.name for each in covariates]
        values = {choose("covariate", name, names): each for name, each in (given or {}).items()}
        encoded = {
            each.name: each.encoded(np.broadcast_to(each.as_numbers(values.get(each.name)), len(z)))
            for each in covariates
        }
        tensors = {name: torch.from_numpy(each).to(z) for name, each in encoded.items()}
        return decoder_input(z, covariates, tensors)

    def forward(self, pixels: Tensor) -> Tensor:
        """The representation: the posterior's means."""
        return self.encode(pixels)[0]

    def generate(self, z: Array, as_bytes: bool = True, given: Given | None = None) -> Array:
        """Observations in the form that datasets give them."""
        with torch.inference_mode():
            decoded = self.decode(torch.tensor(np.asarray(z), dtype=torch.float32), given)
        if is_image(self.shape):
            decoded = 255 * decoded.sigmoid().permute(0, 2, 3, 1)
            decoded = decoded.round().byte() if as_bytes else decoded
        return decoded.numpy()


class Dispersion(nn.Module):
    """The negative binomial's theta for each feature. It starts at 1."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.log_theta = nn.Parameter(torch.zeros(features))


def posterior_of(outputs: Tensor, is_deterministic: bool) -> tuple[Tensor, Tensor]:
    """An encoder's means and log-variances. One outlying row must not overflow the loss, so the
    log-variances are capped. They keep their gradient, which brings them down again."""
    mean, logvar = outputs.chunk(2, dim=-1)
    if is_deterministic:
        return mean, logvar
    return mean, logvar - (logvar.detach() - LARGEST_LOGVAR).relu()


class ZeroLogvars(Broadcasting):
    """It gives a deterministic encoder's output the width of any other's."""

    def __init__(self, latents: int) -> None:
        super().__init__()
        self.latents = latents

    def forward(self, codes: Tensor) -> Tensor:
        if codes.shape[-1] != self.latents:
            raise ValueError(
                f"a deterministic encoder must give {self.latents} latents, not {codes.shape[-1]}"
            )
        return torch.cat([codes, torch.zeros_like(codes)], -1)


def _encoder(model: Model, image: ImageShape) -> nn.Module:
    k = model.additions.top_k
    if model.deterministic:
        encoder: nn.Module = nn.Sequential(model.encoder(image), ZeroLogvars(model.latents))
    elif k:  # it needs no log-variances, so all outputs serve as latents
        encoder = model.model_copy(update={"latents": (model.latents + 1) // 2}).encoder(image)
    else:
        encoder = model.encoder(image)
    if k:
        return nn.Sequential(encoder, KeepLargest(model.latents, k))
    if kind := model.latent_quantizer:
        return nn.Sequential(encoder, LatentQuantizer(kind, model.latents, model.latent_levels))
    return encoder


def _prior(width: int, latents: int) -> nn.Module | None:
    """From covariates to means and log-variances, as in iVAE. It starts as the unit Gaussian."""
    if not width:
        return None
    last = nn.Linear(PRIOR_WIDTH, 2 * latents)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(nn.Linear(width, PRIOR_WIDTH), nn.ReLU(), last)
