"""The report as one HTML page, which holds its own downloads as far as they fit."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Template

from hfsweep.orchestrator.report.figures.illustrate import Illustration
from hfsweep.orchestrator.report.glossary import correlation_sentences, score_entries
from hfsweep.orchestrator.report.page.details import cell_details
from hfsweep.orchestrator.report.page.opening import opening
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables.formats import BOLD, Table, spans
from hfsweep.orchestrator.report.tables.layout import CHOICE_NOTE, choice_tables
from hfsweep.orchestrator.report.tables.notes import listed, mark_notes
from hfsweep.orchestrator.report.tables.typesetting import as_text, engine_note

MOST_REASONS, MOST_TRIALS = 20, 10  # of failures; trials.csv has them all
PAGE_BYTES = 7_500_000  # so that it can be mailed
TYPES = {"png": "image/png", "pdf": "application/pdf", "csv": "text/csv", "tex": "text/plain"}


def render_page(
    summary: Summary, figures: Sequence[Illustration], files: Mapping[str, bytes]
) -> bytes:
    sweep, trials = summary.sweep, summary.results.trials
    setups = Counter(summary.results.setups.values()).most_common()
    embedded = {
        f"{section.name}.{suffix}" for section in summary.sections for suffix in ("csv", "tex")
    }

    def address(name: str) -> str:
        """Its content, or else the file beside the page."""
        if name not in embedded:
            return name
        return f"data:{TYPES[name.rpartition('.')[2]]};base64,{b64encode(files[name]).decode()}"

    template = Template(
        Path(__file__).with_name("page.html.jinja").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    leading = [f for f in figures if f.name.partition("-")[0] == sweep.plan.report.lead]
    dots = [f for f in figures if f.name.partition("-")[0] == "overview" and f not in leading]
    content: dict[str, Any] = {
        "name": sweep.name,
        "spec": sweep.plan.spec,
        "sections": summary.sections,
        "engine": engine_note(files["table.tex"].decode()),
        "choices": choice_tables(summary.table),
        "choice_note": CHOICE_NOTE,
        "opening": opening(summary),
        "notes": [
            summary.sections[0].note,
            *correlation_sentences(sweep.plan),
            *summary.setup,
            BOLD * bool(summary.table["among_best"].any()),
            *mark_notes(summary.table),
        ],
        "warnings": summary.warnings,
        "glossary": score_entries(summary.results.metrics),
        "cells": list(cell_details(summary)),
        "failures": list(_failures(trials)),
        "versions": Table(
            "",
            ["software and device", "trials"],
            [[s, f"{n:,}"] for s, n in setups],
        ),
        "leading": leading,
        "dots": dots,
        "figures": [figure for figure in figures if figure not in (*leading, *dots)],
        "embedded": embedded,
        "address": address,
        "spans": spans,
        "text": as_text,
    }
    room = PAGE_BYTES - len(template.render(content).encode())
    for figure in [*leading, *dots, *sorted(content["figures"], key=_size)]:
        if _size(figure) <= room:
            room -= _size(figure)
            embedded |= {f"{figure.name}.{suffix}" for suffix in figure.files or {}}
    page: str = template.render(content)
    return page.encode()


def _size(figure: Illustration) -> int:
    return sum(map(len, (figure.files or {}).values())) * 4 // 3 + 500


def _failures(trials: pd.DataFrame) -> Iterator[tuple[str, str, Table]]:
    """Each reason, commonest first, with the methods and the trials that it stopped."""
    failed, columns = trials[trials["reason"] != ""], ["trial_id", *CELL, "configuration", "seed"]
    for reason in failed["reason"].value_counts().index[:MOST_REASONS]:
        own = failed[failed["reason"] == reason]
        rows = own[columns].head(MOST_TRIALS).astype(str).to_numpy().tolist()
        count = own["trial_id"].nunique()
        who = f"{count:,} trial{'s' if count > 1 else ''} of {listed(own['method'].unique().tolist())}"
        yield reason, who, Table("", columns, rows)
