"""Datasets that a process has opened, and their scored rows, kept for its next pack or score."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hfsweep.core.hashing import digest
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets import Correlation, Dataset, Sampler, Source
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.source import TEST

T = TypeVar("T")
MOST_KEPT = 64
_kept: dict[object, Any] = {}


def opened(source: Source) -> Dataset:
    return _remembered(source, "data", source.load)


def stand_in(source: Source) -> Dataset:
    """Blank observations with the source's factors, for a benchmark that is not downloaded yet."""
    about = source.describe()
    return Dataset(
        about, source.factors(), lambda rows: np.zeros((len(rows), *about.shape), about.dtype)
    )


def pooled_rows(source: Source, distribution: Correlation) -> tuple[Array, Array]:
    return _remembered(
        source, distribution, lambda: fit_and_test_rows(opened(source), distribution)
    )


def has_test_rows(source: Source) -> bool:
    """Of its own, which training never draws."""
    return (split := opened(source).split) is not None and TEST in split


def scored_rows(source: Source, distribution: Correlation, count: int) -> Array:
    """For a metric that fits nothing: the test rows if the data has a split, or else draws from all."""
    if has_test_rows(source):
        return pooled_rows(source, distribution)[1][:count]

    def draw() -> Array:
        return Sampler(opened(source), distribution).draw(stream(0, "rows to fit"), count)

    return _remembered(source, (distribution, count), draw)


def forget() -> None:
    _kept.clear()


def _remembered(source: Source, what: object, make: Callable[[], T]) -> T:
    key = digest(source), what
    found: T = _kept.pop(key) if key in _kept else make()
    _kept[key] = found
    if len(_kept) > MOST_KEPT:
        del _kept[next(iter(_kept))]  # the one that has been unused for longest
    return found
