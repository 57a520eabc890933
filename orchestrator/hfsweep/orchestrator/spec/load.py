"""Reading a spec. Everything that can be wrong with it is found here, before any work starts."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from pathlib import Path
from typing import Any, Protocol

from pydantic import NonNegativeInt, PositiveInt

from hfsweep.core.component import Config, forget_redefinable, trusting
from hfsweep.core.errors import InputError, choose, prefixed
from hfsweep.core.hashing import digest
from hfsweep.core.loads import forget_changed
from hfsweep.datasets.sampling.labelled import check_labels
from hfsweep.datasets.sources.files import DataFile
from hfsweep.metrics.base import Metric
from hfsweep.orchestrator.spec.covariates import check_given_is_used, columns_given, read_given
from hfsweep.orchestrator.spec.cpu_sized import shrink
from hfsweep.orchestrator.spec.data import Column, entry_keys, find_file, read_columns, read_source
from hfsweep.orchestrator.spec.defaults import Defaults, check_model_fits
from hfsweep.orchestrator.spec.document import (
    Item,
    extended,
    from_python,
    locate,
    overridden,
    parse,
    read_document,
    to_yaml,
)
from hfsweep.orchestrator.spec.files import relocated
from hfsweep.orchestrator.spec.grids import Grid, Point, read_grid
from hfsweep.orchestrator.spec.loaded import Configuration, LoadedSpec
from hfsweep.orchestrator.spec.metrics import (
    Measure,
    check_rows,
    inapplicable_notes,
    metrics_for,
    read_metrics,
)
from hfsweep.orchestrator.spec.outside import OutsideReader, is_outside
from hfsweep.orchestrator.spec.plan import Cell, Plan
from hfsweep.orchestrator.spec.search import Search
from hfsweep.orchestrator.spec.settings import (
    HEADLINE,
    KEYS,
    REQUIRED,
    Defaulting,
    Reporting,
    Resources,
    Searching,
    Tuning,
    tuning_seeds,
)
from hfsweep.orchestrator.spec.watching import watch_plugins
from hfsweep.trainer import Recipe
from hfsweep.trainer.features.source import Features
from hfsweep.trainer.scaling import check_counts

MAX_TRIALS = 1_000_000
_added: list[str] = []  # to sys.path


class Switch(Config):
    on: bool


class Seeds(Config):
    count: PositiveInt = 1
    listed: tuple[NonNegativeInt, ...] = ()


Spec = str | Path | Mapping[Any, Any]


@dataclass(frozen=True)
class StoredSpec:
    """The spec of a sweep in the store, which may have come from another machine."""

    plan: Plan
    plugins: Path | None  # the folder with their stored source


class Rule(Protocol):
    """What a selection rule asks of a spec."""

    @property
    def seeds(self) -> str: ...

    criterion: str | None
    metric: str | None
    fewest_seeds: int

    def statistic(self, of_table: str) -> str: ...


def read_spec(
    spec: Spec | StoredSpec, overrides: Sequence[str], rules: Mapping[str, Rule]
) -> LoadedSpec:
    forget_redefinable()
    forget_changed()
    stored = spec if isinstance(spec, StoredSpec) else None
    if isinstance(spec, StoredSpec):
        plan, folder = spec.plan, spec.plugins or Path.cwd()
        name = Item(plan.name, plan.name, "spec", 0, "sweep")  # an import may have renamed it
        document = parse(plan.spec, "spec").with_value(["sweep"], name)
    elif isinstance(spec, Mapping):
        document, folder = from_python(spec), Path.cwd()
    else:
        document, folder = read_document(path := locate(spec)), path.parent.absolute()
    document = reduce(overridden, overrides, extended(document, folder))
    if stored:
        document = relocated(document, stored.plan.files)
    _look_for_plugins_in(folder, first=bool(stored and stored.plugins))
    with trusting(not stored or stored.plan.trusted):
        sweep = _sized(document, folder, overrides, rules)
        return _sized(document, folder, overrides, rules) if watch_plugins(sweep) else sweep


def _sized(
    document: Item, folder: Path, overrides: Sequence[str], rules: Mapping[str, Rule]
) -> LoadedSpec:
    sweep = _resolve(document, folder, rules)
    if (asked := document.entries(KEYS).get("cpu_sized")) and asked.build(Switch, {"on": asked}).on:
        metrics = {
            m.reference(): m.model_dump(mode="json", exclude_defaults=True) for m in sweep.metrics
        }
        images = [
            read_source(item).describe().is_image for item in document.entries(KEYS)["data"].each()
        ]
        small = shrink(sweep.document | {"metrics": metrics}, images)
        return _resolve(reduce(overridden, overrides, small), sweep.folder, rules)
    return sweep


def restyled(plan: Plan, overrides: Sequence[str]) -> Plan | None:
    """With `--set` applied to how its results are shown. None if that could ask for other trials."""
    document = parse(to_yaml({"report": plan.report.model_dump(mode="json")}), "--set")
    entries = reduce(overridden, overrides, document).entries()
    if entries.keys() != {"report"}:
        return None
    report = _read_report(entries["report"], list(dict.fromkeys(e.cell.method for e in plan.cells)))
    if any(
        getattr(report, key) != getattr(plan.report, key)
        for key in ("selection", "rules", "tolerance")
    ):
        return None
    spec = reduce(overridden, overrides, parse(plan.spec.encode(), plan.name))
    return replace(plan, report=report, spec=to_yaml(spec.plain()))


def _resolve(document: Item, folder: Path, rules: Mapping[str, Rule]) -> LoadedSpec:
    top = document.entries(KEYS)
    top.pop("cpu_sized", None)
    if "extends" in top:
        raise top["extends"].error("this can only be given in the file, and not with --set.")
    if missing := [key for key in REQUIRED if key not in top or top[key].value in (None, {})]:
        raise document.error(
            f"`{missing[0]}` is missing or empty. A spec needs `sweep`, `data` and `methods`."
        )

    empty = replace(document, value=None)
    seeds = _read_seeds(top.get("seeds", empty))
    seed_count = max(len(seeds.listed), seeds.count)

    def refuse_too_many(count: int) -> None:
        if count > MAX_TRIALS:
            raise document.error(
                f"this makes {count:,} trials; the limit is {MAX_TRIALS:,}. Use fewer values or "
                "seeds, or split the sweep."
            )

    @cache
    def grids_for(defaults: Defaults) -> list[tuple[str, Grid]]:
        return [
            (method.checked_label(label), read_grid(item, top, defaults))
            for label, method in top["methods"].entries().items()
            for item in method.each()
            if not is_outside(item)
        ]

    @cache
    def points_for(defaults: Defaults) -> list[tuple[str, Point]]:
        grids = [(label, grid) for label, grid in grids_for(defaults) if not grid.space()]
        return [(label, point) for label, grid in grids for point in grid.expand()]

    data = top["data"].each()
    refuse_too_many(sum(len(entry_keys(item).get("correlation", empty).each()) for item in data))
    choice = document.build(Defaulting, {k: top[k] for k in Defaulting.model_fields if k in top})
    wanted = columns_given(top["methods"])
    entries = [read_columns(item, top, choice, wanted) for item in data]
    columns = _distinct([column for entry in entries for column in entry])
    refuse_too_many(seed_count * sum(g.count() for c in columns for _, g in grids_for(c.defaults)))
    shown = tuple(dict.fromkeys(seeds.listed or range(seeds.count)))
    metrics = metrics_for(columns, top.get("metrics"))
    methods = [label.strip() for label in top["methods"].entries()]
    report = _with_rules(
        _read_report(top.get("report", empty), methods), top.get("report", empty), rules
    )
    found, searches, notes, outside = [], [], [], OutsideReader(top, columns)
    for column in columns:
        check_rows(column, metrics)
        found += _trained(column, points_for(column.defaults))
        found += _fitted(column, top["methods"], outside, metrics)
        searches += [
            _search(
                column,
                label,
                grid,
                top.get("search", empty),
                metrics,
                report,
                rules[report.selection],
                shown,
            )
            for label, grid in grids_for(column.defaults)
            if grid.space()
        ]
        notes += [f"{column.dataset}: {note}." for note in inapplicable_notes(column, metrics)]
    _check_counts(columns, found, searches)
    filled = {*(each.cell for each in found), *(search.cell for search in searches)}
    cells = (Cell(c.dataset, c.correlation, method) for c in columns for method in methods)
    loaded = LoadedSpec(
        name=top["sweep"].label(),
        seeds=shown,
        columns=tuple(columns),
        cells=tuple(cell for cell in cells if cell in filled),
        configurations=tuple({(each.cell, each.recipe.id): each for each in found}.values()),
        searches=tuple(searches),
        metrics=metrics,
        resources=top.get("resources", empty).build(Resources),
        report=report,
        tuning=document.build(Tuning, {k: top[k] for k in Tuning.model_fields if k in top}),
        tuned_on=top.get("tuned_on"),
        document={key: item.plain() for key, item in top.items()}
        | {"methods": _with_files_pinned(top["methods"])}
        | {"data": [_pinned(*each) for each in zip(data, entries, strict=True)]},
        folder=folder,
        notes=tuple(dict.fromkeys(notes)),
    )
    _check_tuning(loaded, top, rules)
    _check_workers(loaded, top)
    return loaded


def _look_for_plugins_in(folder: Path, first: bool) -> None:
    """In place of an earlier spec's folder. Only stored source goes before what is installed."""
    while _added:
        if (earlier := _added.pop()) in sys.path:
            sys.path.remove(earlier)
    if str(folder) not in sys.path:
        sys.path.insert(0 if first else len(sys.path), str(folder))
        _added.append(str(folder))


