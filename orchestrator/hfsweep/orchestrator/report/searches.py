"""What a report says of the searches behind its cells."""

from collections import Counter

import pandas as pd

from hfsweep.orchestrator.report.results import CELL
from hfsweep.orchestrator.search.study import attempts_left, read_attempts
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Store


def search_table(sweep: Sweep, store: Store) -> pd.DataFrame:
    return pd.DataFrame(
        dict(zip(CELL, search.cell, strict=True))
        | {"number": attempt.number, "state": attempt.state, "score": attempt.last_score}
        | {"step": max(map(int, attempt.scores), default=0)}
        | attempt.settings
        for search in sweep.searches
        for attempt in read_attempts(store, search)
    )


def search_notes(sweep: Sweep, store: Store) -> list[str]:
    """One for each search that has given the table nothing."""
    notes = []
    for search in sweep.searches:
        if left := attempts_left(store, search):
            notes.append(
                f"PARTIAL: the search of {', '.join(search.cell)} has {left} configurations to go."
            )
        elif all(attempt.state != "complete" for attempt in read_attempts(store, search)):
            notes.append(
                f"No configuration in the search of {', '.join(search.cell)} came through."
            )
    return notes


def also_tried(sweep: Sweep, table: pd.DataFrame) -> list[int]:
    """For each cell, the configurations that its searches tried and left behind."""
    counts: Counter[tuple[str, ...]] = Counter()
    for search in sweep.searches:
        counts[search.cell] += max(0, search.settings.budget - search.settings.finalists)
    return [counts[key] for key in table[CELL].itertuples(index=False, name=None)]
