"""Every figure that a sweep has the numbers for, as PDF, PNG and CSV."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from hfsweep.orchestrator.report import formats
from hfsweep.orchestrator.report.cells import Cells
from hfsweep.orchestrator.report.figures import by_setting, latents, shifts
from hfsweep.orchestrator.report.figures.drawing import Drawn, styled

log = logging.getLogger(__name__)
OF_SCORES = (
    shifts.transfer,
    shifts.labels,
    by_setting.weights,
    by_setting.temperatures,
    by_setting.metric_correlations,
)
OF_MODELS = (
    latents.traversals,
    latents.importance,
    latents.factors,
    latents.supports,
    latents.gallery,
)


@dataclass(frozen=True)
class Illustration:
    name: str
    caption: str
    inches: float
    files: dict[str, bytes]  # by suffix


def illustrate(cells: Cells, winners: latents.Winners) -> Iterator[Illustration]:
    stems: set[str] = set()
    for dataset, trials in cells.trials.groupby("dataset", sort=False):
        stem = re.sub(r"[^A-Za-z0-9-]+", "_", dataset)
        while stem.lower() in stems:
            stem += "_"
        stems.add(stem.lower())
        own = {key: winner for key, winner in winners.items() if key[0] == dataset}
        jobs = [partial(draw, replace(cells, trials=trials)) for draw in OF_SCORES]
        for job in [*jobs, *(partial(draw, own) for draw in OF_MODELS)] if own else []:
            name = f"{job.func.__name__.replace('_', '-')}-{stem}"
            try:
                if illustration := _render(name, job):
                    yield illustration
            except Exception as error:  # the tables matter more
                log.warning("The figure %s could not be drawn: %r", name, error)


@styled
def _render(name: str, draw: Callable[[], Drawn | None]) -> Illustration | None:
    if not (drawn := draw()):
        return None
    png, pdf = io.BytesIO(), io.BytesIO()
    drawn.figure.savefig(png, format="png", dpi=130, bbox_inches="tight")
    drawn.figure.set_layout_engine("none")  # once is enough, and it takes most of the time
    drawn.figure.savefig(
        pdf, format="pdf", dpi=200, bbox_inches="tight", metadata={"CreationDate": None}
    )
    files = {"png": png.getvalue(), "pdf": pdf.getvalue(), "csv": formats.csv(drawn.numbers)}
    return Illustration(name, drawn.caption, drawn.figure.get_figwidth(), files)
