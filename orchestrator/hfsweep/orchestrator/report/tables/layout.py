"""The numbers laid out as in the paper's Table 1: methods down, and training correlations across."""

import math
from collections.abc import Callable, Collection
from typing import Any

import pandas as pd

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.report.glossary import title_of
from hfsweep.orchestrator.report.tables.formats import Entry, Heading, Remark, Table

INTERVAL = "[95% interval]"
AS_IT_IS = "none"  # the correlation of a dataset on which none is imposed
CHOICE_NOTE = "The brackets say how many configurations each was chosen from."
AT_CHANCE = Remark("at chance", "No better than codes that know nothing of the factors.")
NEAR_REPEATS = Remark("near repeats", "Test rows nearly repeat the rows that were fitted on.")
EDGE = Remark("edge", "A chosen value is the lowest or highest that was tried.")
ALL_FAILED = Remark("all failed", "The method's trials failed, so it has no score.")
NO_DIFFERENCE = Remark("failed", "The method or its baseline has no score, as its trials failed.")
PARTIAL = Remark("partial", "Some trials are unfinished.")

Lines = Callable[[Any], dict[str, str]]  # from a row of numbers to its text, by the line's label


def cell_id(dataset: str, correlation: str, method: str) -> str:
    return f"cell-{digest([dataset, correlation, method], 10)}"


def column_name(dataset: str, correlation: str) -> str:
    return dataset if correlation == AS_IT_IS else f"{dataset} ({correlation})"


def _table(title: str, frame: pd.DataFrame, lines: Lines, references: Collection[str]) -> Table:
    """The frame's `group` and `column` name each row's place. Reference rows come last."""
    rows: dict[tuple[str, str], dict[tuple[str, str], str]] = {}
    for cell in frame.itertuples():
        for label, text in lines(cell).items():
            rows.setdefault((cell.method, label), {})[cell.group, cell.column] = text
    methods, groups = list(frame["method"].unique()), list(frame["group"].unique())
    places = dict.fromkeys(zip(frame["group"], frame["column"], strict=True))
    columns = sorted(places, key=lambda place: groups.index(place[0]))
    datasets = frame["dataset"].unique() if "dataset" in frame else []
    order = sorted(rows, key=lambda row: (row[0] in references, methods.index(row[0])))
    return Table(
        title,
        ["method", *(Heading(group, name, len(groups) == 1) for group, name in columns)],
        [[row[1], *(rows[row].get(column, "") for column in columns)] for row in order],
        sum(method in references for method, _ in order),
        datasets[0] if len(datasets) == 1 else None,
    )


def _by_dataset(
    frame: pd.DataFrame, suffix: str, lines: Lines, references: Collection[str] = ()
) -> list[Table]:
    tables = []
    for dataset, part in frame.groupby("dataset", sort=False):
        scores, correlations = part["score"].map(title_of), part["correlation"]
        if (correlations == AS_IT_IS).all():
            part = part.assign(group="", column=scores)
        elif scores.nunique() == 1:
            part = part.assign(group=scores, column=correlations)
        else:
            part = part.assign(group=correlations, column=scores)
        tables.append(_table(f"{dataset}{suffix}", part, lines, references))
    return tables


def _laid_out(
    frame: pd.DataFrame, suffix: str, lines: Lines, references: Collection[str]
) -> list[Table]:
    """A table for each dataset. If each has a single correlation, they stand side by side instead."""
    correlations = frame.groupby("dataset")["correlation"].nunique()
    if len(correlations) == 1 or correlations.max() > 1:
        return _by_dataset(frame, suffix, lines, references)
    names = list(map(column_name, frame["dataset"], frame["correlation"]))
    return [
        _table(f"{title_of(score)} on each dataset{suffix}", part, lines, references)
        for score, part in frame.assign(group="", column=names).groupby("score", sort=False)
    ]


def _number(value: float, form: str) -> str:
    return "-" if pd.isna(value) else f"{value:{form}}"


def _range(low: float, high: float, form: str) -> str:
    return "" if pd.isna(low) else f"[{low:{form}}, {high:{form}}]"


