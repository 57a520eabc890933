"""From trials to a table: which configuration speaks for a cell."""

from typing import Any

import numpy as np
import pandas as pd

from hfsweep.orchestrator.report.results import CELL

RULES = {
    "oracle": "each cell shows the configuration with the best median, chosen on the test scores"
}


def select(trials: pd.DataFrame, score: str, rule: str) -> pd.DataFrame:
    """A row per cell, with scores times 100."""
    rows = [
        dict(zip(CELL, cell, strict=True)) | _summary(group, score)
        for cell, group in trials.groupby(CELL, sort=False)
    ]
    return pd.DataFrame(rows).assign(score=score, selection=rule)


def _summary(cell: pd.DataFrame, score: str) -> dict[str, Any]:
    failed = cell[score].isna() & cell["status"].isin(["failed", "done"])
    # A failed seed ranks last, so that no configuration wins through its lucky survivors.
    merit = cell[score].mask(failed, -1e300).groupby(cell["recipe"], sort=False).median()
    scored = cell.groupby("recipe", sort=False)[score].count()
    winner = merit[scored > 0].idxmax() if scored.any() else cell["recipe"].iloc[0]
    chosen = cell["recipe"] == winner
    values = 100 * cell.loc[chosen, score].dropna()
    q25, median, q75 = np.percentile(values, [25, 50, 75]) if len(values) else [np.nan] * 3
    return {
        "median": median,
        "q25": q25,
        "q75": q75,
        "n": len(values),
        "failed": int(failed[chosen].sum()),
        "failed_in_cell": int(failed.sum()),
        "unfinished": int((cell[score].isna() & ~failed).sum()),
        "configuration": cell.loc[chosen, "configuration"].iloc[0] if len(values) else "",
        "configurations": cell["recipe"].nunique(),
    }
