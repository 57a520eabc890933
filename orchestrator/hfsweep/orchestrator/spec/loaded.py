"""A spec that has been read: its plan, and the data and code behind the plan's ids."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from hfsweep.core.component import Component, Plugin, imported, plugin_of
from hfsweep.core.hashing import digest
from hfsweep.core.loads import LoadedFile, loaded_by
from hfsweep.core.plugin_source import SourceFile
from hfsweep.core.snapshot import Snapshot
from hfsweep.datasets import Source
from hfsweep.metrics import Metric
from hfsweep.orchestrator.provenance import SCORING, git_state, versions
from hfsweep.orchestrator.spec.data import Column
from hfsweep.orchestrator.spec.document import Item, to_yaml
from hfsweep.orchestrator.spec.files import files_in, fingerprint
from hfsweep.orchestrator.spec.labels import edges, label_of, varied_names
from hfsweep.orchestrator.spec.metrics import Measure
from hfsweep.orchestrator.spec.plan import (
    Candidate,
    Cell,
    CellEntry,
    ColumnEntry,
    DatasetEntry,
    MetricEntry,
    Plan,
    Request,
)
from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.spec.settings import Reporting, Resources, Tuning
from hfsweep.trainer import Recipe, Term
from hfsweep.trainer.fit import FITTED, AnyRecipe, FitRecipe

CHANGES_OF_DEFAULTS = 4


@dataclass(frozen=True)
class Configuration:
    """One point of a method's grid, in one cell."""

    cell: Cell
    recipe: AnyRecipe
    switched_off: tuple[Term, ...] = ()  # terms at weight 0, which its recipe leaves out
    place: tuple[tuple[str, int], ...] = ()

    @cached_property
    def settings(self) -> dict[str, Any]:
        """As the spec gave them, so with the terms at weight 0."""
        used = self.recipe.terms if isinstance(self.recipe, Recipe) else ()
        terms = sorted(
            [*used, *self.switched_off], key=lambda t: (not t.reconstructs, t.short_name())
        )
        of_terms = {f"{term.short_name()}.{key}": value for term in terms for key, value in term}
        return of_terms | self.recipe.parameters()


