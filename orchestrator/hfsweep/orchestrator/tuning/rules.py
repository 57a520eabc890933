"""The rules that `report.selection` names. To add one, write a class here and list it in `RULES`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from hfsweep.core.types import Array
from hfsweep.orchestrator.spec.plan import CellEntry
from hfsweep.orchestrator.spec.settings import Tuning, tuning_seeds

WORST = -1e12  # a failed seed's merit, so that luck among the survivors cannot win
GRID_SEEDS = 5
LARGE_GRID = 27  # in simulation, a smaller race loses too much when it starts from one seed


class Heat(NamedTuple):
    """One round of a schedule."""

    size: int  # candidates
    seeds: tuple[int, ...]  # with those of the earlier rounds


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


STATISTICS = {"median": median, "mean": mean}


class Rule:
    """The paper's: one round on the seeds that are shown, won by the best statistic."""

    name = "oracle"
    seeds: Literal["tuning", "shown", "first half", "each"] = "shown"  # that choose
    criterion: str | None = None  # a score without labels that chooses in place of the table's
    metric: str | None = None  # which gives that score
    fewest_seeds = 1

    def for_cell(self, entry: CellEntry) -> "Rule":
        """The rule that can be followed with the seeds that this cell has."""
        return self if len(entry.seeds) >= self.fewest_seeds or self.criterion else Rule()

    def statistic(self, of_table: str) -> str:
        return of_table

    def schedule(self, candidates: int, entry: CellEntry, tuning: Tuning) -> Sequence[Heat]:
        return [Heat(candidates, entry.seeds)]

    def shown_from(self, seeds: int) -> int:
        """The first of a round's seeds that is shown. If there are seeds before it, they alone choose."""
        return 0

    def claims(self, merit: Array, statistic: str) -> Array:
        """From [..., candidates, seeds], where higher is better, to [..., candidates, 1 or seeds]."""
        choosing = merit[..., : self.shown_from(merit.shape[-1]) or None]
        usable = (choosing > WORST).any(-1, keepdims=True)
        return np.where(usable, STATISTICS[statistic](choosing)[..., None], np.nan)

    def pick(self, merit: Array, statistic: str) -> Array:
        """The winner for each seed that is shown, or -1. The first candidate wins a tie."""
        claims, seeds = self.claims(merit, statistic), merit.shape[-1]
        best = np.where(np.isnan(claims), -np.inf, claims).argmax(-2)
        shape = *merit.shape[:-2], seeds - self.shown_from(seeds)
        return np.broadcast_to(np.where(np.isnan(claims).all(-2), -1, best), shape)


class TuningSeeds(Rule):
    """Rounds on seeds that are never shown. A grid has one. In a race, the best third go on to twice
    as many seeds. Only the winner is trained on the seeds that are shown."""

    name, seeds = "tuning-seeds", "tuning"

    def for_cell(self, entry: CellEntry) -> Rule:
        if entry.spare_seeds != 0:
            return self
        return HeldOutSeeds().for_cell(entry) if len(entry.candidates) > 1 else Rule()

    def statistic(self, of_table: str) -> str:
        return "mean"

    def schedule(self, candidates: int, entry: CellEntry, tuning: Tuning) -> Sequence[Heat]:
        """It does not depend on how many seeds are shown, so adding some changes no choice."""
        races = tuning.race and not entry.spare_seeds
        usual = (1 if candidates >= LARGE_GRID else 2) if races else GRID_SEEDS
        count, heats = entry.spare_seeds or tuning.tuning_seeds or usual, []
        while candidates > 1:
            heats.append(Heat(candidates, tuning_seeds(count, entry.seeds)))
            candidates, count = round(candidates / 3) if races else 1, 2 * count
        return heats


class HeldOutSeeds(Rule):
    name, seeds, fewest_seeds = "held-out-seeds", "first half", 2

    def for_cell(self, entry: CellEntry) -> Rule:
        has_no_choice = entry.spare_seeds is not None and len(entry.candidates) == 1
        return Rule() if has_no_choice else super().for_cell(entry)

    def shown_from(self, seeds: int) -> int:
        return seeds // 2


class PerSeed(Rule):
    name, seeds = "per-seed", "each"

    def claims(self, merit: Array, statistic: str) -> Array:
        return merit


class UDR(Rule):
    name = criterion = metric = "udr"
    fewest_seeds = 2


class HFS(Rule):
    name = criterion = metric = "hfs"


class StandardizedHFS(Rule):
    name, criterion, metric = "hfs-standardized", "hfs_standardized", "hfs"


RULES: dict[str, Rule] = {
    rule.name: rule()
    for rule in (TuningSeeds, Rule, PerSeed, HeldOutSeeds, UDR, HFS, StandardizedHFS)
}
