"""Reading a spec. Everything that can be wrong with it is found here, before any work starts."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from hfsweep.core.component import Config, forget_redefinable
from hfsweep.core.errors import choose, prefixed
from hfsweep.core.hashing import digest
from hfsweep.datasets.sampling.labelled import check_labels
from hfsweep.datasets.sources.files import DataFile
from hfsweep.metrics.base import Metric
from hfsweep.orchestrator.spec.bundled import locate
from hfsweep.orchestrator.spec.contest import Tuning
from hfsweep.orchestrator.spec.cpu_sized import shrink
from hfsweep.orchestrator.spec.data import Column, entry_keys, find_file, read_columns, read_source
from hfsweep.orchestrator.spec.defaults import Defaults
from hfsweep.orchestrator.spec.document import overridden, read_document
from hfsweep.orchestrator.spec.extends import KEYS, REQUIRED, Defaulting, extended
from hfsweep.orchestrator.spec.given import check_prior_is_used, columns_given, read_given
from hfsweep.orchestrator.spec.grids import Grid, Point, read_grid
from hfsweep.orchestrator.spec.item import Item
from hfsweep.orchestrator.spec.metrics import (
    check_rows,
    inapplicable_notes,
    metrics_for,
    read_metrics,
)
from hfsweep.orchestrator.spec.model_fit import check_model_fits
from hfsweep.orchestrator.spec.outside import OutsideReader, is_outside
from hfsweep.orchestrator.spec.python import from_python
from hfsweep.orchestrator.spec.search import Search, Searching
from hfsweep.orchestrator.spec.sweep import Arm, Reporting, Resources, Sweep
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


def load_sweep(spec: Spec, overrides: Sequence[str] = ()) -> Sweep:
    """`spec` is a dict, a path, or the name of a spec that comes with hfsweep."""
    forget_redefinable()
    if isinstance(spec, Mapping):
        document, folder = from_python(spec), Path.cwd()
    else:
        document, folder = read_document(path := locate(spec)), path.parent.absolute()
    document = reduce(overridden, overrides, extended(document, folder))
    sweep = _resolve(document, folder)
    if (asked := document.entries(KEYS).get("cpu_sized")) and asked.build(Switch, {"on": asked}).on:
        metrics = {
            m.reference(): m.model_dump(mode="json", exclude_defaults=True) for m in sweep.metrics
        }
        images = [
            read_source(item).describe().is_image for item in document.entries(KEYS)["data"].each()
        ]
        small = shrink(sweep.spec | {"metrics": metrics}, images)
        return _resolve(reduce(overridden, overrides, small), sweep.folder)
    return sweep


def _resolve(document: Item, folder: Path) -> Sweep:
    top = document.entries(KEYS)
    top.pop("cpu_sized", None)
    if "extends" in top:
        raise top["extends"].error("this can only be given in the file, and not with --set.")
    if missing := [key for key in REQUIRED if key not in top or top[key].value in (None, {})]:
        raise document.error(
            f"`{missing[0]}` is missing or empty. A spec needs `sweep`, `data` and `methods`."
        )
    _look_for_plugins_in(folder)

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
    entries = [read_columns(item, top.get("evaluate_on"), choice, wanted) for item in data]
    columns = _distinct([column for entry in entries for column in entry])
    refuse_too_many(seed_count * sum(g.count() for c in columns for _, g in grids_for(c.defaults)))
    shown = tuple(dict.fromkeys(seeds.listed or range(seeds.count)))
    metrics = metrics_for(columns, top.get("metrics"))
    arms, searches, notes, outside = [], [], [], OutsideReader(top, columns)
    for column in columns:
        check_rows(column, metrics)
        arms += [_arm(column, label, point) for label, point in points_for(column.defaults)]
        arms += _outside_arms(column, top["methods"], outside, metrics)
        searches += [
            _search(column, label, grid, top.get("search", empty), metrics[0], shown)
            for label, grid in grids_for(column.defaults)
            if grid.space()
        ]
        notes += [f"{column.dataset}: {note}." for note in inapplicable_notes(column, metrics)]
    _check_counts(columns, arms, searches)
    order = {label.strip(): at for at, label in enumerate(top["methods"].entries())}
    places = {(column.dataset, column.correlation): at for at, column in enumerate(columns)}
    arms.sort(key=lambda arm: (places[arm.dataset, arm.correlation], order[arm.method]))
    sweep = Sweep(
        name=top["sweep"].label(),
        seeds=shown,
        tuning=document.build(Tuning, {k: top[k] for k in Tuning.model_fields if k in top}),
        arms=tuple({(a.dataset, a.correlation, a.method, a.recipe.id): a for a in arms}.values()),
        metrics=metrics,
        datasets={column.dataset: column.source for column in columns},
        correlations={(c.dataset, c.correlation): c.distribution for c in columns},
        evaluations={(c.dataset, c.correlation): c.evaluations for c in columns},
        resources=top.get("resources", empty).build(Resources),
        searches=tuple(searches),
        report=_read_report(top.get("report", empty), list(order)),
        tuned_on=top.get("tuned_on"),
        spec={key: item.plain() for key, item in top.items()}
        | {"methods": _with_files_pinned(top["methods"])}
        | {"data": [_pinned(*each) for each in zip(data, entries, strict=True)]},
        notes=tuple(dict.fromkeys(notes)),
        folder=folder,
        fitted={c.dataset: c.defaults.in_words() for c in columns if c.defaults.train},
    )
    _check_sections_agree(sweep, top)
    return sweep


def _look_for_plugins_in(folder: Path) -> None:
    """After what is installed, and in place of an earlier spec's folder."""
    while _added:
        if (earlier := _added.pop()) in sys.path:
            sys.path.remove(earlier)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        _added.append(str(folder))


