"""The cells of a sweep's table, from its trials."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hfsweep.core.types import Array
from hfsweep.orchestrator.report.statistics.results import CELL, COLLAPSED, Results
from hfsweep.orchestrator.report.statistics.samples import Sample, among_the_best, compare
from hfsweep.orchestrator.spec.plan import Cell
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.tuning.rules import RULES, WORST

# The encoders that are there for scale, and do not compete.
REFERENCES = {
    "factors": "the ground truth used as codes",
    "raw": "the input with each of its values as a latent",
    "untrained": "the model before training",
}


@dataclass(frozen=True)
class Cells:
    sweep: Sweep
    results: Results
    trials: pd.DataFrame  # its trials, or the same with scores on another distribution
    score: str  # the table's first
    what_if: str = ""  # a rule whose choices are taken in place of the stored ones
    has_folds: bool = True  # where the data has; tuning seeds all share one

    @property
    def statistic(self) -> str:
        return self.sweep.plan.report.center

    @property
    def baseline(self) -> tuple[str, ...]:
        return self.sweep.plan.report.baseline

    @property
    def rule(self) -> str:
        return self.what_if or self.sweep.plan.report.selection

    def under(self, rule: str) -> "Cells":
        return replace(self, what_if=rule)

    @cached_property
    def tried(self) -> dict[Cell, pd.DataFrame]:
        """All trials of each cell, on tuning seeds too."""
        return {Cell(*key): trials for key, trials in self.trials.groupby(CELL, sort=False)}

    @cached_property
    def groups(self) -> dict[Cell, pd.DataFrame]:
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

    def contenders(self, column: tuple[str, str]) -> list[Cell]:
        return [key for key in self.columns[column] if key[2] not in self.references]

    def whole_grids(self) -> "Cells":
        """Each cell on the seeds that all its configurations have, for comparing those."""
        seeds = self.trials.groupby([*CELL, "seed"], sort=False)["seed"].transform("size")
        most = seeds.groupby([self.trials[name] for name in CELL]).transform("max")
        return replace(
            self, trials=self.trials[seeds == most].assign(role="shown"), has_folds=False
        )

    @cached_property
    def _matrices(self) -> dict[tuple[Cell, str], Array]:
        return {}

    def matrix(self, key: Cell, column: str) -> Array:
        """[configurations, seeds]; a score that nobody has yet is all NaN."""
        if (key, column) not in self._matrices:
            group = self.groups[key]
            values = group[column].to_numpy() if column in group else np.full(len(group), np.nan)
            self._matrices[key, column] = np.asarray(values).reshape(-1, group["seed"].nunique())
        return self._matrices[key, column]

    def scaled(self, key: Cell, score: str) -> Array:
        return np.asarray(self.matrix(key, score).astype(float) * self.results.scale(score))

    def failed(self, key: Cell, score: str) -> Array:
        is_missing = np.isnan(self.scaled(key, score)) & self.applies(key, score)
        return np.asarray(is_missing & (self.matrix(key, "reason") != ""))

    def applies(self, key: Cell, score: str) -> bool:
        if not self.results.applicable or score not in self.results.metrics:
            return True
        recipes = self.matrix(key, "recipe")[:, 0]
        return any(score in self.results.applicable[recipe] for recipe in recipes)

    @cached_property
    def _samples(self) -> dict[tuple[Cell, str], Sample]:
        return {}

    def cell(self, key: Cell, score: str | None = None) -> Sample:
        """Of another score, it shows the same trials."""
        if (key, score := score or self.score) not in self._samples:
            self._samples[key, score] = self._sample(key, score)
        return self._samples[key, score]

    def _sample(self, key: Cell, score: str) -> Sample:
        choice = self.sweep.choice_of[key]
        values, chosen = self.scaled(key, score), None
        if self.what_if:
            rule = RULES[self.what_if].for_cell(self.sweep.plan.entry_of[key])
            criterion = rule.criterion or self.score
        else:
            rule, criterion = (
                RULES[choice.rule],
                choice.grounds[-1].score if choice.grounds else score,
            )
            recipes = self.matrix(key, "recipe")[:, 0].tolist()
            seeds = self.matrix(key, "seed")[0, rule.shown_from(values.shape[1]) :].tolist()
            chosen = np.array(
                [recipes.index(choice.winners[s]) if s in choice.winners else -1 for s in seeds]
            )
        if len(values) == 1:
            merit = np.zeros_like(values)
        else:
            merit = self.scaled(key, criterion) * self.results.sign(criterion)
            merit = np.where(self.failed(key, criterion), WORST, merit)
        plan, folds = self.sweep.plan, None
        if count := plan.datasets[key.dataset].folds if self.has_folds else 0:
            tested_on = self.matrix(key, "seed")[0, rule.shown_from(values.shape[1]) :] % count
            folds = tested_on[:, None] == np.arange(count)
        fixed = plan.entry_of[key].spare_seeds is not None and values.shape[1] == 1 and not count
        return Sample(self.counted(key, score), merit, rule, self.statistic, fixed, chosen, folds)

    def counted(self, key: Cell, score: str) -> Array:
        """Its scores, in which a failed seed counts as the worst, unless all of its configuration failed."""
        values = self.scaled(key, score)
        counts = self.failed(key, score) & np.isfinite(values).any(1, keepdims=True)
        return np.where(counts, self.worst(key, score), values) if counts.any() else values

    def worst(self, key: Cell, score: str) -> float:
        """The worst that a trial shown in that column has, or 0 of a score that runs from there."""
        sign = self.results.sign(score)
        merits = [sign * self.scaled(other, score).ravel() for other in self.columns[key[:2]]]
        floor = [0.0] if sign > 0 and self.results.scale(score) == 100 else []
        return float(sign * np.nanmin(np.concatenate([*merits, floor])))

    def shown_trials(self, key: Cell, score: str | None = None) -> list[str]:
        """Those that speak for the cell, failed ones too."""
        cell = self.cell(key, score)
        seeds, has_winner = cell.shown_from + np.arange(len(cell.winners)), cell.winners >= 0
        return list(self.matrix(key, "trial_id")[cell.winners[has_winner], seeds[has_winner]])

    @cached_property
    def columns(self) -> dict[tuple[str, str], list[Cell]]:
        columns: dict[tuple[str, str], list[Cell]] = {}
        for key in self.groups:
            columns.setdefault(key[:2], []).append(key)
        return columns

    def best_trial(self, key: Cell, score: str | None = None) -> str | None:
        """The best seed among those that the cell shows."""
        cell = self.cell(key, score)
        if np.isnan(
            merit := cell.shown(self.scaled(key, score or self.score))
            * self.results.sign(score or self.score)
        ).all():
            return None
        seed = np.nanargmax(merit)
        return str(self.matrix(key, "trial_id")[cell.winners[seed], cell.shown_from + seed])

    def failed_shown(self, key: Cell, score: str) -> int:
        """Where failures left nothing to choose from, each seed without a winner counts too."""
        choice, cell = self.sweep.choice_of[key], self.cell(key, score)
        count = int(np.nansum(cell.shown(self.failed(key, score))))
        if choice.is_final and (cell.winners < 0).any() and (self.tried[key]["reason"] != "").any():
            seeds = len(self.sweep.plan.entry_of[key].seeds)
            count += seeds - cell.rule.shown_from(seeds) - len(choice.winners)
        return count

    def at_edge(self, key: Cell) -> list[str]:
        """The settings in which the cell's choice lies at the edge of its grid."""
        winners = {*self.sweep.choice_of[key].winners.values()}
        arms = (arm for arm in self.sweep.arms_in[key] if arm.candidate.recipe in winners)
        return sorted({name for arm in arms for name in arm.candidate.edges})

    def table(self, score: str | None = None) -> pd.DataFrame:
        score, best = score or self.score, dict[Cell, bool]()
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

    def _summary(self, key: Cell, score: str) -> dict[str, Any]:
        cell = self.cell(key, score)
        flags = [self.results.flags.get(trial, ()) for trial in self.shown_trials(key, score)]
        shown = cell.shown()
        values = shown[np.isfinite(shown)]
        q25, median, q75 = np.percentile(values, [25, 50, 75]) if len(values) else [np.nan] * 3
        winners = Counter(self.matrix(key, "configuration")[cell.winners[np.isfinite(shown)], 0])
        several, tried = len(winners) > 1, self.tried[key]
        unscored = tried[score].isna() if score in tried else True
        return {
            "median": median,
            "q25": q25,
            "q75": q75,
            "n": len(values),
            "failed": self.failed_shown(key, score),
            "failed_in_cell": int((unscored & (tried["reason"] != "")).sum()),
            "unfinished": int((~tried["status"].isin(["done", "failed"])).sum())
            + sum(self.sweep.choice_of[key].later.values()),
            "configuration": "; ".join(
                f"{w} ({n}x)" if several else w for w, n in winners.most_common()
            ),
            "configurations": max(self.sweep.choice_of[key].tried, 1),
            "best_trial": self.best_trial(key, score),
            "score": score,
            "selection": self.rule,
            "mean": float(replace(cell, statistic="mean").center()),
            "sd": values.std(ddof=1) if len(values) > 1 else np.nan,
            "applicable": self.applies(key, score)
            and (len(cell.values) == 1 or self.applies(key, RULES[self.rule].criterion or score)),
            "collapsed": sum(COLLAPSED in each for each in flags),
            "at_chance": sum(score in each for each in flags),
            "at_edge": " ".join(self.at_edge(key)),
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

    def base_keys(self, key: Cell) -> list[Cell]:
        wanted = [key._replace(method=base) for base in self.bases.get(key[2], ())]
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
            | {"score": score, "at_edge": bool(self.at_edge(key))}
            | {"failed": self.failed_shown(key, score)}
            | {"base_at_edge": any(map(self.at_edge, bases))}
            | {"base_failed": sum(self.failed_shown(base, score) for base in bases)}
            for key in self.groups
            if (bases := self.base_keys(key))
        )
