"""Scores against the methods' settings (Figures 4, 5, 6 and 9) and against each other (4 and 11)."""

import math
from dataclasses import replace

import pandas as pd

from hfsweep.metrics.pictures import heatmap
from hfsweep.orchestrator.report.figures.drawing import Drawn, legend, line_style, log_ticks, panels
from hfsweep.orchestrator.report.glossary import title_of
from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.tuning.rules import RULES

TAUS = ["hfs_soft.tau1", "hfs_soft.tau2"]
MAX_PANELS = 24


def _profile(cells: Cells, trials: pd.DataFrame, by: list[str], scores: list[str]) -> pd.DataFrame:
    """The centre and quartiles over seeds at each value of `by`, with the other settings at their best."""
    scaled = trials.assign(**{name: trials[name] * cells.results.scale(name) for name in scores})
    groups = scaled.dropna(subset=[cells.score]).groupby(
        ["correlation", *by, "recipe"], sort=False
    )[scores]
    parts = [
        groups.agg(_statistic(cells)),
        groups.quantile(0.25).add_suffix("_q25"),
        groups.quantile(0.75).add_suffix("_q75"),
    ]
    ranked = (
        pd.concat(parts, axis=1)
        .reset_index()
        .sort_values(cells.score, ascending=cells.results.sign(cells.score) < 0)
    )
    return ranked.drop_duplicates(["correlation", *by]).drop(columns="recipe").sort_values(by)


def _statistic(cells: Cells) -> str:
    return RULES[cells.rule].statistic(cells.statistic)


def weights(cells: Cells) -> Drawn | None:
    """On the seeds that chose, and only those: a winner has others, which its rivals lack."""
    is_apart = RULES[cells.rule].seeds == "tuning"
    tuned = cells.trials.groupby(CELL)["role"].transform(lambda roles: (roles == "tuning").any())
    choosing = cells.trials[~tuned | (cells.trials["role"] == "tuning")]
    cells = replace(cells, trials=choosing).whole_grids()
    scores = list(dict.fromkeys([cells.score, *({"hfs"} & cells.results.metrics.keys())]))
    settings = [
        name for name in cells.trials.select_dtypes("number") if "." in name and name not in TAUS
    ]
    profiles = [
        _profile(cells, trials, [name], scores)
        .rename(columns={name: "value"})
        .assign(method=method, setting=name)
        for method, trials in cells.trials.groupby("method", sort=False)
        for name in settings
        if trials.dropna(subset=[cells.score])[name].nunique() > 1
    ]
    if not profiles:
        return None
    cut = f" Only the first {MAX_PANELS} settings are shown." * (len(profiles) > MAX_PANELS)
    profiles = profiles[:MAX_PANELS]
    across, correlations = min(len(profiles), 4), list(cells.trials["correlation"].unique())
    figure, axes = panels(math.ceil(len(profiles) / across) * len(scores), across, 2.7, 2.3)
    for index, profile in enumerate(profiles):
        column = axes[index // across * len(scores) :, index % across]
        for panel, name in zip(column, scores, strict=False):
            for correlation, line in profile.groupby("correlation"):
                style = line_style(correlations.index(correlation))
                panel.plot(line["value"], line[name], label=correlation, **style)
                panel.fill_between(
                    line["value"],
                    line[f"{name}_q25"],
                    line[f"{name}_q75"],
                    color=style["color"],
                    alpha=0.15,
                    linewidth=0,
                )
            panel.set(
                title=profile["method"].iloc[0],
                xlabel=profile["setting"].iloc[0],
                ylabel=cells.results.label(name),
            )
            log_ticks(panel, profile["value"])
    for panel in axes.flat:
        panel.set_visible(panel.has_data())
    legend(figure, "trained on")
    seeds = "tuning seeds" if is_apart else "seeds"
    return Drawn(
        figure,
        pd.concat(profiles),
        "The score against each setting that was varied, with the other settings at their best. Lines are "
        f"{_statistic(cells)}s and bands are quartiles, over the {seeds} that all values were trained on."
        + (" The table shows other seeds, so its numbers differ." if is_apart else "")
        + " The race went on with more seeds, so a peak need not be the chosen value."
        * (len(cells.trials) < len(choosing))
        + cut,
    )


def temperatures(cells: Cells) -> Drawn | None:
    if TAUS[0] not in cells.trials:
        return None
    numbers = _profile(cells, cells.whole_grids().trials, TAUS, [cells.score])
    if numbers.empty:
        return None
    others = _profile(cells, cells.trials[cells.trials[TAUS[0]].isna()], ["method"], [cells.score])
    correlations = list(cells.trials["correlation"].unique())
    figure, (axes,) = panels(1, len(correlations), 2.8, 2.6, sharey=True)
    for panel, correlation in zip(axes, correlations, strict=True):
        for index, (tau, line) in enumerate(
            numbers[numbers["correlation"] == correlation].groupby(TAUS[0])
        ):
            panel.plot(
                line[TAUS[1]], line[cells.score], label=f"tau1 = {tau:g}", **line_style(index)
            )
        for index, (_, other) in enumerate(others[others["correlation"] == correlation].iterrows()):
            panel.axhline(
                other[cells.score],
                color="0.25",
                linestyle=("--", ":", "-.")[index % 3],
                label=other["method"],
            )
        panel.set(title=correlation, xlabel="tau2 (softmax)")
        log_ticks(panel, numbers[TAUS[1]])
    axes[0].set_ylabel(cells.results.label(cells.score))
    legend(figure, "")
    return Drawn(
        figure,
        pd.concat([numbers, others]),
        f"The {_statistic(cells)} score of soft HFS against its two temperatures, each at its best gamma. "
        "The horizontal lines are the other methods.",
    )


def metric_correlations(cells: Cells) -> Drawn | None:
    others = [name for name, metric in cells.results.metrics.items() if metric.min_factors]
    if "hfs" not in cells.results.metrics or not others:
        return None
    trials = cells.trials.drop_duplicates(["trial_id", "correlation"]).groupby(
        "correlation", sort=False
    )
    numbers = trials[["hfs", *others]].corr("spearman", min_periods=3).xs("hfs", level=1)[others]
    figure, ((panel,),) = panels(1, 1, 1.8 + 0.5 * len(others), 1.6 + 0.28 * len(numbers))
    heatmap(
        panel,
        numbers.to_numpy(),
        list(numbers.index),
        list(map(title_of, others)),
        "{:+.2f}",
        cmap="PuOr_r",
        vmin=-1,
        vmax=1,
    )
    panel.set(title="Rank correlation with the HFS distance", ylabel="trained on")
    caption = (
        "Spearman's correlation between the HFS distance and each score, over all trials. Below zero, a "
        "more factorised support goes with a better score."
    )
    return Drawn(figure, numbers.reset_index(), caption)
