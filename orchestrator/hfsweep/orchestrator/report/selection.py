"""Which trials speak for a cell of the table, and how sure a difference between two cells is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array

RESAMPLES = 1000
WORST = -1e300


class Rule:
    """How a cell chooses among its configurations. This one takes the best statistic of all seeds."""

    text = (
        "the configuration with the best {statistic}, chosen on the test scores that are reported"
    )
    criterion: str | None = None  # the score that it chooses by, if that is not the table's

    def shown_from(self, configurations: int, seeds: int) -> int:
        """The first seed that is shown. If there are seeds before it, they alone choose."""
        return 0

    def merits(self, cell: "Cell", merit: Array) -> Array:
        """Each configuration's claim: [..., configurations, 1], or one for each seed."""
        usable = (merit > WORST).any(-1, keepdims=True)
        return np.where(usable, cell.center(merit)[..., None], np.nan)


class TuningSeeds(Rule):
    """A contest has chosen already, and the cell holds its winner alone. Only lists of files come
    with several configurations: they cannot be given further seeds, so half of theirs choose."""

    text = "the configuration that had the best mean on separate tuning seeds, trained again on the reported seeds"

    def shown_from(self, configurations: int, seeds: int) -> int:
        return seeds // 2 if configurations > 1 else 0


class HeldOutSeeds(Rule):
    text = (
        "the configuration with the best {statistic} on the first half of the seeds, "
        "reported on the other half"
    )

    def shown_from(self, configurations: int, seeds: int) -> int:
        return seeds // 2


class PerSeed(Rule):
    text = "the best configuration for each seed, chosen on the test scores that are reported"

    def merits(self, cell: "Cell", merit: Array) -> Array:
        return merit


class WithoutLabels(Rule):
    def __init__(self, criterion: str, text: str) -> None:
        self.criterion = criterion
        self.text = f"the configuration with the {text}, chosen without labels"


RULES = {
    "tuning-seeds": TuningSeeds(),
    "oracle": Rule(),
    "per-seed": PerSeed(),
    "held-out-seeds": HeldOutSeeds(),
    "udr": WithoutLabels("udr", "best {statistic} UDR"),
    "hfs": WithoutLabels("hfs", "lowest {statistic} HFS metric"),
    "hfs-standardized": WithoutLabels(
        "hfs_standardized", "lowest {statistic} HFS metric on standardised latents"
    ),
}


@dataclass(frozen=True)
class Cell:
    """Arrays are [..., configurations, seeds], with NaN where a trial has no score."""

    values: Array
    merit: Array  # higher is better; WORST if failed, so that luck among survivors cannot win
    rule: str
    statistic: str = "median"
    fixed: bool = False  # a representation with nothing random, whose one trial is all there is
    intervals: str = "t"

    def center(self, values: Array | None = None) -> Array:
        """Over seeds; by default, of those shown."""
        return {"median": median, "mean": mean}[self.statistic](
            self.shown() if values is None else values
        )

    @property
    def shown_from(self) -> int:
        """The first seed that is reported."""
        return RULES[self.rule].shown_from(*self.values.shape[-2:])

    @property
    def seed_count(self) -> int:
        """How many of the seeds that are shown have a score."""
        return int(np.isfinite(self.shown()).sum())

    def choices(self) -> tuple[Array, Array]:
        """The configuration chosen for each reported seed, and whether there was any to choose."""
        merit = RULES[self.rule].merits(self, self.merit[..., : self.shown_from or None])
        shape = *merit.shape[:-2], self.values.shape[-1] - self.shown_from
        chosen = np.where(np.isnan(merit), -np.inf, merit).argmax(-2)
        return np.broadcast_to(chosen, shape), np.broadcast_to(~np.isnan(merit).all(-2), shape)

    def shown(self, array: Array | None = None) -> Array:
        """[..., reported seeds]: the chosen trials' values, or their entries in another array."""
        chosen, possible = self.choices()
        reported = (self.values if array is None else array)[..., self.shown_from :]
        return np.where(
            possible, np.take_along_axis(reported, chosen[..., None, :], -2)[..., 0, :], np.nan
        )

    def resampled(self, configurations: Array, seeds: Array) -> "Cell":
        index = configurations[:, :, None], seeds[:, None, :]
        return replace(self, values=self.values[index], merit=self.merit[index])


