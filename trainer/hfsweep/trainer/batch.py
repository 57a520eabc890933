"""What the terms see of one training step."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from hfsweep.core.component import Component
from hfsweep.trainer.covariates import ByColumn

Network = Callable[[Tensor], Tensor]


class Labelled(NamedTuple):
    """A batch of the rows whose factors `train.labels` gives."""

    observations: Tensor
    mean: Tensor
    logvar: Tensor
    factors: Tensor  # [members, batch, factors] scaled to run from 0 to 1, and NaN where missing


@dataclass
class Batch:
    """What a term sees of one step: observations, their posterior, a sample `z` and its `logits`.

    >>> mean = torch.ones(2, 8, 3)  # members, rows, latents
    >>> Batch(mean, mean, 0 * mean, torch.zeros(1), 100, lambda z: z, {}, {}).kl
    tensor([1.5000, 1.5000])
    """

    # [members, batch, channels, height, width] from 0 to 1, or standardised [members, batch, features]
    pixels: Tensor
    mean: Tensor  # of the posterior, [members, batch, latents]
    logvar: Tensor
    step: Tensor  # the number of steps before this one
    dataset_rows: int
    decode: Network  # [members, n, latents] -> logits of images, or vectors; shaped like pixels
    draws: Mapping[str, Tensor]
    networks: Mapping[str, Network]
    quantized: bool = (
        False  # or otherwise deterministic; then `z` is `mean`, and `logvar` is no log-variance
    )
    hidden_layers: Callable[[Tensor], list[Tensor]] | None = None  # of the decoder, for these codes
    encode_labelled: Callable[[], Labelled] | None = None
    # The factors and covariates that the method's `given` names, each [members, batch, width]:
    # one-hot for classes, or else one number from about -1 to 1.
    given: Mapping[str, Tensor] = field(default_factory=ByColumn)
    prior: tuple[Tensor, Tensor] | None = None  # mean and log-variance, if it depends on `given`
    log_theta: Tensor | None = None  # of a negative binomial, [members, features]
    has_pairs: bool = False

    @property
    def counts(self) -> Tensor:
        """The raw counts [members, batch, features], where the model has `log_counts`."""
        return self.draws["counts"]

    @property
    def observations(self) -> Tensor:
        """`pixels`, under a name that suits vectors too."""
        return self.pixels

    @property
    def is_image(self) -> bool:
        return self.pixels.ndim > self.mean.ndim

    @cached_property
    def z(self) -> Tensor:
        """One sample of the posterior, the same for every term."""
        if self.quantized:
            return self.mean
        return self.mean + (0.5 * self.logvar).exp() * self.draws["noise"]

    @cached_property
    def logits(self) -> Tensor:
        return self.decode(self.z)

    @cached_property
    def kl(self) -> Tensor:
        """From the posterior to the prior, averaged over the batch: [members]."""
        if self.quantized:
            raise ValueError("deterministic latents have no KL")
        mean, logvar = relative_to(self.prior, self.mean, self.logvar)
        return 0.5 * (mean**2 + logvar.exp() - logvar - 1).sum(-1).mean(-1)

    def log_prior(self, z: Tensor) -> Tensor:
        """For each latent of `z` [..., members, batch, latents]."""
        return log_normal(z, *self.prior) if self.prior else -0.5 * (math.log(2 * math.pi) + z**2)

    @cached_property
    def labelled(self) -> Labelled:
        if self.encode_labelled is None:
            raise ValueError("a term asks for labels; set `train.labels`")
        return self.encode_labelled()

    def paired(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Splits what has an entry for each row, such as `mean`, into the pairs' first and second rows."""
        if not self.has_pairs:
            raise ValueError("a term asks for pairs; set `needs_pairs = True` in its class")
        first, second = values.chunk(2, self.mean.ndim - 2)
        return first, second

    def drawn(self, term: Component) -> Tensor:
        """This step's part of the term's `draw`, as [members, ...]."""
        return self.draws[f"terms.{term.short_name()}"]

    def network(self, term: Component) -> Network:
        return self.networks[term.short_name()]

    def of_member(self, index: int) -> "Batch":
        """The same without the axis of members."""

        def for_one(network: Network) -> Network:
            places = range(len(self.mean))
            return lambda x: network(
                torch.stack([x if i == index else torch.zeros_like(x) for i in places])
            )[index]

        own_z = self.z[index]

        def decode(z: Tensor) -> Tensor:
            return self.logits[index] if z is own_z else for_one(self.decode)(z)

        draws = {name: drawn[index] for name, drawn in self.draws.items()}
        networks = {name: for_one(network) for name, network in self.networks.items()}
        tensors = self.pixels[index], self.mean[index], self.logvar[index]
        one = Batch(*tensors, self.step[0], self.dataset_rows, decode, draws, networks)
        one.quantized, one.has_pairs = self.quantized, self.has_pairs
        one.encode_labelled = lambda: Labelled(*(tensor[index] for tensor in self.labelled))
        one.given = ByColumn({name: each[index] for name, each in self.given.items()})
        one.prior = self.prior and (self.prior[0][index], self.prior[1][index])
        one.log_theta = None if self.log_theta is None else self.log_theta[index]
        one.z = own_z
        return one


def log_normal(x: Tensor, mean: Tensor, logvar: Tensor) -> Tensor:
    return -0.5 * (math.log(2 * math.pi) + logvar + (x - mean) ** 2 * (-logvar).exp())


def relative_to(
    prior: tuple[Tensor, Tensor] | None, mean: Tensor, logvar: Tensor
) -> tuple[Tensor, Tensor]:
    """The posterior in units in which the prior is the unit Gaussian. Its KL is the same there."""
    if prior is None:
        return mean, logvar
    return (mean - prior[0]) * (-0.5 * prior[1]).exp(), logvar - prior[1]
