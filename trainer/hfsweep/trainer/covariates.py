"""Covariates: known columns that a method's `given` hands to the decoder, the prior or the terms."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hfsweep.core.component import Config
from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array
from hfsweep.datasets import Description
from hfsweep.datasets.factors import Value

Receiver = Literal["decoder", "prior", "terms"]
T = TypeVar("T")


class ByColumn(dict[str, T]):
    """For each column that a method is given. Asking for another one says what the spec lacks."""

    def __missing__(self, name: str) -> T:
        raise InputError(
            f"a term asks for the column {name!r}, but its method is given "
            f"{', '.join(map(repr, self)) or 'none'}; add `given: {{terms: [{name}]}}` to the method"
        )


class Covariate(Config):
    """Classes become one-hot vectors, and a real number is scaled to run from about -1 to 1."""

    name: str
    to: Receiver
    classes: tuple[Value, ...] = ()
    span: tuple[float, float] = (-1, 1)  # of a real number

    @classmethod
    def of(cls, about: Description, name: str, to: Receiver) -> "Covariate":
        name = choose("column", name, [*about.space.names, *about.covariates.names])
        space = about.space if name in about.space.names else about.covariates
        values = space.values[space.column(name)]
        if name in space.real:
            return cls(name=name, to=to, span=(float(values[0]), float(values[-1])))
        return cls(name=name, to=to, classes=values)

    @property
    def width(self) -> int:
        return len(self.classes) or 1

    def encoded(self, numbers: Array) -> Array:
        """From [...] as `Dataset.known_values` gives them, to [..., width]. What is missing is 0."""
        if self.classes:
            are_named = isinstance(self.classes[0], str)
            known = range(len(self.classes)) if are_named else self.classes
            return np.asarray(numbers[..., None] == np.array(known), np.float32)
        low, high = self.span
        return np.nan_to_num(2 * (numbers[..., None] - low) / (high - low) - 1).astype(np.float32)

    def as_numbers(self, values: ArrayLike | None) -> Array:
        """From a user's values. Without any, it is the first class or the middle of the range."""
        if not self.classes:
            return np.asarray(np.mean(self.span) if values is None else values, float)
        numbers = {
            each: at if isinstance(each, str) else each for at, each in enumerate(self.classes)
        }
        asked = np.asarray(self.classes[0] if values is None else values)
        if unknown := {*asked.ravel().tolist()} - {*numbers}:
            listed = ", ".join(map(repr, self.classes))
            raise InputError(
                f"{self.name} has no class {unknown.pop()!r}; its classes are {listed}"
            )
        return np.reshape([numbers[each] for each in asked.ravel().tolist()], asked.shape)


def width_for(receiver: Receiver, covariates: Sequence[Covariate]) -> int:
    return sum(each.width for each in covariates if each.to == receiver)


def _inputs_for(
    receiver: Receiver, covariates: Sequence[Covariate], given: Mapping[str, Tensor]
) -> list[Tensor]:
    return [given[each.name] for each in covariates if each.to == receiver]


def decoder_input(
    z: Tensor, covariates: Sequence[Covariate], given: Mapping[str, Tensor]
) -> Tensor:
    """`z` [..., n, latents] with the covariates beside it. If it has more rows, theirs repeat in turn."""
    if not (parts := _inputs_for("decoder", covariates, given)):
        return z
    rows = torch.arange(z.shape[-2], device=z.device) % parts[0].shape[-2]
    return torch.cat([z, torch.cat(parts, -1).index_select(-2, rows)], -1)


def prior_of(
    network: nn.Module | None, covariates: Sequence[Covariate], given: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor] | None:
    """Its mean and log-variance for each row, or None for the unit Gaussian."""
    if network is None:
        return None
    mean, logvar = network(torch.cat(_inputs_for("prior", covariates, given), -1)).chunk(2, -1)
    return mean, logvar


def in_words(covariates: Sequence[Covariate]) -> str:
    return ", ".join(f"{each.name} to the {each.to}" for each in covariates)
