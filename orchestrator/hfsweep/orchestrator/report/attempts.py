"""What a report says of the searches and races behind its cells."""

from collections import Counter

import pandas as pd

from hfsweep.orchestrator.report.formats import Table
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
            notes.append(f"No configuration in the search of {cell} trained to its end.")
    return notes


def contest_notes(manifest: Manifest) -> list[str]:
    return [
        f"No configuration of {', '.join(contest.cell)} has a score on the tuning seeds."
        for contest in manifest.contests
        if contest.is_over and not contest.winner
    ]


def race_table(manifest: Manifest) -> pd.DataFrame:
    """A row for each configuration in each finished round of tuning."""
    labels = {(arm.cell, arm.recipe): arm.configuration for arm in manifest.arms}
    rows = []
    for contest in manifest.contests:
        for number, ranking in enumerate(contest.rankings):
            is_last = contest.is_over and number == len(contest.rankings) - 1
            kept = {contest.winner} if is_last else {*contest.entrants(number + 1)}
            rows += [
                dict(zip(CELL, contest.cell, strict=True))
                | {"round": number + 1, "seeds": len(contest.rounds[number].seeds), "rank": rank}
                | {"configuration": labels[contest.cell, each.recipe], "score": contest.score}
                | {"mean": each.mean, "failed": each.failed}
                | {
                    "outcome": "dropped"
                    if each.recipe not in kept
                    else "won"
                    if is_last
                    else "went on"
                }
                for rank, each in enumerate(ranking, 1)
            ]
    return pd.DataFrame(rows)


def race_tables(manifest: Manifest, race: pd.DataFrame) -> list[Table]:
    """For each dataset, who dropped out in which round. A grid has one round, and needs no table."""
    if race.empty or all(len(contest.rounds) == 1 for contest in manifest.contests):
        return []
    lines: dict[str, list[list[str]]] = {}
    for (dataset, *cell, number, seeds), entrants in race.groupby(
        [*CELL, "round", "seeds"], sort=False
    ):
        went_on, dropped = (
            entrants.loc[(entrants["outcome"] == "dropped") == is_out, "configuration"].tolist()
            for is_out in (False, True)
        )
        lines.setdefault(dataset, []).append(
            [*cell, str(number), str(seeds), _few(went_on), _few(dropped)]
        )
    header = ["correlation", "method", "round", "seeds", "went on", "dropped out"]
    return [Table(f"{dataset}: the race", header, rows) for dataset, rows in lines.items()]


def _few(configurations: list[str], most: int = 2) -> str:
    hidden = len(configurations) - most
    return "; ".join(configurations[:most]) + f"; {hidden} more" * (hidden > 0)


def also_tried(manifest: Manifest, table: pd.DataFrame) -> list[int]:
    """For each cell, the configurations that its searches tried and left behind."""
    counts: Counter[tuple[str, ...]] = Counter()
    for search in manifest.searches:
        counts[search.cell] += max(0, search.budget - search.finalists)
    return [counts[key] for key in table[CELL].itertuples(index=False, name=None)]