def _ranged(middle: float, low: float, high: float, form: str, *remarks: Remark) -> Entry:
    return Entry(_number(middle, form), _range(low, high, form), remarks)


def number_forms(cells: pd.DataFrame) -> dict[str, str]:
    """By score: one decimal, unless all its values are below 1."""
    largest = cells["median"].abs().groupby(cells["score"]).max()
    return {score: ".3g" if value < 1 else ".1f" for score, value in largest.items()}


def usual_seeds(cells: pd.DataFrame) -> int:
    """The number of seeds that the note gives. An entry with another number says so itself."""
    counts = cells["n"][cells["n"] > min(1, cells["n"].max() - 1)]
    return int(counts.mode().max())


def _failures(count: int) -> list[Remark]:
    meaning = f"{count} of the seeds behind it failed, and count as the worst score."
    return [Remark(f"{count} failed", meaning)] if count else []


def _remarks(cell: Any, usual_n: int) -> list[Remark]:
    seeds = f"Over {cell.n} seeds." if cell.n > 1 else "A single run."
    failed, collapsed = cell.failed_in_cell, cell.collapsed
    if cell.failed and not (cell.n or cell.unfinished):
        return [ALL_FAILED]
    applies = {
        Remark(f"n={cell.n}", seeds): 0 < cell.n != usual_n,
        Remark(f"{failed} failed", f"{failed} of the method's trials failed."): failed,
        Remark(
            f"{collapsed} collapsed", f"No latent varies in {collapsed} of the runs."
        ): collapsed,
        AT_CHANCE: 2 * cell.at_chance > cell.n > 0,
        NEAR_REPEATS: cell.near_repeats,
        EDGE: cell.at_edge,
        PARTIAL: cell.unfinished,
    }
    return [remark for remark, does in applies.items() if does]


def score_tables(cells: pd.DataFrame, statistic: str, references: Collection[str]) -> list[Table]:
    usual_n, forms = usual_seeds(cells), number_forms(cells)

    def lines(cell: Any) -> dict[str, str]:
        form = forms[cell.score]
        spread = f"± {cell.sd:{form}}" if statistic == "mean" else _range(cell.q25, cell.q75, form)
        entry = Entry(
            _number(getattr(cell, statistic), form),
            spread if cell.n > 1 else "",
            _remarks(cell, usual_n),
            bold=cell.among_best,
            link=cell_id(cell.dataset, cell.correlation, cell.method),
        )
        found: dict[str, str] = {cell.method: entry if cell.applicable else "n/a"}
        if pd.notna(published := getattr(cell, "published_median", math.nan)):
            found["  published"] = _ranged(published, cell.published_q25, cell.published_q75, ".1f")
        return found

    return _laid_out(cells, "", lines, references)


def choice_tables(cells: pd.DataFrame) -> list[Table]:
    """The configuration that each method is shown with, for those that had a choice."""

    def lines(cell: Any) -> dict[str, str]:
        among = f"(best of {cell.configurations})" if cell.configurations > 1 else ""
        return {cell.method: f"{cell.configuration} {among}".strip()}

    chosen = cells[cells["configuration"] != ""].drop_duplicates(
        ["dataset", "correlation", "method"]
    )
    if chosen.empty:
        return []
    if chosen.groupby("dataset")["correlation"].nunique().max() == 1:
        parts = [("Chosen settings", chosen)]
        chosen["column"] = list(map(column_name, chosen["dataset"], chosen["correlation"]))
    else:
        by_dataset = chosen.assign(column=chosen["correlation"]).groupby("dataset", sort=False)
        parts = [(f"{dataset}: chosen settings", part) for dataset, part in by_dataset]
    return [_table(title, part.assign(group=""), lines, ()) for title, part in parts]


