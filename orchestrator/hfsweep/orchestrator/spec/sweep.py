"""A sweep, resolved: what to train, what to score and how to report it."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field, PositiveInt, field_validator

from hfsweep.datasets import Correlation, Description
from hfsweep.datasets.component import Config, digest
from hfsweep.metrics.base import Metric
from hfsweep.orchestrator.spec.search import Search
from hfsweep.trainer import Recipe, Trial

Rule = Literal["oracle", "per-seed", "held-out-seeds", "udr", "hfs", "hfs-standardized"]


class Resources(Config):
    gpu: float | None = Field(None, ge=0, le=1)  # per pack; None: one if there is one
    cpus: PositiveInt = 1  # per pack, and the number of its threads
    workers: PositiveInt = 1  # that share out each batch, each with `gpu` and `cpus`
    pack_size: int | None = Field(None, gt=0, le=1024)  # None: as `hfsweep bench` measured
    checkpoint_seconds: float = Field(120, ge=0)

    @field_validator("gpu", "pack_size", mode="before")
    @classmethod
    def _auto(cls, value: object) -> object:
        return None if str(value).lower() == "auto" else value


class Reporting(Config):
    score: str | None = None  # of the table; None: the first metric's first score
    selection: Rule = "oracle"
    published: Literal["table1", "table5"] = "table1"  # for the three cells in which they differ
    figures: bool = True
    note: str = ""
    lead: (
        Literal["supports", "traversals", "importance", "gallery", "factors", "weights"] | None
    ) = None  # the figure that the page opens with


@dataclass(frozen=True)
class Arm:
    """One configuration of a method, in one cell of the table."""

    dataset: str
    correlation: str
    method: str
    recipe: Recipe


class Request(NamedTuple):
    """One score file that the sweep wants of a trial."""

    step: int
    evaluation: str  # the distribution's label
    distribution: Correlation
    metric: Metric
    key: str

    @classmethod
    def of(
        cls,
        step: int,
        evaluation: str,
        distribution: Correlation,
        metric: Metric,
        data: Description,
    ) -> "Request":
        """The key hashes all that the score depends on, beside the weights."""
        parts: list[object] = [distribution.identity(), metric.identity()]
        if metric.needs_test:
            parts.append("disjoint pools")
        # A trial's id covers the factors' classes, but not their exact values.
        if metric.uses_values or (metric.min_factors and data.space.real):
            parts.append([data.labels, data.space.unordered if metric.uses_values else ()])
        return cls(step, evaluation, distribution, metric, digest(parts))

    @property
    def first_key(self) -> str:
        """The key under which the first release stored it."""
        return digest([self.distribution.identity(), self.metric.identity()])


@dataclass(frozen=True)
class Sweep:
    name: str
    seeds: tuple[int, ...]
    arms: tuple[Arm, ...]
    searches: tuple[Search, ...]  # `with_finalists` makes arms of their outcome
    metrics: tuple[Metric, ...]
    evaluations: dict[tuple[str, str], dict[str, Correlation]]  # by dataset and correlation label
    resources: Resources
    report: Reporting
    spec: dict[str, Any]  # as written, with `extends` and `--set` applied
    notes: tuple[str, ...]  # on how its data was understood
    folder: Path  # where the spec's relative paths start

    @cached_property
    def arms_of(self) -> dict[str, list[Arm]]:
        """By recipe id: one recipe may serve several methods."""
        arms = defaultdict(list)
        for arm in self.arms:
            arms[arm.recipe.id].append(arm)
        return dict(arms)

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """By id, seed after seed, and within a seed each cell's first configuration first."""
        counts: dict[tuple[str, str, str], int] = defaultdict(int)
        ranked = []
        for arms in self.arms_of.values():
            cell = arms[0].dataset, arms[0].correlation, arms[0].method
            counts[cell] += 1
            ranked.append((counts[cell], _keeping_for_all(arms)))
        ranked.sort(key=lambda pair: pair[0])
        trials = (Trial(recipe, seed) for seed in self.seeds for _, recipe in ranked)
        return {trial.id: trial for trial in trials}

    @cached_property
    def requests(self) -> dict[str, list[Request]]:
        """By recipe id."""
        datasets = {arm.dataset: arm.recipe.dataset for arm in self.arms}
        described = {label: source.describe() for label, source in datasets.items()}
        columns = {
            column: [
                Request.of(0, label, distribution, metric, described[column[0]])
                for label, distribution in evaluations.items()
                for metric in self.metrics
                if metric.applies_to(described[column[0]].space)
            ]
            for column, evaluations in self.evaluations.items()
            if column[0] in described
        }
        return {
            recipe_id: list(
                dict.fromkeys(
                    wanted._replace(step=step)
                    for arm in arms
                    for step in arm.recipe.train.kept_steps
                    for wanted in columns[arm.dataset, arm.correlation]
                )
            )
            for recipe_id, arms in self.arms_of.items()
        }

    def varied(self, arm: Arm) -> str:
        """The settings that tell this arm from its method's others, as `kl.beta=4 hfs.gamma=30`."""
        shown = self._varied[arm.method]
        return " ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in parameters(arm.recipe).items()
            if key in shown
        )

    @cached_property
    def _varied(self) -> dict[str, set[str]]:
        seen: dict[tuple[str, str], set[str]] = defaultdict(set)
        for arm in self.arms:
            for key, value in parameters(arm.recipe).items():
                seen[arm.method, key].add(repr(value))
        varied: dict[str, set[str]] = {arm.method: set() for arm in self.arms}
        for (method, key), values in seen.items():
            if len(values) > 1 and key != "terms":
                varied[method].add(key)
        for search in self.searches:
            varied.setdefault(search.cell[2], set()).update(search.space)
        return varied


def _keeping_for_all(arms: list[Arm]) -> Recipe:
    """Methods that share a trial may ask to keep different things of it."""
    first, trains = arms[0].recipe, {arm.recipe.train for arm in arms}
    kept = {
        "keep_steps": tuple(sorted({step for train in trains for step in train.keep_steps})),
        "keep_optimizer": any(train.keep_optimizer for train in trains),
    }
    return first if len(trains) == 1 else replace(first, train=first.train.model_copy(update=kept))


def parameters(recipe: Recipe) -> dict[str, Any]:
    """A recipe's settings under flat names, such as `kl.beta`."""
    flat: dict[str, Any] = {}
    for term in recipe.terms:
        flat |= {f"{term.short_name()}.{key}": value for key, value in term}
    flat["terms"] = " + ".join(term.short_name() for term in recipe.terms)
    flat["model.type"] = recipe.model.short_name()
    flat |= {f"model.{key}": value for key, value in recipe.model}
    return flat | {f"train.{key}": value for key, value in recipe.train if "keep" not in key}
