"""Whether the rows to test on nearly repeat rows to fit on, as frames of one video do."""

import math
from dataclasses import replace

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.sampling.pools import pools_of
from hfsweep.datasets.source import Dataset, Description

MOST_FITTED, MOST_TESTED, MOST_FEATURES = 10_000, 300, 1024
FEWEST_FITTED, NEIGHBOUR = 160, 30
TOO_NEAR = 0.8  # independent rows give 1 or more, and fifteen measurements of each mouse 0.7


def with_near_repeats(data: Dataset) -> Description:
    """Its description, marked if no groups are known and its rows look as if there were some."""
    about = data.description
    if data.groups is not None or not about.space.names or (near := nearness(data)) >= TOO_NEAR:
        return about
    caution = (
        f"its test rows nearly repeat rows to fit on (the nearest lies {near:.2f} times as far as "
        "among independent rows), so scores may be too high; name the rows that belong together as `group`"
    )
    return replace(about, near_repeats=True, cautions=(*about.cautions, caution))


def nearness(data: Dataset) -> float:
    """The median distance from a test row to its nearest fitted row, over what independent rows would have.

    In D dimensions the distance to the k-th neighbour grows as k^(1/D), so farther neighbours
    predict the first. Of much data the first rows are taken, as a group's rows tend to be adjacent.
    """
    fit, test = map(np.sort, pools_of(data))
    if len(fit) < FEWEST_FITTED:
        return 1
    test = stream(0, "near repeats").permutation(test[: MOST_FITTED // 2])[:MOST_TESTED]
    fitted, tested = _vectors(data, fit[:MOST_FITTED]), _vectors(data, test)
    mean, spread = fitted.mean(0), 1 if data.description.is_image else fitted.std(0) + 1e-30
    fitted, tested = (fitted - mean) / spread, (tested - mean) / spread
    squares = (tested**2).sum(1)[:, None] + (fitted**2).sum(1) - 2 * tested @ fitted.T
    k = min(NEIGHBOUR, len(fitted) // 8)
    first, near, far = np.sqrt(np.sort(squares.clip(1e-12), 1)[:, [0, k - 1, 4 * k - 1]]).T
    expected = near * (near / far) ** math.log(k * math.exp(np.euler_gamma), 4)
    return float(np.median(first / expected))


def _vectors(data: Dataset, rows: Array) -> Array:
    size = math.prod(data.description.shape)
    kept = np.sort(stream(0, "features to compare").permutation(size)[:MOST_FEATURES])
    parts = np.array_split(rows, math.ceil(len(rows) / 256))
    return np.concatenate([data.observations(p).reshape(-1, size)[:, kept] for p in parts]).astype(
        float
    )
