"""The Hausdorff search one point at a time, with early exits: the baseline of the tiled search."""

import numpy as np
from numba import njit

from hfsweep.core.types import Array


@njit(cache=True, nogil=True)
def scalar_search(xs: Array, ys: Array) -> Array:
    """For each row of `xs` and `ys`, the (a, b, c) of max over (b, a) of min over c of the squared
    distance from (x_a, y_b) to (x_c, y_c). The first wins a tie."""
    size = xs.shape[1]
    triples = np.zeros((len(xs), 3), np.int64)
    for pair in range(len(xs)):
        x, y = xs[pair], ys[pair]
        rising, widest = np.argsort(x), -1.0
        for b in range(size):
            near = b  # the sample that ruled out the point to the left will often do so again
            for a in rising:
                # An equal gap counts only if it comes earlier in (b, a) order.
                may_tie = b == triples[pair, 1] and a < triples[pair, 0]
                gap = (x[a] - x[near]) ** 2 + (y[b] - y[near]) ** 2
                if gap < widest or (gap == widest and not may_tie):
                    continue
                near, gap = 0, (x[a] - x[0]) ** 2 + (y[b] - y[0]) ** 2
                for c in range(1, size):
                    distance = (x[a] - x[c]) ** 2 + (y[b] - y[c]) ** 2
                    if distance < gap:
                        near, gap = c, distance
                if gap > widest or (gap == widest and may_tie):
                    widest = gap
                    triples[pair, 0], triples[pair, 1], triples[pair, 2] = a, b, near
    return triples
