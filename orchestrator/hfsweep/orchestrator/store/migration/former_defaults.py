"""How a stored sweep keeps its trials, if it relied on a default that has changed since it last ran."""

from hfsweep.orchestrator.spec.loaded import LoadedSpec
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.sweeps import SweepRecord
from hfsweep.trainer import Recipe
from hfsweep.trainer.models.sparse import Sparse


def defaults_notice(spec: LoadedSpec, now: Sweep, record: SweepRecord) -> str | None:
    earlier = record.load()
    stored = earlier.trials.keys() if earlier else record.reported_trials() or set()
    changes_seen = earlier.plan.defaults if earlier else 0
    lines = [] if stored <= now.trials.keys() else _lines(spec, now, changes_seen)
    columns = spec.columns if stored and changes_seen < 3 else ()
    if any(not c.fit_on and c.fitted(k) != on for c in columns for k, on in c.evaluations.items()):
        lines.append("fit_on: evaluated")
    if not lines:
        return None
    opening = (
        f"The defaults have changed since {spec.name} last ran, so it now asks for other work. "
        "To keep its trials and its table as they were, add this to its spec:"
    )
    return "\n  ".join([opening, *lines])


def _lines(spec: LoadedSpec, now: Sweep, changes_seen: int) -> list[str]:
    lines, tuning = [], spec.tuning
    is_tuned = any(g.seeds == "tuning" and not g.is_search for c in now.choices for g in c.grounds)
    if changes_seen < 1:
        if (
            any(column.defaults.train for column in spec.columns)
            and "defaults" not in spec.document
        ):
            lines.append("defaults: paper")
        if is_tuned and "selection" not in spec.report.model_fields_set:
            lines.append("report: {selection: oracle}")
    if (
        changes_seen == 1
        and is_tuned
        and len(spec.seeds) < 5
        and not (tuning.race or tuning.tuning_seeds)
    ):
        lines.append(f"tuning_seeds: {len(spec.seeds)}")
    if changes_seen < 2:
        if any(data.folds for data in now.plan.datasets.values()):
            lines.append("split: false  # in each entry under `data` that has folds now")
        if "statistic" not in spec.report.model_fields_set:
            lines.append("report: {statistic: median-quartiles}")
    if changes_seen < 3:
        lines += _term_lines(spec)
    if changes_seen < 4 and _has_smaller_dictionary(spec):
        lines.append(
            f"model: {{latents: {Sparse().latents}}}  # in each method with top_k that gives none"
        )
    return lines


def _has_smaller_dictionary(spec: LoadedSpec) -> bool:
    smaller = {column.defaults.dictionary for column in spec.columns} - {Sparse().latents}
    models = (recipe.model for recipe in spec.examples if isinstance(recipe, Recipe))
    return any(isinstance(model, Sparse) and model.latents in smaller for model in models)


def _term_lines(spec: LoadedSpec) -> list[str]:
    """For the weights that are filled in now, and that the classes' own defaults gave before."""
    lines: dict[str, None] = {}
    for column in spec.columns:
        recipes = (r for r in spec.examples if isinstance(r, Recipe) and r.dataset is column.source)
        for term in (term for recipe in recipes for term in recipe.terms if not term.reconstructs):
            for key, value in column.defaults.of_term(type(term), ()):
                if getattr(term, key, None) == value and term.built_in():
                    former = f"{key}: {type(term).model_fields[key].default}"
                    lines[f"{term.name}: {{{former}}}  # in each method that gives no {key}"] = None
    return list(lines)
