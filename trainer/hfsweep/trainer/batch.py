"""What the terms see of one training step."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from hfsweep.datasets.component import Component
from hfsweep.trainer.stack import Stack


@dataclass
class Batch:
    pixels: Tensor  # [members, batch, channels, height, width], from 0 to 1
    mean: Tensor  # of the posterior, [members, batch, latents]
    logvar: Tensor
    step: Tensor  # the number of steps before this one
    dataset_rows: int
    decode: Callable[[Tensor], Tensor]  # [members, n, latents] -> logits, shaped like pixels
    draws: Mapping[str, Tensor]
    networks: Mapping[str, Stack]

    @cached_property
    def z(self) -> Tensor:
        """One sample of the posterior, the same for every term."""
        return self.mean + (0.5 * self.logvar).exp() * self.draws["noise"]

    @cached_property
    def logits(self) -> Tensor:
        return self.decode(self.z)

    @cached_property
    def kl(self) -> Tensor:
        """From the posterior to the unit Gaussian, averaged over the batch: [members]."""
        return 0.5 * (self.mean**2 + self.logvar.exp() - self.logvar - 1).sum(-1).mean(-1)

    def drawn(self, term: Component) -> Tensor:
        """This step's part of the term's `draw`, as [members, ...]."""
        return self.draws[f"terms.{term.short_name()}"]

    def network(self, term: Component) -> Stack:
        return self.networks[term.short_name()]


def log_normal(x: Tensor, mean: Tensor, logvar: Tensor) -> Tensor:
    return -0.5 * (math.log(2 * math.pi) + logvar + (x - mean) ** 2 * (-logvar).exp())


def log_prior(z: Tensor) -> Tensor:
    return -0.5 * (math.log(2 * math.pi) + z**2)
