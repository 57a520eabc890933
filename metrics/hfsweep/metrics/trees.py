"""scikit-learn's exact least-squares tree of depth 3, found by branch and bound.

Each latent is sorted once and cut into bins of about sqrt(rows). A node's histogram gives the exact
gain at every bin's edge, and a bound on the gain inside it; only bins whose bound beats the best
gain so far are read row by row. The larger child's histogram is its parent's minus its sibling's.
The split is the one that trying every row would give, not a binned approximation.

Nodes are numbered as in a heap: the root is 1, and the children of n are 2n and 2n + 1.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from hfsweep.core.types import Array

DEPTH = 3
NODES = 2 << DEPTH
TIE = np.float32(1e-7)  # scikit-learn never splits between values this close
SUM, POSITIVE, COUNT = range(3)  # of a bin's residuals; a fourth lane pads the vector


class Sorted(NamedTuple):
    values: Array  # float32 [latents, rows]
    order: Array  # [latents, rows], the rows by rising value
    edges: Array  # [latents, bins + 1], positions in `order`; never between tied values
    cells: Array  # [rows, latents], where each row counts in a flat histogram


def presort(codes: Array) -> Sorted:
    values = np.ascontiguousarray(codes.T, np.float32)
    latents, rows = values.shape
    order = values.argsort(axis=1, kind="stable").astype(np.uint32)
    bins = max(1, round(np.sqrt(rows)))
    edges, cells = np.zeros((latents, bins + 1), np.int64), np.empty((rows, latents), np.uint32)
    for latent in range(latents):
        rising = values[latent, order[latent]]
        cuts = np.append(np.flatnonzero(rising[1:] > rising[:-1] + TIE) + 1, rows)
        edges[latent, 1:] = cuts[np.searchsorted(cuts, np.arange(1, bins + 1) * rows // bins)]
        own_cells = 4 * (latent * bins + np.arange(bins))
        cells[order[latent], latent] = np.repeat(own_cells, np.diff(edges[latent]))
    return Sorted(values, order, edges, cells)


@intrinsic
def _add_to_cell(typing: Any, histogram: Any, cell: Any, total: Any, positive: Any) -> Any:
    """histogram.flat[cell : cell + 4] += (total, positive, 1, 0), as one vector instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        vector = ir.VectorType(ir.DoubleType(), 4)
        lanes = ir.Constant(vector, [0.0, 0.0, 1.0, 0.0])
        for lane in (SUM, POSITIVE):
            lanes = builder.insert_element(lanes, arguments[2 + lane], ir.IntType(32)(lane))
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        old = builder.load(address, align=8, typ=vector)
        builder.store(builder.fadd(old, lanes), address, align=8)

    return types.void(histogram, types.uint64, types.float64, types.float64), generate


@njit(cache=True, nogil=True)
def _count(histogram: Array, cells: Array, residuals: Array, rows: Array) -> None:
    histogram[:] = 0
    for row in rows:
        residual = residuals[row]
        for latent in range(cells.shape[1]):
            _add_to_cell(histogram, cells[row, latent], residual, max(residual, 0.0))  # type: ignore[call-arg]


@njit(cache=True, nogil=True, error_model="numpy")
def _best_split(
    data: Sorted, histogram: Array, residuals: Array, node_of: Array, node: int, latents: Array
) -> tuple[float, int, int, float]:
    """The drop in squared error, the latent, the first position that goes right, the rows left.

    With c of n rows on the left, whose residuals exceed the node's mean by d in all, the drop is
    n d^2 / (c (n - c)); `best` holds it without the n.
    """
    n = histogram[0, :, COUNT].sum()
    mean = histogram[0, :, SUM].sum() / n
    best, best_latent, best_position, best_count = 1e-17, -1, 0, 0.0  # less is rounding noise
    for latent in latents:
        c = d = 0.0
        for b in range(histogram.shape[1]):
            c += histogram[latent, b, COUNT]
            d += histogram[latent, b, SUM] - mean * histogram[latent, b, COUNT]
            if d * d > best * c * (n - c) and 0 < c < n:
                best, best_count = d * d / (c * (n - c)), c
                best_latent, best_position = latent, data.edges[latent, b + 1]
    for latent in latents:
        values, order = data.values[latent], data.order[latent]
        c = d = 0.0
        for b in range(histogram.shape[1]):
            total, positive = histogram[latent, b, SUM], histogram[latent, b, POSITIVE]
            count = histogram[latent, b, COUNT]
            highest = d + positive - min(mean, 0.0) * count
            lowest = d + total - positive - max(mean, 0.0) * count
            narrowest = min((c + 1) * (n - c - 1), (c + count - 1) * (n - c - count + 1))
            if max(highest * highest, lowest * lowest) > best * narrowest and count > 1:
                start, stop = data.edges[latent, b], data.edges[latent, b + 1]
                all_tied = values[order[stop - 1]] <= values[order[start]] + TIE
                left, excess, previous = c, d, np.float32(np.inf)
                for position in range(start, start if all_tied else stop):
                    row = order[position]
                    if node_of[row] == node:
                        beats = excess * excess > best * left * (n - left)
                        if beats and values[row] > previous + TIE:
                            best, best_count = excess * excess / (left * (n - left)), left
                            best_latent, best_position = latent, position
                        left, excess = left + 1, excess + (residuals[row] - mean)
                        previous = values[row]
            c += count
            d += total - mean * count
    return best * n, best_latent, best_position, best_count


