"""Methods whose settings are ranges. Each is searched once for each column of the table."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import Field, PositiveInt

from hfsweep.datasets import Correlation
from hfsweep.datasets.component import Config, digest
from hfsweep.metrics import Metric
from hfsweep.trainer import Recipe

FIRST_SEED = 1000  # so that a configuration is not chosen on the seeds that the table shows


class Range(NamedTuple):
    low: float
    high: float
    log: bool
    whole: bool


Space = dict[str, Range | list[Any]]  # a list's values are tried as categories


class Searching(Config):
    budget: int = Field(20, gt=0, le=100_000)  # configurations for each cell
    seeds: int = Field(1, gt=0, le=1024)  # of each configuration, trained as one pack
    finalists: PositiveInt = 1  # configurations that go on to the spec's seeds
    score: str | None = None  # None: the metric's first
    prune_from_step: PositiveInt | None = None  # ASHA's first rung; None: no early stopping
    reduction: int = Field(3, ge=2)  # one in so many passes each rung


@dataclass(frozen=True)
class Search:
    cell: tuple[str, str, str]  # dataset, correlation, method
    space: Space
    recipe_at: Callable[[dict[str, Any]], Recipe]
    metric: Metric
    distribution: Correlation  # on which it is scored
    settings: Searching

    @property
    def seeds(self) -> range:
        return range(FIRST_SEED, FIRST_SEED + self.settings.seeds)

    @property
    def example(self) -> Recipe:
        point = {
            name: axis.high if isinstance(axis, Range) else axis[0]
            for name, axis in self.space.items()
        }
        return self.recipe_at(point)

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
        settings = self.settings.model_dump(exclude={"budget", "finalists"}, exclude_defaults=True)
        scored = self.metric.identity(), self.distribution.identity()
        return digest([self.example.id, self.space, *scored, settings])
