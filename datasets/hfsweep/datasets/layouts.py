"""Readers of `.npz` and HDF5 files: the layouts of dSprites, Shapes3D, MPI3D, and our own."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from hfsweep.datasets.arrays import StoredArray, open_arrays
from hfsweep.datasets.cache import require_space
from hfsweep.datasets.errors import InputError
from hfsweep.datasets.factors import (
    DSPRITES,
    MPI3D,
    SHAPES3D,
    Array,
    FactorSpace,
    by_index,
    classify,
)
from hfsweep.datasets.pixels import converted, image_shape
from hfsweep.datasets.prepared import Contents
from hfsweep.datasets.source import Description

Arrays = Mapping[str, StoredArray]


def read_arrays(path: Path, size: int | None = None, factor_sizes: Sequence[int] = ()) -> Contents:
    """`size` resizes the images; `factor_sizes` labels a file whose rows run over a full grid."""
    with open_arrays(path) as arrays:
        key = next((key for key in ("images", "imgs") if key in arrays), None)
        if key is None:
            raise InputError(f"{path} has no array named 'images'; it has {sorted(arrays)}")
        shape = image_shape(arrays[key].shape, size, path)
        rows = arrays[key].shape[0]
        require_space(rows * math.prod(shape), path, now=False)
        if factor_sizes or (len(arrays) == 1 and arrays[key].shape == (1_036_800, 64, 64, 3)):
            family, space, factors = _grid_labels(path, rows, factor_sizes or MPI3D.sizes)
        else:
            family, space, factors = _stored_labels(path, rows, arrays)
    description = Description(rows, shape, space, family)
    return Contents(description, factors, lambda: _pixels(path, key, shape[0]))


def _pixels(path: Path, key: str, size: int) -> Iterator[Array]:
    with open_arrays(path) as arrays:
        yield from converted(arrays[key].blocks, size, path)


Labels = tuple[str | None, FactorSpace, Array]  # family, space, class indices


def _grid_labels(path: Path, rows: int, sizes: Sequence[int]) -> Labels:
    if math.prod(sizes) != rows:
        raise InputError(
            f"{path} has {rows:,} rows, but factor_sizes {list(sizes)} make {math.prod(sizes):,}"
        )
    family = "mpi3d" if len(sizes) == len(MPI3D.names) else None
    names = MPI3D.names if family else _numbered(len(sizes))
    space = FactorSpace.of_sizes(**dict(zip(names, sizes, strict=True)))
    return family, space, space.grid()


def _stored_labels(path: Path, rows: int, arrays: Arrays) -> Labels:
    keys = ("factors", "latents_classes", "latents/classes", "labels")
    key = next((key for key in keys if key in arrays), None)
    if key is None:
        return None, FactorSpace(), np.empty((rows, 0), np.int32)
    if arrays[key].shape[:1] != (rows,) or len(arrays[key].shape) > 2:
        raise InputError(
            f"{path}: {key!r} has shape {arrays[key].shape}, but there are {rows:,} images"
        )
    columns = list(arrays[key].whole().reshape(rows, -1).T)
    if key.startswith("latents") and len(columns) == 6:
        return "dsprites", *by_index(DSPRITES, columns[1:])  # colour is constant
    if key == "labels" and len(columns) == 6 and "factor_names" not in arrays:
        return "shapes3d", *by_index(SHAPES3D, columns)
    names = _numbered(len(columns))
    if "factor_names" in arrays:
        names = tuple(name.strip() for name in arrays["factor_names"].whole().astype(str).ravel())
    if len(set(names)) != len(names) or len(names) != len(columns):
        raise InputError(f"{path}: {len(columns)} factors need as many distinct names, not {names}")
    try:
        return None, *classify(names, columns)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"factor{column}" for column in range(count))
