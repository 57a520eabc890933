"""The report as one HTML page, which holds its own downloads as far as they fit."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Template

from hfsweep.orchestrator.report.details import cell_details
from hfsweep.orchestrator.report.formats import BOLD, Table
from hfsweep.orchestrator.report.glossary import glossary
from hfsweep.orchestrator.report.illustrate import Illustration
from hfsweep.orchestrator.report.latex import engine_note
from hfsweep.orchestrator.report.results import CELL
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables import choice_tables

MAX_FAILURES = 200
PAGE_BYTES = 7_500_000  # so that it can be mailed
TYPES = {"png": "image/png", "pdf": "application/pdf", "csv": "text/csv", "tex": "text/plain"}


def render_page(
    summary: Summary, figures: Sequence[Illustration], files: Mapping[str, bytes]
) -> bytes:
    manifest, trials = summary.manifest, summary.results.trials
    columns = ["trial_id", *CELL, "configuration", "seed", "reason"]
    failed = trials.loc[trials["reason"] != "", columns]
    rows = failed.head(MAX_FAILURES).astype(str).to_numpy().tolist()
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
    leading = [f for f in figures if f.name.partition("-")[0] == manifest.report.lead]
    content: dict[str, Any] = {
        "name": manifest.name,
        "spec": manifest.spec,
        "sections": summary.sections,
        "bold": BOLD * bool(summary.table["among_best"].any()),
        "engine": engine_note(files["table.tex"].decode()),
        "choices": choice_tables(summary.table),
        "glossary": glossary(summary),
        "cells": list(cell_details(summary)),
        "failures": Table(
            f"{len(rows):,} of {len(failed):,}, once for each cell; trials.csv has them all",
            columns,
            rows,
        ),
        "versions": Table(
            "What the trials were trained with",
            ["software and device", "trials"],
            [[s, f"{n:,}"] for s, n in setups],
        ),
        "leading": leading,
        "figures": [figure for figure in figures if figure not in leading],
        "embedded": embedded,
        "address": address,
    }
    room = PAGE_BYTES - len(template.render(content).encode())
    for figure in [*leading, *sorted(content["figures"], key=_size)]:
        if _size(figure) <= room:
            room -= _size(figure)
            embedded |= {f"{figure.name}.{suffix}" for suffix in figure.files or {}}
    page: str = template.render(content)
    return page.encode()


def _size(figure: Illustration) -> int:
    return sum(map(len, (figure.files or {}).values())) * 4 // 3 + 500
