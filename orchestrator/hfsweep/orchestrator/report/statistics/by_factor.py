"""Each factor's own score, which the mean over factors hides."""

from collections import defaultdict

import numpy as np
import pandas as pd

from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.statistics.results import CELL


def factor_scores(cells: Cells) -> pd.DataFrame:
    """A row for each cell, score and factor, over the seeds that the table shows."""
    results, rows = cells.results, []
    for key in cells.groups:
        seeds: dict[tuple[str, str], list[float]] = defaultdict(list)
        for trial_id in cells.shown_trials(key):
            for score, values in results.by_factor.get(trial_id, {}).items():
                for factor, value in values.items():
                    seeds[score, factor].append(value * results.scale(score))
        for place, found in seeds.items():
            # Each failed seed counts as the worst.
            found += [min(0, *found)] * cells.failed_shown(key, place[0])
            spread = np.std(found, ddof=1) if len(found) > 1 else np.nan
            quartiles = np.percentile(found, [50, 25, 75])
            rows.append([*key, *place, len(found), *quartiles, np.mean(found), spread])
    columns = [*CELL, "score", "factor", "n", "median", "q25", "q75", "mean", "sd"]
    return pd.DataFrame(rows, columns=columns)


def scores_to_show(cells: Cells, scores: list[str], available: set[str]) -> list[str]:
    """The table's own scores. DCI-D belongs to no factor, so its metric's other scores stand in."""
    metrics, shown = cells.results.metrics, []
    for score in scores:
        siblings = [name for name in metrics if metrics[name] is metrics.get(score)]
        shown += [score] if score in available else [name for name in siblings if name in available]
    return list(dict.fromkeys(shown))
