"""Which latent holds which factor, and how strongly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING

HOLDS = 0.5  # from this strength on, the latent explains a quarter of the factor's variance
MOST_BINS = 6  # for an ordered factor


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
            found[latent, column] = _explained(values, classes, ordered[column])
    return np.asarray(np.sqrt(found.clip(0, 1)).round(2))  # as printed, so that 0.50 holds


def _explained(values: Array, classes: Array, is_ordered: bool) -> float:
    """By a straight line, or by cutting the latent into bins of the classes' sizes. A freer fit
    would learn groups of related rows by heart. What chance explains is taken off (Kelley 1935)."""
    sizes, rows = np.bincount(classes), len(classes)
    if not (1 < len(sizes) < rows and np.ptp(values)):
        return 0
    cuts = sizes[np.argsort(np.bincount(classes, values) / sizes)].cumsum()[:-1]
    if is_ordered and len(sizes) > MOST_BINS:
        cuts = np.arange(1, MOST_BINS) * rows / MOST_BINS
    _, distinct, ties = np.unique(values, return_inverse=True, return_counts=True)
    places = cuts.searchsorted(ties.cumsum() - ties / 2)[distinct] * len(sizes) + classes
    counts = np.bincount(places, minlength=(len(cuts) + 1) * len(sizes)).reshape(-1, len(sizes))
    counts = counts[counts.any(1)]
    share = _share_between(counts, is_ordered)
    found = 1 - (1 - share) * (rows - 1) / (rows - len(counts))
    if is_ordered or len(sizes) == 2:
        line = np.corrcoef(values, classes)[0, 1] ** 2
        found = max(found, 1 - (1 - line) * (rows - 1) / (rows - 2))
    return float(found)


def _share_between(counts: Array, is_ordered: bool) -> float:
    """Of [bins, classes]: the share of the variance of the classes' indicators that lies between the
    bins (Goodman and Kruskal's tau). An order may do better as places on a line, or on a circle."""
    sizes, in_bins, rows = counts.sum(0), counts.sum(1), counts.sum()
    excess = counts - np.outer(in_bins, sizes) / rows
    shares = [(np.square(excess).sum(1) / in_bins).sum() / (rows - sizes @ sizes / rows)]
    ranks = np.arange(len(sizes))
    for places in (ranks, np.exp(2j * np.pi * ranks / len(sizes))) if is_ordered else ():
        total = sizes @ abs(places - sizes @ places / rows) ** 2
        shares.append((abs(excess @ places) ** 2 / in_bins).sum() / total)
    return float(max(shares))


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
