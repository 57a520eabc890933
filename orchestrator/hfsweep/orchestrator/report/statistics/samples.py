"""A cell's scores over seeds or folds, and how sure a difference between two cells is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.orchestrator.tuning.rules import STATISTICS, Rule, mean, median

RESAMPLES = 1000
FEWEST_FOR_SUBSETS = 6  # seeds; with fewer, even winning on all of them is not sure at 95%
MOST_SUBSETS = 4095


@dataclass(frozen=True)
class Sample:
    """Arrays are [..., configurations, seeds], with NaN where a trial has no score."""

    values: Array
    merit: Array  # what the rule would choose by in a resample
    rule: Rule
    statistic: str = "median"
    fixed: bool = False  # a representation with nothing random, whose one trial is all there is
    chosen: Array | None = None  # the stored winner for each seed that is shown, or -1
    folds: Array | None = None  # [seeds that are shown, folds]: on which each was tested

    def center(self, values: Array | None = None) -> Array:
        """Over seeds; by default, of those shown. A mean gives each fold the same weight."""
        if values is None and self.folds is not None and self.statistic == "mean":
            return self.in_units().center()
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
        reported = (self.values if array is None else array)[..., self.shown_from :]
        winners = self.winners
        found = np.take_along_axis(reported, winners[..., None, :], -2)[..., 0, :]
        return np.where(winners >= 0, found, np.nan)

    def in_units(self) -> "Sample":
        """With a value for each independent draw. Seeds of one fold share their rows' luck, so
        there it is their mean: more seeds then lower the seeds' noise, and never the rows'."""
        if self.folds is None:
            return self
        means = mean(np.where(self.folds.T, self.shown(), np.nan))[None]
        return Sample(means, np.zeros_like(means), Rule(), "mean")

    @cached_property
    def resampled_centers(self) -> dict[bytes, Array]:
        """By the seeds that were drawn. A large grid is compared many times, and each takes long."""
        return {}

    def resampled(self, configurations: Array, seeds: Array) -> "Sample":
        index = configurations[:, :, None], seeds[:, None, :]
        return replace(self, values=self.values[index], merit=self.merit[index], chosen=None)


class Bootstrap:
    """Resamples of one column's seeds. Cells with as many seeds get the same ones, as equal seeds
    share their first weights and batches."""

    def __init__(self) -> None:
        self._rng, self._seeds = stream(0, "bootstrap"), dict[tuple[int, int], Array]()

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
        if budget is None:
            return cell.resampled(np.arange(len(cell.values))[None], seeds)
        grid = self._rng.random((RESAMPLES, len(cell.values))).argsort(1)[:, :budget]
        return cell.resampled(np.sort(grid), seeds)

    def centers(self, cell: Sample, budget: int | None, resample: bool) -> Array:
        if budget or not resample:
            return self.of(cell, budget, resample).center()
        if (drawn := self.seeds(cell).tobytes()) not in cell.resampled_centers:
            cell.resampled_centers[drawn] = self.of(cell).center()
        return cell.resampled_centers[drawn]


def _student(estimate: float, error: float, count: int) -> tuple[float, float]:
    from scipy.special import stdtrit  # slow to import

    reach = stdtrit(count - 1, 0.975) * error
    return float(estimate - reach), float(estimate + reach)


def interval(estimate: float, resamples: Array, cells: Sequence[Sample]) -> tuple[float, float]:
    """Student's 95% interval, with the resamples' deviation as the standard error. That holds its
    level for a few seeds' medians too. It needs two seeds of each cell, or all that it has."""
    seeds = min((c.seed_count for c in cells if not (c.fixed and c.seed_count)), default=0)
    if seeds < 2 or not np.isfinite(estimate):
        return np.nan, np.nan
    # Resampling n seeds understates their variance by (n - 1) / n.
    return _student(estimate, float(np.nanstd(resamples) * np.sqrt(seeds / (seeds - 1))), seeds)


