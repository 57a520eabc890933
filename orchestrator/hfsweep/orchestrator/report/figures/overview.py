"""The table as a picture, with each seed as a dot."""

import math

import numpy as np
import pandas as pd

from hfsweep.orchestrator.report.figures.drawing import COLOURS, GREY, Drawn, panels
from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.tables.layout import column_name
from hfsweep.orchestrator.spec.plan import Cell

MOST_PANELS, MOST_ACROSS = 24, 4


def seed_scores(cells: Cells, score: str) -> pd.DataFrame:
    """A row for each seed that the table's entries are made of."""
    rows = []
    for key in cells.groups:
        cell = cells.cell(key, score)
        values = cell.shown()[cell.winners >= 0]
        trials = zip(cells.shown_trials(key, score), values, strict=True)
        rows += [(*key, trial_id, score, value) for trial_id, value in trials]
    return pd.DataFrame(rows, columns=[*CELL, "trial_id", "score", "value"]).dropna(subset="value")


def overview(cells: Cells, score: str) -> Drawn | None:
    numbers = seed_scores(cells, score)
    columns = numbers.groupby(["dataset", "correlation"], sort=False)
    if len(numbers) < 2 or len(columns) > MOST_PANELS:
        return None
    methods = sorted(numbers["method"].unique(), key=cells.references.__contains__)
    down = math.ceil(len(columns) / MOST_ACROSS)
    height = 0.6 + 0.24 * len(methods)
    figure, axes = panels(down, math.ceil(len(columns) / down), 2.7, height, sharey=True)
    for panel, (column, part) in zip(axes.flat, columns, strict=False):
        for method, values in part.groupby("method")["value"]:
            line, count = methods.index(method), len(values)
            colour = GREY if method in cells.references else COLOURS[0]
            heights = line + 0.5 * (
                (np.arange(count) + 0.5) / count - 0.5
            )  # equal seeds stay apart
            panel.plot(values, heights, "o", color=colour, alpha=0.7, markersize=4.5, mew=0)
            if count > 1:
                middle = cells.cell(Cell(column[0], column[1], method), score).center()
                panel.vlines(middle, line - 0.38, line + 0.38, "black", lw=1.2)
        panel.set_yticks(range(len(methods)), methods)
        panel.set(title=column_name(*column), xlabel=cells.results.label(score))
        panel.set_ylim(len(methods) - 0.4, -0.6)
        panel.grid(axis="y", color="0.92")
        panel.set_axisbelow(True)
    for panel in axes.flat:
        panel.set_visible(panel.has_data())
    caption = f"Each dot is one seed, and the black bar is the table's {cells.statistic}."
    if cells.references:
        caption += " Reference rows are grey."
    return Drawn(
        figure,
        numbers,
        caption + (" Each panel has its own scale." if len(columns) > 1 else ""),
    )
