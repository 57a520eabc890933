"""The report as one HTML page that needs no other file."""

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Template

from hfsweep.orchestrator.report.formats import Table
from hfsweep.orchestrator.report.illustrate import Illustration
from hfsweep.orchestrator.report.results import CELL, Results
from hfsweep.orchestrator.spec.manifest import Manifest

MAX_FAILURES = 200


def render_page(
    manifest: Manifest,
    sections: dict[str, list[Table]],
    notes: Sequence[str],
    figures: Sequence[Illustration],
    results: Results,
) -> bytes:
    columns = ["trial_id", *CELL, "configuration", "seed", "reason"]
    failed = results.trials.loc[results.trials["reason"] != "", columns].drop_duplicates("trial_id")
    rows = failed.head(MAX_FAILURES).astype(str).to_numpy().tolist()
    setups = [
        [setup, f"{count:,}"] for setup, count in Counter(results.setups.values()).most_common()
    ]
    template = Template(
        Path(__file__).with_name("page.html.jinja").read_text("utf-8"), autoescape=True
    )
    page: str = template.render(
        name=manifest.name,
        spec=manifest.spec,
        sections=sections,
        notes=notes,
        failures=Table(f"{len(rows):,} of {len(failed):,}; trials.csv has them all", columns, rows),
        versions=Table(
            "What the trials were trained with", ["software and device", "trials"], setups
        ),
        figures=[
            {
                "name": f.name,
                "leads": f.name.startswith(f"{manifest.report.lead}-"),
                "caption": f.caption,
                "width": round(96 * f.inches),
                "png": b64encode(f.files["png"]).decode(),
            }
            for f in figures
        ],
    )
    return page.encode()
