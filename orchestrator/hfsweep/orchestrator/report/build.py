"""A sweep's report, as files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from hfsweep.core.hashing import digest
from hfsweep.orchestrator.report import formats
from hfsweep.orchestrator.report.attempts import search_table
from hfsweep.orchestrator.report.best_trial import BestTrial, best_trials
from hfsweep.orchestrator.report.cells import Key
from hfsweep.orchestrator.report.illustrate import illustrate
from hfsweep.orchestrator.report.page import render_page
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables import choice_tables, gain_tables


@dataclass(frozen=True)
class Report:
    files: dict[str, bytes]
    winners: dict[Key, BestTrial]

    @property
    def markdown(self) -> str:
        return self.files["table.md"].decode()

    @property
    def content(self) -> str:
        return digest({name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()})

    def save_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def build_report(summary: Summary, figures: bool = True) -> Report:
    manifest, results, notes = summary.manifest, summary.results, summary.notes
    files = {"spec.yaml": manifest.spec.encode(), "table.md": formats.markdown([], notes).encode()}
    if manifest.searches:
        files["search.csv"] = formats.csv(search_table(manifest, summary.store))
    if not manifest.arms:
        return Report(files, {})
    sections = {
        "Results": summary.score_tables,
        "Gain from HFS": gain_tables(summary.gains),
        "Selection": choice_tables(summary.table),
    }
    winners = best_trials(summary) if figures else {}
    drawn = list(illustrate(summary.cells, winners)) if manifest.report.figures else []
    files["report.html"] = render_page(manifest, sections, notes, drawn, results)
    files["trials.csv"] = formats.csv(results.trials.drop(columns="recipe"))
    files["scores.csv"] = formats.csv(results.scores)
    for name, frame, tables, below in (
        ("table", summary.table, sections["Results"], notes),
        ("gains", summary.gains, sections["Gain from HFS"], notes[1:]),
    ):
        if tables:
            files[f"{name}.csv"] = formats.csv(frame)
            files[f"{name}.md"] = formats.markdown(tables, below).encode()
            files[f"{name}.tex"] = formats.latex(tables, below).encode()
    for figure in drawn:
        files |= {f"{figure.name}.{suffix}": content for suffix, content in figure.files.items()}
    return Report(files, winners)
