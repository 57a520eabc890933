"""An array in a file, which is read in blocks of rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array

BLOCK_BYTES = 32 << 20
MOST_VALUES = 250_000_000  # of what is read at once: one image, or codes or factors


def row_number(row: int) -> str:
    return f"row {row} (from 0)"


@dataclass(frozen=True)
class StoredArray:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    blocks: Callable[[], Iterator[Array]]
    columns: tuple[str, ...] = ()  # the names along its second axis, if the file gives them
    place: Callable[[int], str] = row_number
    of_cells: bool = False  # its format is one for sequenced cells, whose whole numbers are counts
    problem: str = ""  # why it cannot be read

    def require_readable(self) -> None:
        if self.problem:
            raise InputError(f"{self.name!r} {self.problem}")

    def whole(self) -> Array:
        self.require_readable()
        if math.prod(self.shape) > MOST_VALUES:  # a header can declare more than its file holds
            sides = " x ".join(f"{side:,}" for side in self.shape)
            raise InputError(
                f"{self.name!r} is {sides}, over the limit of {MOST_VALUES:,} values; save fewer rows of it"
            )
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.concatenate(list(self.blocks()))


def unreadable(name: str, problem: str) -> StoredArray:
    """It keeps its name, so that no other array is taken in its place."""
    return StoredArray(name, (0,), np.dtype(object), lambda: iter(()), problem=problem)


def rows_at_once(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return max(1, BLOCK_BYTES // max(1, math.prod(shape[1:]) * dtype.itemsize))


def sliced(name: str, array: Any, chunk: int = 1) -> StoredArray:
    """Of anything that slices as NumPy does. Each block is a whole number of chunks of rows."""
    if not array.shape:
        array = np.reshape(array[()], 1)
    step = chunk * max(1, rows_at_once(array.shape, array.dtype) // chunk)

    def blocks() -> Iterator[Array]:
        for start in range(0, array.shape[0], step):
            block = array[start : start + step]
            yield block.toarray() if hasattr(block, "toarray") else np.asarray(block)

    return StoredArray(name, tuple(array.shape), array.dtype, blocks)


def spilled(array: StoredArray, file: Any) -> Array:
    """A copy in a scratch file, for access in any order."""
    for block in array.blocks():
        file.write(np.ascontiguousarray(block, array.dtype).data)
    file.flush()
    return np.memmap(file, array.dtype, "r", shape=array.shape)
