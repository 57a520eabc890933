"""Scores from the mutual information of binned latents and factors."""

import numpy as np
from pydantic import Field

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import Representation


class MIG(Metric):
    """Mutual information gap (Chen et al. 2018)."""

    name = "mig"
    bins_latents = True
    needs_test = False
    takes_missing = True
    bins: int = Field(20, ge=2, le=10_000, description="Of equal width, for each latent.")

    def compute(self, data: Representation) -> Result:
        information = mutual_information(data.codes, data.factors, self.bins)
        entropies = np.array([_entropy(factor[factor != MISSING]) for factor in data.factors.T])
        gaps = top_gap(information) / entropies
        return Result({"mig": gaps.mean()}, {"information": information}, {"mig": gaps})


class Modularity(Metric):
    """Ridgeway and Mozer 2018: each latent should inform on one factor only."""

    name = "modularity"
    bins_latents = True
    min_factors = 2
    needs_test = False
    takes_missing = True
    bins: int = Field(20, ge=2, le=10_000, description="Of equal width, for each latent.")

    def compute(self, data: Representation) -> Result:
        squared = mutual_information(data.codes, data.factors, self.bins) ** 2
        informative = squared[squared.any(1)]  # the other latents score 0
        top = informative.max(1)
        scores = 1 - (informative.sum(1) - top) / (top * (squared.shape[1] - 1))
        return Result({"modularity": scores.sum() / len(squared)})

    def evidence(self, data: Representation) -> float:
        return most_information(data, self.bins)


def most_information(data: Representation, bins: int = 20) -> float:
    """What the best latent for each factor knows of it, in all."""
    return float(mutual_information(data.codes, data.factors, bins).max(0).sum())


def binned(values: Array, bins: int) -> Array:
    """Bins of equal width, numbered from 1."""
    exact = values.dtype if values.dtype.kind == "f" else float
    return np.digitize(values, np.linspace(values.min(), values.max(), bins + 1, dtype=exact)[:-1])


def top_gap(matrix: Array) -> Array:
    """In each column, the largest entry minus the next (or minus 0, if there is no other)."""
    ranked = np.sort(np.vstack([np.zeros(matrix.shape[1]), matrix]), axis=0)
    gaps: Array = ranked[-1] - ranked[-2]
    return gaps


def mutual_information(codes: Array, factors: Array, bins: int = 20) -> Array:
    """In nats, as [latents, factors], with equal-width bins for each latent."""
    information = np.zeros((codes.shape[1], factors.shape[1]))
    for row, latent in enumerate(codes.T):
        cut = binned(latent, bins)
        for column, factor in enumerate(factors.T):
            known = factor != MISSING
            own, classes = cut[known], factor[known].astype(np.int64)
            joint = classes * (bins + 1) + own
            information[row, column] = _entropy(own) + _entropy(classes) - _entropy(joint)
    return np.where(information > 1e-12, information, 0)  # below that is rounding


def _entropy(labels: Array) -> float:
    counts = np.bincount(labels)
    shares = counts[counts > 0] / len(labels)
    return float(-(shares * np.log(shares)).sum())
