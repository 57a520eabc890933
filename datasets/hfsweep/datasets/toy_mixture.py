"""Independent factors, mixed into a vector. The right answer is known, and models learn it in seconds."""

from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.factors import BINS, FactorSpace
from hfsweep.datasets.source import Dataset, Description, Source

HIDDEN = 32  # tanh units
SEQUENCE = 20  # rows


class ToyMixture(Source):
    """Uniform factors s0, s1, ... from 0 to 1, mixed by random weights."""

    name = "toy-mixture"
    licence = "MIT; synthetic, drawn on demand"
    mixing: Literal["linear", "mlp"] = Field(
        "linear", description="A Gaussian matrix, or one hidden layer of 32 tanh units."
    )
    seed: NonNegativeInt = Field(0, description="Of the factors and the mixing's weights.")
    factor_count: int = Field(4, ge=2, le=32, alias="factors", description="How many factors.")
    features: int = Field(32, ge=2, le=1024, description="The length of an observation.")
    rows: int = Field(100_000, ge=100, le=1_000_000, description="How many observations.")
    motion: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Makes sequences of 20 rows, in which each factor takes Laplace steps of this "
        "mean size and is reflected at 0 and 1.",
    )
    shuffled: bool = Field(
        False, description="Deals the rows out among the sequences at random, as a control."
    )

    @model_validator(mode="after")
    def _has_an_order_to_shuffle(self) -> Self:
        if self.shuffled and not self.motion:
            raise ValueError("`shuffled` needs `motion`, without which the rows have no order")
        return self

    def describe(self) -> Description:
        space = _space(self.factor_count)
        return Description(
            self.rows, (self.features,), space, "mixture", has_time=bool(self.motion)
        )

    def load(self) -> Dataset:
        shape = self.rows, self.factor_count
        values = stream(self.seed, "factors").random(shape, np.float32).astype(float)
        groups = times = None
        if self.motion:
            values = self._walks(values[::SEQUENCE], self.motion)
            groups, times = np.divmod(np.arange(self.rows), SEQUENCE)
        mixed, rng = 2 * values - 1, stream(self.seed, "mixing")
        if self.mixing == "mlp":
            weights = rng.standard_normal((self.factor_count, HIDDEN)) / np.sqrt(self.factor_count)
            mixed = np.tanh(np.sqrt(3) * mixed @ weights)  # each unit's input has variance 1 or so
        weights = rng.standard_normal((mixed.shape[1], self.features)) / np.sqrt(mixed.shape[1])
        observations = (mixed @ weights).astype(np.float32)
        classes = (values * BINS).astype(np.int16)
        return Dataset(
            self.describe(), classes, observations.__getitem__, values, groups=groups, times=times
        )

    def _walks(self, starts: Array, scale: float) -> Array:
        """Reflection keeps each factor uniform at every time."""
        rng = stream(self.seed, "motion")
        steps = rng.laplace(0, scale, (len(starts), SEQUENCE, self.factor_count))
        free = (starts[:, None] + steps.cumsum(1)).reshape(-1, self.factor_count)[: self.rows]
        values = (1 - abs(1 - free % 2)).clip(max=np.nextafter(1, 0))
        return np.asarray(rng.permutation(values) if self.shuffled else values)


@cache
def _space(factors: int) -> FactorSpace:
    names = tuple(f"s{index}" for index in range(factors))
    middles = tuple((index + 0.5) / BINS for index in range(BINS))
    return FactorSpace(names, (middles,) * factors, real=names)
