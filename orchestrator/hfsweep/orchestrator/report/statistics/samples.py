"""A cell's scores over seeds, and how sure a difference between two cells is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.orchestrator.tuning.rules import STATISTICS, Rule, median

RESAMPLES = 1000


@dataclass(frozen=True)
class Sample:
    """Arrays are [..., configurations, seeds], with NaN where a trial has no score."""

    values: Array
    merit: Array  # what the rule would choose by in a resample
    rule: Rule
    statistic: str = "median"
    fixed: bool = False  # a representation with nothing random, whose one trial is all there is
    chosen: Array | None = None  # the stored winner for each seed that is shown, or -1

    def center(self, values: Array | None = None) -> Array:
        """Over seeds; by default, of those shown."""
        return STATISTICS[self.statistic](self.shown() if values is None else values)

    @property
    def shown_from(self) -> int:
        """The first seed that is reported."""
        return self.rule.shown_from(self.values.shape[-1])

    @property
    def seed_count(self) -> int:
        """How many of the seeds that are shown have a score."""
        return int(np.isfinite(self.shown()).sum())

    @property
    def winners(self) -> Array:
        """Where nothing is stored, as in a resample, this is what the rule would have chosen."""
        return self.rule.pick(self.merit, self.statistic) if self.chosen is None else self.chosen

    def shown(self, array: Array | None = None) -> Array:
        """[..., reported seeds]: the winners' values, or their entries in another array."""
        reported, winners = (
            (self.values if array is None else array)[..., self.shown_from :],
            self.winners,
        )
        return np.where(
            winners >= 0, np.take_along_axis(reported, winners[..., None, :], -2)[..., 0, :], np.nan
        )

    def resampled(self, configurations: Array, seeds: Array) -> "Sample":
        index = configurations[:, :, None], seeds[:, None, :]
        return replace(self, values=self.values[index], merit=self.merit[index], chosen=None)


class Bootstrap:
    """Resamples of one column's seeds. Cells with as many seeds get the same ones, as equal seeds
    share their first weights and batches."""

    def __init__(self, name: str = "bootstrap") -> None:
        self._rng, self._seeds = stream(0, name), dict[tuple[int, int], Array]()

    def seeds(self, cell: Sample) -> Array:
        count, split = key = cell.values.shape[-1], cell.shown_from
        if key not in self._seeds:
            halves = [(low, high) for low, high in ((0, split), (split, count)) if low < high]
            drawn = [self._rng.integers(low, high, (RESAMPLES, high - low)) for low, high in halves]
            self._seeds[key] = np.hstack(drawn)
        return self._seeds[key]

    def of(self, cell: Sample, budget: int | None = None, resample: bool = True) -> Sample:
        """With a `budget`, each resample has a random subset of so many configurations."""
        every = np.tile(np.arange(cell.values.shape[-1]), (RESAMPLES, 1))
        seeds = self.seeds(cell) if resample else every
        grid = self._rng.random((RESAMPLES, len(cell.values))).argsort(1)[:, :budget]
        return cell.resampled(np.sort(grid), seeds)


def interval(estimate: float, resamples: Array, cells: Sequence[Sample]) -> tuple[float, float]:
    """95%. There is none unless seeds can tell: two or more of each cell, or all that it has.

    It is Student's t interval, with the resamples' deviation as the standard error. For a difference
    of means that is the paired t interval, and it holds its level for a few seeds' medians too.
    """
    from scipy.special import stdtrit  # slow to import

    seeds = min((c.seed_count for c in cells if not (c.fixed and c.seed_count)), default=0)
    if seeds < 2 or not np.isfinite(estimate):
        return np.nan, np.nan
    # Resampling n seeds understates their variance by (n - 1) / n.
    reach = stdtrit(seeds - 1, 0.975) * np.nanstd(resamples) * np.sqrt(seeds / (seeds - 1))
    return float(estimate - reach), float(estimate + reach)


def best_of(centers: Sequence[Array], sign: int) -> Array:
    return np.asarray(sign * np.fmax.reduce(sign * np.array(centers)))


def compare(method: Sample, *bases: Sample, sign: int = 1) -> dict[str, Any]:
    """Its difference from the best of the bases, with 95% intervals.

    The selection, of a configuration and of the best base, is redone in each resample. At equal
    budget, each grid is cut to a random subset of the smallest one's size.
    """
    bootstrap, cells = Bootstrap(), [method, *bases]
    # Tuning seeds leave a cell its winner alone, so no resample can cut its grid.
    sizes = [len(cell.values) for cell in cells]
    if any(cell.rule.seeds == "tuning" for cell in cells):
        sizes = [1] * len(cells)

    def differences(budget: int | None, resample: bool = True) -> Array:
        ours, *theirs = (bootstrap.of(cell, budget, resample).center() for cell in cells)
        return np.asarray(ours - best_of(theirs, sign))

    difference = float(method.center() - best_of([base.center() for base in bases], sign))
    with_scores = [method, *(base for base in bases if np.isfinite(base.center()))]
    ends = equal_ends = interval(difference, differences(None), with_scores)
    equal = difference
    if min(sizes) < max(sizes) and np.isfinite(difference):
        resamples = differences(min(sizes))
        equal = float(median(differences(min(sizes), resample=False)))
        equal_ends = interval(equal, resamples, with_scores)
    return {
        "difference": difference,
        "low": ends[0],
        "high": ends[1],
        "budget": min(sizes),
        "larger_grid": max(sizes),
        "equal_budget_difference": equal,
        "equal_budget_low": equal_ends[0],
        "equal_budget_high": equal_ends[1],
    }


def among_the_best(cells: Sequence[Sample], sign: int, resolution: float = 0) -> list[bool]:
    """The best of a column, and those that the seeds cannot tell from it.

    Without a cell of two or more seeds nothing can be told, and so none is among the best.
    """
    centers = np.array([sign * cell.center() for cell in cells])
    if max(cell.seed_count for cell in cells) < 2:
        return [False] * len(cells)
    bootstrap, at = Bootstrap(), int(np.nanargmax(centers))
    resamples = [sign * bootstrap.of(cell).center() for cell in cells]

    def is_level(cell: Sample, gap: float, own: Array) -> bool:
        if np.isnan(gap) or (cell.fixed and cells[at].fixed) or -gap <= resolution:
            return bool(-gap <= resolution)
        return not interval(gap, own - resamples[at], [cell, cells[at]])[1] < 0

    return list(map(is_level, cells, centers - centers[at], resamples))
