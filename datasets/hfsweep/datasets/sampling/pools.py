"""The rows that a metric fits on, and those it tests on. No row is ever in both."""

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.sampling.correlation import Correlation
from hfsweep.datasets.sampling.sequences import stretches
from hfsweep.datasets.source import TEST, Dataset

STRETCHES = 12  # that a single sequence is cut into, as neighbours would give each other away


def seeded_split(rows: int, seed: int = 0, groups: Array | None = None) -> tuple[Array, Array]:
    """Two thirds of the rows, or of their groups, to fit on and the rest to test on, each in random order."""
    order = stream(seed, "split").permutation(rows)
    if groups is None:
        return order[: rows * 2 // 3], order[rows * 2 // 3 :]
    distinct, numbers = np.unique(groups, return_inverse=True)
    is_fitted = np.isin(numbers, seeded_split(len(distinct), seed)[0])[order]
    return order[is_fitted], order[~is_fitted]


def pools_of(data: Dataset) -> tuple[Array, Array]:
    """By the data's own split. If that has no rows to test on, its training rows are divided."""
    rows = data.rows_to_train_on()
    if data.has_test_rows():
        return rows, np.flatnonzero(data.split == TEST)
    groups = None if data.groups is None else data.groups[rows]
    if groups is None and data.times is not None:
        groups = stretches(data, rows, STRETCHES)
    fit, test = seeded_split(len(rows), groups=groups)
    return rows[fit], rows[test]


def fit_and_test_rows(
    data: Dataset, distribution: Correlation, fitted_on: Correlation | None = None
) -> tuple[Array, Array]:
    """Each pool under its distribution and in random order, so that any first part is a sample."""
    fit, test = pools_of(data)
    fit = _systematic_sample(data, fitted_on or distribution, fit, stream(0, "pool to fit"))
    test = _systematic_sample(data, distribution, test, stream(0, "pool to test"))
    return fit, test


def _systematic_sample(
    data: Dataset, distribution: Correlation, pool: Array, rng: np.random.Generator
) -> Array:
    """As many rows as the pool is worth (its effective sample size), each as often as its chance
    asks, rounded. Where the chances are equal, that is every row once."""
    pool = rng.permutation(pool)
    chances = distribution.probabilities(data.description.space, data.factors[pool])
    count = round(1 / float(chances @ chances))
    marks = (np.arange(count) + 0.5) / count
    return rng.permutation(pool[np.searchsorted(np.cumsum(chances), marks)])