def _with_rules(report: Reporting, item: Item, rules: Mapping[str, Rule]) -> Reporting:
    given = item.entries(Reporting.model_fields)
    with given.get("selection", item).blamed():
        selection = choose("rule", report.selection, rules)
    with given.get("rules", item).blamed():
        on_whole_grids = [name for name, rule in rules.items() if rule.seeds != "tuning"]
        compared = tuple(choose("rule", name, on_whole_grids) for name in report.rules)
    return report.model_copy(update={"selection": selection, "rules": compared})


def _check_tuning(spec: LoadedSpec, top: dict[str, Item], rules: Mapping[str, Rule]) -> None:
    report, names = spec.report, {metric.short_name() for metric in spec.metrics}
    is_apart = rules[report.selection].seeds == "tuning"
    for rule in (rules[name] for name in (report.selection, *report.rules)):
        if rule.metric and rule.metric not in names:
            raise top["report"].error(
                f"this selection needs {rule.metric} among the metrics. Add it to `metrics`."
            )
        if len(spec.seeds) < rule.fewest_seeds:
            raise top["report"].error("this selection needs two or more seeds. Raise `seeds`.")
    for key, asked in spec.tuning:
        if asked and not is_apart:
            raise top[key].error(
                f"`report.selection: {report.selection}` uses no tuning seeds. Set it to "
                "tuning-seeds, or leave this key out."
            )
    if spec.tuning.race and (report.rules or report.tolerance):
        raise top["race"].error(
            "`report.rules` and `report.tolerance` need whole grids, which a race does not "
            "train. Remove them, or set `race: false`."
        )
    compares = "udr" in report.scores[:1] or any(rules[n].fewest_seeds > 1 for n in report.rules)
    if is_apart and compares and (spec.tuning.tuning_seeds or (1 if spec.tuning.race else 2)) < 2:
        raise top["report"].error(
            "a rule or score here compares seeds, so it needs `tuning_seeds` of two or more."
        )
    if spec.tuned_on and spec.searches:
        raise spec.tuned_on.error(
            "`tuned_on` picks from lists of values, but this spec has ranges to search. Remove "
            "it, or write lists."
        )


