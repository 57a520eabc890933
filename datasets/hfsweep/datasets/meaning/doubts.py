"""One look at a user's converted data, for what would spoil a score if it were taken as it stands."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.meaning import components
from hfsweep.datasets.meaning.copies import AT_ONCE, READ_UP_TO, hashes_of
from hfsweep.datasets.meaning.giveaways import are_timestamps, giveaways
from hfsweep.datasets.meaning.labels import in_brief
from hfsweep.datasets.meaning.missing_codes import likely_codes
from hfsweep.datasets.meaning.observations import input_names
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.source import Dataset, Description, Doubt

SAMPLED_VALUES, FEWEST_SAMPLED = 10_000_000, 100  # the latter counts rows


def with_doubts(data: Dataset, reading: Reading) -> Description:
    """Its description, with the inputs' scale and what `reading` leaves open. Gaps must be NaN."""
    about = data.description
    count = min(about.rows, max(FEWEST_SAMPLED, SAMPLED_VALUES // math.prod(about.shape)))
    rows = np.sort(np.random.default_rng(0).choice(about.rows, count, replace=False))
    if about.is_image:
        return replace(about, doubts=(*about.doubts, *_codes(data, np.arange(about.rows), reading)))
    names, notes = input_names(about.features, about.shape), list[str]()
    doubts = [*about.doubts, *_codes(data, rows, reading)]
    is_common: bool | None = reading.scale == "common"
    if not reading.scale:
        array = reading.observations or ""
        is_common = components.are_components(data.observations(rows), names, array)
        doubts += [components.MAY_BE] if is_common is None else []
    if is_common:
        why = "" if reading.scale else " are principal components, so they"
        notes.append(f"its inputs{why} get one common scale; `scale: each` standardises each")
    # A copy of a row agrees with it in every column, which is no sign of anything.
    rows = rows[np.sort(np.unique(hashes_of(data, rows), return_index=True)[1])]
    kept = {name.strip().casefold() for name in reading.keep}
    free = [at for at, name in enumerate(names) if name.casefold() not in kept]
    inputs, names = data.observations(rows)[:, free], [names[at] for at in free]
    doubts += giveaways(inputs, names, about.space, data.factors[rows], data.factor_values(rows))
    if times := in_brief(list(compress(names, are_timestamps(inputs, names)))):
        notes.append(f"these inputs look like times or counters: {times}; `ignore` leaves them out")
    intake = replace(about.intake, common_scale=bool(is_common))
    return replace(about, intake=intake, notes=(*about.notes, *notes), doubts=tuple(doubts))


def _codes(data: Dataset, sampled: Array, reading: Reading) -> list[Doubt]:
    """Among the inputs, the factors and the covariates. Of very much data, only the sample is read."""
    about = data.description
    inputs = () if about.is_image else input_names(about.features, about.shape)
    names = [*inputs, *about.space.names, *about.covariates.names]
    if not names:
        return []

    def read(rows: Array) -> Array:
        parts = [data.observations(rows)] if inputs else []
        parts += [data.factor_values(rows)]
        parts += [] if data.covariates is None else [data.covariates[rows]]
        return np.hstack(parts, dtype=np.float32)

    def blocks() -> Iterator[Array]:
        rows = np.arange(about.rows) if about.nbytes <= READ_UP_TO else sampled
        return map(read, np.array_split(rows, 4 * len(rows) * len(names) // AT_ONCE + 1))

    ends = [reduce(block) for block in blocks() for reduce in (np.fmin.reduce, np.fmax.reduce)]
    return likely_codes(np.vstack([read(sampled), *ends]), names, blocks(), reading.real_values)
