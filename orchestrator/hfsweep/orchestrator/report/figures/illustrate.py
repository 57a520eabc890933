"""Every figure that a sweep has the numbers for, as PDF, PNG and CSV. Only what changed is drawn."""

import hashlib
import io
import json
import logging
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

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
from hfsweep.orchestrator.report.figures.drawing import Drawn, laid_out, styled
from hfsweep.orchestrator.report.figures.lettering import letter
from hfsweep.orchestrator.report.figures.models import Winners
from hfsweep.orchestrator.report.figures.winners import BestTrial, one_thread, readable
from hfsweep.orchestrator.report.glossary import fit_sentences, title_of
from hfsweep.orchestrator.report.statistics.results import CELL
from hfsweep.orchestrator.report.summary import Summary
from hfsweep.orchestrator.report.tables import formats
from hfsweep.orchestrator.report.tables.layout import column_name
from hfsweep.orchestrator.spec.plan import Cell, Plan

log = logging.getLogger(__name__)
INDEX, SUFFIXES = "figures.json", ("png", "pdf", "csv")
DPI = 130
MOST_MODELS = 24  # in one figure, unless they all share a correlation
MOST_UNASKED = 48  # models in a sweep; each takes about a second to draw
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


class Job(NamedTuple):
    name: str
    inputs: str  # a hash of all that it is drawn from
    draw: Callable[[], Drawn | None]
    cells: Sequence[Cell]  # that it may show
    kind: str
    subject: str  # the dataset, or the score of an overview


@dataclass(frozen=True)
class Illustration:
    job: Job
    inputs: str  # the job's, unless it must be drawn again
    caption: str = ""
    inches: float = 0
    shown: Sequence[int] = ()  # which of the job's cells it has
    files: Mapping[str, bytes] | None = None  # by suffix; none if there was nothing to draw

    @property
    def name(self) -> str:
        return self.job.name

    @cached_property
    def cells(self) -> set[Cell]:
        return {self.job.cells[at] for at in self.shown}

    def entry(self) -> list[object]:
        checksum = digest_of_files(self.files or {})
        return [self.inputs, self.caption, self.inches, self.shown, checksum]


def index_of(figures: list[Illustration]) -> bytes:
    return json.dumps({figure.name: figure.entry() for figure in figures}).encode()


def illustrate(summary: Summary, winners: Winners) -> list[Illustration]:
    earlier, figures = summary.store.sweep(summary.sweep.name).report(), []
    for job in _jobs(summary, winners):
        try:
            figures.append(_kept(job, earlier) or _render(job))
        except Exception as error:  # the tables matter more
            log.warning(
                "The figure %s could not be drawn, so the report leaves it out: %r", job.name, error
            )
    return figures


def _jobs(summary: Summary, winners: Winners) -> Iterator[Job]:
    cells, plan, stems = summary.cells, summary.sweep.plan, set[str]()
    if not winners:
        return
    with_models = not leaves_models_out(plan, len(winners))
    settings = [
        _code(),
        cells.score,
        cells.rule,
        repr([(each.cell, each.rule, each.winners) for each in summary.sweep.choices]),
        cells.statistic,
        cells.baseline,
        list(cells.results.metrics),
        [column.shifts for column in plan.columns],
    ]
    inputs = digest([settings, _hashed(cells.trials)])
    for score in summary.scores:
        name = "overview" + (f"-{_stem(score)}" if score != cells.score else "")
        draw = partial(_with_notes, partial(overview.overview, cells, score), fit_sentences(plan))
        yield Job(name, inputs, draw, [*cells.groups], "overview", title_of(score))
    for dataset, trials in cells.trials.groupby("dataset", sort=False):
        if not (own := {key: winner for key, winner in winners.items() if key[0] == dataset}):
            continue
        stem, its_cells = _unused_stem(dataset, stems), replace(cells, trials=trials)
        scores = cells.results.scores[cells.results.scores["trial_id"].isin(trials["trial_id"])]
        inputs = digest([settings, [*own], _hashed(trials), _hashed(scores)])
        for of_scores in OF_SCORES:
            # `shift` shows only scores that were fitted on the training distribution, and says so.
            notes = [] if of_scores is shifts.shift else fit_sentences(plan, dataset)
            draw = partial(_with_notes, partial(of_scores, its_cells), notes)
            kind = _kind(of_scores)
            yield Job(f"{kind}-{stem}", inputs, draw, [*own], kind, dataset)
        for subject, part in _parts(own).items() if with_models else ():
            trained_on = f"These models were trained under “{next(iter(part)).correlation}”."
            notes = [trained_on] * (len(part) < len(own))
            inputs = digest([_code(), notes, [(key, each.version) for key, each in part.items()]])
            usable = cache(partial(readable, part))
            its_stem = stem if subject == dataset else _unused_stem(subject, stems)
            for of_models in OF_MODELS:
                draw = partial(_with_notes, partial(_of_readable, of_models, usable), notes)
                kind = _kind(of_models)
                yield Job(f"{kind}-{its_stem}", inputs, draw, [*part], kind, subject)


