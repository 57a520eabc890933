"""The score in the course of training, for sweeps that keep earlier steps."""

import math

from hfsweep.orchestrator.report.figures.drawing import Drawn, legend, line_style, panels
from hfsweep.orchestrator.report.figures.overview import seed_scores
from hfsweep.orchestrator.report.statistics.cells import Cells

MOST_ACROSS = 3


def steps(cells: Cells) -> Drawn | None:
    results, shown = cells.results, seed_scores(cells, cells.score).drop(columns="value")
    found = shown.merge(results.scores, on=["trial_id", "score"])
    first = found.groupby(["correlation", "method"])["evaluation"].transform("first")
    numbers = found[(found["evaluation"] == first) & (found["step"] > 0)]
    if not numbers.duplicated(["correlation", "method", "trial_id"]).any():
        return None
    numbers = numbers.assign(value=numbers["value"] * results.scale(cells.score))
    methods, columns = list(numbers["method"].unique()), numbers.groupby("correlation", sort=False)
    down = math.ceil(len(columns) / MOST_ACROSS)
    figure, axes = panels(down, math.ceil(len(columns) / down), 3, 2.4, sharey=True)
    for panel, (correlation, part) in zip(axes.flat, columns, strict=False):
        for method, rows in part.groupby("method", sort=False):
            style, seeds = (
                line_style(methods.index(method)),
                rows.pivot_table("value", "step", "trial_id"),
            )
            panel.plot(seeds, color=style["color"], linewidth=0.6, alpha=0.35)
            panel.plot(seeds.agg(cells.statistic, axis=1), label=method, **style)
        panel.set(title=correlation if len(columns) > 1 else "", xlabel="step", xlim=(0, None))
        panel.locator_params("x", nbins=4)
    for panel in axes.flat:
        panel.set_visible(panel.has_data())
    for panel in axes[:, 0]:
        panel.set_ylabel(results.label(cells.score))
    legend(figure, "")
    caption = (
        f"The score at each step that was kept. Thin lines are seeds, and thick lines their "
        f"{cells.statistic}. The table shows the last step."
    )
    return Drawn(figure, numbers, caption)
