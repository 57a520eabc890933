"""What a report says of the searches behind its cells."""

from collections import Counter

import pandas as pd

from hfsweep.orchestrator.report.results import CELL
from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.store.store import Store


def search_table(manifest: Manifest, store: Store) -> pd.DataFrame:
    return pd.DataFrame(
        dict(zip(CELL, search.cell, strict=True))
        | {"number": attempt.number, "state": attempt.state, "score": attempt.last_score}
        | {"step": attempt.step}
        | attempt.settings
        for search in manifest.searches
        for attempt in store.search(search.id).attempts(search.budget)
    )


def search_notes(manifest: Manifest, store: Store) -> list[str]:
    """One for each search that has given the table nothing."""
    notes = []
    for search in manifest.searches:
        record, cell = store.search(search.id), ", ".join(search.cell)
        if left := record.left(search.budget):
            notes.append(f"PARTIAL: the search of {cell} has {left} configurations to go.")
        elif all(attempt.state != "complete" for attempt in record.attempts(search.budget)):
            notes.append(f"No configuration in the search of {cell} came through.")
    return notes


def also_tried(manifest: Manifest, table: pd.DataFrame) -> list[int]:
    """For each cell, the configurations that its searches tried and left behind."""
    counts: Counter[tuple[str, ...]] = Counter()
    for search in manifest.searches:
        counts[search.cell] += max(0, search.budget - search.finalists)
    return [counts[key] for key in table[CELL].itertuples(index=False, name=None)]
