"""Rows of numbers, brought to float32."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array

LARGEST = 1e30  # differences and sums of such values still fit in float32


def checked_vectors(
    blocks: Iterable[Array], origin: object, place: Callable[[int, int], str]
) -> Iterator[Array]:
    """Each block [rows, features] as float32. `place` names a row and a column for a message."""
    rows, first, varies = 0, None, False
    for block in blocks:
        if block.dtype.kind not in "buif":
            raise InputError(f"{origin}: the observations are of type {block.dtype}, not numbers")
        with np.errstate(over="ignore"):
            vectors = np.ascontiguousarray(block, np.float32)
        if (bad := ~(abs(vectors) < LARGEST)).any():
            row, column = np.argwhere(bad)[0].tolist()
            raise InputError(
                f"{place(rows + row, column)} is {block[row, column]}; observations must be finite "
                f"and below {LARGEST:g}, so fill it in or remove its row"
            )
        first = vectors[0].copy() if first is None else first
        rows, varies = rows + len(vectors), varies or bool((vectors != first).any())
        yield vectors
    if not varies:
        problem = f"its {rows:,} rows are all the same" if rows > 1 else "it has only one row"
        raise InputError(f"{origin}: {problem}, so there is nothing to learn")
