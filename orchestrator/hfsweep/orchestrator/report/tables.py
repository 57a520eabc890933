"""The cells laid out as in the paper's Table 1: methods down, correlations across."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.report.formats import Entry, Table
from hfsweep.orchestrator.report.selection import RULES

INTERVAL = "[95% interval]"


def cell_id(dataset: str, correlation: str, method: str) -> str:
    return f"cell-{digest([dataset, correlation, method], 10)}"


def _by_dataset(
    frame: pd.DataFrame, title: str, lines: Callable[[Any], dict[str, str]]
) -> list[Table]:
    """`lines` gives a cell's text for each of the rows that it is part of."""
    tables, several = [], frame["score"].nunique() > 1
    for dataset, part in frame.groupby("dataset", sort=False):
        rows: dict[tuple[str, str], dict[tuple[str, str], str]] = {}
        for cell in part.itertuples():
            for label, text in lines(cell).items():
                rows.setdefault((cell.method, label), {})[cell.correlation, cell.score] = text
        methods = list(part["method"].unique())
        columns = [(c, s) for c in part["correlation"].unique() for s in part["score"].unique()]
        ordered = sorted(rows.items(), key=lambda row: methods.index(row[0][0]))
        body = [
            [label, *(texts.get(column, "") for column in columns)] for (_, label), texts in ordered
        ]
        header = [f"{name}: {score}" if several else name for name, score in columns]
        tables.append(Table(f"{dataset}{title}", ["method", *header], body))
    return tables


def _spread(middle: float, low: float, high: float, form: str = ".1f") -> str:
    if pd.isna(middle):
        return "-"
    return f"{middle:{form}}" + ("" if pd.isna(low) else f" [{low:{form}}, {high:{form}}]")


def number_forms(cells: pd.DataFrame) -> dict[str, str]:
    """By score: one decimal, unless all its values are below 1."""
    largest = cells["median"].abs().groupby(cells["score"]).max()
    return {score: ".3g" if value < 1 else ".1f" for score, value in largest.items()}


def usual_seeds(cells: pd.DataFrame) -> int:
    """The n that the note gives; a cell with another says so itself."""
    counts = cells["n"][cells["n"] > min(1, cells["n"].max() - 1)]
    return int(counts.mode().max())


def score_tables(cells: pd.DataFrame, statistic: str = "median") -> list[Table]:
    usual_n, forms = usual_seeds(cells), number_forms(cells)

    def lines(cell: Any) -> dict[str, str]:
        remarks, form = [f"n={cell.n}"] * (0 < cell.n != usual_n), forms[cell.score]
        remarks += [f"{cell.failed_in_cell} failed"] * bool(cell.failed_in_cell)
        remarks += [f"{cell.collapsed} collapsed"] * bool(cell.collapsed)
        remarks += ["at chance"] * (2 * cell.at_chance > cell.n > 0)
        remarks += ["near repeats"] * getattr(cell, "near_repeats", False)
        remarks += ["edge"] * bool(cell.at_edge)
        remarks += ["partial"] * bool(cell.unfinished)
        text = _spread(cell.median, cell.q25 if cell.n > 1 else math.nan, cell.q75, form)
        if statistic == "mean" and cell.n:
            text = f"{cell.mean:{form}}" + f" ± {cell.sd:{form}}" * (cell.n > 1)
        text = f"{text} ({', '.join(remarks)})" if remarks else text
        link = cell_id(cell.dataset, cell.correlation, cell.method)
        found: dict[str, str] = {
            cell.method: Entry(text, cell.among_best, link) if cell.applicable else "n/a"
        }
        if pd.notna(getattr(cell, "published_median", None)):
            found["  published"] = _spread(
                cell.published_median, cell.published_q25, cell.published_q75
            )
        return found

    return _by_dataset(cells, "", lines)


def choice_facts(cell: Any) -> str:
    """Its count of failures is the table's."""
    facts = f"1 of {cell.configurations}, n={cell.n}, {cell.failed_in_cell} failed"
    facts += f", {cell.failed} of them among those shown" * bool(cell.failed_in_cell)
    return facts + f", at the edge in {cell.at_edge}" * bool(cell.at_edge)


def choice_tables(cells: pd.DataFrame) -> list[Table]:
    def lines(cell: Any) -> dict[str, str]:
        return {cell.method: f"{cell.configuration} ({choice_facts(cell)})".strip()}

    return _by_dataset(
        cells[cells["score"] == cells["score"].iloc[0]], ": chosen configurations", lines
    )


