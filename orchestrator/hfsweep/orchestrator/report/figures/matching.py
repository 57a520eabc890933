"""Which latent holds which factor, and how strongly."""

from typing import NamedTuple

import numpy as np

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.metrics.representation import standardized

HOLDS = 0.5  # from this strength on, the factor explains a quarter of the latent's variance


class Match(NamedTuple):
    factor: str
    latent: int
    strength: float

    @property
    def holds(self) -> bool:
        return self.strength >= HOLDS


def strengths(codes: Array, factors: Array) -> Array:
    """The correlation ratio of each latent with each factor's classes, as [latents, factors].

    It equals |r| where the relation is a straight line, and also suits curves, angles and classes
    in no order. The share of variance that so many classes explain by chance is taken off (Kelley 1935).
    """
    found = np.zeros((codes.shape[1], factors.shape[1]))
    for column, factor in enumerate(factors.T):
        latents, classes = standardized(codes[factor != MISSING]), factor[factor != MISSING]
        names, counts = np.unique(classes, return_counts=True)
        means = np.array([latents[classes == name].mean(0) for name in names])
        rows, explained = len(classes), counts @ means**2 / len(classes)
        if rows > len(names):
            found[:, column] = 1 - (1 - explained) * (rows - 1) / (rows - len(names))
    return np.asarray(np.sqrt(found.clip(0, 1)).round(2))  # as printed, so that 0.50 holds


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
    return [
        Match(name, int(z), float(strength[z, at]))
        for at, (name, z) in enumerate(zip(names, best, strict=True))
    ]
