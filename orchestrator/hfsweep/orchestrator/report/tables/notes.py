"""The sentences under the results, which also make the caption in LaTeX."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import pandas as pd

from hfsweep.orchestrator.report.glossary import fit_sentences, title_of
from hfsweep.orchestrator.report.statistics.cells import REFERENCES, Cells
from hfsweep.orchestrator.report.tables.layout import column_name, usual_seeds
from hfsweep.orchestrator.spec.plan import Cell
from hfsweep.orchestrator.store.choices import Ground, Sweep

SPREADS = {"mean": "mean ± standard deviation", "median": "median [25th, 75th percentile]"}
MOST_FACTORS = 12  # that a caption names


def listed(names: list[str], most: int = 4) -> str:
    """As in "a, b and c"."""
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def units(cells: Cells, scores: list[str]) -> str:
    """A sentence on the scale and direction of each score."""
    results, kinds = cells.results, dict[str, list[str]]()
    for score in scores:
        scale = "times 100" if results.scale(score) == 100 else "as computed"
        lower = ", and lower is better" if results.sign(score) < 0 else ""
        kinds.setdefault(f"{scale}{lower}", []).append(title_of(score))
    return " ".join(
        f"{listed(names, len(names))} {'are' if len(names) > 1 else 'is'} shown {how}."
        for how, names in kinds.items()
    )


def statistic_note(cells: Cells, table: pd.DataFrame) -> str:
    if (seeds := usual_seeds(table)) < 2:
        return "Each entry comes from one seed."
    return f"Each entry is the {SPREADS[cells.statistic]} over {seeds} seeds."


def setup_notes(sweep: Sweep, cells: Cells, table: pd.DataFrame) -> Iterator[str]:
    """How the comparison was made. A paper needs these too."""
    yield from _choice_notes(sweep)
    yield from _factor_notes(cells)
    yield from _row_notes(sweep)
    shown = dict.fromkeys(next(iter(column.evaluations)) for column in sweep.plan.columns)
    if list(shown) != ["none"]:
        yield f"The columns name the training distribution, and the scores are on {' or '.join(shown)}."
    yield from fit_sentences(sweep.plan)
    yield from _label_notes(cells.trials)
    yield from _covariate_notes(cells.trials)
    if cells.references:
        rows = [f"“{name}” is {REFERENCES[kind]}" for name, kind in cells.references.items()]
        yield f"Reference rows come last and are never bold: {'; '.join(rows)}."


def _factor_notes(cells: Cells) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, data in cells.sweep.plan.datasets.items():
        parts = []
        if factors := cells.results.factors.get(name):
            verb = "factors are" if len(factors) > 1 else "factor is"
            parts.append(f"the {verb} {listed(factors, MOST_FACTORS)}")
        if data.group:
            parts.append(f"rows with the same {data.group} are never both fitted and tested on")
        if parts:
            names.setdefault(", and ".join(parts), []).append(name)
    for note, datasets in names.items():
        yield f"On {listed(datasets, 99)}, {note}."


def _row_notes(sweep: Sweep) -> Iterator[str]:
    """What an interval covers. A benchmark's rows are too many for their luck to matter."""
    names: dict[str, list[str]] = {}
    for name, data in sweep.plan.datasets.items():
        if data.folds:
            note = (
                f"each seed is tested on one of {data.folds} folds that its model never saw. Differences "
                "are between means, and their intervals are over the folds, so they cover the luck of "
                "both rows and seeds"
            )
        elif data.has_tuning_rows or data.is_own:
            note = (
                "all seeds share their test rows, so an interval covers the luck of the seeds only"
            )
        else:
            continue
        names.setdefault(note, []).append(name)
    for note, datasets in names.items():
        yield f"On {listed(datasets, 99)}, {note}."


def _choice_notes(sweep: Sweep) -> Iterator[str]:
    """The stored choices, in words."""
    methods: dict[str, dict[str, None]] = {}
    for choice in (each for each in sweep.choices if each.grounds and each.winners):
        how = ", and then of those ".join(_in_words(each, sweep) for each in choice.grounds)
        rule = "" if choice.grounds[-1].seeds == "pilot" else f" (selection rule: {choice.rule})"
        methods.setdefault(how + ("" if choice.grounds[-1].is_search else rule), {})[
            choice.cell.method
        ] = None
    for how, names in methods.items():
        who = (
            "Each method is"
            if len(methods) == 1
            else f"{listed([*names], 99)} {'are' if len(names) > 1 else 'is'}"
        )
        yield f"{who} shown with {how}."
    if reused := {key for choice in sweep.choices for key in choice.reused}:
        yield (
            f"Warning: {sweep.plan.tuned_on} chose on {len(reused):,} of the very trials shown here, "
            "so give this spec other seeds."
        )
    halved = (choice for choice in sweep.choices if choice.rule == "held-out-seeds")
    if any(all(ground.seeds != "first half" for ground in each.grounds) for each in halved):
        yield "Only the second half of the seeds is shown."


