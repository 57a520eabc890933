"""Readers of `.npz` and HDF5 files: the layouts of dSprites, Shapes3D, MPI3D, and our own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hfsweep.core.errors import InputError, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.arrays import StoredArray, open_arrays
from hfsweep.datasets.factors import DSPRITES, MPI3D, SHAPES3D, FactorSpace, by_index
from hfsweep.datasets.meaning.labels import Labels, in_brief, read_split
from hfsweep.datasets.prepared.cache import require_space
from hfsweep.datasets.prepared.converted import Contents
from hfsweep.datasets.prepared.exposure import Scale, survey, visible_background
from hfsweep.datasets.prepared.pixels import Framing, channels_last, stored_shape, to_pixels
from hfsweep.datasets.source import Description, Shape
from hfsweep.datasets.tables import read_table
from hfsweep.datasets.vectors import checked_vectors

Arrays = Mapping[str, StoredArray]
OBSERVATIONS = ("images", "imgs", "observations")
LABELS = ("factors", "latents_classes", "latents/classes", "labels")
DSPRITES_EXTRAS = {"latents_values", "latents/values", "metadata"}
SHAPES3D_RANGES = [(0, 1), (0, 1), (0, 1), (0.75, 1.25), (0, 3), (-30, 30)]


def read_arrays(
    path: Path,
    framing: Framing = Framing(),
    factor_sizes: Sequence[int] = (),
    factors: Sequence[str] | None = None,
    table: Path | None = None,
) -> Contents:
    """`factor_sizes` labels a file whose rows run over a full grid, or else a `table` does, row for
    row. `factors` picks among the labels."""
    with open_arrays(path) as arrays, prefixed(path):
        key = next((key for key in OBSERVATIONS if key in arrays), None)
        if key is None:
            raise InputError(f"no array named 'images' or 'observations'; it has {sorted(arrays)}")
        stored = arrays[key].shape
        are_vectors = key == "observations" and len(stored) < 3
        shape = _vector_shape(stored) if are_vectors else framing.shape(stored_shape(stored))
        require_space(Description(stored[0], shape, FactorSpace()).nbytes, "it", now=False)
        labels, used = _labels(arrays, stored, factor_sizes, factors, table)
        notes, reading = list[str](), ["own labels"] * bool(labels.corrections)
        if not are_vectors:
            chosen, notes = _exposed(arrays[key], framing, path)
            if chosen.background not in (framing.background, "black"):
                reading.append(str(chosen.background))
                labels = replace(
                    labels, corrections=(*labels.corrections, "its dark drawings were put on black")
                )
            framing = chosen
        if rest := sorted(arrays.keys() - {key, *used}):
            notes.append(f"these arrays are not read: {in_brief(rest)}")

    def place(row: int, column: int) -> str:
        return f"{path}: row {row}, column {column} (from 0)"

    def blocks() -> Iterator[Array]:
        with open_arrays(path) as arrays:
            if are_vectors:
                yield from checked_vectors(arrays[key].blocks(), path, place)
                return
            # Bytes that never pass 1 mean black and white, as in dSprites.
            binary = not framing.scale and all(b.max() <= 1 for b in arrays[key].blocks())
            scale = framing.scale or Scale(0, 1 if binary else 255)
            for block in arrays[key].blocks():
                yield to_pixels(channels_last(scale.to_bytes(block)), framing)

    about = replace(labels.describe(shape, notes), reading=" ".join(reading))
    return Contents(about, labels, blocks)


def _exposed(images: StoredArray, framing: Framing, path: Path) -> tuple[Framing, list[str]]:
    """With the scale and the background that the spec leaves open, and notes on it all."""
    if images.dtype.kind not in "buifO":
        raise InputError(f"the images are of type {images.dtype}, not numbers")
    given, notes = stored_shape(images.shape), []
    if images.dtype != np.uint8:
        values = survey([path], lambda: (("image {} (from 0)", block) for block in images.blocks()))
        scale = framing.scale or values.usual_scale()
        notes = values.notes(scale, framing.scale is not None)
        framing = replace(framing, scale=scale)
    if framing.background is None and framing.has_alpha(given[2]):
        to_bytes = (framing.scale or Scale()).to_bytes
        found = visible_background(
            [path], lambda: (channels_last(to_bytes(block)) for block in images.blocks())
        )
        framing = replace(framing, background=found)
    return framing, [*framing.notes(given), *notes]


def _labels(
    arrays: Arrays,
    stored: Shape,
    sizes: Sequence[int],
    factors: Sequence[str] | None,
    table: Path | None,
) -> tuple[Labels, set[str]]:
    """With the names of the arrays that they come from."""
    rows, key = stored[0], next((key for key in LABELS if key in arrays), "")
    used = {key, "factor_names", "split", *map(str.casefold, factors or ())}
    if table:
        labels, used = _table_labels(rows, table, factors), {"split"}
    elif sizes or (len(arrays) == 1 and stored == (1_036_800, 64, 64, 3)):
        labels = _some_of(_grid_labels(stored, sizes or MPI3D.sizes, arrays), factors)
    else:
        labels = _stored_labels(rows, arrays, key, factors)
    if "split" in arrays:
        labels = replace(labels, split=read_split(_per_row(arrays, "split", rows, 1)[:, 0]))
    return labels, used | (DSPRITES_EXTRAS if labels.family == "dsprites" else set())


def _table_labels(rows: int, path: Path, factors: Sequence[str] | None) -> Labels:
    wanted = {name.strip().casefold() for name in factors or ()}
    table = read_table(path, lambda names: bool(wanted & {*names}), None)
    if len(table) != rows:
        raise InputError(f"it has {rows:,} rows, but {path} has {len(table):,}")
    labels = Labels.of_table(rows, {name: table.labels(name) for name in table.columns}, factors)
    return replace(labels, corrections=())


def _vector_shape(stored: Shape) -> Shape:
    if len(stored) != 2 or 0 in stored:
        raise InputError(f"'observations' has shape {stored}; expected [rows, features]")
    if stored[0] == 1:
        raise InputError("it has only one row, so there is nothing to learn")
    return stored[1:]


def _per_row(arrays: Arrays, key: str, rows: int, axes: int) -> Array:
    if arrays[key].shape[:1] != (rows,) or len(arrays[key].shape) > axes:
        raise InputError(f"{key!r} has shape {arrays[key].shape}, but there are {rows:,} rows")
    return arrays[key].whole().reshape(rows, -1)


def _grid_labels(stored: Shape, sizes: Sequence[int], arrays: Arrays) -> Labels:
    rows = stored[0]
    if math.prod(sizes) != rows:
        raise InputError(
            f"it has {rows:,} rows, but factor_sizes {list(sizes)} make {math.prod(sizes):,}"
        )
    # Its variants have fewer colours and shapes, but no more of anything.
    seven = len(sizes) == len(MPI3D.names)
    fits = seven and len(arrays) == 1 and stored[1:] == (64, 64, 3)
    is_mpi3d = fits and all(own <= most for own, most in zip(sizes, MPI3D.sizes, strict=True))
    names = MPI3D.names if is_mpi3d else _names(arrays, len(sizes))
    space = FactorSpace.of_sizes(**dict(zip(names, sizes, strict=True)))
    if not is_mpi3d:
        return Labels(space, space.grid(), corrections=("it was taken for MPI3D",) * seven)
    return Labels(replace(space, nominal=MPI3D.nominal), space.grid(), family="mpi3d")


def _stored_labels(rows: int, arrays: Arrays, key: str, factors: Sequence[str] | None) -> Labels:
    columns = list(_per_row(arrays, key, rows, 2).T) if key else []
    unnamed_six = len(columns) == 6 and key != "factors" and "factor_names" not in arrays
    numbers = unnamed_six and columns[0].dtype.kind in "uif"
    if (
        numbers
        and key.startswith("latents")
        and _within(columns, [(0, 0), *((0, n - 1) for n in DSPRITES.sizes)])
    ):
        found = Labels(*by_index(DSPRITES, columns[1:]), family="dsprites")  # colour is constant
        return _some_of(found, factors)
    if numbers and key == "labels" and _within(columns, SHAPES3D_RANGES) and _is_shapes3d(columns):
        return _some_of(Labels(*by_index(SHAPES3D, columns), family="shapes3d"), factors)
    named = dict(zip(_names(arrays, len(columns)), columns, strict=True)) if columns else {}
    for name in map(str.casefold, factors or ()):  # a factor may be an array of its own
        if name in arrays and name not in map(str.casefold, named):
            named[name] = _per_row(arrays, name, rows, 1)[:, 0]
    labels = Labels.of_table(rows, named, factors)
    return replace(labels, corrections=("it was taken for a benchmark",)) if unnamed_six else labels


def _within(columns: Sequence[Array], ranges: Sequence[tuple[float, float]]) -> bool:
    pairs = zip(columns, ranges, strict=True)
    return all(
        low - 1e-6 <= each.min() and each.max() <= high + 1e-6 for each, (low, high) in pairs
    )


def _is_shapes3d(columns: Sequence[Array]) -> bool:
    """Its hues are tenths below 1, and its shapes whole numbers."""
    hues, shapes = 10 * np.stack(columns[:3]), columns[4]
    return bool(
        np.allclose(hues, hues.round(), atol=1e-4) and hues.max() < 10 and not (shapes % 1).any()
    )


def _names(arrays: Arrays, count: int) -> tuple[str, ...]:
    if "factor_names" not in arrays:
        return tuple(f"factor{column}" for column in range(count))
    names = tuple(name.strip() for name in arrays["factor_names"].whole().astype(str).ravel())
    if len(set(names)) != len(names) or len(names) != count:
        raise InputError(f"{count} factors need as many distinct names, not {names}")
    return names


def _some_of(labels: Labels, names: Sequence[str] | None) -> Labels:
    """Of a benchmark's factors. Its named correlations may need the others, so they do not apply."""
    space = labels.space
    at = [space.column(name) for name in (space.names if names is None else names)]
    if at == list(range(len(space.names))):
        return labels
    kept = replace(
        space, names=tuple(space.names[i] for i in at), values=tuple(space.values[i] for i in at)
    )
    return Labels(kept, labels.factors[:, at])
