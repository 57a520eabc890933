"""Files of named arrays: which is observed, which hold labels, and the benchmarks' own layouts."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from hfsweep.core.errors import InputError, choose
from hfsweep.core.types import Array
from hfsweep.datasets.factors import DSPRITES, MPI3D, SHAPES3D, FactorSpace, by_index
from hfsweep.datasets.formats.arrays import StoredArray
from hfsweep.datasets.formats.column import Column
from hfsweep.datasets.meaning.labels import Columns, Labels
from hfsweep.datasets.meaning.reading import Reading
from hfsweep.datasets.source import Shape

Arrays = Mapping[str, StoredArray]
IMAGES = ("images", "imgs")
OBSERVATIONS = (*IMAGES, "observations", "x")
LABELS = ("factors", "latents_classes", "latents/classes", "labels", "y")
NO_LOSS = ("factor_names", "latents_values", "latents/values", "metadata")  # need no mention
PART = re.compile(r"^(train|test)[_/]|_(train|test)$", re.IGNORECASE)
SHAPES3D_RANGES = [(0, 1), (0, 1), (0, 1), (0.75, 1.25), (0, 3), (-30, 30)]


def first_of(names: Sequence[str], arrays: Collection[str]) -> str | None:
    """In any letter case."""
    return next((key for name in names for key in arrays if key.casefold() == name), None)


def with_parts_joined(arrays: Arrays) -> tuple[dict[str, StoredArray], int | None]:
    """`x_train` or `x`, and `x_test`, become one `x`. Also gives the number of training rows."""
    parts: dict[str, dict[bool, StoredArray]] = {}
    for name, array in arrays.items():
        found = PART.search(name)
        is_test = bool(found and "test" in found[0].lower())
        parts.setdefault(PART.sub("", name), {})[is_test] = array
    joined, training = {}, None
    for name, each in parts.items():
        if len(each) == 1:
            joined[name if False in each else each[True].name] = next(iter(each.values()))
            continue
        train, test = each[False], each[True]
        if train.problem or test.problem:
            joined[name] = train if train.problem else test
            continue
        if train.shape[1:] != test.shape[1:]:
            raise InputError(
                f"{train.name!r} has shape {train.shape}, but {test.name!r} has {test.shape}; "
                "they may differ only in their number of rows"
            )
        if training not in (None, train.shape[0]):
            raise InputError(
                f"{train.name!r} has {train.shape[0]:,} rows, but the other training arrays have {training:,}; "
                "each needs one row for each sample"
            )
        training, shape = train.shape[0], (train.shape[0] + test.shape[0], *train.shape[1:])
        joined[name] = _joined(replace(train, name=name, shape=shape), train, test)
    return joined, training


def _joined(whole: StoredArray, train: StoredArray, test: StoredArray) -> StoredArray:
    return replace(whole, blocks=lambda: chain(train.blocks(), test.blocks()))


def split_at(training: int, rows: int) -> Column:
    return Column.of("split", np.where(np.arange(rows) < training, "train", "test"))


def observed_array(arrays: Arrays, given: str | None) -> str:
    if given:
        return choose("array", given, arrays)
    labels = first_of(LABELS, arrays)
    # All of an AnnData's arrays are matrices, even one whose shape cannot be read.
    matrices = (name for name, each in arrays.items() if len(each.shape) > 1 or each.of_cells)
    rest = [name for name in matrices if name != labels]
    rest = rest or [name for name, each in arrays.items() if each.problem]  # to say what it is
    if found := first_of(OBSERVATIONS, arrays) or (rest[0] if len(rest) == 1 else None):
        return found
    raise InputError(
        f"it has no array named 'images' or 'observations'; it has {sorted(arrays)}, "
        "and `observations` can name one"
    )


def require_rows_first(array: StoredArray, reading: Reading) -> None:
    """MATLAB's users put the images along the last axis, as in 28 x 28 x 100."""
    height, *rest = shape = array.shape
    is_stack = (len(shape) == 3 and rest[1] != height) or (
        len(shape) == 4 and rest[1] <= 4 < rest[2]
    )
    if is_stack and height == rest[0] >= 8 and not reading.kind:
        raise InputError(
            f"{array.name!r} has shape {shape}; write `rows: columns` if its last axis runs over "
            "the images, or else give its `kind`"
        )


def are_images(array: StoredArray, reading: Reading, asks_for_images: bool) -> bool:
    """[rows, height, width] and [rows, time, sensors] differ only in their sizes and their type."""
    if reading.kind or array.name.casefold() in IMAGES or len(array.shape) != 3:
        return reading.kind != "vectors" and (
            len(array.shape) > 2 or reading.kind == "images" or array.name.casefold() in IMAGES
        )
    sides = array.shape[1:]
    if asks_for_images or (min(sides) >= 8 and (array.dtype.itemsize == 1 or len({*sides}) == 1)):
        return True
    if min(sides) < 16:
        return False
    raise InputError(
        f"{array.name!r} has shape {array.shape}, which may be images or series of measurements; "
        "write `kind: images` or `kind: vectors`"
    )


