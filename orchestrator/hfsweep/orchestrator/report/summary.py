"""A sweep's tables and the notes under them."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.report.attempts import also_tried, search_notes
from hfsweep.orchestrator.report.cells import Cells
from hfsweep.orchestrator.report.formats import Table
from hfsweep.orchestrator.report.published import with_published
from hfsweep.orchestrator.report.results import Results, read_results
from hfsweep.orchestrator.report.tables import gain_tables, label_notes, score_tables, table_notes
from hfsweep.orchestrator.spec.manifest import Manifest
from hfsweep.orchestrator.store.store import Store

HEADLINE = "dci_disentanglement"


@dataclass(frozen=True)
class Summary:
    manifest: Manifest
    store: Store
    results: Results
    cells: Cells
    table: pd.DataFrame  # a row for each cell; none while searches have not ended
    gains: pd.DataFrame
    notes: list[str]
    complete: bool  # every trial is done and has all its scores

    @cached_property
    def score_tables(self) -> list[Table]:
        return [] if self.table.empty else score_tables(self.table)

    @property
    def tables(self) -> list[Table]:
        return [*self.score_tables, *gain_tables(self.gains)]


def summarize(manifest: Manifest, store: Store) -> Summary:
    results, unfinished = read_results(manifest, store), search_notes(manifest, store)
    trials = results.trials
    score, problems = _table_score(manifest, list(results.metrics))
    cells = Cells(results, trials, score, manifest.report.selection)
    if not manifest.arms:
        return Summary(
            manifest, store, results, cells, pd.DataFrame(), pd.DataFrame(), unfinished, False
        )
    table = with_published(cells.table(), manifest)
    table["configurations"] += also_tried(manifest, table)
    notes = [
        *table_notes(table, trials, results.scale(score)),
        *label_notes(trials),
        *unfinished,
        *problems,
        *results.notices,
        *manifest.cautions,
    ]
    if note := manifest.report.note.strip():
        notes.append(note)
    all_done = bool(((trials["status"] == "done") & (trials["reason"] == "")).all())
    complete = all_done and not unfinished
    return Summary(manifest, store, results, cells, table, cells.comparisons(), notes, complete)


def _table_score(manifest: Manifest, names: list[str]) -> tuple[str, list[str]]:
    """A plug-in's score names are known only once the work is done, so a wrong one is just noted."""
    if HEADLINE in names or (not names and "dci" in manifest.metrics):
        default = HEADLINE
    else:
        default = names[0] if names else "score"
    wanted = manifest.report.score or default
    try:
        return choose("score", wanted, names or [wanted]), []
    except InputError as error:
        return default, [f"report.score: {error}"]