def _check_sections_agree(sweep: Sweep, top: dict[str, Item]) -> None:
    workers, names = sweep.resources.workers, {metric.short_name() for metric in sweep.metrics}
    for rule in (sweep.report.selection, *sweep.report.rules):
        if (metric := rule.removesuffix("-standardized")) in {"udr", "hfs"} - names:
            raise top["report"].error(
                f"this selection needs {metric} among the metrics. Add it to `metrics`."
            )
        if rule in ("udr", "held-out-seeds") and len(sweep.seeds) < 2:
            raise top["report"].error("this selection needs two or more seeds. Raise `seeds`.")
    _check_tuning(sweep, top)
    if sweep.tuned_on and sweep.searches:
        raise sweep.tuned_on.error(
            "`tuned_on` picks from lists of values, but this spec has ranges to search. Remove "
            "it, or write lists."
        )
    for recipe in sweep.recipes:
        if (batch := recipe.train.batch_size) % workers:
            raise top["resources"].error(
                f"{workers} workers cannot share a batch of {batch} evenly. Make "
                "`train.batch_size` a multiple of their number."
            )
    if workers > 1 and 0 < (sweep.resources.gpu or 0) < 1:
        raise top["resources"].error(
            "several workers need a whole GPU each. Set `gpu` or `workers` to 1."
        )


def _check_tuning(sweep: Sweep, top: dict[str, Item]) -> None:
    report = sweep.report
    for key, asked in sweep.tuning:
        if asked and report.selection != "tuning-seeds":
            raise top[key].error(
                f"`report.selection: {report.selection}` uses no tuning seeds. Set it to "
                "tuning-seeds, or leave this key out."
            )
    if sweep.tuning.race and (report.rules or report.tolerance):
        raise top["race"].error(
            "`report.rules` and `report.tolerance` need whole grids, which a race does not "
            "train. Remove them, or set `race: false`."
        )
    compares_seeds = "held-out-seeds" in report.rules or "udr" in (
        *report.rules,
        *report.scores[:1],
    )
    if compares_seeds and any(len(c.rounds[0].seeds) < 2 for c in sweep.contests.values()):
        raise top["report"].error(
            "a rule or score here compares seeds, so it needs `tuning_seeds` of two or more."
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
        if first.distribution != column.distribution:
            raise column.item.error(
                f"two different correlations are named {column.correlation!r}. Give one of them "
                "another `name`."
            )
    return list(found.values())


def _arm(column: Column, label: str, point: Point) -> Arm:
    with point.model_item.blamed():
        check_model_fits(point.model, column.source.describe().shape, column.dataset)
    model = point.model
    if point.given:
        model = model.adding(given=read_given(point.given, column.source.describe()))
    recipe = Recipe(column.source, column.distribution, model, point.terms, point.train)
    if point.given:
        check_prior_is_used(point.given, recipe)
    if recipe.train.labels:
        with point.labels_item.blamed():
            check_labels(column.source.describe(), recipe.train.labels)
    for term in recipe.terms:
        with point.term_items.get(term.short_name(), point.item).blamed():
            recipe.check_term(term)
    switched_off = tuple(term for term in point.terms if term.is_zero())
    return Arm(column.dataset, column.correlation, label, recipe, switched_off)


def _check_counts(columns: list[Column], arms: list[Arm], searches: list[Search]) -> None:
    """A dataset that is not downloaded yet is checked when it is first trained on."""
    counted = {arm.dataset for arm in arms if arm.recipe.model.log_counts}
    counted |= {s.cell[0] for s in searches if any(r.model.log_counts for r in s.examples)}
    for column in {c.dataset: c for c in columns if c.dataset in counted}.values():
        if column.source.is_ready():
            with column.item.blamed(), prefixed(column.dataset):
                check_counts(column.source.load())


def _outside_arms(
    column: Column, methods: Item, reader: OutsideReader, metrics: tuple[Metric, ...]
) -> list[Arm]:
    arms = []
    for label, method in methods.entries().items():
        if not any(map(is_outside, method.each())):
            continue
        if not all(map(is_outside, method.each())):
            raise method.error(
                "a method is either trained or from outside (`encoder` or `codes`). Split this "
                "one into two methods."
            )
        if all(m.needs_model or not m.applies_to(column.source.describe().space) for m in metrics):
            raise method.error(
                "each of the metrics needs a trained model, and this method has none. Add a "
                "metric such as mcc or hfs."
            )
        recipes = [recipe for item in method.each() for recipe in reader.recipes(item, column)]
        if len({recipe.seeds((-1,)) for recipe in recipes}) > 1:
            raise method.error(
                "these entries differ in their seeds, so they cannot be compared as one method. "
                "Make each a method of its own."
            )
        arms += [
            Arm(column.dataset, column.correlation, method.checked_label(label), r) for r in recipes
        ]
    return arms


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
    column: Column, label: str, grid: Grid, item: Item, default: Metric, shown: tuple[int, ...]
) -> Search:
    entries = item.entries([*Searching.model_fields, "metric"])
    metric = read_metrics(entries.pop("metric"))[0] if "metric" in entries else default
    space, distribution = grid.space(), next(iter(column.evaluations.values()))

    def recipe_at(point: dict[str, Any]) -> Recipe:
        return _arm(column, label, grid.at(point)).recipe

    cell = column.dataset, column.correlation, label
    settings = item.build(Searching, entries)
    search = Search(cell, space, recipe_at, metric, distribution, settings, shown)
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
