"""The cells laid out as in the paper's Table 1: methods down, correlations across."""

from typing import Any

import pandas as pd

from hfsweep.orchestrator.report.formats import Table
from hfsweep.orchestrator.report.selection import RULES


def score_tables(cells: pd.DataFrame) -> list[Table]:
    tables = []
    for dataset, part in cells.groupby("dataset", sort=False):
        columns = list(part["correlation"].unique())
        text = {
            (cell.method, cell.correlation): _cell(cell, int(part["n"].max()))
            for cell in part.itertuples()
        }
        rows = [[method, *(text[method, c] for c in columns)] for method in part["method"].unique()]
        tables.append(Table(dataset, ["method", *columns], rows))
    return tables


def _cell(cell: Any, usual_n: int) -> str:
    text = f"{cell.median:.1f} [{cell.q25:.1f}, {cell.q75:.1f}]" if cell.n else "-"
    remarks = [f"n={cell.n}"] * (0 < cell.n != usual_n)
    remarks += [f"{cell.failed_in_cell} failed"] * bool(cell.failed_in_cell)
    remarks += ["partial"] * bool(cell.unfinished)
    return f"{text} ({', '.join(remarks)})" if remarks else text


def table_notes(cells: pd.DataFrame, trials: pd.DataFrame) -> list[str]:
    score, rule = cells["score"].iloc[0], cells["selection"].iloc[0]
    notes = [
        f"{score} x 100: median [25th, 75th percentile] over seeds (n={cells['n'].max()}).",
        f"Selection: {rule}; {RULES[rule]}.",
    ]
    statuses = trials.drop_duplicates("trial_id")["status"]
    if unfinished := (~statuses.isin(["done", "failed"])).sum():
        notes.append(f"PARTIAL: {unfinished:,} of {len(statuses):,} trials are unfinished.")
    if cells["failed_in_cell"].any():
        notes.append("Failed trials are counted in their cell, and rank last when choosing.")
    return notes
