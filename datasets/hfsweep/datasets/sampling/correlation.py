"""Distributions over a dataset's rows, with correlated factors and held-out combinations."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import Field, field_validator

from hfsweep.core.component import Config
from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING, FactorSpace
from hfsweep.datasets.sampling.sequences import pairs_in_time
from hfsweep.datasets.source import Dataset

BINS = 1 << 14  # a power of two, so that a share finds its bin without rounding
# The rows that have, in each of these factors, one of its classes.
Region = tuple[tuple[str, tuple[int, ...]], ...]


class Pair(NamedTuple):
    """Two factors that training data should correlate. If `inverted`, one is high where the other is low.

    >>> Pair("size", "hue").inverted
    False
    """

    first: str
    second: str
    inverted: bool = False


class Correlation(Config):
    """A distribution over a dataset's rows, in which factors are correlated or combinations held out.

    Each pair weighs a row by exp(-(a - b)^2 / (2 sigma^2)) + floor, where a and b are the row's two
    classes scaled to [0, 1]. An angle is scaled by its period, and its distance is the shorter way round.

    >>> space = FactorSpace.of_sizes(a=2, b=2)
    >>> Correlation(pairs=[("a", "b")], floor=1).probabilities(space, space.grid()).round(2)
    array([0.33, 0.17, 0.17, 0.33])
    """

    pairs: tuple[Pair, ...] = ()
    sigma: float = Field(
        0.1,
        gt=0,
        description="The width of the correlation. A smaller value correlates each pair more strongly.",
    )
    holdout: tuple[Region, ...] = ()  # these are never drawn,
    removed_part: bool = False  # or else only these are
    floor: float = Field(
        0,
        ge=0,
        description="This is added to each pair's weight. Above 0, every combination still occurs.",
    )

    @field_validator("pairs")
    @classmethod
    def _in_order(cls, pairs: tuple[Pair, ...]) -> tuple[Pair, ...]:
        # The weight is symmetric, so equal distributions get one identity.
        return tuple(sorted(Pair(min(a, b), max(a, b), inverted) for a, b, inverted in pairs))

    @field_validator("holdout")
    @classmethod
    def _regions_in_order(cls, regions: tuple[Region, ...]) -> tuple[Region, ...]:
        return tuple(sorted({tuple(sorted(region)) for region in regions}))

    def held_out(self, space: FactorSpace, factors: Array) -> Array:
        removed = np.zeros(len(factors), bool)
        for region in self.holdout:
            removed |= np.all(
                [np.isin(factors[:, space.column(f)], classes) for f, classes in region], 0
            )
        return removed

    @property
    def factors(self) -> set[str]:
        """The names of the factors that its pairs and holdouts use."""
        named = {name for pair in self.pairs for name in pair[:2]}
        return named | {name for region in self.holdout for name, _ in region}

    def probabilities(self, space: FactorSpace, factors: Array) -> Array:
        """Return the probability of each row of `factors`. It is 0 where a factor that is used is missing."""
        periods = dict(space.periods)

        def scaled(name: str) -> Array:
            column = space.column(name)
            if name in periods:
                return np.asarray(np.take(space.values[column], factors[:, column]) / periods[name])
            return factors[:, column] / max(space.sizes[column] - 1, 1)

        def distance_of(pair: Pair) -> Array:
            other = 1 - scaled(pair.second) if pair.inverted else scaled(pair.second)
            apart = abs(scaled(pair.first) - other)
            return np.asarray(np.minimum(apart, 1 - apart) if periods.keys() & pair[:2] else apart)

        possible = self.held_out(space, factors) == self.removed_part
        possible &= (factors[:, [space.column(name) for name in self.factors]] != MISSING).all(1)
        if not possible.any():
            raise InputError(
                "no row can be drawn: each is held out, or lacks a factor that the correlation names. "
                "Hold out fewer combinations."
            )
        distances = [distance_of(pair) ** 2 for pair in self.pairs]
        with np.errstate(over="ignore"):
            if self.floor:
                each = [
                    np.exp(-0.5 * (d / self.sigma) / self.sigma) + self.floor for d in distances
                ]
                logs = sum(map(np.log, each), np.where(possible, 0, -np.inf))
                weights: Array = np.exp(logs - logs.max())
            else:
                distance = sum(distances, np.where(possible, 0, np.inf))
                # The nearest rows get weight 1 and rounding noise goes, so no sigma is too small.
                excess = (distance - distance.min()).round(12)
                weights = np.exp(-0.5 * (excess / self.sigma) / self.sigma)
        return weights / float(weights.sum())


class Sampler:
    """Draws row numbers from a `Correlation`, with replacement. If the data has a split, it draws only training rows.

    `chances` has each row's probability, and `data` is the dataset.

    >>> Sampler(ToyMixture().load(), Correlation()).draw(np.random.default_rng(0), 64).shape
    (64,)
    """

    def __init__(self, dataset: Dataset, correlation: Correlation) -> None:
        rows = dataset.rows_to_train_on()
        self.chances = np.zeros(len(dataset.factors))
        self.chances[rows] = correlation.probabilities(
            dataset.description.space, dataset.factors[rows]
        )
        self.data, self._cumulative = dataset, np.cumsum(self.chances)
        self._cumulative /= self._cumulative[-1]

    def draw(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
        shares = rng.random(shape)
        bins = (shares * BINS).astype(int)
        rows = self._first_of_bin[bins]
        is_open = rows != self._first_of_bin[bins + 1]  # most bins of a small dataset hold one row
        rows[is_open] = np.searchsorted(self._cumulative, shares[is_open], side="right")
        return np.asarray(rows)

    @cached_property
    def _first_of_bin(self) -> Array:
        return np.searchsorted(self._cumulative, np.arange(BINS + 1) / BINS, side="right")

    def draw_pairs(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
        """Return rows and the rows that follow them in time, as [2, *shape].

        A pair's weight is the geometric mean of its rows' chances, so both can be drawn alone too.
        """
        pairs, cumulative = self._pairs
        return np.asarray(pairs[:, np.searchsorted(cumulative, rng.random(shape), side="right")])

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        if self.data.times is None:
            raise InputError("pairs of neighbours need data with a `time`")
        pairs = pairs_in_time(self.data, np.flatnonzero(self.chances))
        if not pairs.size:
            raise InputError(
                "no two rows that training can draw are neighbours in `time`; "
                "check the data's `group`, its split and what is held out"
            )
        cumulative = np.sqrt(self.chances[pairs]).prod(0).cumsum()
        return pairs, cumulative / cumulative[-1]

    def neighbours(self, rng: np.random.Generator, rows: Array, changed: int) -> Array:
        """Return a partner for each row, in which `changed` random factors have been drawn again.

        It is a Metropolis step, so neighbours follow this distribution too: a row stays its own
        neighbour where the proposed one is absent, held out or too unlikely.
        """
        factors, sizes = self.data.factors[rows], self.data.description.space.sizes
        anew = rng.random(factors.shape).argsort(-1) < changed
        wanted = self._cell(np.where(anew, rng.integers(sizes, size=factors.shape), factors))
        order, cells = self._by_cell

        def span(cell: Array) -> tuple[Array, Array]:
            start = np.searchsorted(cells, cell)
            return start, np.searchsorted(cells, cell, "right") - start

        start, count = span(wanted)
        proposed = order[np.minimum(start + rng.integers(np.maximum(count, 1)), len(order) - 1)]
        here = self.chances[rows] * span(self._cell(factors))[1]
        return np.where(
            rng.random(rows.shape) * here < self.chances[proposed] * count, proposed, rows
        )

    def _cell(self, factors: Array) -> Array:
        sizes = self.data.description.space.sizes
        return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(factors, -1, 0)), sizes))

    @cached_property
    def _by_cell(self) -> tuple[Array, Array]:
        rows = self.data.rows_to_train_on()
        cells = self._cell(self.data.factors[rows])
        return rows[cells.argsort(kind="stable")], np.sort(cells)
