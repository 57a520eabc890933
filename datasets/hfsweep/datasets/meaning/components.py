"""Inputs that are principal components already. Standardising each would erase their order."""

import re
from collections.abc import Sequence

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.source import Answer, Doubt

NAMED = re.compile(r"(x_)?pca?[ _.-]?\d+|obsm/x_pca", re.IGNORECASE)
COMPARED = 64  # leading columns, whose correlations are taken
FEWEST_BY_SHAPE = 8  # columns; fewer may fall in spread by chance
MAY_BE = Doubt(
    "the inputs fall in spread and hardly correlate, so they may be principal components",
    Answer("scale", "common", "if they are"),
    Answer("scale", "each", "to standardise each by itself"),
)


def are_components(sample: Array, names: Sequence[str], array: str) -> bool | None:
    """None if they may be, as those of a larger set of rows would look like this."""
    rows = sample[~np.isnan(sample).any(1)].astype(float)
    # The levels of a balanced design do not correlate either.
    if rows.shape[1] < 2 or len(rows) < 10 or 4 * len(np.unique(rows[:, 0])) < min(len(rows), 400):
        return False
    spread = rows.std(0)
    if spread[0] < 1.05 * spread[-1]:  # whitened ones have one scale already
        return False
    if NAMED.fullmatch(array) or all(map(NAMED.fullmatch, names)):
        return True
    leading = rows[:, np.flatnonzero(spread > 1e-4 * spread[0])[:COMPARED]]
    if leading.shape[1] < 3:
        return False
    pairs = np.corrcoef(leading.T)[np.triu_indices(leading.shape[1], 1)]
    correlation, by_chance = np.sqrt((pairs**2).mean()), 1 / np.sqrt(len(rows))
    if correlation < by_chance / 20 and (np.diff(spread) <= 1e-3 * spread[0]).all():
        return True
    falls = np.corrcoef(spread.argsort().argsort(), np.arange(len(spread)))[0, 1] < -0.85
    is_centred = np.median(abs(rows.mean(0)) - spread / 2) < 0
    is_like = (
        falls and is_centred and correlation < 0.15 + by_chance and spread[0] > 1.5 * spread[-1]
    )
    return None if is_like and len(spread) >= FEWEST_BY_SHAPE else False