def _paired(method: Sample, base: Sample) -> tuple[float, float, float] | None:
    """A mean of differences with its interval, if the two are means of the same seeds or folds."""
    on_folds = method.folds is not None and base.folds is not None
    has_chosen = (len(method.values) > 1 or len(base.values) > 1) and not on_folds
    method, base = method.in_units(), base.in_units()
    ours, theirs = method.shown(), base.shown()
    are_paired = ours.shape == theirs.shape or method.fixed or base.fixed
    if has_chosen or method.statistic != "mean" or not are_paired:
        return None
    differences = (gaps := ours - theirs)[np.isfinite(gaps)]
    if (count := len(differences)) < 2:
        return float(method.center() - base.center()), np.nan, np.nan
    estimate = float(differences.mean())
    if on_folds or count < FEWEST_FOR_SUBSETS or method.fixed or base.fixed:
        return estimate, *_student(estimate, differences.std(ddof=1) / count**0.5, count)
    # The means of the seeds' subsets bound the interval of the test that flips signs (Hartigan
    # 1969). Unlike Student's, it is exact for equal methods, and never leaves the differences' range.
    if 2**count - 1 <= MOST_SUBSETS:
        subsets = np.arange(1, 2**count)[:, None] >> np.arange(count) & 1
    else:
        subsets = stream(0, "subsets").integers(2, size=(MOST_SUBSETS, count))
        subsets[subsets.sum(1) == 0] = 1
    means = np.sort(subsets @ differences / subsets.sum(1))
    outside = int(0.025 * (len(means) + 1))
    return estimate, float(means[outside - 1]), float(means[-outside])


def best_of(centers: Sequence[Array], sign: int) -> Array:
    return np.asarray(sign * np.fmax.reduce(sign * np.array(centers)))


def compare(
    method: Sample, *bases: Sample, sign: int = 1, at_equal_budget: bool = True
) -> dict[str, Any]:
    """Its difference from the best of the bases, with 95% intervals.

    A selection on the shown seeds, of a configuration and of the best base, is redone in each
    resample. At equal budget, each grid is cut to a random subset of the smallest one's size.
    """
    paired = _paired(method, bases[0]) if len(bases) == 1 else None
    bootstrap, cells = Bootstrap(), [cell.in_units() for cell in (method, *bases)]
    # Tuning seeds leave a cell its winner alone, so no resample can cut its grid.
    sizes = [len(cell.values) for cell in cells]
    if not at_equal_budget or any(cell.rule.seeds == "tuning" for cell in cells):
        sizes = [1] * len(cells)

    def differences(budget: int | None, resample: bool = True) -> Array:
        ours, *theirs = (bootstrap.centers(cell, budget, resample) for cell in cells)
        return np.asarray(ours - best_of(theirs, sign))

    difference = float(cells[0].center() - best_of([base.center() for base in cells[1:]], sign))
    scored = [cells[0], *(base for base in cells[1:] if np.isfinite(base.center()))]
    whole = equal = paired or (difference, *interval(difference, differences(None), scored))
    if min(sizes) < max(sizes) and np.isfinite(difference):
        resamples = differences(min(sizes))
        estimate = float(median(differences(min(sizes), resample=False)))
        equal = estimate, *interval(estimate, resamples, scored)
    names = "difference", "low", "high"
    return {
        **dict(zip(names, whole, strict=True)),
        "budget": min(sizes),
        "larger_grid": max(sizes),
        **{f"equal_budget_{name}": value for name, value in zip(names, equal, strict=True)},
    }


def among_the_best(cells: Sequence[Sample], sign: int, resolution: float = 0) -> list[bool]:
    """The best of a column and those that follow it, down to the first that is surely worse.

    Without a cell of two or more seeds or folds nothing can be told, and so none is among the best.
    """
    found, centers = [False] * len(cells), np.array([sign * cell.center() for cell in cells])
    if max(cell.in_units().seed_count for cell in cells) < 2:
        return found
    order = np.argsort(-centers, kind="stable")[: np.isfinite(centers).sum()]
    for at in order:
        leader, cell = cells[order[0]], cells[at]
        if centers[order[0]] - centers[at] > resolution:
            if leader.fixed and cell.fixed:
                break
            gap = compare(leader, cell, at_equal_budget=False)
            if min(sign * gap["low"], sign * gap["high"]) > 0:
                break
        found[at] = True
    return found