def leaves_models_out(plan: Plan, models: int) -> bool:
    return plan.report.figures is True and models > MOST_UNASKED


def _parts(winners: Winners) -> Mapping[str, Winners]:
    """One dataset's models. Too many for one figure are parted by correlation."""
    if len(winners) <= MOST_MODELS:
        return {next(iter(winners)).dataset: winners}
    parts: dict[str, dict[Cell, BestTrial]] = {}
    for key, winner in winners.items():
        parts.setdefault(column_name(*key[:2]), {})[key] = winner
    return parts


def _with_notes(draw: Callable[[], Drawn | None], notes: list[str]) -> Drawn | None:
    drawn = draw()
    return drawn and drawn._replace(caption=" ".join([drawn.caption, *notes]))


def _of_readable(
    draw: Callable[[Winners], Drawn | None], winners: Callable[[], Winners]
) -> Drawn | None:
    return draw(winners())


def _stem(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", label)


def _unused_stem(label: str, taken: set[str]) -> str:
    stem = _stem(label)
    while stem.lower() in taken:
        stem += "_"
    taken.add(stem.lower())
    return stem


def _kind(draw: Callable[..., object]) -> str:
    return draw.__name__.replace("_", "-")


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


def _kept(job: Job, earlier: Mapping[str, bytes]) -> Illustration | None:
    with suppress(KeyError, ValueError, TypeError):  # absent or damaged
        drawn_from, caption, inches, shown, checksum = json.loads(earlier[INDEX])[job.name]
        files = {suffix: earlier[f"{job.name}.{suffix}"] for suffix in SUFFIXES if caption}
        if (drawn_from, checksum) == (job.inputs, digest_of_files(files)):
            return Illustration(job, job.inputs, caption, inches, shown, files)
    return None


@styled
@one_thread()
def _render(job: Job) -> Illustration:
    if not (drawn := job.draw()):
        return Illustration(job, job.inputs)
    figure, caption, inputs = drawn.figure, drawn.caption, job.inputs
    png, pdf = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the caption says so
        if lacking := letter(figure):
            caption += NO_FONT.format(lacking[:3])
            inputs = ""  # so that the next report draws it again
        box = laid_out(figure, DPI)
        figure.savefig(png, format="png", dpi=DPI, bbox_inches=box)
        figure.savefig(pdf, format="pdf", dpi=200, bbox_inches=box, metadata={"CreationDate": None})
    files = {"png": png.getvalue(), "pdf": pdf.getvalue(), "csv": formats.csv(drawn.numbers)}
    figure.clear()  # its parts refer to each other, and a large one holds hundreds of MB
    return Illustration(job, inputs, caption, box.width, _shown(job.cells, drawn.numbers), files)


def _shown(cells: Sequence[Cell], numbers: pd.DataFrame) -> list[int]:
    """The places of the cells that a figure's numbers speak of."""
    named = [name for name in CELL if name in numbers]
    present = {*numbers[named].drop_duplicates().itertuples(index=False, name=None)}
    labels = (tuple(getattr(cell, name) for name in named) for cell in cells)
    return [at for at, label in enumerate(labels) if label in present]
