"""A sweep, resolved: what to train, what to score and how to report it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from hfsweep.core.component import Component, Plugin, plugin_of
from hfsweep.core.plugin_source import SourceFile
from hfsweep.core.snapshot import Snapshot
from hfsweep.datasets import Correlation, Source
from hfsweep.metrics.base import Metric
from hfsweep.orchestrator.spec.contest import Cell, Contest, Tuning
from hfsweep.orchestrator.spec.item import Item
from hfsweep.orchestrator.spec.manifest import Request
from hfsweep.orchestrator.spec.measure import Measure
from hfsweep.orchestrator.spec.search import Range, Search
from hfsweep.orchestrator.spec.sections import Reporting, Resources
from hfsweep.orchestrator.spec.varied import edges, label_of, varied_names
from hfsweep.trainer import Recipe, Term, Trial

__all__ = ["Arm", "Measure", "Reporting", "Resources", "Sweep"]


@dataclass(frozen=True)
class Arm:
    """One configuration of a method, in one cell of the table."""

    dataset: str
    correlation: str
    method: str
    recipe: Recipe
    switched_off: tuple[Term, ...] = ()  # terms at weight 0, which its recipe leaves out

    @property
    def cell(self) -> Cell:
        return self.dataset, self.correlation, self.method

    @cached_property
    def settings(self) -> dict[str, Any]:
        """As the spec gave them, so with the terms at weight 0."""
        terms = *self.recipe.terms, *self.switched_off
        ordered = sorted(terms, key=lambda term: (not term.reconstructs, term.short_name()))
        return _term_settings(ordered) | self.recipe.parameters()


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
    passed_over: tuple[Arm, ...] = ()  # with `tuned_on`, all configurations of its grids
    fitted: dict[str, str] = field(default_factory=dict)  # by dataset: defaults from its size
    tuning: Tuning = field(default_factory=Tuning)
    ranked: dict[Cell, Contest] = field(default_factory=dict)  # `with_rankings` fills it in

    @cached_property
    def arms_of(self) -> dict[str, list[Arm]]:
        """By recipe id: one recipe may serve several methods."""
        arms = defaultdict(list)
        for arm in self.arms:
            arms[arm.recipe.id].append(arm)
        return dict(arms)

    @cached_property
    def contests(self) -> dict[Cell, Contest]:
        """Of the cells that choose on tuning seeds. Files of codes and PCA have no seeds to spare."""
        cells: dict[Cell, list[str]] = defaultdict(list)
        for arm in self.arms if self.report.selection == "tuning-seeds" else ():
            if arm.recipe.seeds((-1,)) == (-1,):
                cells[arm.cell].append(arm.recipe.id)
        return {
            cell: self.ranked.get(cell) or Contest.of(cell, recipes, self.seeds, self.tuning)
            for cell, recipes in cells.items()
            if len(recipes) > 1
        }

    @property
    def former_defaults(self) -> tuple[str, ...]:
        """The lines that would give this spec the trials that it had before the defaults changed."""
        chose_otherwise = self.contests and "selection" not in self.report.model_fields_set
        lines = ["defaults: paper"] * bool(self.fitted and "defaults" not in self.spec)
        return (*lines, *["report: {selection: oracle}"] * bool(chose_otherwise))

    @cached_property
    def seeds_of(self) -> dict[str, dict[int, int]]:
        """By recipe id: its seeds so far, each with the first round that asks for it."""
        found: dict[str, dict[int, int]] = defaultdict(dict)
        for arm in self.arms:
            key, contest = arm.recipe.id, self.contests.get(arm.cell)
            own = contest.seeds[key] if contest else dict.fromkeys(arm.recipe.seeds(self.seeds), 0)
            for seed, number in own.items():
                found[key][seed] = min(number, found[key].get(seed, number))
        return dict(found)

    @cached_property
    def later(self) -> list[Recipe]:
        """A stand-in for each trial that waits for a round to end, and so is not among `trials`."""
        contests = self.contests.values()
        return [self.arms_of[key][0].recipe for contest in contests for key in contest.later()]

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """By id, in the order that soonest gives an interrupted run something to show.

        Those that train nothing come first. The others follow seed after seed, and within a seed
        each cell's first configuration is first.
        """
        counts: dict[Cell, int] = defaultdict(int)
        ordered = []
        for key, arms in self.arms_of.items():
            counts[arms[0].cell] += 1
            recipe = _keeping_for_all(arms)
            ordered += [
                ((recipe.is_trained, turn, counts[arms[0].cell]), Trial(recipe, seed))
                for turn, seed in enumerate(self.seeds_of[key])
            ]
        return {trial.id: trial for _, trial in sorted(ordered, key=lambda pair: pair[0])}

    @cached_property
    def _wanted(self) -> dict[tuple[str, str], dict[Request, Measure]]:
        """Of each column's trials, at any step."""
        wanted: dict[tuple[str, str], dict[Request, Measure]] = {}
        for column, evaluations in self.evaluations.items():
            data, wanted[column] = self.datasets[column[0]], {}
            metrics = [each for each in self.metrics if each.applies_to(data.describe().space)]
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
        """Its grids' recipes, and those at the ends of each search's axes."""
        return [
            *(arms[0].recipe for arms in self.arms_of.values()),
            *(recipe for search in self.searches for recipe in search.examples),
        ]

    @cached_property
    def plugins(self) -> dict[type[Component], Plugin]:
        parts: list[Component] = [*self.metrics, *(search.metric for search in self.searches)]
        parts += [part for recipe in self.recipes for part in recipe.components]
        return {
            cls: plugin_of(cls)
            for cls in {type(part): None for part in parts}
            if not cls.built_in()
        }

    @cached_property
    def encoder_sources(self) -> list[SourceFile]:
        return [file for r in self.recipes for files in r.functions.values() for file in files]

    @cached_property
    def sources(self) -> list[SourceFile]:
        return [*(f for each in self.plugins.values() for f in each.files), *self.encoder_sources]

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot.of(self.sources, self.folder)

    def varied(self, arm: Arm) -> str:
        """The settings that tell this arm from its method's others, as `kl.beta=4 hfs.gamma=30`."""
        return label_of(arm.settings, self._varied[arm.method])

    def edges(self, arm: Arm) -> tuple[str, ...]:
        """The settings in which this arm lies at an end of what its cell tries."""
        spaces = [search.space for search in self.searches if search.cell == arm.cell]
        of_ranges = [
            name
            for space in spaces
            for name, axis in space.items()
            if isinstance(axis, Range)
            and name in arm.settings
            and axis.is_at_edge(arm.settings[name])
        ]
        return tuple(of_ranges) if spaces else self._edges[arm.cell, arm.recipe.id]

    @cached_property
    def _grids(self) -> dict[Cell, list[Arm]]:
        grids = defaultdict(list)
        for arm in self.passed_over or self.arms:
            grids[arm.cell].append(arm)
        return grids

    @cached_property
    def _varied(self) -> dict[str, set[str]]:
        """By method. What differs only between datasets, as their defaults do, is no part of it."""
        varied: dict[str, set[str]] = defaultdict(set)
        for cell, arms in self._grids.items():
            varied[cell[2]] |= varied_names([arm.settings for arm in arms])
        for search in self.searches:
            varied[search.cell[2]].update(search.space)
        return varied

    @cached_property
    def _edges(self) -> dict[tuple[Cell, str], tuple[str, ...]]:
        return {
            (cell, arm.recipe.id): names
            for cell, arms in self._grids.items()
            for arm, names in zip(
                arms, edges([arm.settings for arm in arms], self._varied[cell[2]]), strict=True
            )
        }


def _can_score(metric: Metric, recipe: Recipe) -> bool:
    lacks_model = metric.needs_model and not recipe.is_trained
    return not lacks_model and (recipe.has_posterior or not metric.needs_posterior)


def _keeping_for_all(arms: list[Arm]) -> Recipe:
    """Methods that share a trial may ask to keep different things of it."""
    first, trains = arms[0].recipe, {arm.recipe.train for arm in arms}
    kept = {
        "keep_steps": tuple(sorted({step for train in trains for step in train.keep_steps})),
        "keep_optimizer": any(train.keep_optimizer for train in trains),
    }
    return first if len(trains) == 1 else replace(first, train=first.train.model_copy(update=kept))


def _term_settings(terms: Iterable[Term]) -> dict[str, Any]:
    return {f"{term.short_name()}.{key}": value for term in terms for key, value in term}
