"""The cells of a sweep's table, from its trials."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hfsweep.core.types import Array
from hfsweep.orchestrator.report.results import CELL, Results
from hfsweep.orchestrator.report.selection import CRITERIA, WORST, Cell, compare

Key = tuple[str, str, str]  # dataset, correlation, method


@dataclass(frozen=True)
class Cells:
    results: Results
    trials: pd.DataFrame  # its trials, or the same with scores on another distribution
    score: str
    rule: str

    @cached_property
    def groups(self) -> dict[Key, pd.DataFrame]:
        return dict(iter(self.trials.groupby(CELL, sort=False)))

    def matrix(self, key: Key, column: str) -> Array:
        """[configurations, seeds]; a score that nobody has yet is all NaN."""
        group = self.groups[key]
        values = group[column].to_numpy() if column in group else np.full(len(group), np.nan)
        return np.asarray(values).reshape(-1, group["seed"].nunique())

    def scaled(self, key: Key, score: str) -> Array:
        return np.asarray(self.matrix(key, score).astype(float) * self.results.scale(score))

    def failed(self, key: Key, score: str) -> Array:
        return np.asarray(np.isnan(self.scaled(key, score)) & (self.matrix(key, "reason") != ""))

    def cell(self, key: Key) -> Cell:
        criterion = CRITERIA.get(self.rule, self.score)
        merit = self.scaled(key, criterion) * self.results.sign(criterion)
        return Cell(
            self.scaled(key, self.score),
            np.where(self.failed(key, criterion), WORST, merit),
            self.rule,
        )

    def best_trial(self, key: Key) -> str | None:
        """The best seed among those that the cell shows."""
        cell = self.cell(key)
        if np.isnan(merit := cell.shown() * self.results.sign(self.score)).all():
            return None
        seed = np.nanargmax(merit)
        return str(self.matrix(key, "trial_id")[cell.choices()[0][seed], cell.shown_from + seed])

    def table(self) -> pd.DataFrame:
        rows = [dict(zip(CELL, key, strict=True)) | self._summary(key) for key in self.groups]
        return pd.DataFrame(rows).assign(score=self.score, selection=self.rule)

    def _summary(self, key: Key) -> dict[str, Any]:
        cell, failed = self.cell(key), self.failed(key, self.score)
        shown = cell.shown()
        values = shown[np.isfinite(shown)]
        q25, median, q75 = np.percentile(values, [25, 50, 75]) if len(values) else [np.nan] * 3
        winners = Counter(
            self.matrix(key, "configuration")[cell.choices()[0][np.isfinite(shown)], 0]
        )
        several = len(winners) > 1
        return {
            "median": median,
            "q25": q25,
            "q75": q75,
            "n": len(values),
            "failed": int(np.nansum(cell.shown(failed))),
            "failed_in_cell": int(failed.sum()),
            "unfinished": int((~self.groups[key]["status"].isin(["done", "failed"])).sum()),
            "configuration": "; ".join(
                f"{w} ({n}x)" if several else w for w, n in winners.most_common()
            ),
            "configurations": len(cell.values),
            "best_trial": self.best_trial(key),
        }

    @cached_property
    def bases(self) -> dict[str, str]:
        """Each method labelled "X+hfs" -> the method X, where the sweep has it."""
        methods = list(self.trials["method"].unique())
        stems = {method: re.sub(r"(?i)\s*\+\s*hfs$", "", method) for method in methods}
        return {
            method: stem for method, stem in stems.items() if stem != method and stem in methods
        }

    def comparisons(self) -> pd.DataFrame:
        return pd.DataFrame(
            dict(zip(CELL, key, strict=True))
            | {"base": self.bases[key[2]]}
            | compare(self.cell(key), self.cell((*key[:2], self.bases[key[2]])))
            for key in self.groups
            if (*key[:2], self.bases.get(key[2])) in self.groups
        )
