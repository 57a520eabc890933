"""Scores that hold one factor fixed and watch the latents.

Batches with a fixed factor are drawn from the rows that are encoded anyway, not rendered afresh.
That is the same distribution, and it works for any file of codes and for incomplete grids.
"""

from collections.abc import Callable

import numpy as np
from pydantic import Field

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.information import binned, most_information
from hfsweep.metrics.linear import fitted
from hfsweep.metrics.representation import Representation


def _alike(factor: Array, anchors: Array, rng: np.random.Generator) -> Array:
    """For each anchor row, another row with the same value (itself, only if there is no other)."""
    order, counts = factor.argsort(kind="stable"), np.bincount(factor)
    size, start = counts[factor[anchors]], (counts.cumsum() - counts)[factor[anchors]]
    offset = order.argsort()[anchors] - start + 1 + rng.integers(np.maximum(size - 1, 1))
    rows: Array = order[start + offset % size]
    return rows


def _points(
    data: Representation, measure: Callable[[Array, Array, int, np.random.Generator], Array]
) -> list[tuple[Array, Array]]:
    """For the rows to fit and to test: as many measurements as rows, and the factor fixed in each."""
    splits = []
    for name, codes, factors in (
        ("fit", data.codes, data.factors),
        ("test", data.codes_test, data.factors_test),
    ):
        rng = stream(0, f"interventions to {name}")
        counts = np.bincount(
            rng.integers(factors.shape[1], size=len(codes)), minlength=factors.shape[1]
        )
        measured = [
            measure(codes[factor != MISSING], factor[factor != MISSING], count, rng)
            for factor, count in zip(factors.T, counts, strict=True)
        ]
        splits.append((np.concatenate(measured), np.repeat(np.arange(len(counts)), counts)))
    return splits


class BetaVAEScore(Metric):
    """Higgins et al. 2017: tell the fixed factor from the mean distance within pairs."""

    name = "beta_vae_score"
    min_factors = 2
    takes_missing = True
    batch_size: int = Field(64, ge=2, le=1024, description="Rows that share the fixed factor.")

    def compute(self, data: Representation) -> Result:
        from sklearn.linear_model import LogisticRegression  # slow to import

        def distance(codes: Array, factor: Array, count: int, rng: np.random.Generator) -> Array:
            rows = rng.integers(len(codes), size=(count, self.batch_size))
            return np.asarray(abs(codes[rows] - codes[_alike(factor, rows, rng)]).mean(1))

        train, test = _points(data, distance)
        return Result({"beta_vae_score": fitted(LogisticRegression(), *train).score(*test)})


class FactorVAEScore(Metric):
    """Kim and Mnih 2018: the latent that varies least votes for the fixed factor."""

    name = "factor_vae_score"
    min_factors = 2
    takes_missing = True
    batch_size: int = Field(64, ge=2, le=1024, description="Rows that share the fixed factor.")
    min_std: float = Field(0.05, gt=0, description="A latent that varies less is left out.")

    def compute(self, data: Representation) -> Result:
        spread = data.codes.std(0, ddof=1)
        active = spread >= self.min_std
        if not active.any():
            return Result({"factor_vae_score": 0}, {"active_latents": 0})

        def stillest(codes: Array, factor: Array, count: int, rng: np.random.Generator) -> Array:
            anchors = rng.integers(len(codes), size=(count, 1)).repeat(self.batch_size, axis=1)
            batches = codes[:, active][_alike(factor, anchors, rng)]
            return np.asarray((batches.std(1) / spread[active]).argmin(1))

        train, (latents, fixed) = _points(data, stillest)
        votes = np.zeros((active.sum(), data.factors.shape[1]))
        np.add.at(votes, train, 1)
        accuracy = (votes.argmax(1)[latents] == fixed).mean()
        return Result({"factor_vae_score": accuracy}, {"active_latents": active.sum()})


class IRS(Metric):
    """Interventional robustness (Suter et al. 2019), with disentanglement_lib's settings."""

    name = "irs"
    needs_test = False
    takes_missing = True
    quantile: float = Field(
        0.99, gt=0, le=1, description="Of the deviations that count as the largest."
    )
    bins: int = Field(20, ge=2, le=10_000, description="The most groups of a factor's classes.")

    def compute(self, data: Representation) -> Result:
        codes = data.codes[:, np.ptp(data.codes, axis=0) > 0].astype(float)
        if not codes.size:
            return Result({"irs": 0})

        def disagreement(factor: Array) -> Array:
            known, cut = codes[factor != MISSING], binned(factor[factor != MISSING], self.bins)
            groups = [known[cut == value] for value in np.unique(cut)]
            widths = [np.quantile(abs(g - g.mean(0)), self.quantile, axis=0) for g in groups]
            return np.asarray(np.mean(widths, axis=0))

        reach = abs(codes - codes.mean(0)).max(0)
        robustness = 1 - np.array([disagreement(f) for f in data.factors.T]) / reach
        return Result({"irs": np.average(robustness.max(0), weights=reach)})

    def evidence(self, data: Representation) -> float:
        return most_information(data)
