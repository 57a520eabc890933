"""From a sweep to its manifest."""

from datetime import UTC, datetime

from pydantic_core import to_jsonable_python

from hfsweep.core.hashing import digest
from hfsweep.metrics import Metric
from hfsweep.orchestrator.spec import manifest
from hfsweep.orchestrator.spec.document import to_yaml
from hfsweep.orchestrator.spec.provenance import SCORING, git_state, versions
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.trainer import Recipe, Trial


def manifest_of(sweep: Sweep) -> manifest.Manifest:
    return manifest.Manifest(
        name=sweep.name,
        spec=to_yaml(sweep.spec),
        seeds=sweep.seeds,
        arms=tuple(
            manifest.ArmEntry(*a.cell, a.recipe.id, sweep.varied(a), sweep.edges(a))
            for a in sweep.arms
        ),
        recipes={key: _recipe(sweep, arms[0].recipe) for key, arms in sweep.arms_of.items()},
        columns=tuple(
            manifest.ColumnEntry(*column, training, sweep.evaluations[column])
            for column, training in sweep.correlations.items()
        ),
        datasets={
            label: manifest.DatasetEntry(
                s.record(), s.declared()["kind"], digest(s), s.describe().near_repeats
            )
            for label, s in sweep.datasets.items()
        },
        metrics={metric.short_name(): _metric(metric) for metric in sweep.metrics},
        searches=tuple(search.entry for search in sweep.searches),
        report=sweep.report,
        plugins=sweep.snapshot.id if sweep.snapshot.files else "",
        plugin_files={f.path.relative_to(f.root).as_posix(): f.meaning for f in sweep.sources},
        cautions=sweep.cautions,
        former_defaults=sweep.former_defaults,
        contests=tuple(sweep.contests.values()),
        provenance={
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": versions(SCORING),
            "git": git_state(sweep.folder),
        },
    )


def _recipe(sweep: Sweep, recipe: Recipe) -> manifest.RecipeEntry:
    seeds = tuple(sweep.seeds_of[recipe.id])
    return manifest.RecipeEntry(
        trials=tuple(Trial(recipe, seed).id for seed in seeds),
        seeds=seeds if seeds != sweep.seeds else (),
        parameters=to_jsonable_python(recipe.parameters(), fallback=str),
        target=manifest.Target(recipe.train.steps, recipe.train.steps, sweep.requests[recipe.id]),
    )


def _metric(metric: Metric) -> manifest.MetricEntry:
    return manifest.MetricEntry(
        record=metric.record(),
        fractions=metric.fractions,
        lower_is_better=metric.lower_is_better,
        min_factors=metric.min_factors,
        needs_test=metric.needs_test,
        compares=type(metric).compare is not Metric.compare,
        summary=" ".join((vars(type(metric))["__doc__"] or "").partition("\n\n")[0].split()),
    )
