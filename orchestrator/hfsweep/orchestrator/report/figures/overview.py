"""The table as a picture."""

import math

import numpy as np
import pandas as pd

from hfsweep.orchestrator.report.cells import Cells
from hfsweep.orchestrator.report.figures.drawing import Drawn, legend, line_style, panels

MOST_PANELS = 12


def overview(cells: Cells, table: pd.DataFrame) -> Drawn | None:
    numbers = table[table["score"] == cells.score].dropna(subset="median")
    datasets, methods = (list(numbers[name].unique()) for name in ("dataset", "method"))
    if len(numbers) < 2 or len(datasets) > MOST_PANELS:
        return None
    across = len(datasets) if len(datasets) <= 3 else math.ceil(len(datasets) ** 0.5)
    width = max(3.4, 0.12 * numbers.groupby("dataset").size().max())
    figure, axes = panels(math.ceil(len(datasets) / across), across, width, 2.6, sharey=True)
    figure.set_figwidth(figure.get_figwidth() + 1.4)
    for panel, (dataset, part) in zip(
        axes.flat, numbers.groupby("dataset", sort=False), strict=False
    ):
        columns = list(part["correlation"].unique())
        for method, rows in part.groupby("method", sort=False):
            index, middle = methods.index(method), rows[cells.statistic]
            x = rows["correlation"].map(columns.index) + 0.75 * ((index + 0.5) / len(methods) - 0.5)
            spread = (middle - rows["sd"], middle + rows["sd"])
            ends = spread if cells.statistic == "mean" else (rows["q25"], rows["q75"])
            style = line_style(index) | {"linestyle": "none"}
            panel.vlines(x, *ends, color=style["color"], linewidth=1)
            panel.plot(x, middle, label=method, **style)
        for boundary in np.arange(1, len(columns)) - 0.5:
            panel.axvline(boundary, color="0.88", linewidth=0.8)
        panel.set_xticks(range(len(columns)), columns, rotation=30 * (len(columns) > 5))
        panel.set(title=dataset, xlabel="trained on", ylabel=cells.results.label(cells.score))
    for panel in axes.flat:
        panel.set_visible(panel.has_data())
    legend(figure, "")
    spread_name = "standard deviation" if cells.statistic == "mean" else "quartiles"
    return Drawn(figure, numbers, f"Each cell's {cells.statistic} and {spread_name} over seeds.")
