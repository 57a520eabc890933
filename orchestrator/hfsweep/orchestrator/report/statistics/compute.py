"""What each cell of the table cost."""

import pandas as pd

from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.statistics.results import CELL


def compute(cells: Cells) -> pd.DataFrame:
    """A row for each cell: the means of the trials that it shows, and the sums of all its trials."""
    rows = []
    for key, tried in cells.tried.items():
        shown = tried[tried["trial_id"].isin(cells.shown_trials(key))]
        means = shown.reindex(columns=["trained_parameters", "train.steps", "train_seconds"])
        ended = tried["status"].isin(["trained", "done", "failed"]).sum()
        total = tried["train_seconds"].sum(min_count=1)
        rows.append([*key, *means.astype(float).mean(), ended, total])
    columns = ["trained_parameters", "steps", "train_seconds", "trials", "total_seconds"]
    return pd.DataFrame(rows, columns=[*CELL, *columns])
