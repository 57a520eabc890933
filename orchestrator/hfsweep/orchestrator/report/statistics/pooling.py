"""Questions about all columns together: mean scores and differences, and how hard a method is to tune.

Each figure is a mean over columns. Equal seeds share their first weights and their noise, so the
columns are not independent, and a resample takes the same seeds from all of them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hfsweep.core.types import Array
from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.statistics.samples import Bootstrap, Sample, best_of, interval
from hfsweep.orchestrator.spec.plan import Cell
from hfsweep.orchestrator.tuning.rules import RULES, mean, median

EVERY = "all"
Statistic = Callable[..., Array]  # of one column's cells, or of their resamples


def _pooled(
    parts: dict[Cell, list[Sample]], statistic: Statistic, on_grids: bool = False
) -> dict[str, Any]:
    """Nothing if a column lacks it, as means over different columns could not be compared."""
    if not on_grids:
        parts = {key: [cell.in_units() for cell in cells] for key, cells in parts.items()}
    values = [float(statistic(*cells)) for cells in parts.values()]
    if np.isnan(values).any():
        return {"value": np.nan, "low": np.nan, "high": np.nan, "columns": len(values)}
    bootstrap = Bootstrap()
    resamples = [statistic(*map(bootstrap.of, cells)) for cells in parts.values()]
    every = [cell for cells in parts.values() for cell in cells]
    # Repeated seeds flatter whatever is chosen as best, so the resamples are centred on the estimate.
    means = np.mean(resamples, axis=0)
    low, high = interval(float(np.mean(values)), means - median(means) + np.mean(values), every)
    return {"value": np.mean(values), "low": low, "high": high, "columns": len(values)}


def _by_method(cells: Cells) -> dict[str, list[Cell]]:
    methods: dict[str, list[Cell]] = {}
    for key in cells.groups:
        methods.setdefault(key[2], []).append(key)
    return methods


def pooled_scores(cells: Cells, score: str) -> pd.DataFrame:
    """Over the datasets for each correlation, and over all columns."""
    sign, rows = cells.results.sign(score), []

    def gain(own: Sample, *bases: Sample) -> Array:
        return np.asarray(own.center() - best_of([base.center() for base in bases], sign))

    for method, keys in _by_method(cells).items():
        sets = {
            name: [key for key in keys if key[1] == name]
            for name in dict.fromkeys(k[1] for k in keys)
        }
        for name, chosen in (sets | ({EVERY: keys} if len(sets) > 1 else {})).items():
            about = {"method": method, "correlation": name, "score": score}
            own = {key: [cells.cell(key, score)] for key in chosen}
            edges = {"at_edge": sum(bool(cells.at_edge(key)) for key in chosen)}
            edges["failed"] = sum(cells.failed_shown(key, score) for key in chosen)
            rows.append(about | {"base": ""} | _pooled(own, Sample.center) | edges)
            if all(map(cells.base_keys, chosen)):
                both = {
                    key: [cells.cell(k, score) for k in (key, *cells.base_keys(key))]
                    for key in chosen
                }
                rows.append(
                    about | {"base": cells.base_label(method)} | _pooled(both, gain) | edges
                )
    return pd.DataFrame(rows)


def tuning(cells: Cells, rules: Sequence[str], tolerance: float | None) -> pd.DataFrame:
    """For each method with a grid: how many configurations are good, and what each rule loses."""
    cells = cells.whole_grids()
    oracle, sign, rows = cells.under("oracle"), cells.results.sign(cells.score), []

    def good(cell: Sample) -> Array:
        shortfall = sign * (cell.center()[..., None] - cell.center(cell.values))
        return np.where(np.isnan(cell.center()), np.nan, (shortfall <= (tolerance or 0)).sum(-1))

    def at_random(cell: Sample) -> Array:
        return np.asarray(mean(cell.center(cell.values)) - cell.center())

    def by_rule(cell: Sample, best: Sample) -> Array:
        return np.asarray(cell.center() - best.center())

    by_rules = {rule: cells.under(rule) for rule in rules}
    for method, keys in _by_method(cells).items():
        best = {key: [oracle.cell(key)] for key in keys}
        size = max(len(cell.values) for (cell,) in best.values())
        found = (
            {f"within {tolerance:g} of the best": _pooled(best, good, on_grids=True)}
            if tolerance
            else {}
        )
        for rule, chooser in by_rules.items():
            if all(cells.applies(key, RULES[rule].criterion or cells.score) for key in keys):
                found[rule] = _pooled(
                    {key: [chooser.cell(key), *best[key]] for key in keys}, by_rule, on_grids=True
                )
        found |= {"at random": _pooled(best, at_random, on_grids=True)} if rules else {}
        about = {"method": method, "configurations": size, "score": cells.score}
        rows += [about | {"measure": name} | each for name, each in found.items() if size > 1]
    return pd.DataFrame(rows)
