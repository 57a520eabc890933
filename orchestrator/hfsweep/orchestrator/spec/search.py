"""Methods whose settings are ranges. Each is searched once for each column of the table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import Field, PositiveInt

from hfsweep.core.component import Config
from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation
from hfsweep.metrics import Metric
from hfsweep.orchestrator.spec.contest import tuning_seeds
from hfsweep.orchestrator.spec.manifest import SearchEntry
from hfsweep.trainer import Recipe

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


class Searching(Config):
    """How ranges are searched."""

    budget: int = Field(
        20,
        gt=0,
        le=100_000,
        description="Configurations for each cell. Raising it extends the search.",
    )
    seeds: int = Field(
        1,
        gt=0,
        le=1024,
        description="Of each configuration, judged by their median. They count from 1000.",
    )
    finalists: PositiveInt = Field(
        1, description="The best configurations, which run on the spec's seeds and enter the table."
    )
    score: str | None = Field(
        None, description="What to optimise. Default: the metric's first score."
    )
    prune_from_step: PositiveInt | None = Field(
        None, description="The first step at which the worse configurations are stopped."
    )
    reduction: int = Field(
        3,
        ge=2,
        description="One in so many goes on from there, and again at so many times the step.",
    )

    changes_no_result = frozenset({"budget", "finalists"})


@dataclass(frozen=True)
class Search:
    cell: tuple[str, str, str]  # dataset, correlation, method
    space: Space
    recipe_at: Callable[[dict[str, Any]], Recipe]
    metric: Metric
    distribution: Correlation  # on which it is scored
    settings: Searching
    shown: tuple[int, ...] = ()  # the table's seeds, which it must not choose on

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuning_seeds(self.settings.seeds, self.shown)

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

    @property
    def entry(self) -> SearchEntry:
        return SearchEntry(self.cell, self.id, self.budget, self.settings.finalists)

    def point_at(self, share: float) -> dict[str, Any]:
        """So far along every axis."""
        point = {}
        for name, axis in self.space.items():
            if isinstance(axis, Range):
                value = (1 - share) * axis.low + share * axis.high
                point[name] = round(value) if axis.whole else value
            else:
                point[name] = axis[round(share * (len(axis) - 1))]
        return point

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

    @cached_property
    def id(self) -> str:
        """Without the budget, so that raising it extends the study."""
        return digest(self.identity())

    def identity(self) -> list[object]:
        settings = self.settings.identity()
        if self.seeds != tuning_seeds(self.settings.seeds, ()):
            settings["seeds"] = self.seeds
        # Its example lacks a term whose weight is 0 there, and may not read the labels that score it.
        code = {type(p): p.identity() for r in self.examples for p in r.terms}
        hidden = code.keys() - map(type, self.example.terms)
        more: list[object] = [*sorted((code[t]["kind"], code[t]["revision"]) for t in hidden)]
        more += [content.labels] if (content := self.example.dataset.fingerprint) else []
        return [self.example.id, self.space, self.metric, self.distribution, settings, *more]