def _in_words(ground: Ground, sweep: Sweep) -> str:
    score = title_of(ground.score) if ground.score else "score"
    best = f"the configuration {'of a search ' if ground.is_search else ''}that had the best {ground.statistic} {score}"
    if ground.seeds == "pilot":
        return f"the configuration that was chosen in the sweep {sweep.plan.tuned_on}"
    labels = ", chosen without labels" if ground.without_labels else ""
    if ground.seeds == "tuning":
        rows = " and rows" if ground.on_tuning_rows else ""
        return f"{best} on separate tuning seeds{rows}{labels}, run again on the reported seeds"
    if ground.seeds == "first half":
        return f"{best} on the first half of the seeds, reported on the other half"
    if ground.seeds == "each":
        best = f"the configuration that had the best {score} for each seed"
    return best + (labels or ", chosen on the test scores that are reported")


def _label_notes(trials: pd.DataFrame) -> list[str]:
    if "train.labels" not in trials:
        return []
    supervised = trials.dropna(subset="train.labels").groupby("method", sort=False)["train.labels"]
    seen = [
        f"{method} ({', '.join(str(count).removesuffix('.0') for count in counts.unique())} rows)"
        for method, counts in supervised
    ]
    return [f"These methods saw labels in training: {'; '.join(seen)}."] if seen else []


def _covariate_notes(trials: pd.DataFrame) -> list[str]:
    if "given" not in trials:
        return []
    informed = trials.dropna(subset="given").groupby("method", sort=False)["given"]
    seen = [f"{method} ({' or '.join(given.unique())})" for method, given in informed]
    return [f"These methods were given known columns in training: {'; '.join(seen)}."]


def _baselines(cells: Cells, applies: Callable[[Cell], object]) -> list[tuple[str, str]]:
    """Each baseline of which this is true somewhere, with those columns."""
    columns: dict[str, list[str]] = {}
    for base in dict.fromkeys(base for key in cells.groups for base in cells.base_keys(key)):
        if applies(base):
            columns.setdefault(base.method, []).append(column_name(*base[:2]))
    return [(base, listed(names)) for base, names in columns.items()]


def missing_baselines(cells: Cells, scores: list[str]) -> list[str]:
    """Why a column has no differences, or has them from the other baselines alone."""

    def has_failed(key: Cell, score: str) -> bool:
        return not cells.cell(key, score).seed_count and cells.failed_shown(key, score) > 0

    causes: dict[str, Callable[..., bool]] = {
        "its trials failed": has_failed,
        "the metric does not apply to it": lambda key, score: not cells.applies(key, score),
    }
    lacks: dict[tuple[str, str, str], list[str]] = {}
    for score, cause in product(scores, causes):
        for base, where in _baselines(cells, partial(causes[cause], score=score)):
            lacks.setdefault((base, where, cause), []).append(title_of(score))
    return [
        f"The baseline {base} has no {' or '.join(titles)} on {where}, as {cause}, so nothing is "
        "compared with it there."
        for (base, where, cause), titles in lacks.items()
    ]


def baseline_notes(cells: Cells, scores: list[str]) -> Iterator[str]:
    """What weakens a baseline bears on every difference, and is no fault of the other methods."""

    def has_lost_seeds(key: Cell) -> bool:
        return any(cells.failed_shown(key, s) and cells.cell(key, s).seed_count for s in scores)

    yield from missing_baselines(cells, scores)
    for base, where in _baselines(cells, has_lost_seeds):
        yield f"Some seeds of the baseline {base} failed on {where}, and count as the worst score."
    for base, where in _baselines(cells, cells.at_edge):
        yield f"The baseline {base} lies at the edge of its grid on {where}, so it may do better."


def progress_notes(trials: pd.DataFrame, later: int) -> list[str]:
    """`later` counts the trials of a race's rounds that have not begun."""
    statuses = trials.drop_duplicates("trial_id")["status"]
    unfinished = (~statuses.isin(["done", "failed"])).sum() + later
    note = f"PARTIAL: {unfinished:,} of {len(statuses) + later:,} trials are unfinished."
    return [note] if unfinished else []


def mark_notes(table: pd.DataFrame) -> Iterator[str]:
    """What the words beside the numbers mean, and what to do about them."""
    if table["n"].max() == 1 and table["method"].nunique() > 1:
        yield (
            "Nothing is bold, because one seed cannot tell a better method from a lucky one. "
            "Set `seeds` to 3 or more."
        )
    if (2 * table["at_chance"] > table["n"]).any():
        yield "at chance: most seeds do no better than codes that know nothing of the factors."
    if table["collapsed"].any():
        yield "collapsed: in that many of the seeds, no latent varies. Try a lower weight."
    if table["near_repeats"].any():
        yield (
            "near repeats: test rows nearly repeat rows that the metric was fitted on, so the score "
            "may be too high. Name the rows that belong together as the dataset's `group`."
        )
    if (table["at_edge"] != "").any():
        yield (
            "edge: a chosen value is the lowest or highest that was tried, so a wider grid may "
            "do better."
        )
    if ((table["n"] == 0) & (table["failed"] > 0)).any():
        yield "all failed: the method has no score there. The page and trials.csv give the reasons."
    if ((table["n"] > 0) & (table["failed_in_cell"] > 0)).any():
        yield "A failed seed counts as the worst score of its column, or as 0, and ranks last when choosing."
    if not table["applicable"].all():
        yield "n/a: the method or the dataset lacks something that the metric needs."
