"""What a report says of the searches and races behind its cells."""

import pandas as pd

from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.tables.formats import Table
from hfsweep.orchestrator.store.choices import Choice, Sweep
from hfsweep.orchestrator.store.store import Store


def search_table(sweep: Sweep, store: Store) -> pd.DataFrame:
    return pd.DataFrame(
        cell._asdict()
        | {"number": attempt.number, "state": attempt.state, "score": attempt.last_score}
        | {"step": attempt.step}
        | attempt.settings
        for cell, search in sweep.plan.searches
        for attempt in store.search(search.id).attempts(search.budget)
    )


def search_notes(sweep: Sweep, store: Store) -> list[str]:
    """One for each search that has given the table nothing."""
    notes = []
    for labels, search in sweep.plan.searches:
        record, cell = store.search(search.id), ", ".join(labels)
        if left := record.left(search.budget):
            notes.append(f"PARTIAL: the search of {cell} has {left} configurations to go.")
        elif all(attempt.state != "complete" for attempt in record.attempts(search.budget)):
            notes.append(f"No configuration in the search of {cell} trained to its end.")
    return notes


def contest_notes(sweep: Sweep) -> list[str]:
    return [
        f"No configuration of {', '.join(choice.cell)} has a score on the tuning seeds."
        for choice in _on_tuning_seeds(sweep)
        if choice.is_final and not choice.winners
    ]


def _on_tuning_seeds(sweep: Sweep) -> list[Choice]:
    return [c for c in sweep.choices if c.rounds and c.grounds[-1].seeds == "tuning"]


def race_table(sweep: Sweep) -> pd.DataFrame:
    """A row for each configuration in each finished round of tuning."""
    labels = {(arm.cell, arm.candidate.recipe): arm.candidate.label for arm in sweep.arms}
    rows = []
    for choice in _on_tuning_seeds(sweep):
        for number, result in enumerate(choice.rounds, 1):
            kept = "won" if choice.is_final and number == len(choice.rounds) else "went on"
            rows += [
                choice.cell._asdict()
                | {"round": number, "seeds": len(result.seeds), "rank": rank}
                | {"configuration": labels[choice.cell, each.recipe]}
                | {"score": choice.grounds[-1].score, "mean": each.value, "failed": each.failed}
                | {"outcome": kept if rank <= result.go_on else "dropped"}
                for rank, each in enumerate(result.standings, 1)
            ]
    return pd.DataFrame(rows)


def race_tables(race: pd.DataFrame) -> list[Table]:
    """For each dataset, who dropped out in which round. A grid has one round, and needs no table."""
    if race.empty or "went on" not in {*race["outcome"]}:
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
    return "; ".join(configurations[:most]) + (f"; {hidden} more" if hidden > 0 else "")
