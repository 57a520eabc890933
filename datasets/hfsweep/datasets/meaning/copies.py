"""Telling which rows of a dataset are exact copies."""

import hashlib

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.source import Dataset

READ_UP_TO, AT_ONCE = 1e9, 32 << 20  # bytes


def row_hashes(data: Dataset, rows: Array) -> Array:
    about = data.description
    step = max(1, AT_ONCE * about.rows // about.nbytes)
    blocks = (data.observations(rows[at : at + step]) for at in range(0, len(rows), step))
    hashes = b"".join(
        hashlib.blake2b(row.tobytes(), digest_size=8).digest()
        for block in blocks
        for row in block + block.dtype.type(0)  # zero has two spellings
    )
    return np.frombuffer(hashes, np.int64)


def hashes_of(data: Dataset, rows: Array) -> Array:
    """Copies get equal numbers. A file's were taken as it was converted; very much other data is not read."""
    if data.hashes is not None:
        return np.asarray(data.hashes[rows])
    return row_hashes(data, rows) if data.description.nbytes <= READ_UP_TO else rows
