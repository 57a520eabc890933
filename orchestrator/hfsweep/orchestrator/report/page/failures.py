"""Why trials failed."""

from collections.abc import Iterator

import pandas as pd

from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.tables.formats import Table
from hfsweep.orchestrator.report.tables.notes import listed

MOST_LISTED = 2000  # trials; a browser is slow with more


def reasons(trials: pd.DataFrame, most: int) -> Iterator[tuple[str, str]]:
    """The commonest reasons, each with whom it stopped. Those that differ only in their numbers,
    such as a step, count as one."""
    failed = trials.loc[trials["reason"] != "", ["trial_id", "method", "reason"]]
    kinds = failed["reason"].str.replace(r"\d[\d,]*", "", regex=True)
    for kind in kinds.value_counts().index[:most]:
        own = failed[kinds == kind]
        count, methods = own["trial_id"].nunique(), listed(own["method"].unique().tolist())
        example = ", for example" if own["reason"].nunique() > 1 else ""
        yield f"{count:,} trial{'s' * (count > 1)} of {methods}{example}", own["reason"].iloc[0]


def failure_table(trials: pd.DataFrame) -> Table:
    failed = trials[trials["reason"] != ""]
    columns = ["trial_id", *CELL, "configuration", "seed", "reason"]
    rows = failed[columns].head(MOST_LISTED).astype(str).to_numpy().tolist()
    is_cut = len(failed) > MOST_LISTED
    which = f"The first {MOST_LISTED:,} of {len(failed):,} failures" if is_cut else "Every failure"
    return Table(which, columns, rows)
