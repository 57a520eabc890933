"""Cutting rows into folds, so that like rows stay together and classes are spread."""

from dataclasses import dataclass

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.meaning.copies import hashes_of
from hfsweep.datasets.sampling.likeness import blocks_of, neighbours_are_alike
from hfsweep.datasets.sampling.sequences import order_in_time
from hfsweep.datasets.source import NO_FOLD, TUNING, Dataset

MOST_FOLDS, FEWEST_FOLDS = 6, 3  # one is for tuning, and an interval needs two others
ROWS_TO_A_FOLD, FEWEST_ROWS = 10, 15
MOST_PLACED = 5000  # more groups than this are placed in random bundles
MOST_SPREAD, MOST_CELLS = 16, 256  # the factors, and the combinations of them, that are spread
FEW_UNSEEN, MANY_UNSEEN = 0.05, 0.25  # of the rows, whose class no other fold has


class Shortage(InputError):
    """The data is too small for folds. The message gives the cause alone."""


@dataclass(frozen=True)
class Cut:
    folds: Array  # for each row of the dataset: a fold from 0, TUNING or NO_FOLD
    count: int  # with the tuning fold
    kept_together: str  # in words, as a clause that follows a comma; or empty


def folds_for(rows: int) -> int:
    """How many folds so many rows get, unless they lie in fewer groups."""
    if rows < FEWEST_ROWS:
        raise Shortage(f"there are {rows} rows, and folds need {FEWEST_ROWS}")
    return min(max(rows // ROWS_TO_A_FOLD, FEWEST_FOLDS), MOST_FOLDS)


def cut_into_folds(data: Dataset, rows: Array, seed: int) -> Cut:
    """No row but these, which must be in rising order, has any say in the result."""
    count, classes = folds_for(len(rows)), data.factors[rows, :MOST_SPREAD]
    _, first, copies = np.unique(hashes_of(data, rows), return_index=True, return_inverse=True)
    if data.groups is not None:
        groups, kept = data.groups[rows], ["each group kept whole"]
    elif data.times is not None:
        order = order_in_time(data, rows)
        groups = _blocks(data, rows[order], count, seed)[order.argsort()]
        kept = [f"{groups.max() + 1} stretches of time kept whole"]
    elif neighbours_are_alike(data, rows[np.sort(first)]):
        groups = _blocks(data, rows, count, seed)
        kept = [f"{groups.max() + 1} blocks of neighbouring rows kept whole (neighbours are alike)"]
    else:
        groups, kept = np.arange(len(rows)), []
    if repeated := len(rows) - len(first):
        kept.append(f"copies kept together (repeated rows: {repeated:,})")
    units, words = _joined(groups, copies), " and ".join(kept)
    if (count := min(count, int(units.max()) + 1)) < FEWEST_FOLDS:
        raise Shortage(
            f"with {words}, the rows cannot be cut into {FEWEST_FOLDS} folds, but only into {count}"
        )
    own, folds = _placed(units, classes, count, seed), np.full(len(data.factors), NO_FOLD, np.int8)
    folds[rows] = np.where(own == count - 1, TUNING, own)
    return Cut(folds, count, f", with {words}" if words else "")


def _blocks(data: Dataset, rows: Array, folds: int, seed: int) -> Array:
    """Long blocks leak least. They are halved if, as in a file that is also sorted, they part the classes."""
    space, classes = data.description.space, data.factors[rows, :MOST_SPREAD]
    discrete = classes[:, ~np.isin(space.names[:MOST_SPREAD], space.real)]
    count = folds
    while True:
        blocks = blocks_of(data, rows, count, seed)
        placed = _placed(blocks, classes, folds, seed)
        tables = [_table(placed, factor.astype(int) + 1) for factor in discrete.T]
        unseen = max((each[each == each.sum(0)].sum() / len(rows) for each in tables), default=0)
        has_one_class = any((each > 0).sum(1).min() == 1 < each.any(0).sum() for each in tables)
        # Beyond four to a fold, blocks may cut through subjects, so that step needs a strong reason.
        is_poor = unseen > (MANY_UNSEEN if count == 4 * folds else FEW_UNSEEN)
        is_poor |= has_one_class and count < 4 * folds
        if not is_poor or len(rows) < 2 * count * ROWS_TO_A_FOLD:
            return blocks
        count *= 2


def _joined(groups: Array, copies: Array) -> Array:
    """Rows that share a group or are copies get one number. Numbers rise with their first rows."""
    lowest = np.arange(len(groups))
    ways = [np.unique(each, return_inverse=True)[1] for each in (groups, copies)]
    while True:
        before = lowest
        for numbers in ways:
            least = np.full(len(lowest), len(lowest))
            np.minimum.at(least, numbers, lowest)
            lowest = lowest[least[numbers]]
        if np.array_equal(lowest, before):
            return np.asarray(np.unique(lowest, return_inverse=True)[1])


def _placed(units: Array, classes: Array, count: int, seed: int) -> Array:
    """Each row's fold. Units go in turn, large ones first, to the fold that has least of their classes."""
    rng = stream(seed, "folds")
    units = (rng.permutation(units.max() + 1) % MOST_PLACED)[units]
    classes = classes[:, np.ptp(classes, axis=0) > 0]
    kinds = [np.zeros(len(units), int), *(classes.T.astype(int) + 1)]
    if classes.shape[1] > 1:
        cells = np.unique(classes, axis=0, return_inverse=True)[1].ravel()
        kinds += [cells] if cells.max() < MOST_CELLS else []
    held = np.hstack([_table(units, each) for each in kinds])
    # Whole numbers round alike on every machine, so that all workers find the same cut.
    shares = held * ((1 << 30) // held.sum(0).clip(1))
    filled, fold_of = np.zeros((count, held.shape[1]), np.int64), np.empty(len(held), int)
    for unit in np.argsort(-held[:, 0] * rng.uniform(1, 2, len(held)), kind="stable"):
        fold_of[unit] = fold = (filled @ shares[unit]).argmin()
        filled[fold] += held[unit]
    return np.asarray(rng.permutation(count)[fold_of[units]])


def _table(first: Array, second: Array) -> Array:
    counts = np.zeros((first.max() + 1, second.max() + 1), np.int64)
    np.add.at(counts, (first, second), 1)
    return counts
