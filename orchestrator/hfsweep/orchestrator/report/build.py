"""A sweep's report, as files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hfsweep.datasets.component import digest
from hfsweep.datasets.errors import choose
from hfsweep.orchestrator.report import formats
from hfsweep.orchestrator.report.formats import Table
from hfsweep.orchestrator.report.results import read_results
from hfsweep.orchestrator.report.selection import select
from hfsweep.orchestrator.report.tables import score_tables, table_notes
from hfsweep.orchestrator.spec.document import to_yaml
from hfsweep.orchestrator.spec.sweep import Sweep
from hfsweep.orchestrator.store.store import Folder, Store


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    notes: list[str]
    files: dict[str, bytes]
    complete: bool  # every trial is done and has all its scores

    @property
    def markdown(self) -> str:
        return self.files["table.md"].decode()

    @property
    def content(self) -> str:
        return digest(
            [self.files[name].decode() for name in ("table.md", "trials.csv", "spec.yaml")]
        )

    def save(self, sweep_folder: Folder) -> None:
        folder = Folder(sweep_folder.files, f"{sweep_folder.path}/report")
        for name, content in self.files.items():
            folder.write(name, content)
        folder.remove(*folder.names() - self.files.keys())

    def save_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def build_report(sweep: Sweep, store: Store) -> Report:
    results = read_results(sweep, store)
    trials, names = results.trials, results.score_names
    score = sweep.report.score or (
        "dci_disentanglement" if "dci_disentanglement" in names or not names else names[0]
    )
    if names:
        score = choose("report.score", score, names)
    cells = select(
        trials if names else trials.assign(**{score: np.nan}), score, sweep.report.selection
    )
    tables = score_tables(cells)
    notes = [*table_notes(cells, trials), *filter(None, [sweep.report.note.strip()])]
    files = {
        "table.csv": formats.csv(cells),
        "table.md": formats.markdown(tables, notes).encode(),
        "table.tex": formats.latex(tables, notes).encode(),
        "trials.csv": formats.csv(trials.drop(columns="recipe")),
        "scores.csv": formats.csv(results.scores),
        "spec.yaml": to_yaml(sweep.spec).encode(),
    }
    return Report(
        tables, notes, files, bool(((trials["status"] == "done") & (trials["reason"] == "")).all())
    )
