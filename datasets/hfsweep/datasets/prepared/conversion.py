"""Converting observations, once, to the raw form that every process maps."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.datasets.factors import FactorSpace
from hfsweep.datasets.formats.arrays import StoredArray, rows_at_once
from hfsweep.datasets.formats.images import Pictures
from hfsweep.datasets.meaning.labels import Labels
from hfsweep.datasets.meaning.observations import Meaning
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.prepared import exposure, pixels
from hfsweep.datasets.prepared.cache import require_space
from hfsweep.datasets.prepared.inputs import as_observations
from hfsweep.datasets.source import TRAIN, Description, Intake, Shape

log = logging.getLogger(__name__)


def file_name(about: Description) -> str:
    return {"uint8": "images.u8", "float16": "images.f16", "float32": "vectors.f32"}[
        about.dtype.name
    ]


def shape_of(meaning: Meaning, reading: Reading) -> Shape:
    """Of one observation, from the file's header alone."""
    array = meaning.observations
    if meaning.are_images:
        given = _given_shape(array)
        return pixels.framed_shape(given, reading, _has_alpha(array, reading))
    if len(array.shape) < 2 or 0 in array.shape:
        raise InputError(f"{array.name!r} has shape {array.shape}; expected [rows, features]")
    return (math.prod(array.shape[1:]),)


def described(labels: Labels, shape: Shape) -> Description:
    training = None if labels.split is None else int((labels.split == TRAIN).sum())
    return Description(len(labels.factors), shape, labels.space, labels.family, training)


def convert(meaning: Meaning, reading: Reading, folder: Path) -> tuple[Description, Labels]:
    """Writes the observations into the folder."""
    array, shape = meaning.observations, shape_of(meaning, reading)
    if array.dtype.kind not in "buifO":
        raise InputError(f"{array.name!r} is of type {array.dtype}, not numbers")
    about = Description(array.shape[0], shape, FactorSpace(), features=array.columns)
    require_space(about.nbytes, "it")
    labels = meaning.labels(None)  # before the long work, as they may be refused
    if about.nbytes > 1e8:
        log.info("Converting %.1f GB of data, once on this machine.", about.nbytes / 1e9)
    if meaning.are_images:
        intake, notes = _exposed(array, reading, shape)
        about = replace(about, intake=intake)
        require_space(about.nbytes, "it")
        _write_images(array, about, folder / file_name(about))
    else:
        intake, notes, kept = _write_vectors(
            array, about, reading, labels, folder / file_name(about)
        )
        labels = labels if kept is None else meaning.labels(kept)
    notes = [*meaning.notes, *notes, *labels.notes]
    about = replace(described(labels, shape), features=about.features, intake=intake)
    return replace(about, notes=tuple(notes)), labels


def _given_shape(array: StoredArray) -> Shape:
    return array.shape[1:] if isinstance(array, Pictures) else pixels.image_shape(array.shape)


def _has_alpha(array: StoredArray, reading: Reading) -> bool:
    """An array cannot say that a channel is transparency, so only the spec can."""
    is_said = isinstance(array, Pictures) or reading.background or reading.channels
    return _given_shape(array)[2] in (2, 4) and bool(is_said) and reading.channels != "keep"


def _exposed(array: StoredArray, reading: Reading, shape: Shape) -> tuple[Intake, list[str]]:
    """With the scale and the background that the spec leaves open, and notes on it all."""
    given, has_alpha, notes = _given_shape(array), _has_alpha(array, reading), []

    def is_clear(block: Array) -> bool:
        return has_alpha and block.shape[3] in (2, 4)

    def blocks() -> "map[Array]":
        return map(
            np.asarray if isinstance(array, Pictures) else pixels.channels_last, array.blocks()
        )

    colours = (block[..., :-1] if is_clear(block) else block for block in blocks())
    if array.dtype == np.uint8:
        # Bytes that never pass 1 mean black and white, as in dSprites.
        is_binary = not reading.pixel_range and all(block.max() <= 1 for block in colours)
        intake = Intake(reading.pixel_range or (exposure.UNIT if is_binary else exposure.BYTES))
    else:
        values = exposure.survey(array, colours)
        scale = reading.pixel_range or values.usual_range()
        notes += values.notes(scale, bool(reading.pixel_range))
        is_8_bit = values.fit_bytes(scale) and not (
            isinstance(array, Pictures) and scale != exposure.BYTES
        )
        intake = Intake(scale, is_8_bit, values.exceed(scale))
    if shape[:2] != given[:2]:
        intake = replace(intake, fit=reading.fit)
        notes += [
            f"the images are brought to {shape[0]} x {shape[1]}; `size` gives another size, or `keep`"
        ] * (reading.size is None)
    if has_alpha:
        clear = (
            pixels.on_scale(
                block, exposure.BYTES if block.dtype == np.uint8 else intake.pixel_range, True, True
            )
            for block in blocks()
            if is_clear(block)
        )
        background = reading.background or exposure.visible_background(clear)
        intake = replace(intake, background=exposure.SHADES[background])
        notes.append(
            f"the last of {given[2]} channels is transparency, on a {background} `background`; "
            "`channels: keep` keeps it as a channel"
        )
    elif given[2] in (2, 4) and not reading.channels:
        notes.append(
            f"all {given[2]} channels are data; if the last is transparency, give a `background`"
        )
    if isinstance(array, Pictures) and array.stacks:
        notes.append(
            f"warning: only the first frame is read of {len(array.stacks):,} files, "
            f"such as {array.place(array.stacks[0])}"
        )
    return replace(
        intake, pixel_range=(float(intake.pixel_range[0]), float(intake.pixel_range[1]))
    ), notes


