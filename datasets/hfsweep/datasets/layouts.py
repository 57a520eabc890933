"""Readers of `.npz` and HDF5 files: the layouts of dSprites, Shapes3D, MPI3D, and our own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hfsweep.core.errors import InputError, prefixed
from hfsweep.core.types import Array
from hfsweep.datasets.arrays import StoredArray, open_arrays
from hfsweep.datasets.cache import require_space
from hfsweep.datasets.factors import DSPRITES, MPI3D, SHAPES3D, FactorSpace, by_index
from hfsweep.datasets.labels import Labels, picked, read_split
from hfsweep.datasets.pixels import Framing, converted, stored_shape
from hfsweep.datasets.prepared import Contents
from hfsweep.datasets.source import Description, Shape
from hfsweep.datasets.vectors import checked_vectors

Arrays = Mapping[str, StoredArray]
OBSERVATIONS = ("images", "imgs", "observations")


def read_arrays(
    path: Path,
    framing: Framing = Framing(),
    factor_sizes: Sequence[int] = (),
    factors: Sequence[str] | None = None,
) -> Contents:
    """`factor_sizes` labels a file whose rows run over a full grid; `factors` picks among them."""
    with open_arrays(path) as arrays, prefixed(path):
        key = next((key for key in OBSERVATIONS if key in arrays), None)
        if key is None:
            raise InputError(f"no array named 'images' or 'observations'; it has {sorted(arrays)}")
        stored, notes = arrays[key].shape, []
        are_vectors = key == "observations" and len(stored) < 3
        if are_vectors:
            shape = _vector_shape(stored)
        else:
            shape, notes = framing.shape(stored_shape(stored)), framing.notes(stored_shape(stored))
        rows = stored[0]
        require_space(Description(rows, shape, FactorSpace()).nbytes, "it", now=False)
        if factor_sizes or (len(arrays) == 1 and stored == (1_036_800, 64, 64, 3)):
            labels = _grid_labels(rows, factor_sizes or MPI3D.sizes)
        else:
            labels = _stored_labels(rows, arrays, factors)
        if factors is not None:
            labels = _some_of(labels, factors)
        if "split" in arrays:
            labels = replace(labels, split=read_split(_per_row(arrays, "split", rows, 1)[:, 0]))

    def place(row: int, column: int) -> str:
        return f"{path}: row {row}, column {column} (from 0)"

    def blocks() -> Iterator[Array]:
        with open_arrays(path) as arrays:
            if are_vectors:
                yield from checked_vectors(arrays[key].blocks(), path, place)
            else:
                yield from converted(arrays[key].blocks, framing, path)

    return Contents(labels.describe(shape, notes), labels, blocks)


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


def _grid_labels(rows: int, sizes: Sequence[int]) -> Labels:
    if math.prod(sizes) != rows:
        raise InputError(
            f"it has {rows:,} rows, but factor_sizes {list(sizes)} make {math.prod(sizes):,}"
        )
    family = "mpi3d" if len(sizes) == len(MPI3D.names) else None
    names = MPI3D.names if family else _numbered(len(sizes))
    space = FactorSpace.of_sizes(**dict(zip(names, sizes, strict=True)))
    space = replace(space, nominal=MPI3D.nominal if family else ())
    return Labels(space, space.grid(), family=family)


def _stored_labels(rows: int, arrays: Arrays, factors: Sequence[str] | None) -> Labels:
    keys = ("factors", "latents_classes", "latents/classes", "labels")
    key = next((key for key in keys if key in arrays), None)
    if key is None:
        return Labels.of(rows, {})
    columns = list(_per_row(arrays, key, rows, 2).T)
    if key.startswith("latents") and len(columns) == 6:
        return Labels(*by_index(DSPRITES, columns[1:]), family="dsprites")  # colour is constant
    if key == "labels" and len(columns) == 6 and "factor_names" not in arrays:
        return Labels(*by_index(SHAPES3D, columns), family="shapes3d")
    names = _numbered(len(columns))
    if "factor_names" in arrays:
        names = tuple(name.strip() for name in arrays["factor_names"].whole().astype(str).ravel())
    if len(set(names)) != len(names) or len(names) != len(columns):
        raise InputError(f"{len(columns)} factors need as many distinct names, not {names}")
    return Labels.of(rows, picked(dict(zip(names, columns, strict=True)), factors))


def _some_of(labels: Labels, names: Sequence[str]) -> Labels:
    """Of a benchmark's factors. Its named correlations may need the others, so they do not apply."""
    space, at = labels.space, [labels.space.column(name) for name in names]
    if at == list(range(len(space.names))):
        return labels
    chosen = [tuple(each[column] for column in at) for each in (space.names, space.values)]
    return Labels(replace(space, names=chosen[0], values=chosen[1]), labels.factors[:, at])  # type: ignore[arg-type]


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"factor{column}" for column in range(count))
