"""Codes beside their ground truth, in rows to fit on and rows to test on."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hfsweep.datasets import InputError
from hfsweep.datasets.factors import Array

MIN_ROWS = 20


class ModelProbe(Protocol):
    """What only the model can tell. Each call looks at the first `rows` rows."""

    def training_codes(self, rows: int) -> Array:
        """Codes of rows from the distribution that the model was trained on."""

    def log_variances(self, rows: int) -> Array: ...

    def reconstruction_errors(self, rows: int) -> Array: ...

    def log_weights(self, rows: int, samples: int) -> Array:
        """log p(x, z) / q(z | x) at samples z of the posterior, as [rows, samples]."""


@dataclass(frozen=True)
class Representation:
    codes: Array  # float [rows, latents], in random order
    factors: Array  # class indices [rows, factors]
    codes_test: Array
    factors_test: Array
    factor_names: tuple[str, ...]
    model: ModelProbe | None = None
    threads: int = 1

    @property
    def collapsed(self) -> bool:
        """No latent varies by more than a tenth of the prior's spread, or at all without a prior."""
        return bool(self.codes.std(0).max() < (0.1 if self.model else 1e-6))

    def probe(self) -> ModelProbe:
        if self.model is None:
            raise InputError("it needs the model itself, so only a sweep can compute it")
        return self.model

    def head(self, train: int, test: int) -> "Representation":
        """The first rows, without the factors that are constant in them."""
        varies = np.flatnonzero(np.ptp(self.factors[:train], axis=0))
        return replace(
            self,
            codes=self.codes[:train],
            factors=self.factors[:train, varies],
            codes_test=self.codes_test[:test],
            factors_test=self.factors_test[:test, varies],
            factor_names=tuple(self.factor_names[column] for column in varies),
        )


def standardized(codes: Array, like: Array | None = None) -> Array:
    """Zero mean and unit variance, by the statistics of `like`. A constant latent becomes 0."""
    like = np.asarray(codes if like is None else like, float)
    spread = np.where(np.ptp(like, axis=0) > 0, like.std(0), np.inf)
    scaled: Array = (codes - like.mean(0)) / spread
    return scaled