@njit(cache=True, nogil=True)
def _threshold(values: Array, order: Array, node_of: Array, node: int, position: int) -> np.float32:
    """Midway between the node's rows on either side of `position`, rounded down to float32."""
    below, above = position - 1, position
    while node_of[order[below]] != node:
        below -= 1
    while node_of[order[above]] != node:
        above += 1
    middle = np.float64(values[order[below]]) / 2 + np.float64(values[order[above]]) / 2
    rounded = np.float32(middle)
    return rounded if rounded <= middle else np.nextafter(rounded, np.float32(-np.inf))


@njit(cache=True, nogil=True)
def _descend(node_of: Array, node: int, values: Array, threshold: np.float32) -> None:
    parent = np.uint8(node)
    for row in range(len(node_of)):  # without branches, so that it is vectorised
        here = node_of[row]
        node_of[row] = here + (here == parent) * (parent + (values[row] > threshold))


@njit(cache=True, nogil=True)
def workspace(data: Sorted) -> tuple[Array, Array]:
    """Room for the inner nodes' histograms, aligned for vector loads, and for a list of rows."""
    latents, rows = data.values.shape
    size = NODES // 2 * latents * (data.edges.shape[1] - 1) * 4
    room = np.zeros(size)  # numba aligns to 32 bytes
    return room.reshape(NODES // 2, latents, -1, 4), np.empty(rows + 1, np.uint32)


@njit(cache=True, nogil=True)
def grow(
    data: Sorted,
    residuals: Array,
    test_values: Array,
    leaf_of: Array,
    test_leaf_of: Array,
    gains: Array,
    room: tuple[Array, Array],
    rng: np.random.Generator,
) -> None:
    """Fit one tree: note each row's leaf, and add each split's gain to its latent's."""
    histograms, rows = room
    latents, sizes = np.arange(len(data.values)), np.zeros(NODES)
    sizes[1] = len(residuals)
    leaf_of[:], test_leaf_of[:] = 1, 1
    for row in range(len(residuals)):
        rows[row] = row
    _count(histograms[1], data.cells, residuals, rows[:-1])
    for node in range(1, NODES // 2):
        if sizes[node] < 2:
            continue
        for last in range(1, len(latents)):  # as in scikit-learn, chance breaks ties among latents
            other = int(rng.random() * (last + 1))
            latents[last], latents[other] = latents[other], latents[last]
        gain, latent, position, left = _best_split(
            data, histograms[node], residuals, leaf_of, node, latents
        )
        if latent < 0:
            continue
        gains[latent] += gain
        threshold = _threshold(data.values[latent], data.order[latent], leaf_of, node, position)
        _descend(leaf_of, node, data.values[latent], threshold)
        _descend(test_leaf_of, node, test_values[latent], threshold)
        if 2 * node < NODES // 2:
            sizes[2 * node], sizes[2 * node + 1] = left, sizes[node] - left
            smaller, found = 2 * node + (2 * left > sizes[node]), np.uint64(0)
            for row in range(len(residuals)):
                rows[found] = row
                found += np.uint64(leaf_of[row] == smaller)
            _count(histograms[smaller], data.cells, residuals, rows[:found])
            parent, small = histograms[node].ravel(), histograms[smaller].ravel()
            np.subtract(parent, small, histograms[smaller ^ 1].ravel())