def median(values: Array) -> Array:
    """Along the last axis, without NaN. NumPy's own is many times slower on short rows."""
    ordered, count = np.sort(values, axis=-1), (~np.isnan(values)).sum(-1, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, at, -1)[..., 0] for at in ((count - 1) // 2, count // 2)
    )
    return np.asarray((low + high) / 2)


def mean(values: Array) -> Array:
    with np.errstate(invalid="ignore"):  # no values give NaN
        return np.asarray(np.nansum(values, axis=-1) / (~np.isnan(values)).sum(-1))


class Bootstrap:
    """Resamples of one column's seeds. Cells with as many seeds get the same ones, as equal seeds
    share their first weights and batches."""

    def __init__(self, name: str = "bootstrap") -> None:
        self._rng, self._seeds = stream(0, name), dict[tuple[int, int], Array]()

    def seeds(self, cell: Cell) -> Array:
        count, split = key = cell.values.shape[-1], cell.shown_from
        if key not in self._seeds:
            halves = [(low, high) for low, high in ((0, split), (split, count)) if low < high]
            drawn = [self._rng.integers(low, high, (RESAMPLES, high - low)) for low, high in halves]
            self._seeds[key] = np.hstack(drawn)
        return self._seeds[key]

    def of(self, cell: Cell, budget: int | None = None, resample: bool = True) -> Cell:
        """With a `budget`, each resample has a random subset of so many configurations."""
        every = np.tile(np.arange(cell.values.shape[-1]), (RESAMPLES, 1))
        seeds = self.seeds(cell) if resample else every
        grid = self._rng.random((RESAMPLES, len(cell.values))).argsort(1)[:, :budget]
        return cell.resampled(np.sort(grid), seeds)


def interval(estimate: float, resamples: Array, cells: Sequence[Cell]) -> tuple[float, float]:
    """95%. There is none unless seeds can tell: two or more of each cell, or all that it has.

    It is Student's t interval, with the resamples' deviation as the standard error. For a difference
    of means that is the paired t interval, and it holds its level for a few seeds' medians too.
    """
    from scipy.special import stdtrit  # slow to import

    seeds = min((c.seed_count for c in cells if not (c.fixed and c.seed_count)), default=0)
    if seeds < 2 or not np.isfinite(estimate):
        return np.nan, np.nan
    if cells[0].intervals == "percentile":
        low, high = np.nanpercentile(resamples, [2.5, 97.5])
        return float(low), float(high)
    # Resampling n seeds understates their variance by (n - 1) / n.
    reach = stdtrit(seeds - 1, 0.975) * np.nanstd(resamples) * np.sqrt(seeds / (seeds - 1))
    return float(estimate - reach), float(estimate + reach)


def best_of(centers: Sequence[Array], sign: int) -> Array:
    return np.asarray(sign * np.fmax.reduce(sign * np.array(centers)))


def compare(method: Cell, *bases: Cell, sign: int = 1) -> dict[str, Any]:
    """Its difference from the best of the bases, with 95% intervals.

    The selection, of a configuration and of the best base, is redone in each resample. At equal
    budget, each grid is cut to a random subset of the smallest one's size.
    """
    bootstrap, cells = Bootstrap(), [method, *bases]
    # Tuning seeds leave a cell its winner alone, so its size says nothing about its grid.
    is_tuned = any(cell.rule == "tuning-seeds" for cell in cells)
    sizes = [1 if is_tuned else len(cell.values) for cell in cells]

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


def among_the_best(cells: Sequence[Cell], sign: int, resolution: float = 0) -> list[bool]:
    """The best of a column, and those that the seeds cannot tell from it.

    Without a cell of two or more seeds nothing can be told, and so none is among the best.
    """
    centers = np.array([sign * cell.center() for cell in cells])
    if max(cell.seed_count for cell in cells) < 2:
        return [False] * len(cells)
    bootstrap, at = Bootstrap(), int(np.nanargmax(centers))
    resamples = [sign * bootstrap.of(cell).center() for cell in cells]

    def is_level(cell: Cell, gap: float, own: Array) -> bool:
        if np.isnan(gap) or (cell.fixed and cells[at].fixed) or -gap <= resolution:
            return bool(-gap <= resolution)
        return not interval(gap, own - resamples[at], [cell, cells[at]])[1] < 0

    return list(map(is_level, cells, centers - centers[at], resamples))