def gain_tables(comparisons: pd.DataFrame, forms: dict[str, str], title: str) -> list[Table]:
    def lines(cell: Any) -> dict[str, str]:
        form = f"+z{forms[cell.score]}"
        text = _spread(cell.difference, cell.low, cell.high, form) + " (edge)" * cell.at_edge
        found = {f"{cell.method} minus {cell.base}": text}
        if cell.larger_grid > cell.budget:
            equal = cell.equal_budget_difference, cell.equal_budget_low, cell.equal_budget_high
            found[f"  at equal budget ({cell.budget} each)"] = _spread(*equal, form)
        return found

    if comparisons.empty or comparisons["difference"].isna().all():
        return []
    return _by_dataset(comparisons, f": {title} {INTERVAL}", lines)


def pooled_tables(pooled: pd.DataFrame, forms: dict[str, str]) -> list[Table]:
    def lines(row: Any) -> dict[str, str]:
        label = f"{row.method} minus {row.base}" if row.base else row.method
        text = _spread(row.value, row.low, row.high, "+z" * bool(row.base) + forms[row.score])
        return {label: text + f" (edge in {row.at_edge})" * bool(row.at_edge)}

    if pooled.empty:
        return []
    kinds = pooled["base"].map(lambda base: "Mean difference" if base else "Mean score")
    return _by_dataset(pooled.assign(dataset=kinds), f" over the datasets {INTERVAL}", lines)


def tuning_tables(tuning: pd.DataFrame, forms: dict[str, str]) -> list[Table]:
    def lines(row: Any) -> dict[str, str]:
        form = ".1f" if row.correlation.startswith("within") else f"+z{forms[row.score]}"
        return {f"{row.method} ({row.configurations})": _spread(row.value, row.low, row.high, form)}

    if tuning.empty:
        return []
    title = "Good configurations, and each rule minus the oracle"
    frame = tuning.assign(dataset=title, correlation=tuning["measure"])
    return _by_dataset(frame, f": means over all columns {INTERVAL}", lines)


def table_notes(
    cells: pd.DataFrame, trials: pd.DataFrame, labels: list[str], statistic: str, later: int
) -> list[str]:
    rule = cells["selection"].iloc[0]
    spread = (
        "mean ± standard deviation" if statistic == "mean" else "median [25th, 75th percentile]"
    )
    same = f" All scores are of the trials chosen for {cells['score'].iloc[0]}." * (len(labels) > 1)
    how = RULES[rule].text.format(statistic=statistic)
    if cells["configurations"].max() == 1 and rule != "held-out-seeds":
        how = "each cell has one configuration, so nothing is chosen here"
    notes = [
        f"{', '.join(labels)}: {spread} over seeds (n={usual_seeds(cells)}).",
        f"Selection: {rule}; {how}.{same}",
    ]
    if cells["n"].max() == 1 and cells["method"].nunique() > 1:
        notes.append(
            "Nothing is bold, because one seed cannot tell a better method from a lucky one. "
            "Set `seeds` to 3 or more."
        )
    statuses = trials.drop_duplicates("trial_id")["status"]
    if unfinished := (~statuses.isin(["done", "failed"])).sum() + later:
        notes.append(f"PARTIAL: {unfinished:,} of {len(statuses) + later:,} trials are unfinished.")
    if cells["near_repeats"].any():
        notes.append(
            "near repeats: test rows nearly repeat rows that the metric was fitted on, so the score "
            "may be too high. Name the rows that belong together as the dataset's `group`."
        )
    if (cells["at_edge"] != "").any():
        notes.append(
            "edge: the chosen configuration has the lowest or highest value that was tried of a "
            "setting, so a wider grid may do better."
        )
    if cells["failed_in_cell"].any():
        notes.append("Failed trials are counted in their cell, and rank last when choosing.")
    if not cells["applicable"].all():
        notes.append("n/a: not applicable, as this method or dataset lacks what the metric needs.")
    return notes


def label_notes(trials: pd.DataFrame) -> list[str]:
    if "train.labels" not in trials:
        return []
    supervised = trials.dropna(subset="train.labels").groupby("method", sort=False)["train.labels"]
    seen = [
        f"{method} ({', '.join(str(count).removesuffix('.0') for count in counts.unique())} rows)"
        for method, counts in supervised
    ]
    return [f"Saw labels in training: {'; '.join(seen)}."] if seen else []