def _write_images(array: StoredArray, about: Description, path: Path) -> None:
    # A dark block of whole numbers must not pass for one that runs from 0 to 1.
    are_bytes = about.intake.is_8_bit and about.intake.pixel_range == exposure.BYTES
    with path.open("wb") as file:
        for block in array.blocks():
            block = (
                block.clip(0, 255).astype(np.uint8)
                if are_bytes and block.dtype.kind in "bf"
                else block
            )
            file.write(as_observations(block, about.shape, about.intake).data)


def _write_vectors(
    array: StoredArray, about: Description, reading: Reading, labels: Labels, path: Path
) -> tuple[Intake, list[str], Array | None]:
    """Also gives the rows that are kept, if some are not."""
    intake, notes = Intake(raw_shape=array.shape[1:] if len(array.shape) > 2 else ()), []
    if intake.raw_shape:
        sides = " x ".join(f"{side:,}" for side in intake.raw_shape)
        notes += [f"each row's {sides} values are one vector; `kind: images` reads images"] * (
            not reading.kind
        )
    # Zeros stand in for the gaps at first, so that all else is checked in this one pass.
    filling = replace(intake, fill=(0,) * about.shape[0])
    gaps, first_gap, start, first, varies = [], "", 0, None, False
    with path.open("wb") as file:
        for block in array.blocks():
            lacking = np.isnan(block).reshape(len(block), -1)
            rows = as_observations(
                block,
                about.shape,
                filling if lacking.any() else intake,
                about.features,
                lambda row, start=start: array.place(start + row),  # type: ignore[misc]
            )
            gaps.append(lacking.any(1))
            if gaps[-1].any():
                row, column = np.argwhere(lacking)[0].tolist()
                name = about.features[column] if about.features else f"column {column}"
                first_gap = first_gap or f"{array.place(start + row)}: {name} has no value"
                rows = (
                    rows[~gaps[-1]]
                    if reading.missing == "drop"
                    else np.where(lacking, np.nan, rows)
                )
            first = rows[0].copy() if first is None and len(rows) else first
            start, varies = start + len(block), varies or bool((rows != first).any())
            file.write(rows.data)
    incomplete = np.concatenate(gaps)
    counted = f"{incomplete.sum():,} of its {len(incomplete):,} rows lack a measurement"
    if first_gap and (not reading.missing or (reading.missing == "drop" and incomplete.all())):
        raise InputError(
            f"{first_gap}, and {counted}; `missing: drop` leaves them out, `missing: mean` fills "
            "the gaps, and `ignore` leaves out a column"
        )
    if not varies:
        problem = f"its {start:,} rows are all the same" if start > 1 else "it has only one row"
        raise InputError(f"{problem}, so there is nothing to learn")
    if not first_gap:
        return intake, notes, None
    if reading.missing == "drop":
        return intake, [*notes, f"{counted}, and are left out"], np.flatnonzero(~incomplete)
    intake = _fill_with_means(
        np.memmap(path, np.float32, "r+").reshape(-1, *about.shape), intake, labels
    )
    return intake, [*notes, f"{counted}; each gap is filled with the training rows' mean"], None


def _fill_with_means(rows: Array, intake: Intake, labels: Labels) -> Intake:
    trained = np.ones(len(rows), bool) if labels.split is None else labels.split == TRAIN
    step = rows_at_once(rows.shape, rows.dtype)
    parts = [slice(start, start + step) for start in range(0, len(rows), step)]
    sums = sum(np.nansum(rows[part][trained[part]], 0, float) for part in parts)
    counts = sum((~np.isnan(rows[part][trained[part]])).sum(0) for part in parts)
    intake = replace(intake, fill=tuple(np.float32(sums / np.maximum(counts, 1)).tolist()))  # type: ignore[arg-type]
    for part in parts:
        rows[part] = as_observations(rows[part], rows.shape[1:], intake)
    return intake
