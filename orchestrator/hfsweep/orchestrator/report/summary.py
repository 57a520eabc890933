"""A sweep's tables and the notes under them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.report.published import with_published
from hfsweep.orchestrator.report.statistics import pooling
from hfsweep.orchestrator.report.statistics.by_factor import factor_scores, scores_to_show
from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.statistics.compute import compute
from hfsweep.orchestrator.report.statistics.results import CELL, Results, read_results
from hfsweep.orchestrator.report.tables import layout, notes
from hfsweep.orchestrator.report.tables.formats import Table
from hfsweep.orchestrator.report.tables.tuning import (
    contest_notes,
    race_table,
    race_tables,
    search_notes,
)
from hfsweep.orchestrator.spec.settings import HEADLINE
from hfsweep.orchestrator.store.choices import Sweep
from hfsweep.orchestrator.store.store import Store

RACE_NOTE = (
    "Each round ranks its configurations by their mean on tuning seeds, and the best third go on."
)
TUNING_NOTE = (
    "Each method has its number of configurations in brackets. A “within” column counts those that "
    "come that near its best. The others say how much the score changes if that rule chooses, and not the oracle."
)
COMPUTE_NOTE = (
    "Parameters, steps and the time of a trial are those of the configuration that is shown. The last "
    "two columns count tuning too. Parameters include those of a term's own network, such as a "
    "discriminator. Times are wall times of training or fitting, without scoring, compiling and failed "
    "trials, and trials that train together share theirs."
)
LATER_COLUMNS = [
    "mean",
    "sd",
    "applicable",
    "collapsed",
    "at_chance",
    "among_best",
    "at_edge",
    "near_repeats",
    "reference",
]  # of table.csv


class Section(NamedTuple):
    """Some tables, with the numbers behind them. `name` is that of its files."""

    name: str
    heading: str
    numbers: pd.DataFrame
    tables: list[Table]
    note: str  # what the entries are


@dataclass(frozen=True)
class Summary:
    sweep: Sweep
    store: Store
    results: Results
    cells: Cells
    scores: list[str]  # of the table
    table: pd.DataFrame  # a row for each cell and score; none while searches have not ended
    setup: list[str]  # how the comparison was made, and whether it is finished
    warnings: list[str]  # for the author, and so not in a paper's caption
    complete: bool  # every trial is done and has all its scores

    @cached_property
    def notes(self) -> list[str]:
        """All that stands under the results."""
        return self.notes_under(self.sections[0]) if self.sections else self.setup

    def notes_under(self, section: Section) -> list[str]:
        return [section.note, *self.setup, *notes.mark_notes(self.table), *self.warnings]

    @cached_property
    def gains(self) -> pd.DataFrame:
        return pd.concat(map(self.cells.comparisons, self.scores), ignore_index=True)

    @cached_property
    def sections(self) -> list[Section]:
        if self.table.empty:
            return []
        cells, race = self.cells, race_table(self.sweep)
        scored = layout.score_tables(self.table, cells.statistic, cells.references)
        note = f"{notes.statistic_note(cells, self.table)} {self._units}"
        found = [
            Section("table", "Results", self.table, scored, note),
            self._gains(),
            self._factors(),
            *self._over_columns(),
            self._compute(),
            Section("race", "Race", race, race_tables(race), RACE_NOTE),
        ]
        return [section for section in found if section.tables]

    def _gains(self) -> Section:
        cells, report, forms = self.cells, self.sweep.plan.report, layout.number_forms(self.table)
        title = "difference from the baseline" if report.baseline else "gain from HFS"
        has_folds = all(data.folds for data in self.sweep.plan.datasets.values())
        between = "means over folds" if has_folds else f"{cells.statistic}s over seeds"
        note = f"Each entry is a difference between {between}. {self._units}"
        if len(report.baseline) > 1:
            note += f" The best baseline is each column's best of {notes.listed([*report.baseline], 99)}."
        note = " ".join([note, *notes.baseline_notes(cells, self.scores)])
        tables = layout.gain_tables(self.gains, forms, title, cells.references)
        return Section("gains", title[0].upper() + title[1:], self.gains, tables, note)

    def _factors(self) -> Section:
        cells, numbers = self.cells, factor_scores(self.cells)
        scores = scores_to_show(cells, self.scores, set(numbers["score"]))
        shown = pd.DataFrame({"score": scores}, dtype=object).merge(
            numbers.astype({"score": object})
        )
        tables = layout.factor_tables(shown, cells.statistic, cells.references)
        note = f"Each entry is the {cells.statistic} over seeds. {notes.units(cells, scores)}"
        return Section("by-factor", "Each factor", numbers, tables, note)

    def _compute(self) -> Section:
        numbers, note = compute(self.cells), COMPUTE_NOTE
        setups = self.results.setups.values()
        if devices := sorted({setup.rpartition(", ")[2] for setup in setups}):
            note += f" They were taken on the {notes.listed(devices).replace('cpu', 'CPU')}."
        if self.sweep.plan.searches:
            note += " Of a search, only the finalists count."
        tables = layout.compute_tables(numbers, self.cells.references)
        return Section("compute", "Compute", numbers, tables, note)

    def _over_columns(self) -> Iterator[Section]:
        cells, report, forms = self.cells, self.sweep.plan.report, layout.number_forms(self.table)
        if report.pooled:
            pooled = pd.concat([pooling.pooled_scores(cells, score) for score in self.scores])
            tables = layout.pooled_tables(pooled, forms, cells.references)
            note = f"Each entry averages the columns' {cells.statistic}s over seeds. {self._units}"
            yield Section("pooled", "Means over datasets", pooled, tables, note)
        if report.rules or report.tolerance:
            tuning = pooling.tuning(cells, report.rules, report.tolerance)
            note = f"{TUNING_NOTE} {notes.units(cells, [cells.score])}"
            yield Section("tuning", "Tuning", tuning, layout.tuning_tables(tuning, forms), note)

    @property
    def _units(self) -> str:
        return notes.units(self.cells, self.scores)

    @property
    def tables(self) -> list[Table]:
        """Those that the terminal shows. The others are too long for it."""
        long = "race", "by-factor", "compute"
        return [t for s in self.sections if s.name not in long for t in s.tables]


def summarize(sweep: Sweep, store: Store) -> Summary:
    results, unfinished = read_results(sweep, store), search_notes(sweep, store)
    trials, report = results.trials, sweep.plan.report
    scores, problems = _table_scores(sweep, list(results.metrics))
    cells = Cells(sweep, results, trials, scores[0])
    if not sweep.arms:
        empty = pd.DataFrame()
        return Summary(sweep, store, results, cells, scores, empty, unfinished, [], False)
    table = _table(sweep, cells, scores)
    unfinished += [*contest_notes(sweep), *notes.progress_notes(trials, sweep.later)]
    setup = [*notes.setup_notes(sweep, cells, table), *unfinished]
    if note := report.note.strip():
        setup.append(note)
    warnings = [*problems, *results.notices, *sweep.plan.cautions]
    all_done = bool(((trials["status"] == "done") & (trials["reason"] == "")).all())
    complete = all_done and not unfinished
    return Summary(sweep, store, results, cells, scores, table, setup, warnings, complete)


def _table(sweep: Sweep, cells: Cells, scores: list[str]) -> pd.DataFrame:
    metrics = cells.results.metrics
    table = with_published(pd.concat(map(cells.table, scores), ignore_index=True), sweep)
    table["near_repeats"] = [
        sweep.plan.datasets[dataset].near_repeats and score in metrics and metrics[score].needs_test
        for dataset, score in zip(table["dataset"], table["score"], strict=True)
    ]
    table["reference"] = table["method"].isin(list(cells.references))
    # A cell has one best model, in every file and in MLflow: that of the first score that it has.
    table["best_trial"] = table.groupby(CELL)["best_trial"].transform("first")
    return table[[*table.columns.drop(LATER_COLUMNS), *LATER_COLUMNS]]


def _table_scores(sweep: Sweep, names: list[str]) -> tuple[list[str], list[str]]:
    """A plug-in's score names are known only once the work is done, so a wrong one is just noted."""
    if HEADLINE in names or (not names and "dci" in sweep.plan.metrics):
        default = HEADLINE
    else:
        default = names[0] if names else "score"
    scores, problems = [], []
    for wanted in sweep.plan.report.scores:
        try:
            scores.append(choose("score", wanted, names or [wanted]))
        except InputError as error:
            problems.append(f"report.score: {error}")
    if not scores and default == "reconstruction_error" and "variance_explained" in names:
        scores = [default, "variance_explained"]  # which gives the error a scale
    return list(dict.fromkeys(scores)) or [default], problems
