"""Every figure that a sweep has the numbers for, as PDF, PNG and CSV. Only what changed is drawn."""

import hashlib
import io
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from hfsweep.core.hashing import digest, digest_of_files
from hfsweep.orchestrator.report.figures import (
    by_setting,
    by_step,
    decoded,
    firing,
    latents,
    overview,
    shifts,
)
from hfsweep.orchestrator.report.figures.drawing import Drawn, styled
from hfsweep.orchestrator.report.figures.lettering import letter
from hfsweep.orchestrator.report.figures.models import Winners
from hfsweep.orchestrator.report.figures.winners import readable
from hfsweep.orchestrator.report.glossary import fit_sentences
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables import formats

log = logging.getLogger(__name__)
INDEX, SUFFIXES = "figures.json", ("png", "pdf", "csv")
DPI = 130
NO_FONT = (
    " No installed font has characters such as {}. Install one, such as Noto Sans CJK, and run "
    "`hfsweep report` again."
)
OF_SCORES = (
    by_step.steps,
    shifts.shift,
    shifts.transfer,
    shifts.labels,
    by_setting.weights,
    by_setting.temperatures,
    by_setting.metric_correlations,
)
OF_MODELS = (
    latents.factors,
    latents.importance,
    latents.supports,
    decoded.traversals,
    decoded.gallery,
    firing.firing,
)


@dataclass(frozen=True)
class Illustration:
    name: str
    inputs: str  # a hash of all that it was drawn from
    caption: str = ""
    inches: float = 0
    files: Mapping[str, bytes] | None = None  # by suffix; none if there was nothing to draw

    def entry(self) -> list[object]:
        return [self.inputs, self.caption, self.inches, digest_of_files(self.files or {})]


def index_of(figures: list[Illustration]) -> bytes:
    return json.dumps({figure.name: figure.entry() for figure in figures}).encode()


def illustrate(summary: Summary, winners: Winners) -> Iterator[Illustration]:
    earlier = summary.store.sweep(summary.sweep.name).report()
    for name, inputs, draw in _jobs(summary, winners):
        try:
            yield _kept(name, inputs, earlier) or _render(name, inputs, draw)
        except Exception as error:  # the tables matter more
            log.warning(
                "The figure %s could not be drawn, so the report leaves it out: %r", name, error
            )


def _jobs(
    summary: Summary, winners: Winners
) -> Iterator[tuple[str, str, Callable[[], Drawn | None]]]:
    cells, plan, stems = summary.cells, summary.sweep.plan, set[str]()
    if not winners:
        return
    settings = [
        _code(),
        cells.score,
        cells.rule,
        repr(summary.sweep.choices),
        cells.statistic,
        cells.baseline,
        list(cells.results.metrics),
        [column.shifts for column in plan.columns],
    ]
    inputs = digest([settings, _hashed(cells.trials)])
    for score in summary.scores:
        name = "overview" + (f"-{_stem(score)}" if score != cells.score else "")
        yield (
            name,
            inputs,
            partial(_with_notes, partial(overview.overview, cells, score), fit_sentences(plan)),
        )
    for dataset, trials in cells.trials.groupby("dataset", sort=False):
        stem = _stem(dataset)
        while stem.lower() in stems:
            stem += "_"
        stems.add(stem.lower())
        if not (own := {key: winner for key, winner in winners.items() if key[0] == dataset}):
            continue
        scores = cells.results.scores[cells.results.scores["trial_id"].isin(trials["trial_id"])]
        inputs = digest([settings, _hashed(trials), _hashed(scores)])
        for of_scores in OF_SCORES:
            draw = partial(of_scores, replace(cells, trials=trials))
            yield (
                _name(of_scores, stem),
                inputs,
                partial(_with_notes, draw, fit_sentences(plan, dataset)),
            )
        inputs = digest([_code(), [(key, winner.version) for key, winner in own.items()]])
        usable = cache(partial(readable, own))
        for of_models in OF_MODELS:
            yield _name(of_models, stem), inputs, partial(_of_readable, of_models, usable)


def _with_notes(draw: Callable[[], Drawn | None], notes: list[str]) -> Drawn | None:
    drawn = draw()
    return drawn and drawn._replace(caption=" ".join([drawn.caption, *notes]))


def _of_readable(
    draw: Callable[[Winners], Drawn | None], winners: Callable[[], Winners]
) -> Drawn | None:
    return draw(winners())


def _stem(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", label)


def _name(draw: Callable[..., object], stem: str) -> str:
    return f"{draw.__name__.replace('_', '-')}-{stem}"


@cache
def _code() -> str:
    """Another version of this package may draw otherwise."""
    return digest_of_files(
        {
            str(at): file.read_bytes()
            for at, file in enumerate(sorted(Path(__file__).parents[1].rglob("*.py")))
        }
    )


def _hashed(frame: pd.DataFrame) -> str:
    mixed = [name for name, dtype in frame.dtypes.items() if dtype == np.dtype(object)]
    rows = pd.util.hash_pandas_object(frame.astype(dict.fromkeys(mixed, str)), index=False)
    return digest([list(frame.columns), hashlib.sha256(rows.to_numpy().tobytes()).hexdigest()])


def _kept(name: str, inputs: str, earlier: Mapping[str, bytes]) -> Illustration | None:
    with suppress(KeyError, ValueError, TypeError):  # absent or damaged
        drawn_from, caption, inches, checksum = json.loads(earlier[INDEX])[name]
        files = {suffix: earlier[f"{name}.{suffix}"] for suffix in SUFFIXES if caption}
        if (drawn_from, checksum) == (inputs, digest_of_files(files)):
            return Illustration(name, inputs, caption, inches, files)
    return None


@styled
def _render(name: str, inputs: str, draw: Callable[[], Drawn | None]) -> Illustration:
    if not (drawn := draw()):
        return Illustration(name, inputs)
    png, pdf, caption = io.BytesIO(), io.BytesIO(), drawn.caption
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the caption says so
        if lacking := letter(drawn.figure):
            caption += NO_FONT.format(lacking[:3])
            inputs = ""  # so that the next report draws it again
        drawn.figure.savefig(png, format="png", dpi=DPI, bbox_inches="tight")
        drawn.figure.set_layout_engine("none")  # once is enough, and it takes most of the time
        drawn.figure.savefig(
            pdf, format="pdf", dpi=200, bbox_inches="tight", metadata={"CreationDate": None}
        )
    files = {"png": png.getvalue(), "pdf": pdf.getvalue(), "csv": formats.csv(drawn.numbers)}
    inches = Image.open(png).width / DPI
    drawn.figure.clear()  # its parts refer to each other, and a large one holds hundreds of MB
    return Illustration(name, inputs, caption, inches, files)
