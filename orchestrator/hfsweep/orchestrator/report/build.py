"""A sweep's report, as files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from hfsweep.datasets.component import digest
from hfsweep.datasets.errors import InputError, choose
from hfsweep.orchestrator.report import formats
from hfsweep.orchestrator.report.cells import Cells, Key
from hfsweep.orchestrator.report.formats import Table
from hfsweep.orchestrator.report.illustrate import illustrate
from hfsweep.orchestrator.report.page import render_page
from hfsweep.orchestrator.report.published import with_published
from hfsweep.orchestrator.report.results import read_results
from hfsweep.orchestrator.report.searches import also_tried, search_notes, search_table
from hfsweep.orchestrator.report.tables import choice_tables, gain_tables, score_tables, table_notes
from hfsweep.orchestrator.report.winners import Winner
from hfsweep.orchestrator.spec.document import to_yaml
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Folder, Store

HEADLINE = "dci_disentanglement"


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    notes: list[str]
    files: dict[str, bytes]
    winners: dict[Key, Winner]
    complete: bool  # every trial is done and has all its scores

    @property
    def markdown(self) -> str:
        return self.files["table.md"].decode()

    @property
    def content(self) -> str:
        return digest({name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()})

    def save(self, sweep_folder: Folder) -> None:
        folder = Folder(sweep_folder.files, f"{sweep_folder.path}/report")
        for name, content in self.files.items():
            folder.write(name, content)
        folder.remove(*folder.names() - self.files.keys())

    def save_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def build_report(sweep: Sweep, store: Store, figures: bool = True) -> Report:
    attempts, notes = search_table(sweep, store), search_notes(sweep, store)
    files = {"search.csv": formats.csv(attempts)} if sweep.searches else {}
    if not sweep.arms:
        return Report(
            [], notes, files | {"table.md": formats.markdown([], notes).encode()}, {}, False
        )
    results = read_results(sweep, store)
    trials, searched = results.trials, not notes
    score, problems = _table_score(sweep, list(results.metrics))
    cells = Cells(results, trials, score, sweep.report.selection)
    table, gains = with_published(cells.table(), sweep), cells.comparisons()
    table["configurations"] += also_tried(sweep, table)
    sections = {
        "Results": score_tables(table),
        "Gain from HFS": gain_tables(gains),
        "Selection": choice_tables(table),
    }
    notes = [
        *table_notes(table, trials, results.scale(score)),
        *notes,
        *problems,
        *results.notices,
        *filter(None, [sweep.report.note.strip()]),
    ]
    winners = {
        key: Winner(sweep, store, best)
        for key in cells.groups
        if figures and (best := cells.best_trial(key))
    }
    drawn = list(illustrate(cells, winners)) if sweep.report.figures else []
    spec = to_yaml(sweep.spec)
    files |= {
        "report.html": render_page(
            sweep.name, spec, sections, notes, drawn, results, sweep.report.lead
        ),
        "trials.csv": formats.csv(trials.drop(columns="recipe")),
        "scores.csv": formats.csv(results.scores),
        "spec.yaml": spec.encode(),
    }
    for name, frame, tables in (
        ("table", table, sections["Results"]),
        ("gains", gains, sections["Gain from HFS"]),
    ):
        if tables:
            below = notes if name == "table" else notes[1:]
            files[f"{name}.csv"] = formats.csv(frame)
            files[f"{name}.md"] = formats.markdown(tables, below).encode()
            files[f"{name}.tex"] = formats.latex(tables, below).encode()
    files |= {
        f"{each.name}.{suffix}": content for each in drawn for suffix, content in each.files.items()
    }
    complete = searched and bool(((trials["status"] == "done") & (trials["reason"] == "")).all())
    return Report(
        [*sections["Results"], *sections["Gain from HFS"]], notes, files, winners, complete
    )


def _table_score(sweep: Sweep, names: list[str]) -> tuple[str, list[str]]:
    """A plug-in's score names are known only once the work is done, so a wrong one is just noted."""
    has_dci = any(metric.name == "dci" for metric in sweep.metrics)
    default = HEADLINE if HEADLINE in names or (has_dci and not names) else [*names, "score"][0]
    wanted = sweep.report.score or default
    try:
        return choose("score", wanted, names or [wanted]), []
    except InputError as error:
        return default, [f"report.score: {error}"]
