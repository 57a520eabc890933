"""Which trials speak for a cell of the table, and how sure a difference between two cells is."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array

RESAMPLES = 1000
WORST = -1e300
RULES = {
    "oracle": "the configuration with the best median, chosen on the test scores that are shown",
    "per-seed": "for each seed its best configuration, chosen on the test scores that are shown",
    "held-out-seeds": "the configuration with the best median on the first half of the seeds, "
    "shown on the other half",
    "udr": "the configuration with the best median UDR, chosen without labels",
    "hfs": "the configuration with the lowest median HFS metric, chosen without labels",
    "hfs-standardized": "the configuration with the lowest median HFS metric on standardised "
    "latents, chosen without labels",
}
# What a rule chooses by, where that is not the table's score.
CRITERIA = {"udr": "udr", "hfs": "hfs", "hfs-standardized": "hfs_standardized"}


@dataclass(frozen=True)
class Cell:
    """Arrays are [..., configurations, seeds], with NaN where a trial has no score."""

    values: Array
    merit: Array  # higher is better; WORST if failed, so that luck among survivors cannot win
    rule: str

    @property
    def shown_from(self) -> int:
        """The first seed that is reported."""
        return int(self.values.shape[-1] // 2) if self.rule == "held-out-seeds" else 0

    def choices(self) -> tuple[Array, Array]:
        """The configuration chosen for each reported seed, and whether there was any to choose."""
        merit = self.merit[..., : self.shown_from or None]
        if self.rule != "per-seed":
            usable = (merit > WORST).any(-1, keepdims=True)
            merit = np.where(usable, median(merit)[..., None], np.nan)
            merit = np.repeat(merit, self.values.shape[-1] - self.shown_from, axis=-1)
        return np.nan_to_num(merit, nan=-np.inf).argmax(-2), np.asarray(~np.isnan(merit).all(-2))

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
    with warnings.catch_warnings(action="ignore"):  # no values give NaN
        return np.asarray(np.nanmedian(values, axis=-1))


def compare(method: Cell, base: Cell) -> dict[str, Any]:
    """The difference of the medians, with 95% bootstrap intervals.

    Seeds are resampled in pairs, as equal seeds share their first weights and batches, and the
    selection is redone in each resample. At equal budget, the larger grid is cut to a random subset
    of the smaller one's size.
    """
    rng, count, split = stream(0, "bootstrap"), base.values.shape[-1], base.shown_from
    every_seed = np.tile(np.arange(count), (RESAMPLES, 1))
    halves = [(low, high) for low, high in ((0, split), (split, count)) if low < high]
    seeds = np.hstack([rng.integers(low, high, (RESAMPLES, high - low)) for low, high in halves])
    budget = min(len(method.values), len(base.values))

    def differences(seeds: Array, budget: int | None) -> Array:
        grids = [
            rng.random((RESAMPLES, len(cell.values))).argsort(1)[:, :budget]
            for cell in (method, base)
        ]
        ours, theirs = (
            median(c.resampled(np.sort(g), seeds).shown())
            for c, g in zip((method, base), grids, strict=True)
        )
        return np.asarray(ours - theirs)

    def interval(found: Array) -> Array:
        enough = min(np.isfinite(cell.shown()).sum() for cell in (method, base)) > 1
        return np.asarray(np.nanpercentile(found, [2.5, 97.5]) if enough else [np.nan] * 2)

    (low, high), (equal_low, equal_high) = (interval(differences(seeds, b)) for b in (None, budget))
    return {
        "difference": float(median(method.shown()) - median(base.shown())),
        "low": low,
        "high": high,
        "budget": budget,
        "larger_grid": max(len(method.values), len(base.values)),
        "equal_budget_difference": float(median(differences(every_seed, budget))),
        "equal_budget_low": equal_low,
        "equal_budget_high": equal_high,
    }
