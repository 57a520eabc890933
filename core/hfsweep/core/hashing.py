"""The one function behind every id and cache key."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hfsweep.core.types import Array


def digest(value: object, digits: int = 16) -> str:
    """A hash of all that a piece of work reads: a JSON value, whose keys may come in any order.

    Settings, components and data may stand anywhere in it, and count by their `identity()`.
    """
    text = json.dumps(value, sort_keys=True, default=_identity)
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _identity(part: Any) -> object:
    return part.identity()


def digest_of_files(files: Mapping[str, bytes]) -> str:
    return digest({name: hashlib.sha256(content).hexdigest() for name, content in files.items()})


def hash_of(array: Array | None) -> str:
    """Of its numbers, whatever their type."""
    if array is None:
        return ""
    total = hashlib.sha256(repr(array.shape).encode())
    step = max(1, (1 << 20) * len(array) // max(1, array.size))
    for start in range(0, len(array), step):
        block = np.asarray(array[start : start + step]).astype(float, order="C")
        total.update(np.nan_to_num(block, nan=np.inf) + 0.0)  # NaN and zero have several spellings
    return total.hexdigest()[:32]
