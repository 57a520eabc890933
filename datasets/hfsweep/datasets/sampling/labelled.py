"""The training rows whose factors a loss may see."""

from typing import Literal

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.sampling.correlation import Sampler
from hfsweep.datasets.sampling.pools import pools_of
from hfsweep.datasets.source import Dataset, Description


def check_labels(about: Description, count: int | Literal["all"]) -> None:
    if not about.space.names:
        raise InputError("labels need factors, and this dataset has none; remove `train.labels`")
    most = about.training_rows or about.rows * 2 // 3
    if count != "all" and count > most:
        raise InputError(
            f"{count:,} labels are more than the {most:,} rows that are not tested on; lower `train.labels`"
        )


class LabelledRows:
    """They follow the training distribution, and none of them is in a metric's pool of test rows."""

    def __init__(self, data: Dataset, sampler: Sampler, count: int | Literal["all"]) -> None:
        pool = np.flatnonzero((sampler.chances > 0) & (data.factors >= 0).any(1))
        pool = np.intersect1d(pool, pools_of(data)[0])
        if len(pool) < (1 if count == "all" else count):
            raise InputError(
                f"training can draw only {len(pool):,} labelled rows that are not tested on; lower `train.labels`"
            )
        self._data, self._pool, self._count = data, pool, count
        self._chances = sampler.chances[pool] / sampler.chances[pool].sum()
        values = data.factor_values(pool)
        self._low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        self._span = np.where(high > self._low, high - self._low, 1)
        self._chosen: dict[int, Array] = {}

    def of_seed(self, seed: int) -> Array:
        """A larger count has the rows of a smaller one, and more."""
        if self._count == "all":
            return self._pool
        if seed not in self._chosen:
            noise = stream(seed, "labelled rows").gumbel(size=len(self._pool))
            self._chosen[seed] = self._pool[
                np.argsort(-np.log(self._chances) - noise)[: self._count]
            ]
        return self._chosen[seed]

    def draw(self, seed: int, block: int, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Rows with replacement, and their factors scaled to run from 0 to 1."""
        chances = self._chances if self._count == "all" else None
        rows = stream(seed, "labelled batches", block).choice(self.of_seed(seed), shape, p=chances)
        factors = (self._data.factor_values(rows.ravel()) - self._low) / self._span
        return rows, factors.astype(np.float32).reshape(*shape, -1)
