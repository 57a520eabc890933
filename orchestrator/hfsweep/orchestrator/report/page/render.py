"""The report as one HTML page, which holds its own downloads as far as they fit."""

import shlex
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Template

from hfsweep.orchestrator.report.figures.illustrate import SUFFIXES, Illustration, leaves_models_out
from hfsweep.orchestrator.report.figures.winners import best_trials
from hfsweep.orchestrator.report.glossary import correlation_sentences, score_entries
from hfsweep.orchestrator.report.page.details import cell_details
from hfsweep.orchestrator.report.page.failures import failure_table, reasons
from hfsweep.orchestrator.report.page.opening import opening
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables.formats import BOLD, Table, spans
from hfsweep.orchestrator.report.tables.layout import CHOICE_NOTE, choice_tables
from hfsweep.orchestrator.report.tables.notes import mark_notes
from hfsweep.orchestrator.report.tables.typesetting import as_text, engine_note

MOST_REASONS = 20
MOST_OPEN_FIGURES, MOST_OPEN_COLUMNS = 12, 6  # with more, parts of the page open on a click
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
    leading = [f for f in figures if f.job.kind == sweep.plan.report.lead]
    dots = [f for f in figures if f.job.kind == "overview" and f not in leading]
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
        "cells": list(cell_details(summary, figures)),
        "reasons": list(reasons(trials, MOST_REASONS)),
        "failures": failure_table(trials),
        "index": _index([figure for figure in figures if figure.job.kind != "overview"]),
        "is_long": len(figures) > MOST_OPEN_FIGURES
        or len(summary.cells.columns) > MOST_OPEN_COLUMNS,
        "versions": Table(
            "",
            ["software and device", "trials"],
            [[s, f"{n:,}"] for s, n in setups],
        ),
        "leading": leading,
        "dots": dots,
        "figures": [figure for figure in figures if figure not in (*leading, *dots)],
        "is_undrawn": leaves_models_out(sweep.plan, len(best_trials(summary))),
        "draw_all": shlex.join(["hfsweep", "report", sweep.name, "--set", "report.figures=all"]),
        "embedded": embedded,
        "address": address,
        "spans": spans,
        "text": as_text,
    }
    room = PAGE_BYTES - len(template.render(content).encode())
    # What is seen comes before what is downloaded, and small files before large ones.
    first = [f"{figure.name}.png" for figure in (*leading, *dots)]
    others = [f"{figure.name}.{suffix}" for figure in figures for suffix in SUFFIXES]
    others.sort(key=lambda name: (not name.endswith(".png"), len(files[name])))
    for name in dict.fromkeys([*first, *others, "trials.csv"]):
        if (size := len(files[name]) * 4 // 3 + 500) <= room:
            room -= size
            embedded.add(name)
    page: str = template.render(content)
    return page.encode()


def _index(figures: Sequence[Illustration]) -> dict[str, list[Illustration]]:
    """By what they are of."""
    index: dict[str, list[Illustration]] = {}
    for figure in figures:
        index.setdefault(figure.job.subject, []).append(figure)
    return index