def _check_workers(spec: LoadedSpec, top: dict[str, Item]) -> None:
    workers = spec.resources.workers
    for recipe in (*spec.recipes.values(), *spec.examples):
        if isinstance(recipe, Recipe) and (batch := recipe.train.batch_size) % workers:
            raise top["resources"].error(
                f"{workers} workers cannot share a batch of {batch} evenly. Make "
                "`train.batch_size` a multiple of their number."
            )
    if workers > 1 and 0 < (spec.resources.gpu or 0) < 1:
        raise top["resources"].error(
            "several workers need a whole GPU each. Set `gpu` or `workers` to 1."
        )


def _read_seeds(item: Item) -> Seeds:
    if isinstance(item.value, list) and item.each():
        return item.build(Seeds, {"listed": item})
    return item.build(Seeds, {} if item.value is None else {"count": item})


def _distinct(columns: list[Column]) -> list[Column]:
    """Equal labels must mean equal things, or the table would mix them."""
    datasets: dict[str, object] = {}
    by_observations: dict[str, object] = {}
    found: dict[tuple[str, str], Column] = {}
    for column in columns:
        identity = column.source.identity()
        if datasets.setdefault(column.dataset, identity) != identity:
            raise column.item.error(
                f"two datasets are called {column.dataset!r}. Give one of them another `name`."
            )
        # Within one sweep, a trial has one score for each metric, and so one set of labels.
        if by_observations.setdefault(digest(column.source.as_read()), identity) != identity:
            column.source.keep_apart()
        first = found.setdefault((column.dataset, column.correlation), column)
        if first.fit_on != column.fit_on:
            raise column.item.error(
                f"{column.dataset} is given twice, with different `fit_on`. Give one of them "
                "another `name`."
            )
        if first.distribution != column.distribution:
            raise column.item.error(
                f"two different correlations are named {column.correlation!r}. Give one of them "
                "another `name`."
            )
    return list(found.values())


