"""Datasets that a process has opened, and their scored rows, kept for its next pack or score."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hfsweep.core.hashing import digest
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets import Correlation, Dataset, Sampler, Source
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.sampling.view import fold_of, view_of
from hfsweep.trainer.vae import as_input

T = TypeVar("T")
MOST_KEPT = 64
_kept: dict[object, Any] = {}


def opened(source: Source) -> Dataset:
    return _remembered(source, "data", source.load)


class ScoredRows:
    """Of one trial. All trials of a dataset and fold are shown the same rows."""

    def __init__(self, source: Source, seed: int, tuning: bool) -> None:
        whole = opened(source)
        self._source, self._fold = source, fold_of(whole, seed, tuning)
        self.data = self._remembered("view", lambda: view_of(whole, seed, tuning).data)

    def pooled(self, scored: Correlation, fitted: Correlation) -> tuple[Array, Array]:
        """The rows to fit a metric on, and those to test it on."""
        both = scored, fitted
        return self._remembered(both, lambda: fit_and_test_rows(self.data, *both))

    def unfitted(self, distribution: Correlation, count: int) -> Array:
        """For a metric that fits nothing: the test rows if the trial has some, or else draws from all."""
        if self.data.has_test_rows():
            return self.pooled(distribution, Correlation())[1][:count]

        def draw() -> Array:
            return Sampler(self.data, distribution).draw(stream(0, "rows to fit"), count)

        return self._remembered((distribution, count), draw)

    def mean_image(self, training: Correlation) -> Array:
        """Of a sample of the training distribution, in the form that a model takes."""

        def mean() -> Array:
            rows = Sampler(self.data, training).draw(stream(0, "rows for the mean"), (100, 100))
            images = (as_input(self.data.observations(part)) for part in rows)
            return np.asarray(np.mean([each.mean(0).numpy() for each in images], 0))

        return self._remembered(("mean", training), mean)

    def _remembered(self, what: object, make: Callable[[], T]) -> T:
        return _remembered(self._source, (self._fold, what), make)


def forget() -> None:
    _kept.clear()


def _remembered(source: Source, what: object, make: Callable[[], T]) -> T:
    key = digest(source), what
    found: T = _kept.pop(key) if key in _kept else make()
    _kept[key] = found
    if len(_kept) > MOST_KEPT:
        del _kept[next(iter(_kept))]  # the one that has been unused for longest
    return found
