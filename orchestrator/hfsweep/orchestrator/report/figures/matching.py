"""Which latent holds which factor, and how strongly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING

HOLDS = 0.5  # from this strength on, the latent explains a quarter of the factor's variance
MOST_QUANTILES, ROWS_TO_A_QUANTILE = 10, 20


class Match(NamedTuple):
    factor: str
    latent: int
    strength: float

    @property
    def holds(self) -> bool:
        return self.strength >= HOLDS


def strengths(codes: Array, factors: Array, ordered: Sequence[bool]) -> Array:
    """How well each latent tells each factor, as [latents, factors]: the root of the share of the
    factor's variance that it explains. That is about |r| for a straight line.

    The other way round, a latent that tells one class from the rest would be explained in full.
    """
    found = np.zeros((codes.shape[1], factors.shape[1]))
    for column, factor in enumerate(factors.T):
        known = factor != MISSING
        classes = np.unique(factor[known], return_inverse=True)[1]
        for latent, values in enumerate(codes[known].T):
            found[latent, column] = _explained(_counts(values, classes), ordered[column])
    return np.asarray(np.sqrt(found.clip(0, 1)).round(2))  # as printed, so that 0.50 holds


def _counts(values: Array, classes: Array) -> Array:
    """[bins of the latent, classes]. Bins end at quantiles, and halfway between the classes' means."""
    sizes, rows = np.bincount(classes), len(classes)
    means = np.sort(np.bincount(classes, values) / sizes)
    parts = min(MOST_QUANTILES, rows // ROWS_TO_A_QUANTILE + 1)
    quantiles = np.sort(values)[np.arange(1, parts) * rows // parts]
    edges = np.sort(np.concatenate([quantiles, (means[1:] + means[:-1]) / 2]))
    places = edges.searchsorted(values) * len(sizes) + classes
    counts = np.bincount(places, minlength=(len(edges) + 1) * len(sizes)).reshape(-1, len(sizes))
    return np.asarray(counts[counts.any(1)])


def _explained(counts: Array, is_ordered: bool) -> float:
    """Of the classes' indicators (Goodman and Kruskal's tau), or of their ranks if that is more.
    What so many bins explain by chance is taken off (Kelley 1935)."""
    (bins, classes), rows = counts.shape, counts.sum()
    if rows <= bins or classes < 2:
        return 0
    sizes, in_bins = counts.sum(0), counts.sum(1)
    excess = counts - np.outer(in_bins, sizes) / rows
    share = (np.square(excess).sum(1) / in_bins).sum() / (rows - sizes @ sizes / rows)
    if is_ordered:
        ranks = np.arange(classes) - sizes @ np.arange(classes) / rows
        share = max(share, (np.square(counts @ ranks) / in_bins).sum() / (sizes @ ranks**2))
    return float(1 - (1 - share) * (rows - 1) / (rows - bins))


def closest(names: tuple[str, ...], strength: Array) -> list[Match]:
    """Each factor's strongest latent, which may be another factor's too."""
    return _matches(names, strength, strength.argmax(0))


def match(names: tuple[str, ...], strength: Array, used: Array) -> list[Match]:
    """Give each factor a latent that holds it: one of its own, and one that is `used`, if it can.

    A factor that no latent holds gets its strongest, so that a reader sees how weak that is.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    claims = np.where(strength >= HOLDS, strength + used[:, None], 0)
    best = np.where(claims.any(0), claims.argmax(0), strength.argmax(0))
    for latent, factor in zip(*linear_sum_assignment(claims, maximize=True), strict=True):
        if claims[latent, factor] and used[latent]:
            best[factor] = latent
    return _matches(names, strength, best)


def _matches(names: tuple[str, ...], strength: Array, best: Array) -> list[Match]:
    return [
        Match(name, int(z), float(strength[z, at]))
        for at, (name, z) in enumerate(zip(names, best, strict=True))
    ]
