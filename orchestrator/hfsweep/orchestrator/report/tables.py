"""The cells laid out as in the paper's Table 1: methods down, correlations across."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from hfsweep.orchestrator.report.formats import Table
from hfsweep.orchestrator.report.selection import RULES


def _by_dataset(
    frame: pd.DataFrame, title: str, lines: Callable[[Any], dict[str, str]]
) -> list[Table]:
    """`lines` gives a cell's text for each of the rows that it is part of."""
    tables = []
    for dataset, part in frame.groupby("dataset", sort=False):
        rows: dict[tuple[str, str], dict[str, str]] = {}
        for cell in part.itertuples():
            for label, text in lines(cell).items():
                rows.setdefault((cell.method, label), {})[cell.correlation] = text
        columns, methods = list(part["correlation"].unique()), list(part["method"].unique())
        ordered = sorted(rows.items(), key=lambda row: methods.index(row[0][0]))
        body = [
            [label, *(texts.get(column, "") for column in columns)] for (_, label), texts in ordered
        ]
        tables.append(Table(f"{dataset}{title}", ["method", *columns], body))
    return tables


def _spread(middle: float, low: float, high: float, form: str = ".1f") -> str:
    if pd.isna(middle):
        return "-"
    return f"{middle:{form}}" + ("" if pd.isna(low) else f" [{low:{form}}, {high:{form}}]")


def score_tables(cells: pd.DataFrame) -> list[Table]:
    usual_n, form = int(cells["n"].max()), ".1f" if not cells["median"].abs().max() < 1 else ".3g"

    def lines(cell: Any) -> dict[str, str]:
        remarks = [f"n={cell.n}"] * (0 < cell.n != usual_n)
        remarks += [f"{cell.failed_in_cell} failed"] * bool(cell.failed_in_cell)
        remarks += ["partial"] * bool(cell.unfinished)
        text = _spread(cell.median, cell.q25, cell.q75, form)
        found = {cell.method: f"{text} ({', '.join(remarks)})" if remarks else text}
        if pd.notna(getattr(cell, "published_median", None)):
            found["  published"] = _spread(
                cell.published_median, cell.published_q25, cell.published_q75
            )
        return found

    return _by_dataset(cells, "", lines)


def choice_tables(cells: pd.DataFrame) -> list[Table]:
    def lines(cell: Any) -> dict[str, str]:
        facts = f"1 of {cell.configurations}, n={cell.n}, {cell.failed} failed"
        return {cell.method: f"{cell.configuration} ({facts})".strip()}

    return _by_dataset(cells, ": chosen configurations", lines)


def gain_tables(comparisons: pd.DataFrame) -> list[Table]:
    def lines(cell: Any) -> dict[str, str]:
        gain = _spread(cell.difference, cell.low, cell.high, "+.1f")
        found = {f"{cell.method} minus {cell.base}": gain}
        if cell.larger_grid > cell.budget:
            equal = cell.equal_budget_difference, cell.equal_budget_low, cell.equal_budget_high
            found[f"  at equal budget ({cell.budget} each)"] = _spread(*equal, "+.1f")
        return found

    if comparisons.empty or comparisons["difference"].isna().all():
        return []
    return _by_dataset(comparisons, ": gain from HFS [95% bootstrap interval]", lines)


def table_notes(cells: pd.DataFrame, trials: pd.DataFrame, scale: int) -> list[str]:
    score, rule = cells["score"].iloc[0], cells["selection"].iloc[0]
    notes = [
        f"{score}{' x 100' * (scale == 100)}: median [25th, 75th percentile] over seeds (n={cells['n'].max()}).",
        f"Selection: {rule}; {RULES[rule]}.",
    ]
    statuses = trials.drop_duplicates("trial_id")["status"]
    if unfinished := (~statuses.isin(["done", "failed"])).sum():
        notes.append(f"PARTIAL: {unfinished:,} of {len(statuses):,} trials are unfinished.")
    if cells["failed_in_cell"].any():
        notes.append("Failed trials are counted in their cell, and rank last when choosing.")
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