def gain_tables(
    comparisons: pd.DataFrame, forms: dict[str, str], title: str, references: Collection[str]
) -> list[Table]:
    def lines(cell: Any) -> dict[str, str]:
        form = f"+z{forms[cell.score]}"
        remarks = [*([EDGE] if cell.at_edge else []), *_failures(cell.failed)]
        if pd.isna(cell.difference) and (cell.failed or cell.base_failed):
            remarks = [NO_DIFFERENCE]
        text = _ranged(cell.difference, cell.low, cell.high, form, *remarks)
        found: dict[str, str] = {f"{cell.method} minus {cell.base}": text}
        if cell.larger_grid > cell.budget:
            equal = cell.equal_budget_difference, cell.equal_budget_low, cell.equal_budget_high
            found[f"  at equal budget ({cell.budget} each)"] = _ranged(*equal, form)
        return found

    # Where failures took the differences away, the table stays to say so.
    if comparisons.empty or not (
        comparisons["difference"].count() or comparisons[["failed", "base_failed"]].any(axis=None)
    ):
        return []
    return _laid_out(comparisons, f": {title} {INTERVAL}", lines, references)


def factor_tables(
    numbers: pd.DataFrame, statistic: str, references: Collection[str]
) -> list[Table]:
    """One for each dataset and correlation, with its factors across."""

    def lines(row: Any) -> dict[str, str]:
        return {row.method: Entry(_number(getattr(row, statistic), "z.1f"))}

    if numbers.empty:
        return []
    placed = numbers.assign(group=numbers["score"].map(title_of), column=numbers["factor"])
    return [
        _table(f"{column_name(*column)}: each factor's score", part, lines, references)
        for column, part in placed.groupby(["dataset", "correlation"], sort=False)
    ]


def compute_tables(numbers: pd.DataFrame, references: Collection[str]) -> list[Table]:
    """One for each dataset, over all its correlations."""

    def over_columns(part: pd.DataFrame) -> list[str]:
        return [
            _span(part["trained_parameters"]),
            _span(part["steps"]),
            _duration(part["train_seconds"].mean()),
            f"{part['trials'].sum():,}",
            _duration(part["total_seconds"].sum(min_count=1)),
        ]

    header = ["method", "parameters", "steps", "time of a trial", "trials", "time of all trials"]
    tables = []
    for dataset, part in numbers.groupby("dataset", sort=False):
        rows = [[name, *over_columns(own)] for name, own in part.groupby("method", sort=False)]
        rows.sort(key=lambda row: row[0] in references)
        last = sum(row[0] in references for row in rows)
        tables.append(Table(f"{dataset}: compute", header, rows, last, dataset))
    return tables if numbers["trials"].any() else []


def _span(counts: pd.Series) -> str:
    ends = dict.fromkeys(_number(end, ",.0f") for end in (counts.min(), counts.max()))
    return " to ".join(ends)


def _duration(seconds: float) -> str:
    if pd.isna(seconds):
        return "-"
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{seconds / size:,.{2 if seconds < 1 else 1}f} {unit}"


def pooled_tables(
    pooled: pd.DataFrame, forms: dict[str, str], references: Collection[str]
) -> list[Table]:
    def lines(row: Any) -> dict[str, str]:
        label = f"{row.method} minus {row.base}" if row.base else row.method
        form = ("+z" if row.base else "") + forms[row.score]
        edge = Remark(f"edge in {row.at_edge}", f"{EDGE.sentence[:-1]}, in {row.at_edge} columns.")
        return {
            label: _ranged(
                row.value,
                row.low,
                row.high,
                form,
                *([edge] if row.at_edge else []),
                *_failures(row.failed),
            )
        }

    if pooled.empty:
        return []
    kinds = pooled["base"].map(lambda base: "Mean difference" if base else "Mean score")
    suffix = f" over the datasets {INTERVAL}"
    tables = _by_dataset(pooled.assign(dataset=kinds), suffix, lines, references)
    return [table._replace(dataset=None) for table in tables]


def tuning_tables(tuning: pd.DataFrame, forms: dict[str, str]) -> list[Table]:
    def lines(row: Any) -> dict[str, str]:
        form = ".1f" if row.measure.startswith("within") else f"+z{forms[row.score]}"
        return {f"{row.method} ({row.configurations})": _ranged(row.value, row.low, row.high, form)}

    if tuning.empty:
        return []
    title = (
        f"Good configurations, and each rule minus the oracle: means over all columns {INTERVAL}"
    )
    return [_table(title, tuning.assign(group="", column=tuning["measure"]), lines, ())]
