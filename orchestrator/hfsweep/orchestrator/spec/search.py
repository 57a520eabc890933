"""Methods whose settings are ranges. Each is searched once for each column of the table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation
from hfsweep.metrics import Metric
from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.spec.plan import Cell, Request, SearchEntry
from hfsweep.orchestrator.spec.settings import HEADLINE, Searching, tuning_seeds
from hfsweep.trainer import Recipe, Trial

EDGE = 0.02  # of a range; a value so near its end counts as lying there


class Range(NamedTuple):
    low: float
    high: float
    log: bool
    whole: bool

    def is_at_edge(self, value: float) -> bool:
        """Zero is no edge, since nothing lies beyond it."""
        low, at, high = (math.log(v) if self.log else v for v in (self.low, value, self.high))
        share = (at - low) / (high - low)
        return share >= 1 - EDGE or (share <= EDGE and self.low != 0)


Space = dict[str, Range | list[Any]]  # a list's values are tried as categories


@dataclass(frozen=True)
class Search:
    cell: Cell
    space: Space
    recipe_at: Callable[[dict[str, Any]], Recipe]
    settings: Searching
    seeds: tuple[int, ...]
    metrics: tuple[Metric, ...]  # those that may give its score
    scores: tuple[str, ...]  # the first of these that it has is optimised
    insists: bool  # or else any other will do
    statistic: str
    evaluation: str
    distribution: Correlation  # on which it is scored
    fit_on: Correlation

    @property
    def entry(self) -> SearchEntry:
        return SearchEntry(self.id, self.budget, self.settings.finalists)

    @cached_property
    def measures(self) -> dict[Request, Measure]:
        source = self.example.dataset
        found = (Measure(m, self.distribution, self.fit_on) for m in self.metrics)
        usable = (each for each in found if each.can_score(self.example))
        return {each.request(0, self.evaluation, source): each for each in usable}

    def trials_at(self, point: dict[str, Any]) -> list[Trial]:
        recipe = self.recipe_at(point)
        return [Trial(recipe, seed, tuning=True) for seed in self.seeds]

    @cached_property
    def choices(self) -> list[Sequence[Any]] | None:
        """Every value of each axis, or None if an axis has real numbers."""
        if any(isinstance(axis, Range) and not axis.whole for axis in self.space.values()):
            return None
        return [
            range(int(axis.low), int(axis.high) + 1) if isinstance(axis, Range) else axis
            for axis in self.space.values()
        ]

    @property
    def budget(self) -> int:
        """The spec's, but no more than there are configurations."""
        asked = self.settings.budget
        return min(asked, math.prod(map(len, self.choices))) if self.choices else asked

    @cached_property
    def example(self) -> Recipe:
        point = {
            name: axis.high if isinstance(axis, Range) else axis[0]
            for name, axis in self.space.items()
        }
        return self.recipe_at(point)

    @cached_property
    def examples(self) -> list[Recipe]:
        """Each end of a range and each category occurs in one of these."""
        ends = {name: a[:2] if isinstance(a, Range) else a for name, a in self.space.items()}
        points = range(max(map(len, ends.values())))
        recipes = [self.recipe_at({n: v[at % len(v)] for n, v in ends.items()}) for at in points]
        return [self.example, *recipes]

    @property
    def rungs(self) -> list[int]:
        """The steps at which a configuration is scored."""
        last, step, rungs = self.example.train.steps, self.settings.prune_from_step, []
        while step and step < last:
            rungs.append(step)
            step *= self.settings.reduction
        return [*rungs, last]

    def edges(self, settings: Mapping[str, Any]) -> tuple[str, ...]:
        ranges = ((name, axis) for name, axis in self.space.items() if isinstance(axis, Range))
        return tuple(n for n, axis in ranges if n in settings and axis.is_at_edge(settings[n]))

    @cached_property
    def id(self) -> str:
        """Without the budget, so that raising it extends the study."""
        return digest(self.identity())

    def identity(self) -> list[object]:
        settings, metric, *others = self.settings.identity(), *self.metrics
        if self.seeds != tuning_seeds(self.settings.seeds, ()):
            settings["seeds"] = self.seeds
        if len(self.seeds) > 1 and self.statistic != "median":
            settings["statistic"] = self.statistic
        if others or self.scores[0] not in (HEADLINE, metric.short_name(), self.settings.score):
            settings["objective"] = [self.scores, others]
        if tuning_rows := self.example.dataset.testing().tuning:
            settings["rows"] = tuning_rows
        if self.example.dataset.describe().space.real and any(m.regresses for m in self.metrics):
            settings["real factors"] = (
                "regression"  # earlier attempts were scored on their quantiles
            )
        if any(each.fitted != self.distribution for each in self.measures.values()):
            settings["fitted on"] = self.fit_on
        # Its example lacks a term whose weight is 0 there, and may not read the labels that score it.
        code = {type(p): p.identity() for r in self.examples for p in r.terms}
        hidden = code.keys() - map(type, self.example.terms)
        more: list[object] = [*sorted((code[t]["kind"], code[t]["revision"]) for t in hidden)]
        more += [content.labels] if (content := self.example.dataset.fingerprint) else []
        return [self.example.id, self.space, metric, self.distribution, settings, *more]
