"""Codes beside their ground truth, in rows to fit on and rows to test on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import BINS, MISSING, FactorSpace

MIN_ROWS = 20


class ModelProbe(Protocol):
    """What only the model can tell. Each call looks at the first `rows` rows."""

    def training_codes(self, rows: int) -> Array:
        """Codes of rows from the distribution that the model was trained on."""

    def kl_per_latent(self, rows: int) -> Array:
        """From the posterior to the model's own prior, averaged over the rows."""

    def reconstruction_errors(self, rows: int) -> Array: ...

    def squared_errors(self, rows: int) -> tuple[float, float]:
        """The sums of the rows' squared distances from their reconstructions and from the training mean."""

    def log_weights(self, rows: int, samples: int) -> Array:
        """log p(x, z) / q(z | x) at samples z of the posterior, as [rows, samples]."""


@dataclass(frozen=True)
class Representation:
    """Codes beside their factors, in rows to fit on and rows to test on.

    >>> codes, factors = np.zeros((30, 4)), np.arange(30)[:, None] % 3
    >>> Representation(codes, factors, codes, factors, ("shape",)).head(20, 5).codes.shape
    (20, 4)
    """

    codes: Array  # float [rows, latents], in random order
    factors: Array  # class indices [rows, factors], with -1 where one is missing
    codes_test: Array
    factors_test: Array
    factor_names: tuple[str, ...]
    model: ModelProbe | None = None
    threads: int = 1
    values: Array | None = None  # the factors as numbers, with NaN; None: their class indices
    values_test: Array | None = None
    real: tuple[str, ...] = ()  # factors whose classes are quantiles of their values
    unordered: tuple[str, ...] = ()  # factors whose values only name classes
    rows: Array | None = None  # which of the dataset's each is, where some may repeat
    rows_test: Array | None = None
    space: FactorSpace = field(default_factory=FactorSpace)  # as its file has it, to tell the user
    periods: Mapping[str, float] = field(default_factory=dict)  # of the factors that are angles
    held_out: bool = False  # the model was trained on the rows to fit on, and not on the test rows
    shifted: bool = False  # the test rows follow another distribution than the rows to fit on

    @property
    def collapsed(self) -> bool:
        """No latent varies by more than a tenth of the prior's spread, or at all without a prior."""
        has_prior = self.model is not None and getattr(self.model, "has_prior", True)
        return bool(self.codes.std(0).max() < (0.1 if has_prior else 1e-6))

    def probe(self) -> ModelProbe:
        if self.model is None:
            raise InputError("it needs the model itself, so only a sweep can compute it")
        return self.model

    def unseen(self) -> "Representation":
        """For a score that fits nothing: with the test rows as `codes`, if the model saw the others."""
        if not (self.held_out and len(self.codes_test)):
            return self
        tested = {name: getattr(self, f"{name}_test") for name in _PER_ROW}
        return replace(self, **tested).of_rows(slice(None), slice(0))

    def distinct(self) -> "Representation":
        """Each row once, however often it was drawn."""
        fit, test = (
            slice(None) if rows is None else np.sort(np.unique(rows, return_index=True)[1])
            for rows in (self.rows, self.rows_test)
        )
        return self.of_rows(fit, test)

    def head(self, train: int, test: int) -> "Representation":
        """The first rows, without the factors that are constant in them or have none to test on."""
        data = self.of_rows(slice(train), slice(test))._with_quantile_classes()
        usable = [
            column
            for column, (fit, tested) in enumerate(
                zip(data.factors.T, data.factors_test.T, strict=True)
            )
            if _varies(fit[fit != MISSING]) and (not len(tested) or (tested != MISSING).any())
        ]
        return data.of_factors(usable)

    def of_factors(self, columns: Sequence[int]) -> "Representation":
        arrays = {name: getattr(self, name) for name in _PER_FACTOR}
        cut = {name: array[:, columns] for name, array in arrays.items() if array is not None}
        return replace(self, factor_names=tuple(self.factor_names[c] for c in columns), **cut)

    def complete(self) -> "Representation":
        """The rows that have every factor."""
        fit, test = ((each != MISSING).all(1) for each in (self.factors, self.factors_test))
        return self if fit.all() and test.all() else self.of_rows(fit, test)

    def each_factor(self) -> Iterator["Representation"]:
        """Each factor alone, on the rows that have it."""
        return (self.of_factors([column]).complete() for column in range(len(self.factor_names)))

    def numbers(self) -> tuple[Array, Array]:
        """The factors' values in the rows to fit and to test on."""
        if self.values is not None and self.values_test is not None:
            return self.values, self.values_test
        fit, test = (np.where(f == MISSING, np.nan, f) for f in (self.factors, self.factors_test))
        return fit, test

    def of_rows(self, fit: slice | Array, test: slice | Array) -> "Representation":
        cut = {}
        for name in _PER_ROW:
            for key, rows in ((name, fit), (f"{name}_test", test)):
                if (array := getattr(self, key)) is not None:
                    cut[key] = array[rows]
        return replace(self, **cut)

    def _with_quantile_classes(self) -> "Representation":
        if not set(self.real) & set(self.factor_names):
            return self
        fit, test = self.numbers()
        classes = self.factors.astype(np.int32), self.factors_test.astype(np.int32)
        for column, name in enumerate(self.factor_names):
            if name in self.real:
                edges = quantile_edges(fit[:, column])
                for found, values in zip(classes, (fit[:, column], test[:, column]), strict=True):
                    found[:, column] = np.where(
                        np.isnan(values), MISSING, edges.searchsorted(values)
                    )
        return replace(self, factors=classes[0], factors_test=classes[1])


_PER_ROW = ("codes", "factors", "values", "rows")
_PER_FACTOR = ("factors", "factors_test", "values", "values_test")


def _varies(values: Array) -> bool:
    return bool((values != values[:1]).any())


def on_circle(angles: Array, period: float) -> Array:
    """[rows, 2] of their cosines and sines."""
    radians = 2 * np.pi / period * angles
    return np.stack([np.cos(radians), np.sin(radians)], axis=1)


def quantile_edges(values: Array) -> Array:
    """The upper ends of all bins but the last. Equal values share a bin, so there may be fewer."""
    known = values[~np.isnan(values)]
    if not len(known):
        return known
    edges = np.unique(np.quantile(known, np.arange(1, BINS) / BINS, method="inverted_cdf"))
    below_top = known[known < known.max()]
    if edges[-1] == known.max() and len(below_top):  # many rows at the top are a bin of their own
        edges = np.unique(np.append(edges[:-1], below_top.max()))
    return np.asarray(edges)


def standardized(codes: Array, like: Array | None = None) -> Array:
    """Zero mean and unit variance, by the statistics of `like`. A constant latent becomes 0."""
    like = np.asarray(codes if like is None else like, float)
    spread = np.where(np.ptp(like, axis=0) > 0, like.std(0), np.inf)
    scaled: Array = (codes - like.mean(0)) / spread
    return scaled


def is_sparse(codes: Array) -> bool:
    """Whether most values of the latents that vary are exactly 0."""
    varying = codes[:, np.ptp(codes, axis=0) > 0]
    return bool(2 * np.count_nonzero(varying) < varying.size)
