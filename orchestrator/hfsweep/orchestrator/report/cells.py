"""The cells of a sweep's table, from its trials."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hfsweep.core.types import Array
from hfsweep.orchestrator.report.results import CELL, COLLAPSED, Results
from hfsweep.orchestrator.report.selection import RULES, WORST, Cell, among_the_best, compare

Key = tuple[str, str, str]  # dataset, correlation, method
# The encoders that are there for scale, and do not compete.
REFERENCES = {
    "factors": "the ground truth used as codes",
    "raw": "the input with each of its values as a latent",
    "untrained": "the model before training",
}


@dataclass(frozen=True)
class Cells:
    results: Results
    trials: pd.DataFrame  # its trials, or the same with scores on another distribution
    score: str  # it chooses the trials, unless the rule has its own
    rule: str
    statistic: str = "median"
    baseline: tuple[str, ...] = ()
    intervals: str = "t"
    edges: Mapping[tuple[Key, str], tuple[str, ...]] = field(
        default_factory=dict
    )  # by configuration

    @cached_property
    def tried(self) -> dict[Key, pd.DataFrame]:
        """All trials of each cell, on tuning seeds too."""
        return dict(iter(self.trials.groupby(CELL, sort=False)))

    @cached_property
    def groups(self) -> dict[Key, pd.DataFrame]:
        """The trials that each cell may show. One without a winner yet has a row without scores."""
        blank = dict.fromkeys(self.results.metrics, np.nan) | {"reason": ""}
        groups = {}
        for key, tried in self.tried.items():
            shown = tried[tried["role"] == "shown"]
            groups[key] = shown if len(shown) else tried[:1].assign(**blank)
        return groups

    @cached_property
    def references(self) -> dict[str, str]:
        """The methods that are reference rows, each with its encoder."""
        if "encoder" not in self.trials:
            return {}
        rows = self.trials[self.trials["encoder"].isin(list(REFERENCES))]
        return dict(zip(rows["method"], rows["encoder"], strict=True))

    def contenders(self, column: tuple[str, str]) -> list[Key]:
        return [key for key in self.columns[column] if key[2] not in self.references]

    def whole_grids(self) -> "Cells":
        """Each cell on the seeds that all its configurations have, for comparing those."""
        seeds = self.trials.groupby([*CELL, "seed"], sort=False)["seed"].transform("size")
        most = seeds.groupby([self.trials[name] for name in CELL]).transform("max")
        return replace(self, trials=self.trials[seeds == most].assign(role="shown"))

    @cached_property
    def _matrices(self) -> dict[tuple[Key, str], Array]:
        return {}

    def matrix(self, key: Key, column: str) -> Array:
        """[configurations, seeds]; a score that nobody has yet is all NaN."""
        if (key, column) not in self._matrices:
            group = self.groups[key]
            values = group[column].to_numpy() if column in group else np.full(len(group), np.nan)
            self._matrices[key, column] = np.asarray(values).reshape(-1, group["seed"].nunique())
        return self._matrices[key, column]

    def scaled(self, key: Key, score: str) -> Array:
        return np.asarray(self.matrix(key, score).astype(float) * self.results.scale(score))

    def failed(self, key: Key, score: str) -> Array:
        return np.asarray(np.isnan(self.scaled(key, score)) & (self.matrix(key, "reason") != ""))

    def applies(self, key: Key, score: str) -> bool:
        recipes = self.groups[key].get("recipe", ())
        if not self.results.applicable or score not in self.results.metrics:
            return True
        return any(score in self.results.applicable[recipe] for recipe in set(recipes))

    def cell(self, key: Key, score: str | None = None) -> Cell:
        """Of another score, it shows the same trials."""
        score, own = score or self.score, RULES[self.rule].criterion
        criterion = own or self.score
        values = self.scaled(key, score)
        # With one configuration there is nothing to choose, and a rule with labels may use any score.
        if not self.applies(key, criterion) and (len(values) == 1 or not own):
            criterion = score
        merit = self.scaled(key, criterion) * self.results.sign(criterion)
        merit = np.where(self.failed(key, criterion), WORST, merit)
        is_outside = "terms" not in self.groups[key] or self.groups[key]["terms"].isna().all()
        has_choice = not is_outside or len(values) > 1
        rule = self.rule if has_choice else "oracle"  # or half of a list of files would be held out
        fixed = is_outside and values.shape[1] == 1
        return Cell(values, merit, rule, self.statistic, fixed, self.intervals)

    def shown_trials(self, key: Key, score: str | None = None) -> list[str]:
        """Those that speak for the cell, failed ones too."""
        cell = self.cell(key, score)
        chosen, possible = cell.choices()
        seeds = cell.shown_from + np.arange(len(chosen))
        return list(self.matrix(key, "trial_id")[chosen[possible], seeds[possible]])

    @cached_property
    def columns(self) -> dict[tuple[str, str], list[Key]]:
        columns: dict[tuple[str, str], list[Key]] = {}
        for key in self.groups:
            columns.setdefault(key[:2], []).append(key)
        return columns

    def best_trial(self, key: Key, score: str | None = None) -> str | None:
        """The best seed among those that the cell shows."""
        cell = self.cell(key, score)
        if np.isnan(merit := cell.shown() * self.results.sign(score or self.score)).all():
            return None
        seed = np.nanargmax(merit)
        return str(self.matrix(key, "trial_id")[cell.choices()[0][seed], cell.shown_from + seed])

    def at_edge(self, key: Key, score: str) -> list[str]:
        """The settings in which the cell's choice lies at the edge of its grid."""
        cell = self.cell(key, score)
        chosen = self.matrix(key, "configuration")[cell.choices()[0][np.isfinite(cell.shown())], 0]
        return sorted({name for label in chosen for name in self.edges.get((key, label), ())})

    def table(self, score: str | None = None) -> pd.DataFrame:
        score, best = score or self.score, dict[Key, bool]()
        resolution = 0.05 if self.results.scale(score) == 100 else 0
        for keys in filter(None, map(self.contenders, self.columns)):
            found = among_the_best(
                [self.cell(key, score) for key in keys], self.results.sign(score), resolution
            )
            best |= {
                key: is_best and len(keys) > 1 for key, is_best in zip(keys, found, strict=True)
            }
        return pd.DataFrame(
            dict(zip(CELL, key, strict=True))
            | self._summary(key, score)
            | {"among_best": best.get(key, False)}
            for key in self.groups
        )

    def _summary(self, key: Key, score: str) -> dict[str, Any]:
        cell, failed = self.cell(key, score), self.failed(key, score)
        flags = [self.results.flags.get(trial, ()) for trial in self.shown_trials(key, score)]
        shown = cell.shown()
        values = shown[np.isfinite(shown)]
        q25, median, q75 = np.percentile(values, [25, 50, 75]) if len(values) else [np.nan] * 3
        winners = Counter(
            self.matrix(key, "configuration")[cell.choices()[0][np.isfinite(shown)], 0]
        )
        several, tried = len(winners) > 1, self.tried[key]
        unscored = tried[score].isna() if score in tried else True
        return {
            "median": median,
            "q25": q25,
            "q75": q75,
            "n": len(values),
            "failed": int(np.nansum(cell.shown(failed))),
            "failed_in_cell": int((unscored & (tried["reason"] != "")).sum()),
            "unfinished": int((~tried["status"].isin(["done", "failed"])).sum()),
            "configuration": "; ".join(
                f"{w} ({n}x)" if several else w for w, n in winners.most_common()
            ),
            "configurations": int(tried["seed"].value_counts().max()),
            "best_trial": self.best_trial(key, score),
            "score": score,
            "selection": self.rule,
            "mean": values.mean() if len(values) else np.nan,
            "sd": values.std(ddof=1) if len(values) > 1 else np.nan,
            "applicable": self.applies(key, score)
            and (len(cell.values) == 1 or self.applies(key, RULES[self.rule].criterion or score)),
            "collapsed": sum(COLLAPSED in each for each in flags),
            "at_chance": sum(score in each for each in flags),
            "at_edge": " ".join(self.at_edge(key, score)),
        }

    @cached_property
    def bases(self) -> dict[str, tuple[str, ...]]:
        """What each method is compared with: the baseline, or else X if it is labelled "X+hfs"."""
        methods = list(self.trials["method"].unique())
        if self.baseline:
            return {method: self.baseline for method in methods if method not in self.baseline}
        stems = {method: re.sub(r"(?i)\s*\+\s*hfs$", "", method) for method in methods}
        return {
            method: (stem,) for method, stem in stems.items() if stem != method and stem in methods
        }

    @cached_property
    def single_bases(self) -> dict[str, str]:
        return {method: bases[0] for method, bases in self.bases.items() if len(bases) == 1}

    def base_keys(self, key: Key) -> list[Key]:
        wanted = [(*key[:2], base) for base in self.bases.get(key[2], ())]
        return [base for base in wanted if base in self.groups]

    def base_label(self, method: str) -> str:
        return self.single_bases.get(method, "the best baseline")

    def comparisons(self, score: str | None = None) -> pd.DataFrame:
        score = score or self.score
        return pd.DataFrame(
            dict(zip(CELL, key, strict=True))
            | {"base": self.base_label(key[2])}
            | compare(
                *(self.cell(each, score) for each in (key, *bases)), sign=self.results.sign(score)
            )
            | {"score": score, "at_edge": any(self.at_edge(k, score) for k in (key, *bases))}
            for key in self.groups
            if (bases := self.base_keys(key))
        )
