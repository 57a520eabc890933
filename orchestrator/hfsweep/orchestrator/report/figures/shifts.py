"""Scores under a shift of distribution (as in Figures 2 and 10) and with few labels (3 and 8)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hfsweep.metrics.pictures import heatmap
from hfsweep.orchestrator.report.figures.drawing import (
    GREY,
    Drawn,
    legend,
    line_style,
    log_ticks,
    panels,
)
from hfsweep.orchestrator.report.glossary import title_of
from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.tables.notes import listed

TRANSFERRED = {"dci_disentanglement": "DCI-D", "dci_informativeness": "DCI-I"}
PROBES = {
    "trees": "trees, all latents",
    "single": "trees, best latent",
    "linear": "L1 linear probe",
}


def shift(cells: Cells) -> Drawn | None:
    scores = cells.results.metrics
    # Of several numbers of labels, the last is taken.
    candidates = [n for n in reversed([*scores]) if n.startswith("downstream_trees_")]
    score = next((n for n in ("dci_informativeness", *candidates, "r2") if n in scores), None)
    if score is None:
        return None
    numbers = _under_shifts(cells, score)
    if numbers.empty or not numbers["shift"].any():
        return None
    # The shift grows with either the scored distribution or the training one.
    fixed, varied = "trained_on", "scored_on"
    if numbers["scored_on"].nunique() == 1:
        fixed, varied = varied, fixed
    parts, methods = numbers.groupby(fixed, sort=False), list(numbers["method"].unique())
    across = min(len(parts), 3)
    figure, axes = panels(math.ceil(len(parts) / across), across, 3.4, 2.9, sharey=True)
    for panel, (name, part) in zip(axes.flat, parts, strict=False):
        for method, line in part.sort_values("shift").groupby("method", sort=False):
            style = line_style(methods.index(method))
            if method in cells.references:
                style |= {"color": GREY, "linestyle": "--"}
            panel.plot(line["shift"], line["value"], label=method, **style)
            panel.vlines(line["shift"], line["lowest"], line["highest"], style["color"], alpha=0.4)
        names = part.groupby(part["shift"].round(2))[varied].unique().map(", ".join)
        top = panel.secondary_xaxis("top")
        top.set_xticks(names.index, names, size=8, rotation=40, ha="left", rotation_mode="anchor")
        panel.set(xlabel=f"shift (total variation), {fixed.replace('_', ' ')} {name}")
        panel.set(ylabel=cells.results.label(score), xlim=(-0.04, 1.04))
    for panel in axes.flat:
        panel.set_visible(panel.has_data())
    legend(figure, "method")
    caption = (
        f"The {cells.statistic} {title_of(score)}, with the range of the seeds, for the table's "
        "configurations. The metric was fitted on the training distribution, and only tested on the "
        "scored one. The shift is the share of the former that must move to give the latter. The "
        f"names on top are the distributions that were {varied.replace('_', ' ')}."
    )
    columns = (cells.sweep.plan.column(*column) for column in cells.columns)
    refitted = {name: None for c in columns for name in c.evaluations if name not in c.shifts}
    if left_out := [name for name in refitted if name not in {*numbers["scored_on"]}]:
        caption += f" Scores on {listed(left_out)} are left out, as the metric was fitted there."
    if "raw" not in cells.references.values():
        caption += " To see the raw input beside the methods, add the method `raw: {encoder: raw}`."
    return Drawn(figure, numbers, caption)


def _under_shifts(cells: Cells, score: str) -> pd.DataFrame:
    plan, rows = cells.sweep.plan, []
    shifts = {key: plan.column(*key[:2]).shifts for key in cells.groups}
    for target in dict.fromkeys(label for each in shifts.values() for label in each):
        on_target = replace(cells, trials=cells.results.on(target, cells.trials))
        for key in (key for key in shifts if target in shifts[key]):
            if (cell := on_target.cell(key, score)).seed_count:
                rows.append(
                    {"method": key.method, "trained_on": key.correlation, "scored_on": target}
                    | {"shift": shifts[key][target], "score": score, "value": float(cell.center())}
                    | {"lowest": np.nanmin(cell.shown()), "highest": np.nanmax(cell.shown())}
                )
    return pd.DataFrame(rows)


def transfer(cells: Cells) -> Drawn | None:
    scores = cells.results.scores
    targets = scores.loc[scores["trial_id"].isin(cells.trials["trial_id"]), "evaluation"].unique()
    if len(targets) < 2 or not TRANSFERRED.keys() <= cells.results.metrics.keys():
        return None
    rows = []
    for target in targets:
        on_target = replace(cells.under(cells.rule), trials=cells.results.on(target, cells.trials))
        for key in on_target.groups:
            cell = on_target.cell(key)
            medians = {
                name: float(cell.center(cell.shown(on_target.scaled(key, name))))
                for name in TRANSFERRED
            }
            rows.append({"method": key[2], "trained_on": key[1], "scored_on": target} | medians)
    numbers, sources = pd.DataFrame(rows), list(cells.trials["correlation"].unique())
    alone = [
        m
        for m in numbers["method"].unique()
        if m not in {*cells.single_bases, *cells.single_bases.values()}
    ]
    columns = [
        each
        for method, base in cells.single_bases.items()
        for each in ((base, None), (method, base))
    ]
    columns = list(dict.fromkeys([*columns, *((method, None) for method in alone)]))
    figure, axes = panels(2, len(columns), 1.3 + 0.36 * len(targets), 1.4 + 0.24 * len(sources))
    for row, (name, short) in zip(axes, TRANSFERRED.items(), strict=True):
        grids = {
            method: part.pivot(index="trained_on", columns="scored_on", values=name)
            .loc[sources, targets]
            .to_numpy()
            for method, part in numbers.groupby("method")
        }
        for panel, (method, base) in zip(row, columns, strict=True):
            if base:
                gain = grids[method] - grids[base]
                reach = np.nan_to_num(abs(gain)).max() or 1
                heatmap(
                    panel,
                    gain,
                    sources,
                    list(targets),
                    "{:+.1f}",
                    cmap="PuOr",
                    vmin=-reach,
                    vmax=reach,
                )
            else:
                heatmap(panel, grids[method], sources, list(targets), "{:.0f}", vmin=0, vmax=100)
            title = f"{short}: gain of {method}" if base else f"{short}: {method}"
            panel.set(title=title, xlabel="scored on", ylabel="trained on")
    return Drawn(
        figure,
        numbers,
        f"The {cells.statistic} score, times 100, of models that were trained under one correlation and "
        f"scored under another. Each square chooses its configuration by the rule {cells.rule}.",
    )


def labels(cells: Cells) -> Drawn | None:
    rows: list[dict[str, Any]] = []
    for key in (key for key in cells.groups if key[2] in cells.single_bases):
        base = key._replace(method=cells.single_bases[key.method])
        for name in (name for name in cells.results.metrics if name.startswith("downstream_")):
            _, probe, count = name.split("_")
            ours, theirs = (float(cells.cell(k, name).center()) for k in (key, base))
            rows.append(
                {"method": key[2], "correlation": key[1], "probe": probe, "labels": int(count)}
                | {
                    "accuracy": ours,
                    "base_accuracy": theirs,
                    "gain_percent": 100 * (ours / (theirs or np.nan) - 1),
                }
            )
    if not rows:
        return None
    numbers = pd.DataFrame(rows)
    figure, axes = panels(
        len(cells.single_bases), numbers["correlation"].nunique(), 2.5, 2.4, sharey=True
    )
    for row, (method, of_method) in zip(axes, numbers.groupby("method", sort=False), strict=True):
        row[0].set_ylabel(f"{method}: relative gain (%)")
        for panel, (correlation, part) in zip(
            row, of_method.groupby("correlation", sort=False), strict=True
        ):
            panel.axhline(0, color="0.6", linewidth=0.8)
            for probe, line in part.groupby("probe", sort=False):
                style = line_style(list(PROBES).index(probe))
                panel.plot(line["labels"], line["gain_percent"], label=PROBES[probe], **style)
            panel.set(title=correlation, xlabel="labels")
            log_ticks(panel, part["labels"])
    legend(figure, "classifier")
    return Drawn(
        figure,
        numbers,
        f"How much each method improves on its base method's {cells.statistic} accuracy on the factors, "
        "against the number of labels that the classifier saw.",
    )
