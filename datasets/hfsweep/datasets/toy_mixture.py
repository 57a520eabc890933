"""Independent factors, mixed into a vector. The right answer is known, and models learn it in seconds."""

from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from hfsweep.core.streams import stream
from hfsweep.datasets.factors import BINS, FactorSpace
from hfsweep.datasets.source import Dataset, Description, Source

HIDDEN = 32  # tanh units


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

    def describe(self) -> Description:
        return Description(self.rows, (self.features,), _space(self.factor_count), "mixture")

    def load(self) -> Dataset:
        shape = self.rows, self.factor_count
        values = stream(self.seed, "factors").random(shape, np.float32).astype(float)
        mixed, rng = 2 * values - 1, stream(self.seed, "mixing")
        if self.mixing == "mlp":
            weights = rng.standard_normal((self.factor_count, HIDDEN)) / np.sqrt(self.factor_count)
            mixed = np.tanh(np.sqrt(3) * mixed @ weights)  # each unit's input has variance 1 or so
        weights = rng.standard_normal((mixed.shape[1], self.features)) / np.sqrt(mixed.shape[1])
        observations = (mixed @ weights).astype(np.float32)
        classes = (values * BINS).astype(np.int16)
        return Dataset(self.describe(), classes, observations.__getitem__, values)


@cache
def _space(factors: int) -> FactorSpace:
    names = tuple(f"s{index}" for index in range(factors))
    middles = tuple((index + 0.5) / BINS for index in range(BINS))
    return FactorSpace(names, (middles,) * factors, real=names)
