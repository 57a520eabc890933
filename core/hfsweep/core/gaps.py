"""How far a sample's support is from the product of its marginals' supports.

The HFS loss and the HFS metric both rest on this search, so it lies beneath both packages.

The product points are sorted into lines. One sweep up the lines and one down, in which each point
takes over its predecessor's nearest sample, bound every gap from above, mostly exactly and with no
branch. The widest bound is then checked, and the sample that refutes it tightens all the others.
"""

from typing import Any

import numpy as np
from numba import njit

from hfsweep.core.lanes import (
    WIDTH,
    add,
    if_less,
    larger,
    load,
    smaller,
    spread,
    squared_distance,
    store,
)
from hfsweep.core.types import Array

COUNTED_SORT = 256  # up to this many values, counting the smaller ones is quicker than sorting


@njit(cache=True, nogil=True)
def widest_gap_triples(xs: Array, ys: Array) -> Array:
    """For each row of `xs` and `ys`, the (a, b, c) of max over (b, a) of min over c of the squared
    distance from (x_a, y_b) to (x_c, y_c). The first wins a tie."""
    size = xs.shape[1]
    triples = np.zeros((len(xs), 3), np.int64)
    order, room = np.empty(size, np.int64), np.empty((size + 2) * WIDTH, xs.dtype)
    for pair in range(len(xs)):
        x, y = xs[pair], ys[pair]
        broken = _first_not_finite(x, y)
        if broken >= 0:  # its distance is NaN, as the loss should be
            triples[pair] = broken
            continue
        # Lines that lie far apart give tighter bounds. A point's number is b * size + a.
        (left, right), (low, high) = _extremes(x), _extremes(y)
        if high - low >= right - left:
            point, near = _widest_point(x, y, 1, size, order, room)
        else:
            point, near = _widest_point(y, x, size, 1, order, room)
        triples[pair, 0], triples[pair, 1], triples[pair, 2] = point % size, point // size, near
    return triples


@njit(cache=True, nogil=True)
def _widest_point(
    x: Array, y: Array, x_stride: int, y_stride: int, order: Array, room: Array
) -> tuple[int, int]:
    """Its number, and its nearest sample."""
    size = len(x)
    _sort(y, order)
    tile, tops, bounds = room[:WIDTH], room[WIDTH : 2 * WIDTH], room[2 * WIDTH :]
    widest, best, best_near = room.dtype.type(-1), 0, 0
    for start in range(0, size, WIDTH):
        for lane in range(WIDTH):
            tile[lane] = x[min(start + lane, size - 1)]
        _sweep(x, y, order, tile, bounds)
        near = 0
        while True:
            _tighten(x, y, near, tile, bounds, tops)
            top = _extremes(tops)[1]
            if top < widest:
                break
            point = size * size
            for lane in range(min(WIDTH, size - start)):
                for line in range(size if tops[lane] == top else 0):
                    if bounds[line * WIDTH + lane] == top:
                        point = min(point, (start + lane) * x_stride + line * y_stride)
            a, b = point // x_stride % size, point // y_stride % size
            near, gap = 0, room.dtype.type(np.inf)
            for c in range(size):
                distance = (x[a] - x[c]) ** 2 + (y[b] - y[c]) ** 2
                if distance < gap:
                    near, gap = c, distance
            if gap >= top:
                if top > widest or point < best:
                    widest, best, best_near = top, point, near
                break
    return best, best_near


@njit(cache=True, nogil=True)
def _sweep(x: Array, y: Array, order: Array, tile: Array, bounds: Array) -> None:
    """Fills `bounds`, which has a tile for each line. Up and down go together, as each waits for itself."""
    points, size = load(tile, 0), len(x)
    up = squared_distance((points, x[order[0]])), spread((y[order[0]],))
    down = squared_distance((points, x[order[-1]])), spread((y[order[-1]],))
    for turn in range(size):
        low, high = order[turn], order[size - 1 - turn]
        up = _carry(up, points, x[low], y[low], bounds, low, 2 * turn >= size)
        down = _carry(down, points, x[high], y[high], bounds, high, 2 * turn + 1 >= size)


@njit(cache=True, nogil=True, inline="always")
def _carry(
    samples: Any, points: Any, x: float, y: float, bounds: Array, line: int, has_bounds: bool
) -> Any:
    """To the line of the sample (x, y). Each point's sample is its squared distance across, and its height."""
    across, heights = samples
    own, carried = squared_distance((points, x)), add((across, squared_distance((heights, y))))
    bound = smaller((carried, own))
    if has_bounds:
        bound = smaller((bound, load(bounds, line * WIDTH)))
    store(bounds, line * WIDTH, bound)
    return if_less((carried, own, across, own)), if_less((carried, own, heights, y))


@njit(cache=True, nogil=True)
def _tighten(x: Array, y: Array, sample: int, tile: Array, bounds: Array, tops: Array) -> None:
    """All bounds meet that sample. `tops` then has each lane's widest."""
    across = squared_distance((load(tile, 0), x[sample]))
    widest = spread((x.dtype.type(0),))
    for line in range(len(y)):
        distance = add((across, (y[line] - y[sample]) ** 2))
        bound = smaller((distance, load(bounds, line * WIDTH)))
        store(bounds, line * WIDTH, bound)
        widest = larger((widest, bound))
    store(tops, 0, widest)


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _extremes(values: Array) -> tuple[float, float]:
    low = high = values[0]
    for index in range(len(values)):
        low = values[index] if values[index] < low else low
        high = values[index] if values[index] > high else high
    return low, high


@njit(cache=True, nogil=True)
def _sort(values: Array, order: Array) -> None:
    """Fills `order` with the indices by rising value."""
    if len(values) > COUNTED_SORT:
        order[:] = np.argsort(values)
    else:
        order[:] = -1
        for index in range(len(values)):
            rank = np.int32(0)
            for other in range(len(values)):
                rank = np.int32(rank + np.int32(values[other] < values[index]))
            while order[rank] >= 0:  # equal values
                rank += 1
            order[rank] = index


@njit(cache=True, nogil=True)
def _first_not_finite(x: Array, y: Array) -> int:
    first = len(x)
    for index in range(len(x)):  # with no early exit, so that it is vectorised
        first = min(first, len(x) if np.isfinite(x[index]) & np.isfinite(y[index]) else index)
    return first if first < len(x) else -1
