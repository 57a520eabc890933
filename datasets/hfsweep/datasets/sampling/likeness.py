"""Rows that are alike though no `group` says so: neighbours, and near repeats."""

import math

import numpy as np

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.sampling.pools import pools_of
from hfsweep.datasets.source import Dataset

MOST_FEATURES = 1024
FEWEST_PAIRS, MOST_PAIRS = 20, 3000
# Correlations of neighbours that count, if they are also beyond chance: over all features, or in one.
ALIKE_OVERALL, ALIKE_IN_ONE = 0.05, 0.3
WIDEST_WINDOW, FARTHEST_MOVE = 10, 500  # in rows, where a block's end is sought
MOST_FITTED, MOST_TESTED, FEWEST_FITTED, NEIGHBOUR = 10_000, 300, 160, 30
TOO_NEAR = 0.8  # independent rows give 1 or more, and fifteen measurements of each mouse 0.7


def neighbours_are_alike(data: Dataset, rows: Array) -> bool:
    """Whether each row is more like the next of the same classes than like any other of those.

    Comparing within classes tells a recording, or unnamed subjects, from a file that is merely sorted.
    """
    space = data.description.space
    is_real = np.isin(space.names, space.real)
    cells = np.unique(data.factors[rows][:, ~is_real], axis=0, return_inverse=True)[1].ravel()
    order = cells.argsort(kind="stable")
    rows, cells = rows[order], cells[order]
    pairs = np.flatnonzero(cells[1:] == cells[:-1])
    if len(pairs) < FEWEST_PAIRS:
        return False
    for steps in np.diff(data.factor_values(rows)[:, is_real], axis=0)[pairs].T:
        if (steps > 0).any() != (steps < 0).any():  # the file is sorted by this real factor
            return False
    pairs = stream(0, "neighbours").permutation(pairs)[:MOST_PAIRS]
    used = np.union1d(pairs, pairs + 1)
    rest = _less_means(_vectors(data, rows[used]), cells[used])
    rest = _less_means(_scaled(rest).clip(-3, 3), cells[used])  # or two outliers would decide
    first = np.searchsorted(used, pairs)
    products = (rest[first] * rest[first + 1])[:, rest.any(0)]
    if not products.size:
        return False
    overall, error = products.mean(1), 1 / math.sqrt(len(pairs))
    return bool(
        overall.mean() > max(ALIKE_OVERALL, 4 * error * overall.std())
        or products.mean(0).max() > max(ALIKE_IN_ONE, 6 * error)
    )


def blocks_of(data: Dataset, rows: Array, count: int, seed: int) -> Array:
    """Each row's block. One ends where the rows nearby change most, as from one subject to the next."""
    length = len(rows) / count
    window = min(max(int(length / 8), 1), WIDEST_WINDOW)
    reach = min(int(length / 4), FARTHEST_MOVE)
    marks = length * (np.arange(1, count) + stream(seed, "blocks").uniform(-0.1, 0.1, count - 1))
    starts = []
    for mark in marks.round().astype(int):
        near = _scaled(_vectors(data, rows[mark - reach - window : mark + reach + window]))
        sums = np.vstack([np.zeros(near.shape[1]), near.cumsum(0)])
        change = sums[2 * window :] - 2 * sums[window:-window] + sums[: -2 * window]
        starts.append(mark - reach + (change**2).sum(1).argmax())
    return np.searchsorted(starts, np.arange(len(rows)), side="right")


def has_near_repeats(data: Dataset) -> bool:
    """Whether test rows nearly repeat rows to fit on, as shuffled frames of one video do.

    A test row's distance to its nearest fitted row is set against what independent rows would have:
    in D dimensions the distance to the k-th neighbour grows as k^(1/D), so farther neighbours
    predict the first. Of much data the first rows are taken, as a group's rows tend to be adjacent.
    """
    if data.groups is not None or not data.description.space.names:
        return False
    fit, test = map(np.sort, pools_of(data))
    if len(fit) < FEWEST_FITTED:
        return False
    test = stream(0, "near repeats").permutation(test[: MOST_FITTED // 2])[:MOST_TESTED]
    fitted, tested = _vectors(data, fit[:MOST_FITTED]), _vectors(data, test)
    mean, spread = fitted.mean(0), 1 if data.description.is_image else fitted.std(0) + 1e-30
    fitted, tested = (fitted - mean) / spread, (tested - mean) / spread
    squares = (tested**2).sum(1)[:, None] + (fitted**2).sum(1) - 2 * tested @ fitted.T
    k = min(NEIGHBOUR, len(fitted) // 8)
    first, near, far = np.sqrt(np.sort(squares.clip(1e-12), 1)[:, [0, k - 1, 4 * k - 1]]).T
    expected = near * (near / far) ** math.log(k * math.exp(np.euler_gamma), 4)
    return bool(np.median(first / expected) < TOO_NEAR)


def _vectors(data: Dataset, rows: Array) -> Array:
    size = math.prod(data.description.shape)
    kept = np.sort(stream(0, "features to compare").permutation(size)[:MOST_FEATURES])
    parts = np.array_split(rows, math.ceil(len(rows) / 256))
    blocks = [data.observations(part).reshape(-1, size)[:, kept] for part in parts]
    return np.concatenate(blocks).astype(float)


def _less_means(vectors: Array, cells: Array) -> Array:
    """The rows of a cell lie together. What is constant in one becomes exactly 0."""
    _, starts, sizes = np.unique(cells, return_index=True, return_counts=True)
    vectors = vectors - np.repeat(vectors[starts], sizes, 0)
    means = np.add.reduceat(vectors, starts) / sizes[:, None]
    return np.asarray(vectors - np.repeat(means, sizes, 0))


def _scaled(vectors: Array) -> Array:
    return np.asarray(vectors / np.where(np.ptp(vectors, axis=0) > 0, vectors.std(0), np.inf))
