"""A sweep's tables and the notes under them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.report import pooling
from hfsweep.orchestrator.report import tables as laid_out
from hfsweep.orchestrator.report.attempts import (
    also_tried,
    contest_notes,
    race_table,
    race_tables,
    search_notes,
)
from hfsweep.orchestrator.report.cells import Cells
from hfsweep.orchestrator.report.formats import Table
from hfsweep.orchestrator.report.published import with_published
from hfsweep.orchestrator.report.results import CELL, Results, read_results
from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.spec.sections import HEADLINE
from hfsweep.orchestrator.store.store import Store

RACE_NOTE = "Each round ranks its configurations by their mean on its tuning seeds, and the best third go on."
LATER_COLUMNS = [
    "mean",
    "sd",
    "applicable",
    "collapsed",
    "at_chance",
    "among_best",
    "at_edge",
    "near_repeats",
]  # of table.csv


class Section(NamedTuple):
    """Some tables, with the numbers behind them. `name` is that of its files."""

    name: str
    heading: str
    numbers: pd.DataFrame
    tables: list[Table]
    notes: list[str]


@dataclass(frozen=True)
class Summary:
    manifest: Manifest
    store: Store
    results: Results
    cells: Cells
    scores: list[str]  # of the table
    table: pd.DataFrame  # a row for each cell and score; none while searches have not ended
    notes: list[str]
    complete: bool  # every trial is done and has all its scores

    @cached_property
    def gains(self) -> pd.DataFrame:
        return pd.concat(map(self.cells.comparisons, self.scores), ignore_index=True)

    @cached_property
    def sections(self) -> list[Section]:
        if self.table.empty:
            return []
        cells, report, forms = self.cells, self.manifest.report, laid_out.number_forms(self.table)
        scored = laid_out.score_tables(self.table, cells.statistic)
        title = "difference from the baseline" if report.baseline else "gain from HFS"
        best = f" The best baseline is each column's best of {', '.join(report.baseline)}."
        units = ", ".join(map(self.results.label, self.scores))
        of_gains = [
            f"{units}: differences of {cells.statistic}s." + best * (len(report.baseline) > 1),
            *self.notes[1:],
        ]
        of_gains[0] += " With five seeds or fewer, the intervals are too narrow." * bool(
            report.intervals == "percentile" and laid_out.usual_seeds(self.table) <= 5
        )
        gains = laid_out.gain_tables(self.gains, forms, title)
        found = [
            Section("table", "Results", self.table, scored, self.notes),
            Section("gains", title[0].upper() + title[1:], self.gains, gains, of_gains),
        ]
        of_means = [
            f"{units}: means over columns of the {cells.statistic}s over seeds.",
            *self.notes[2:],
        ]
        if report.pooled:
            pooled = pd.concat([pooling.pooled_scores(cells, score) for score in self.scores])
            found.append(
                Section("pooled", "Pooled", pooled, laid_out.pooled_tables(pooled, forms), of_means)
            )
        if report.rules or report.tolerance:
            tuning = pooling.tuning(cells, report.rules, report.tolerance)
            found.append(
                Section("tuning", "Tuning", tuning, laid_out.tuning_tables(tuning, forms), of_means)
            )
        race = race_table(self.manifest)
        found.append(Section("race", "Race", race, race_tables(self.manifest, race), [RACE_NOTE]))
        return [section for section in found if section.tables]

    @property
    def tables(self) -> list[Table]:
        """Those that the terminal shows. A race's rounds are too long for it."""
        return [t for section in self.sections if section.name != "race" for t in section.tables]


def summarize(manifest: Manifest, store: Store) -> Summary:
    results, unfinished = read_results(manifest, store), search_notes(manifest, store)
    trials, report = results.trials, manifest.report
    scores, problems = _table_scores(manifest, list(results.metrics))
    statistic = report.statistic.partition("-")[0]
    edges = {(arm.cell, arm.configuration): arm.edges for arm in manifest.arms}
    cells = Cells(
        results,
        trials,
        scores[0],
        report.selection,
        statistic,
        report.baseline,
        report.intervals,
        edges,
    )
    if not manifest.arms:
        return Summary(manifest, store, results, cells, scores, pd.DataFrame(), unfinished, False)
    table = with_published(pd.concat(map(cells.table, scores), ignore_index=True), manifest)
    table["near_repeats"] = [
        manifest.datasets[dataset].near_repeats
        and score in results.metrics
        and results.metrics[score].needs_test
        for dataset, score in zip(table["dataset"], table["score"], strict=True)
    ]
    table = table[[*table.columns.drop(LATER_COLUMNS), *LATER_COLUMNS]]
    table["configurations"] += also_tried(manifest, table)
    later = {contest.cell: len(contest.later()) for contest in manifest.contests}
    table["unfinished"] += [later.get(key, 0) for key in table[CELL].itertuples(False, None)]
    unfinished += contest_notes(manifest)
    notes = [
        *laid_out.table_notes(
            table, trials, list(map(results.label, scores)), statistic, sum(later.values())
        ),
        *_evaluation_notes(manifest),
        *laid_out.label_notes(trials),
        *unfinished,
        *problems,
        *results.notices,
        *manifest.cautions,
    ]
    if note := report.note.strip():
        notes.append(note)
    all_done = bool(((trials["status"] == "done") & (trials["reason"] == "")).all())
    return Summary(
        manifest,
        store,
        results,
        cells,
        scores,
        table,
        notes,
        all_done and not unfinished and not any(later.values()),
    )


def _evaluation_notes(manifest: Manifest) -> list[str]:
    shown = dict.fromkeys(next(iter(column.evaluations)) for column in manifest.columns)
    if list(shown) == ["none"]:
        return []
    return [f"The columns say what training drew; the scores are on {' or '.join(shown)}."]


def _table_scores(manifest: Manifest, names: list[str]) -> tuple[list[str], list[str]]:
    """A plug-in's score names are known only once the work is done, so a wrong one is just noted."""
    if HEADLINE in names or (not names and "dci" in manifest.metrics):
        default = HEADLINE
    else:
        default = names[0] if names else "score"
    scores, problems = [], []
    for wanted in manifest.report.scores:
        try:
            scores.append(choose("score", wanted, names or [wanted]))
        except InputError as error:
            problems.append(f"report.score: {error}")
    return list(dict.fromkeys(scores)) or [default], problems
