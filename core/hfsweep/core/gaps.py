"""How far a sample's support is from the product of its marginals' supports.

The HFS loss and the HFS metric both rest on this search, so it lies beneath both packages.

The product points are sorted into lines, and a line into tiles of neighbours that fit vector
registers. A tile meets the samples in the order of their distance from its line, and is dropped as
soon as each of its points has a sample nearer than the widest gap so far. The outermost lines go
first, because the widest gap is usually at an edge.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from hfsweep.core.types import Array

TILE = 16
MARGIN = 2  # samples that a tile meets at a time on either side of its line
COUNTED_SORT = 256  # up to this many values, counting the smaller ones is quicker than sorting


@njit(cache=True, nogil=True)
def widest_gap_triples(xs: Array, ys: Array) -> Array:
    """For each row of `xs` and `ys`, the (a, b, c) of max over (b, a) of min over c of the squared
    distance from (x_a, y_b) to (x_c, y_c). The first wins a tie."""
    size = xs.shape[1]
    triples = np.zeros((len(xs), 3), np.int64)
    orders, room = np.empty((2, size), np.int64), np.empty((4, 3 * size + TILE), xs.dtype)
    for pair in range(len(xs)):
        x, y = xs[pair], ys[pair]
        broken = _first_not_finite(x, y)
        if broken >= 0:  # its distance is NaN, as the loss should be
            triples[pair] = broken
            continue
        x_range, y_range = _sort(x, orders[0]), _sort(y, orders[1])
        # Lines that lie far apart meet fewer samples. A point's number is b * size + a.
        if y_range >= x_range:
            point = _widest_point(x, y, orders[0], orders[1], 1, size, room)
        else:
            point = _widest_point(y, x, orders[1], orders[0], size, 1, room)
        b, a = divmod(point, size)
        near, gap = 0, np.inf
        for c in range(size):
            distance = (x[a] - x[c]) ** 2 + (y[b] - y[c]) ** 2
            if distance < gap:
                near, gap = c, distance
        triples[pair, 0], triples[pair, 1], triples[pair, 2] = a, b, near
    return triples


@njit(cache=True, nogil=True)
def _widest_point(
    x: Array, y: Array, x_order: Array, y_order: Array, x_stride: int, y_stride: int, room: Array
) -> int:
    size = len(x)
    points, sample_x, sample_y, gaps = room[0], room[1], room[2], room[3]
    for index in range(size + TILE):  # the ends are repeated, so that no loop needs a bounds check
        points[index] = x[x_order[min(index, size - 1)]]
    for index in range(3 * size + 2 * MARGIN):
        sample = y_order[min(max(index - size - MARGIN, 0), size - 1)]
        sample_x[index], sample_y[index] = x[sample], y[sample]
    widest, best = room.dtype.type(-1), 0
    for turn in range(size):
        rank = size - 1 - turn // 2 if turn % 2 else turn // 2
        line, farthest = size + MARGIN + rank, max(rank, size - 1 - rank)
        for start in range(0, size, TILE):
            if not _tile_reaches(gaps, points, start, sample_x, sample_y, line, farthest, widest):  # type: ignore[call-arg]
                continue
            for lane in range(min(TILE, size - start)):
                point = x_order[start + lane] * x_stride + y_order[rank] * y_stride
                if gaps[lane] > widest or (gaps[lane] == widest and point < best):
                    widest, best = gaps[lane], point
    return best


@intrinsic
def _tile_reaches(
    typing: Any,
    gaps: Any,
    points: Any,
    start: Any,
    sample_x: Any,
    sample_y: Any,
    line: Any,
    farthest: Any,
    widest: Any,
) -> Any:
    """Whether a point of the tile has no sample nearer than `widest`; if so, `gaps` are the tile's.

    It is written in vector instructions, as the compiler's own would keep the tile in memory.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        gaps, points, start, xs, ys, line, farthest, widest = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector, whole = ir.VectorType(widest.type, TILE), line.type

        def in_every_lane(value: Any) -> Any:
            first = builder.insert_element(vector(None), value, whole(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))

        def read(array: Any, index: Any, kind: Any = widest.type) -> Any:
            address = builder.bitcast(builder.gep(array, [index]), kind.as_pointer())
            return builder.load(address, align=4, typ=kind)

        def distances(sample: Any) -> Any:
            across = builder.fsub(tile, in_every_lane(read(xs, sample)))
            down = builder.fsub(height, read(ys, sample))
            return builder.fadd(
                builder.fmul(across, across), in_every_lane(builder.fmul(down, down))
            )

        def least(first: Any, second: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", first, second), first, second)

        tile, height = read(points, start, vector), read(ys, line)
        own, bound, entry = distances(line), in_every_lane(widest), builder.block
        loop, end = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)

        builder.position_at_end(loop)
        met, before = builder.phi(whole), builder.phi(vector)
        nearest, step = before, met
        for _ in range(MARGIN):
            step = builder.add(step, whole(1))
            both = least(distances(builder.sub(line, step)), distances(builder.add(line, step)))
            nearest = least(nearest, both)
        for phi, first, later in ((met, whole(0), step), (before, own, nearest)):
            phi.add_incoming(first, entry)
            phi.add_incoming(later, loop)
        lanes = builder.bitcast(builder.fcmp_ordered(">=", nearest, bound), ir.IntType(TILE))
        reaches = builder.icmp_unsigned("!=", lanes, lanes.type(0))
        builder.cbranch(builder.and_(reaches, builder.icmp_signed("<", step, farthest)), loop, end)

        builder.position_at_end(end)
        builder.store(nearest, builder.bitcast(gaps, vector.as_pointer()), align=4)
        return reaches

    index = types.int64
    return types.boolean(
        gaps, points, index, sample_x, sample_y, index, index, gaps.dtype
    ), generate


@njit(cache=True, nogil=True)
def _sort(values: Array, order: Array) -> float:
    """Fills `order` with the indices by rising value, and gives the values' range."""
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
    return float(values[order[-1]] - values[order[0]])


@njit(cache=True, nogil=True)
def _first_not_finite(x: Array, y: Array) -> int:
    for index in range(len(x)):
        if not (np.isfinite(x[index]) and np.isfinite(y[index])):
            return index
    return -1