def _trained(column: Column, points: list[tuple[str, Point]]) -> list[Configuration]:
    """A growing grid ends where its configurations no longer make sense."""
    found = []
    for label, point in points:
        try:
            recipe = _recipe(column, point)
        except InputError:
            if any(point.place.values()):
                continue
            raise
        cell, off = (
            Cell(column.dataset, column.correlation, label),
            (t for t in point.terms if t.is_zero()),
        )
        found.append(Configuration(cell, recipe, tuple(off), tuple(point.place.items())))
    return found


def _recipe(column: Column, point: Point) -> Recipe:
    with point.model_item.blamed():
        check_model_fits(point.model, column.source.describe().shape, column.dataset)
    model = point.model
    if point.given:
        model = model.adding(given=read_given(point.given, column.source.describe()))
    recipe = Recipe(column.source, column.distribution, model, point.terms, point.train)
    if point.given:
        check_given_is_used(point.given, recipe, point.terms)
    if recipe.train.labels:
        with point.labels_item.blamed():
            check_labels(column.source.describe(), recipe.train.labels)
    for term in recipe.terms:
        with point.term_items.get(term.short_name(), point.item).blamed():
            recipe.check_term(term)
    return recipe


def _check_counts(
    columns: list[Column], found: list[Configuration], searches: list[Search]
) -> None:
    """A dataset that is not downloaded yet is checked when it is first trained on."""
    counted = {c.cell.dataset for c in found if c.recipe.parameters().get("model.log_counts")}
    counted |= {s.cell.dataset for s in searches if any(r.model.log_counts for r in s.examples)}
    for column in {c.dataset: c for c in columns if c.dataset in counted}.values():
        if column.source.is_ready():
            with column.item.blamed(), prefixed(column.dataset):
                check_counts(column.source.load())