def array_columns(arrays: Arrays, rows: int, wanted: Collection[str]) -> tuple[Columns, set[str]]:
    """With the names of the arrays that they come from. An array of one axis is a column itself."""
    key, offered, others = first_of(LABELS, arrays), {}, {}
    if key:
        cells = _per_row(arrays[key], rows, 2).T
        names = _factor_names(arrays, len(cells))
        offered = {name: Column.of(name, each) for name, each in zip(names, cells, strict=True)}
    for name, array in arrays.items():
        is_column = array.shape in ((rows,), (rows, 1)) and array.dtype.kind in "buifSU"
        is_wanted = name.casefold() in (*wanted, "split")
        if (is_column and name != key and name.casefold() not in NO_LOSS) or is_wanted:
            others[name] = Column.of(name, _per_row(array, rows, 1)[:, 0])
    return Columns(rows, offered, others), {*others, *filter(None, [key])}


def _per_row(array: StoredArray, rows: int, axes: int) -> Array:
    array.require_readable()
    if array.shape[0] != rows or math.prod(array.shape[axes:]) > 1:
        raise InputError(
            f"{array.name!r} has shape {array.shape}, but there are {rows:,} rows; "
            "`rows: columns` reads observations whose last axis runs over the samples"
        )
    if array.dtype.kind not in "buifSUO":
        raise InputError(
            f"{array.name!r} is of type {array.dtype}, not numbers or text; convert it before you save it"
        )
    return array.whole().reshape(rows, -1)


def _factor_names(arrays: Arrays, count: int) -> tuple[str, ...]:
    if not (key := first_of(["factor_names"], arrays)):
        return tuple(f"factor{column}" for column in range(count))
    names = tuple(str(name).strip() for name in arrays[key].whole().astype(str).ravel())
    if len(set(names)) != len(names) or len(names) != count:
        raise InputError(f"{count} factors need as many distinct factor_names, not {names}")
    return names


def benchmark_labels(arrays: Arrays, observed: Shape, sizes: Sequence[int]) -> Labels | None:
    """Of a file in the layout of dSprites, Shapes3D or MPI3D, whatever its length."""
    if len(arrays) == 1 and observed[1:] == (64, 64, 3):
        sizes = sizes or MPI3D.sizes * (observed[0] == 1_036_800)
        # Its variants have fewer colours and shapes, but no more of anything.
        if len(sizes) == len(MPI3D.sizes) and (np.array(sizes) <= MPI3D.sizes).all():
            space = _grid(MPI3D.names, sizes, observed[0])
            return Labels(replace(space, nominal=MPI3D.nominal), space.grid(), family="mpi3d")
    key = first_of(LABELS, arrays) or "factors"
    if sizes or key.casefold() == "factors" or first_of(["factor_names"], arrays):
        return None
    if arrays[key].shape != (observed[0], 6) or arrays[key].dtype.kind not in "uif":
        return None
    columns = list(arrays[key].whole().T)
    dsprites = [(0, 0), *((0, size - 1) for size in DSPRITES.sizes)]  # its colour is constant
    if key.startswith("latents") and _within(columns, dsprites):
        return Labels(*by_index(DSPRITES, columns[1:]), family="dsprites")
    if key == "labels" and _within(columns, SHAPES3D_RANGES) and _is_shapes3d(columns):
        return Labels(*by_index(SHAPES3D, columns), family="shapes3d")
    return None


def grid_columns(arrays: Arrays, sizes: Sequence[int], rows: int) -> dict[str, Column]:
    space = _grid(_factor_names(arrays, len(sizes)), sizes, rows)
    return columns_of(space, space.grid())


def columns_of(space: FactorSpace, classes: Array) -> dict[str, Column]:
    columns = {}
    for name, values, each in zip(space.names, space.values, classes.T, strict=True):
        column = Column.of(name, np.array(values)).take(each.astype(int))
        columns[name] = replace(column, is_categorical=name in space.nominal)
    return columns


def _grid(names: Sequence[str], sizes: Sequence[int], rows: int) -> FactorSpace:
    if math.prod(sizes) != rows:
        raise InputError(
            f"it has {rows:,} rows, but factor_sizes {list(sizes)} make {math.prod(sizes):,}; "
            "their product must be the number of rows"
        )
    return FactorSpace.of_sizes(**dict(zip(names, sizes, strict=True)))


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