@dataclass(frozen=True)
class LoadedSpec:
    name: str
    seeds: tuple[int, ...]
    columns: tuple[Column, ...]
    cells: tuple[Cell, ...]
    configurations: tuple[Configuration, ...]
    searches: tuple[Search, ...]
    metrics: tuple[Metric, ...]
    resources: Resources
    report: Reporting
    tuning: Tuning
    tuned_on: Item | None
    document: dict[str, Any]  # as written, with `extends` and `--set` applied
    folder: Path  # where its relative paths start
    notes: tuple[str, ...]  # on how its data was understood
    cautions: tuple[str, ...] = ()

    @cached_property
    def datasets(self) -> dict[str, Source]:
        return {column.dataset: column.source for column in self.columns}

    @cached_property
    def recipes(self) -> dict[str, AnyRecipe]:
        """By id. Methods that share a trial may ask to keep different things of it."""
        found: dict[str, AnyRecipe] = {}
        for recipe in (each.recipe for each in self.configurations):
            first = found.setdefault(recipe.id, recipe)
            if isinstance(first, Recipe) and isinstance(recipe, Recipe) and first is not recipe:
                found[recipe.id] = keeping(
                    first, recipe.train.keep_steps, recipe.train.keep_optimizer
                )
        return found

    @cached_property
    def examples(self) -> list[AnyRecipe]:
        """What a run begins with: its grids before they grow, and the ends of each search's axes."""
        first = (c for c in self.configurations if all(abs(rung) <= 1 for _, rung in c.place))
        of_searches = (recipe for search in self.searches for recipe in search.examples)
        return [*{each.recipe.id: each.recipe for each in first}.values(), *of_searches]

    @cached_property
    def _wanted(self) -> dict[tuple[str, str], dict[Request, Measure]]:
        """Of each column's trials, at any step."""
        wanted: dict[tuple[str, str], dict[Request, Measure]] = {}
        for column in self.columns:
            own = wanted[column.dataset, column.correlation] = {}
            metrics = [m for m in self.metrics if m.applies_to(column.source.describe().space)]
            for (label, distribution), metric in product(column.evaluations.items(), metrics):
                measure = Measure(metric, distribution, column.fitted(label))
                own[measure.request(0, label, column.source)] = measure
        return wanted

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """By a request's key."""
        wanted = [*self._wanted.values(), *(search.measures for search in self.searches)]
        return {request.key: each for found in wanted for request, each in found.items()}

    @cached_property
    def plugins(self) -> dict[type[Component], Plugin]:
        parts: list[Component] = [*self.metrics, *(m for s in self.searches for m in s.metrics)]
        parts += [part for recipe in self.examples for part in recipe.components]
        return {type(part): plugin_of(type(part)) for part in parts if not part.built_in()}

    @cached_property
    def function_sources(self) -> list[SourceFile]:
        return [f for recipe in self.examples for files in recipe.functions.values() for f in files]

    @cached_property
    def sources(self) -> list[SourceFile]:
        return [*(f for each in self.plugins.values() for f in each.files), *self.function_sources]

    @cached_property
    def functions(self) -> list[str]:
        return list(dict.fromkeys(name for recipe in self.examples for name in recipe.functions))

    @cached_property
    def loaded_files(self) -> list[LoadedFile]:
        """Beyond `sources`. What a dataset or an encoder reads is data, which no copy may spread."""
        functions = [imported(*name.split(":", 1)) for name in self.functions]
        return [
            file
            for plugin in (*self.plugins, *functions)
            for file in loaded_by(plugin)
            if file.path.suffix == ".py" or not (plugin in functions or issubclass(plugin, Source))  # type: ignore[arg-type]
        ]

    @cached_property
    def snapshot(self) -> Snapshot:
        loaded = {f.name: f.content for f in self.loaded_files if f.name and f.content is not None}
        return Snapshot.of(self.sources, loaded, self.folder)

    @cached_property
    def plan(self) -> Plan:
        spec = to_yaml(self.document)
        return Plan(
            name=self.name,
            spec=spec,
            cells=tuple(map(self._entry, self.cells)),
            columns=tuple(
                ColumnEntry(c.dataset, c.correlation, c.distribution, c.evaluations, c.shifts())
                for c in self.columns
            ),
            datasets={label: _dataset_entry(source) for label, source in self.datasets.items()},
            metrics={metric.short_name(): _metric_entry(metric) for metric in self.metrics},
            report=self.report,
            tuning=self.tuning,
            tuned_on=self.tuned_on.label() if self.tuned_on else "",
            plugins=self.snapshot.id if self.snapshot.files else "",
            plugin_files={f.path.relative_to(f.root).as_posix(): f.meaning for f in self.sources}
            | {f.name or f.path.name: f.meaning for f in self.loaded_files if f.meaning},
            provenance={
                "time": datetime.now(UTC).isoformat(timespec="seconds"),
                "versions": versions(SCORING),
                "git": git_state(self.folder),
            },
            cautions=self.cautions,
            defaults=CHANGES_OF_DEFAULTS,
            files={path: fingerprint(Path(path)) for path in files_in(spec)},
        )

    def proposed(self, search: Search, point: Mapping[str, Any]) -> Candidate:
        """The candidate at a point of a search."""
        found = Configuration(search.cell, search.recipe_at(dict(point)))
        return replace(self._candidate(found, search.edges(found.settings)), search=search.id)

    def _entry(self, cell: Cell) -> CellEntry:
        grid = self._grids.get(cell, [])
        at_edge = edges([each.settings for each in grid], self._varied[cell.method])
        candidates = tuple(map(self._candidate, grid, at_edge))
        searches = tuple(search.entry for search in self.searches if search.cell == cell)
        seeds, spare = self.seeds, None
        recipe = grid[0].recipe if grid else None
        if isinstance(recipe, FitRecipe) and (own := recipe.outside.own_seeds()):
            folds, seeds = recipe.dataset.fold_count(), tuple(range(own))
            spare = int(own == 1 and recipe.dataset.has_tuning_rows())
            if own == 1 and folds:  # with nothing random, it gives one result for each set of rows
                seeds = tuple(sorted({seed % folds for seed in self.seeds}))
            elif len(grid) == 1:  # a few files take turns, so that every fold has one
                seeds = tuple(range(max(own, min(folds, len(self.seeds)))))
        return CellEntry(cell, seeds, candidates, searches, spare)

    def _candidate(self, configuration: Configuration, at_edge: Sequence[str]) -> Candidate:
        recipe, wanted = configuration.recipe, self._wanted[configuration.cell[:2]]
        steps = recipe.train.kept_steps if isinstance(recipe, Recipe) else [FITTED]
        usable = [request for request, each in wanted.items() if each.can_score(recipe)]
        return Candidate(
            recipe=recipe.id,
            parameters=to_jsonable_python(recipe.parameters(), fallback=str),
            steps=recipe.train.steps if isinstance(recipe, Recipe) else None,
            requests=tuple(request._replace(step=step) for step, request in product(steps, usable)),
            label=label_of(configuration.settings, self._varied[configuration.cell.method]),
            edges=tuple(at_edge),
            place=dict(configuration.place),
        )

    @cached_property
    def _grids(self) -> dict[Cell, list[Configuration]]:
        grids = defaultdict(list)
        for configuration in self.configurations:
            grids[configuration.cell].append(configuration)
        return grids

    @cached_property
    def _varied(self) -> dict[str, set[str]]:
        """By method. What differs only between datasets, as their defaults do, is no part of it."""
        varied: dict[str, set[str]] = defaultdict(set)
        for cell, grid in self._grids.items():
            varied[cell.method] |= varied_names([each.settings for each in grid])
        for search in self.searches:
            varied[search.cell.method].update(search.space)
        return varied


def keeping(recipe: Recipe, steps: Collection[int], optimizer: bool = False) -> Recipe:
    """The same work, of which these are kept too."""
    train = recipe.train
    kept = {
        "keep_steps": tuple(sorted({*train.keep_steps, *steps})),
        "keep_optimizer": train.keep_optimizer or optimizer,
    }
    is_same = {*steps} <= {*train.kept_steps} and kept["keep_optimizer"] == train.keep_optimizer
    return recipe if is_same else replace(recipe, train=train.model_copy(update=kept))


def _dataset_entry(source: Source) -> DatasetEntry:
    return DatasetEntry(
        record=source.record(),
        kind=source.declared()["kind"],
        id=digest(source),
        near_repeats=source.describe().near_repeats,
        folds=source.fold_count(),
        tuning_rows=source.testing().tuning,
        is_own=not source.has_paper_defaults(),
        group=source.describe().group,
    )


def _metric_entry(metric: Metric) -> MetricEntry:
    return MetricEntry(
        record=metric.record(),
        fractions=metric.fractions,
        lower_is_better=metric.lower_is_better,
        min_factors=metric.min_factors,
        needs_test=metric.needs_test,
        compares=metric.compares(),
        summary=" ".join((vars(type(metric))["__doc__"] or "").partition("\n\n")[0].split()),
    )