def _fitted(
    column: Column, methods: Item, reader: OutsideReader, metrics: tuple[Metric, ...]
) -> list[Configuration]:
    found = []
    for label, method in methods.entries().items():
        if not any(map(is_outside, method.each())):
            continue
        if not all(map(is_outside, method.each())):
            raise method.error(
                "a method is either trained or from outside (`encoder` or `codes`). Split this "
                "one into two methods."
            )
        recipes = [recipe for item in method.each() for recipe in reader.recipes(item, column)]
        space = column.source.describe().space
        measures = [Measure(m, column.distribution) for m in metrics if m.applies_to(space)]
        if not all(any(each.can_score(recipe) for each in measures) for recipe in recipes):
            raise method.error(
                "each of the metrics needs a trained model, and this method has none. Add a "
                "metric such as mcc or hfs."
            )
        if len({recipe.outside.own_seeds() for recipe in recipes}) > 1:
            raise method.error(
                "these entries differ in their seeds, so they cannot be compared as one method. "
                "Make each a method of its own."
            )
        cell = Cell(column.dataset, column.correlation, method.checked_label(label))
        found += [Configuration(cell, recipe) for recipe in recipes]
    return found


def _read_report(item: Item, methods: list[str]) -> Reporting:
    report = item.build(Reporting)
    with item.entries(Reporting.model_fields).get("baseline", item).blamed():
        baseline = tuple(choose("method", name, methods) for name in report.baseline)
    return report.model_copy(update={"baseline": baseline})


def _with_files_pinned(item: Item, are_files: bool = False) -> Any:
    """Files of codes that are the same from any folder."""
    if isinstance(item.value, list):
        return [_with_files_pinned(each, are_files) for each in item.value]
    if isinstance(item.value, dict):
        is_method = item.key.lower() != "methods" and is_outside(item)
        return {
            key: _with_files_pinned(each, are_files or (is_method and key.lower() == "codes"))
            for key, each in item.value.items()
        }
    path = find_file(item) if are_files else None
    return str(path.absolute()) if path else item.value


def _search(
    column: Column,
    label: str,
    grid: Grid,
    item: Item,
    metrics: tuple[Metric, ...],
    report: Reporting,
    rule: Rule,
    shown: tuple[int, ...],
) -> Search:
    """It optimises what the rule chooses by, unless the spec names another metric or score for it."""
    entries = item.entries([*Searching.model_fields, "metric"])
    named = read_metrics(entries.pop("metric"))[:1] if "metric" in entries else ()
    settings = item.build(Searching, entries)
    insisted = settings.score or (None if named else rule.criterion)
    scores = (insisted,) if insisted else (*report.scores, HEADLINE)
    usable = named or tuple(m for m in metrics if m.applies_to(column.source.describe().space))
    # A bundled metric's scores begin with its name, so the others need not be computed.
    owners = [m for m in usable if m.built_in() and f"{scores[0]}_".startswith(f"{m.name}_")]
    if not owners and scores == (HEADLINE,):
        owners = list(usable[:1])
    fewest = 2 if any(m.compares() for m in owners) else 1
    evaluation, distribution = next(iter(column.evaluations.items()))

    @cache
    def recipe_at(point: str) -> Recipe:
        return _recipe(column, grid.at(json.loads(point)))

    search = Search(
        cell=Cell(column.dataset, column.correlation, label),
        space=grid.space(),
        recipe_at=lambda point: recipe_at(json.dumps(point)),
        settings=settings,
        seeds=tuning_seeds(max(settings.seeds, fewest), shown),
        metrics=tuple(owners[:1]) or usable,
        scores=scores,
        insists=bool(insisted),
        statistic=rule.statistic(report.center),
        evaluation=evaluation,
        distribution=distribution,
        fit_on=column.fitted(evaluation),
    )
    _ = search.examples  # every end and category is validated now
    return search


def _pinned(item: Item, columns: list[Column]) -> dict[str, Any]:
    """A data entry that means the same from any folder."""
    entry = {key: value.plain() for key, value in entry_keys(item).items()}
    if isinstance(seen := columns[0].source, Features) and seen.network.is_folder:
        entry["features"] = str(Path(seen.network.name).absolute())
    if isinstance(source := columns[0].source.origin, DataFile):
        entry["dataset"] = str(source.path.absolute())
        entry |= {"labels": str(source.label_table.absolute())} if source.label_table else {}
    return entry
