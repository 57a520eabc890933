"""Datasets that a process has opened, and their scored rows, kept for its next pack or score."""

from collections.abc import Callable
from typing import Any, TypeVar

from hfsweep.datasets import Correlation, Dataset, Sampler, Source
from hfsweep.datasets.component import digest
from hfsweep.datasets.factors import Array
from hfsweep.datasets.pools import fit_and_test_rows
from hfsweep.datasets.streams import stream

T = TypeVar("T")
MOST_KEPT = 64
_kept: dict[object, Any] = {}


def opened(source: Source) -> Dataset:
    return _remembered(source, "data", source.load)


def pooled_rows(source: Source, distribution: Correlation) -> tuple[Array, Array]:
    return _remembered(
        source, distribution, lambda: fit_and_test_rows(opened(source), distribution)
    )


def drawn_rows(source: Source, distribution: Correlation, count: int) -> Array:
    def draw() -> Array:
        return Sampler(opened(source), distribution).draw(stream(0, "rows to fit"), count)

    return _remembered(source, (distribution, count), draw)


def _remembered(source: Source, what: object, make: Callable[[], T]) -> T:
    about = source.describe()
    key = digest([source.identity(), about.labels, about.space.unordered]), what
    found: T = _kept.pop(key) if key in _kept else make()
    _kept[key] = found
    if len(_kept) > MOST_KEPT:
        del _kept[next(iter(_kept))]  # the one that has been unused for longest
    return found
