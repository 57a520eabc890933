"""Data with `time`: its pairs of neighbours, and ways to cut it that leave most of them whole."""

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.source import Dataset


def order_in_time(data: Dataset, rows: Array) -> Array:
    """The indices that sort these rows by group, and within each group by time."""
    assert data.times is not None
    return np.lexsort([each[rows] for each in (data.times, data.groups) if each is not None])


def pairs_in_time(data: Dataset, rows: Array) -> Array:
    """Those of the rows that follow each other directly, as [2, pairs] with the earlier ones first."""
    assert data.times is not None
    rows = rows[order_in_time(data, rows)]
    earlier, later = rows[:-1], rows[1:]
    is_pair = data.times[later] == data.times[earlier] + 1
    if data.groups is not None:
        is_pair &= data.groups[earlier] == data.groups[later]
    return np.stack([earlier[is_pair], later[is_pair]])


def stretches(data: Dataset, rows: Array, count: int) -> Array:
    """For each of the rows, which of `count` equally long stretches of time it lies in."""
    return np.asarray(order_in_time(data, rows).argsort() * count // len(rows))
