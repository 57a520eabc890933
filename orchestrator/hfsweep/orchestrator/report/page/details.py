"""What lies behind a cell: its configuration, its seeds' scores, its loss curves and its best model."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hfsweep.orchestrator.report.figures.illustrate import Illustration
from hfsweep.orchestrator.report.glossary import title_of
from hfsweep.orchestrator.report.page.failures import reasons
from hfsweep.orchestrator.report.statistics.results import CELL, COLLAPSED
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables.formats import Table
from hfsweep.orchestrator.report.tables.layout import cell_id, column_name
from hfsweep.orchestrator.spec.plan import Cell
from hfsweep.orchestrator.store.store import Damaged
from hfsweep.orchestrator.store.trials import Curves

POINTS, MOST_SEEDS, MOST_REASONS = 50, 30, 3


class Curve(NamedTuple):
    name: str
    points: str  # of an SVG polyline, 200 wide and 60 high
    label: str


def cell_details(summary: Summary, figures: Sequence[Illustration]) -> Iterator[dict[str, Any]]:
    sweep, results, cells = summary.sweep, summary.results, summary.cells
    scored_first = summary.table.sort_values("n", key=lambda n: n == 0, kind="stable")
    for row in scored_first.drop_duplicates(CELL).sort_index().itertuples():
        key = Cell(row.dataset, row.correlation, row.method)
        group = cells.groups[key][["trial_id", "seed", "reason", *results.metrics]].set_index(
            "trial_id"
        )
        shown = group.loc[cells.shown_trials(key, row.score)[:MOST_SEEDS]]
        trials = shown.to_dict("index")
        names = [name for name in results.metrics if shown[name].notna().any()]
        seeds = [
            [str(trial["seed"]), trial_id]
            + [
                "-" if math.isnan(trial[name]) else f"{trial[name] * results.scale(name):.4g}"
                for name in names
            ]
            for trial_id, trial in trials.items()
        ]
        remarks = {
            trial["seed"]: trial["reason"] or _flags(results.flags.get(trial_id, frozenset()))
            for trial_id, trial in trials.items()
        }
        details: dict[str, Any] = {
            "id": cell_id(*key),
            "title": f"{row.method} on {column_name(*key[:2])}",
            "choice": _choice(row),
            "remarks": [f"Seed {seed}: {text}" for seed, text in remarks.items() if text],
            "reasons": list(reasons(cells.tried[key], MOST_REASONS)),
            "figures": [figure for figure in figures if key in figure.cells],
            "seeds": Table("", ["seed", "trial", *map(results.label, names)], seeds),
        }
        if isinstance(best := row.best_trial, str):
            settings = sweep.trials[best][0].arm.candidate.parameters
            details["settings"] = "  ".join(
                f"{k}={v}" for k, v in settings.items() if v is not None
            )
            details["best"] = best
            details["python"] = (
                f"from hfsweep.orchestrator import open_sweep\nbest = open_sweep({sweep.name!r}).trial({best!r})"
            )
            with suppress(Damaged):
                details["curves"] = list(_curves(summary.store.trial(best).curves()))
        yield details


def _choice(row: Any) -> str:
    chosen = f"The configuration is {row.configuration}"
    among = f", chosen from {row.configurations}" if row.configurations > 1 else ""
    failed = f"{row.failed_in_cell} failed, and {row.failed} of those are among the seeds below."
    sentences = {
        f"{chosen}{among}.": row.configuration,
        f"It lies at the edge of the grid in {row.at_edge}.": row.at_edge,
        f"Of this method's trials, {failed}": row.failed_in_cell and row.n,
        f"It has no score, as {row.failed_in_cell} of its trials failed.": row.failed and not row.n,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _flags(flags: frozenset[str]) -> str:
    at_chance = sorted(map(title_of, flags - {COLLAPSED}))
    return "; ".join(
        (["collapsed"] if COLLAPSED in flags else [])
        + ([f"at chance in {', '.join(at_chance)}"] if at_chance else [])
    )


def _curves(curves: Curves) -> Iterator[Curve]:
    steps = np.array(curves.pop("step"), float)
    for name, listed in curves.items() if len(steps) else ():
        values = np.array(listed, float)
        if not np.isfinite(values).all():
            continue
        parts = np.array_split(np.arange(len(steps)), min(POINTS, len(steps)))
        x, y = (np.array([each[part].mean() for part in parts]) for each in (steps, values))
        low, high = y.min(), y[len(y) // 10 :].max()  # the first steps' would flatten the rest
        high += (high - low) / 2 or 1
        heights = 58 - 56 * (y - low) / (high - low)
        points = " ".join(
            f"{200 * a / steps[-1]:.0f},{max(b, -99):.0f}" for a, b in zip(x, heights, strict=True)
        )
        yield Curve(name, points, f"{values[0]:.4g} to {values[-1]:.4g} in {steps[-1]:,.0f} steps")
