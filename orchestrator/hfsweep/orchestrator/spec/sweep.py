"""A sweep, resolved: what to train, what to score and how to report it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from hfsweep.core.component import Component, Plugin, plugin_of
from hfsweep.core.hashing import digest
from hfsweep.core.plugin_source import SourceFile
from hfsweep.core.snapshot import Snapshot
from hfsweep.datasets import Correlation, Description, Source
from hfsweep.metrics.base import Metric
from hfsweep.orchestrator.spec.item import Item
from hfsweep.orchestrator.spec.manifest import Request
from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.spec.sections import Reporting, Resources
from hfsweep.trainer import Recipe, Trial
from hfsweep.trainer.outside import Untrained

__all__ = ["Arm", "Measure", "Reporting", "Resources", "Sweep", "parameters"]


@dataclass(frozen=True)
class Arm:
    """One configuration of a method, in one cell of the table."""

    dataset: str
    correlation: str
    method: str
    recipe: Recipe


class Measure(NamedTuple):
    """A metric on a distribution."""

    metric: Metric
    distribution: Correlation

    def request(self, step: int, evaluation: str, data: Description) -> Request:
        """Its key hashes all that the score depends on, beside the weights."""
        metric = self.metric
        parts: list[object] = [self.distribution.identity(), metric.identity()]
        first_key = digest(parts)
        if metric.needs_test:
            parts.append("disjoint pools")
        # A trial's id covers the factors' classes, but not their exact values.
        if metric.uses_values or (metric.min_factors and data.space.real):
            parts.append([data.labels, data.space.unordered if metric.uses_values else ()])
        return Request(step, evaluation, metric.short_name(), digest(parts), first_key)


@dataclass(frozen=True)
class Sweep:
    name: str
    seeds: tuple[int, ...]
    arms: tuple[Arm, ...]
    searches: tuple[Search, ...]  # `with_finalists` makes arms of their outcome
    metrics: tuple[Metric, ...]
    datasets: dict[str, Source]  # by label
    correlations: dict[
        tuple[str, str], Correlation
    ]  # for training, by dataset and correlation label
    evaluations: dict[tuple[str, str], dict[str, Correlation]]
    resources: Resources
    report: Reporting
    spec: dict[str, Any]  # as written, with `extends` and `--set` applied
    notes: tuple[str, ...]  # on how its data was understood
    folder: Path  # where the spec's relative paths start
    cautions: tuple[str, ...] = ()  # what in its data may make scores mislead
    tuned_on: Item | None = None  # the sweep whose chosen configurations it is to keep
    passed_over: tuple[Arm, ...] = ()  # the other configurations of its grids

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
        seeded = [
            (turn, Trial(recipe, seed))
            for _, recipe in ranked
            for turn, seed in enumerate(recipe.seeds(self.seeds))
        ]
        return {trial.id: trial for _, trial in sorted(seeded, key=lambda pair: pair[0])}

    @cached_property
    def _wanted(self) -> dict[tuple[str, str], dict[Request, Measure]]:
        """Of each column's trials, at any step."""
        wanted: dict[tuple[str, str], dict[Request, Measure]] = {}
        for column, evaluations in self.evaluations.items():
            data, wanted[column] = self.datasets[column[0]].describe(), {}
            metrics = [metric for metric in self.metrics if metric.applies_to(data.space)]
            for (label, distribution), metric in product(evaluations.items(), metrics):
                measure = Measure(metric, distribution)
                wanted[column][measure.request(0, label, data)] = measure
        return wanted

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """By a request's key."""
        return {r.key: each for column in self._wanted.values() for r, each in column.items()}

    @cached_property
    def requests(self) -> dict[str, tuple[Request, ...]]:
        """By recipe id."""

        def of_arms(arms: list[Arm]) -> Iterator[Request]:
            for arm in arms:
                wanted = self._wanted[arm.dataset, arm.correlation]
                for step, request in product(arm.recipe.train.kept_steps, wanted):
                    if _can_score(wanted[request].metric, arm.recipe):
                        yield request._replace(step=step)

        return {key: tuple(dict.fromkeys(of_arms(arms))) for key, arms in self.arms_of.items()}

    @cached_property
    def recipes(self) -> list[Recipe]:
        """Its grids' recipes, and one of each search."""
        return [
            *(arms[0].recipe for arms in self.arms_of.values()),
            *(s.example for s in self.searches),
        ]

    @cached_property
    def plugins(self) -> dict[type[Component], Plugin]:
        parts: list[Component] = [*self.metrics, *(search.metric for search in self.searches)]
        for recipe in self.recipes:
            has_model = not recipe.outside or isinstance(recipe.outside, Untrained)
            parts += [recipe.dataset, *[recipe.model] * has_model, *recipe.terms]
        return {
            cls: plugin_of(cls)
            for cls in {type(part): None for part in parts}
            if not cls.built_in()
        }

    @cached_property
    def encoder_sources(self) -> list[SourceFile]:
        return [file for r in self.recipes if r.outside for file in r.outside.sources()]

    @cached_property
    def sources(self) -> list[SourceFile]:
        return [*(f for each in self.plugins.values() for f in each.files), *self.encoder_sources]

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot.of(self.sources, self.folder)

    def varied(self, arm: Arm) -> str:
        """The settings that tell this arm from its method's others, as `kl.beta=4 hfs.gamma=30`."""
        shown = self._varied[arm.method]
        return configuration_of({k: v for k, v in parameters(arm.recipe).items() if k in shown})

    @cached_property
    def _varied(self) -> dict[str, set[str]]:
        seen: dict[tuple[str, str], set[str]] = defaultdict(set)
        for arm in (*self.arms, *self.passed_over):
            for key, value in parameters(arm.recipe).items():
                seen[arm.method, key].add(repr(value))
        varied: dict[str, set[str]] = defaultdict(set)
        for (method, key), values in seen.items():
            if len(values) > 1 and key != "terms":
                varied[method].add(key)
        for search in self.searches:
            varied[search.cell[2]].update(search.space)
        return varied


def _can_score(metric: Metric, recipe: Recipe) -> bool:
    if recipe.outside:
        return not metric.needs_model
    return not (metric.needs_posterior and (recipe.model.discrete or recipe.model.latent_quantizer))


def _keeping_for_all(arms: list[Arm]) -> Recipe:
    """Methods that share a trial may ask to keep different things of it."""
    first, trains = arms[0].recipe, {arm.recipe.train for arm in arms}
    kept = {
        "keep_steps": tuple(sorted({step for train in trains for step in train.keep_steps})),
        "keep_optimizer": any(train.keep_optimizer for train in trains),
    }
    return first if len(trains) == 1 else replace(first, train=first.train.model_copy(update=kept))


def configuration_of(settings: dict[str, Any]) -> str:
    return " ".join(
        f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in settings.items()
    )


def parameters(recipe: Recipe) -> dict[str, Any]:
    """A recipe's settings under flat names, such as `kl.beta`."""
    if recipe.outside:
        return recipe.outside.settings()
    flat: dict[str, Any] = {}
    for term in recipe.terms:
        flat |= {f"{term.short_name()}.{key}": value for key, value in term}
    flat["terms"] = " + ".join(term.short_name() for term in recipe.terms)
    flat["model.type"] = recipe.model.short_name()
    flat |= {f"model.{key}": value for key, value in recipe.model}
    return flat | {f"train.{key}": value for key, value in recipe.train if "keep" not in key}
