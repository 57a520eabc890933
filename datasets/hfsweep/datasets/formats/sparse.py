"""Sparse matrices in files. They are made dense a block of rows at a time, and never held whole."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import Any

import h5py
import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.formats.arrays import StoredArray, rows_at_once, sliced
from hfsweep.datasets.formats.table import Hints

ENTRIES_AT_ONCE = 2_000_000
MOST_SLABS = 200  # each is an open file
PARTS = {"data", "indices", "indptr"}
Entries = tuple[Array, Array, Array]  # rows, columns and values


def by_row(name: str, group: h5py.Group, shape: tuple[int, int]) -> StoredArray:
    """Of a CSR matrix."""
    dtype = _checked_dtype(group, shape[0])

    def blocks() -> Iterator[Array]:
        step = rows_at_once(shape, dtype)
        for start in range(0, shape[0], step):
            yield _lines(group, start, start + step, shape[1]).toarray()

    return StoredArray(name, shape, dtype, blocks)


def by_column(name: str, group: h5py.Group, shape: tuple[int, int], hints: Hints) -> StoredArray:
    """Of a CSC matrix."""
    dtype, count = _checked_dtype(group, shape[1]), len(group["data"])

    def entries() -> Iterator[Entries]:
        ends = np.linspace(0, shape[1], count // ENTRIES_AT_ONCE + 2).astype(int)
        for start, stop in pairwise(np.unique(ends)):
            part = _lines(group, start, stop, shape[0]).tocoo()
            yield part.col, part.row + start, part.data

    return StoredArray(name, shape, dtype, lambda: in_rows(entries(), count, shape, dtype, hints))


def in_rows(
    entries: Iterable[Entries], count: int, shape: tuple[int, int], dtype: np.dtype, hints: Hints
) -> Iterator[Array]:
    """Blocks of rows, from entries in any order. Each slab of rows is collected in a scratch file."""
    from scipy.sparse import csr_array  # slow to import

    record = np.dtype([("row", "i4"), ("column", "i4"), ("value", dtype)])
    height = shape[0] // min(count // ENTRIES_AT_ONCE + 1, MOST_SLABS) + 1
    with ExitStack() as stack:
        files = [stack.enter_context(hints.scratch_file()) for _ in range(0, shape[0], height)]
        for rows, columns, values in entries:
            records = np.rec.fromarrays([rows % height, columns, values], record)
            slabs = (rows // height).astype(np.uint8)
            parts = np.split(records[slabs.argsort(kind="stable")], np.bincount(slabs).cumsum())
            for file, part in zip(files, parts, strict=False):
                file.write(part.tobytes())
        for start, file in zip(range(0, shape[0], height), files, strict=True):
            file.seek(0)
            slab = np.frombuffer(file.read(), record)
            sides = min(height, shape[0] - start), shape[1]
            matrix = csr_array((slab["value"], (slab["row"], slab["column"])), sides)
            yield from sliced("", matrix).blocks()


def _checked_dtype(group: h5py.Group, lines: int) -> np.dtype:
    if len(group["indptr"]) != lines + 1:
        raise ValueError(f"{group.name}/indptr does not fit the shape of its matrix")
    dtype: np.dtype = group["data"].dtype
    return dtype


def _lines(group: h5py.Group, start: int, stop: int, length: int) -> Any:
    """Rows of a CSR matrix, or columns of a CSC one, as the rows of a sparse array."""
    from scipy.sparse import csr_array  # slow to import

    ends = group["indptr"][start : stop + 1]
    entries = slice(ends[0], ends[-1])
    parts = group["data"][entries], group["indices"][entries], ends - ends[0]
    lines = csr_array(parts, (len(ends) - 1, length))
    lines.check_format()  # SciPy would write beyond its arrays for an index that is out of range
    return lines
