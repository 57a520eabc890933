"""A sweep's report, as files."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hfsweep.core.hashing import digest_of_files
from hfsweep.orchestrator.report.figures.illustrate import INDEX, illustrate, index_of
from hfsweep.orchestrator.report.figures.winners import BestTrial, best_trials
from hfsweep.orchestrator.report.glossary import correlation_sentences, score_sentences, title_of
from hfsweep.orchestrator.report.page.render import render_page
from hfsweep.orchestrator.report.summary import Section, Summary
from hfsweep.orchestrator.report.tables import formats
from hfsweep.orchestrator.report.tables.latex import Float, latex
from hfsweep.orchestrator.report.tables.layout import CHOICE_NOTE, choice_tables
from hfsweep.orchestrator.report.tables.tuning import search_table
from hfsweep.orchestrator.spec.plan import Cell


@dataclass(frozen=True)
class Report:
    files: dict[str, bytes]
    winners: dict[Cell, BestTrial]
    summary: Summary

    @property
    def markdown(self) -> str:
        return self.files["table.md"].decode()

    @cached_property
    def content(self) -> str:
        return digest_of_files(self.files)

    def save_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


def build_report(summary: Summary, figures: bool = True) -> Report:
    sweep, results, notes = summary.sweep, summary.results, summary.notes
    files = {
        "spec.yaml": sweep.plan.spec.encode(),
        "table.md": formats.markdown([], notes).encode(),
    }
    if sweep.plan.searches:
        files["search.csv"] = formats.csv(search_table(sweep, summary.store))
    if not sweep.arms:
        return Report(files, {}, summary)
    files["trials.csv"] = formats.csv(results.trials.drop(columns="recipe"))
    files["scores.csv"] = formats.csv(results.scores)
    for section in summary.sections:
        name, below = section.name, summary.notes_under(section)
        files[f"{name}.csv"] = formats.csv(section.numbers)
        files[f"{name}.md"] = formats.markdown(section.tables, below).encode()
        files[f"{name}.tex"] = latex(_floats(summary, section), summary.warnings).encode()
    winners = best_trials(summary) if figures else {}
    drawn = illustrate(summary, winners) if sweep.plan.report.figures else []
    files |= {INDEX: index_of(drawn)} if drawn else {}
    for figure in drawn:
        files |= {
            f"{figure.name}.{suffix}": content for suffix, content in (figure.files or {}).items()
        }
    files["report.html"] = render_page(summary, [figure for figure in drawn if figure.files], files)
    return Report(files, winners, summary)


def _floats(summary: Summary, section: Section) -> list[Float]:
    """Each table with a caption that stands alone. The results bring their chosen settings along."""
    sweep, floats = summary.sweep, []
    stem = re.sub(r"[^A-Za-z0-9]+", "-", sweep.name)
    if section.name != "table":
        stem += f"-{section.name}"
    known = summary.results.metrics  # none before the first trial is scored
    meanings = [
        f"{title_of(score)}: {score_sentences(score, known[score])}"
        for score in summary.scores
        if section.name == "table" and score in known
    ]
    for number, table in enumerate(section.tables, 1):
        columns = correlation_sentences(sweep.plan, table.dataset)
        label = stem + (f"-{number}" if number > 1 else "")
        floats.append(Float(table, label, [section.note, *meanings, *columns, *summary.setup]))
    for number, table in enumerate(choice_tables(summary.table) * (section.name == "table"), 1):
        floats.append(
            Float(table, f"{stem}-settings" + (f"-{number}" if number > 1 else ""), [CHOICE_NOTE])
        )
    return floats
