"""Scores that need no labels."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from hfsweep.core.gaps import widest_gap_triples
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import MIN_ROWS, Representation, standardized


class LabelFree(Metric):
    min_factors: ClassVar[int] = 0
    needs_test: ClassVar[bool] = False
    fractions: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = True


class HFS(LabelFree):
    """Eq. 5 over all pairs of latents, averaged over random batches of the training distribution.

    It shrinks with the latents' scale, so it is given on standardised latents too. Lower is better.
    """

    name = "hfs"
    lower_is_better = True
    batch_size: int = Field(128, ge=2, le=4096, description="Rows to a batch.")

    def compute(self, data: Representation) -> Result:
        codes = data.model.training_codes(len(data.codes)) if data.model else data.codes
        codes = codes[stream(0, "batches for hfs").permutation(len(codes))].astype(float)
        return Result(
            {"hfs": self._mean(codes), "hfs_standardized": self._mean(standardized(codes))}
        )

    def _mean(self, codes: Array) -> float:
        size, (first, second) = min(self.batch_size, len(codes)), np.triu_indices(codes.shape[1], 1)
        pairs, totals = np.arange(len(first)), []
        for start in range(0, len(codes) - size + 1, size):
            x, y = (np.ascontiguousarray(codes[start : start + size].T[i]) for i in (first, second))
            a, b, c = widest_gap_triples(x, y).T
            totals.append(
                np.sum((x[pairs, a] - x[pairs, c]) ** 2 + (y[pairs, b] - y[pairs, c]) ** 2)
            )
        return float(np.mean(totals))


class ActiveUnits(LabelFree):
    """The number of latents whose mean has a variance over the threshold (Burda et al. 2016)."""

    name = "active_units"
    threshold: float = Field(0.01, ge=0, description="The variance above which a latent is active.")

    def compute(self, data: Representation) -> Result:
        variance = data.codes.var(0, dtype=float)
        return Result({"active_units": (variance > self.threshold).sum()}, {"variance": variance})


class KL(LabelFree):
    """The posterior's KL to the unit Gaussian."""

    name = "kl"
    needs_model = needs_posterior = True

    def compute(self, data: Representation) -> Result:
        per_latent = kl_per_latent(data)
        return Result({"kl": per_latent.sum()}, {"per_latent": per_latent})


class Reconstruction(LabelFree):
    """Of decoding the posterior's mean: an image's cross-entropy, or a standardised vector's squared error."""

    name = "reconstruction"
    lower_is_better = True
    needs_model = True

    def compute(self, data: Representation) -> Result:
        errors = data.probe().reconstruction_errors(len(data.codes))
        return Result({"reconstruction_error": errors.mean(dtype=float)})


class LogLikelihood(LabelFree):
    """log p(x) by importance sampling from the posterior: a lower bound that `samples` tightens."""

    name = "log_likelihood"
    needs_model = needs_posterior = True
    train_samples: int = Field(
        200, ge=MIN_ROWS, le=10_000_000, description="The most rows to score."
    )
    samples: int = Field(100, gt=0, le=100_000, description="Of the posterior, for each row.")

    def compute(self, data: Representation) -> Result:
        log_w = data.probe().log_weights(len(data.codes), self.samples).astype(float)
        bound = np.logaddexp.reduce(log_w, axis=1) - np.log(self.samples)
        return Result({"log_likelihood": bound.mean(), "elbo": log_w.mean()})


def kl_per_latent(data: Representation) -> Array:
    logvar = data.probe().log_variances(len(data.codes)).astype(float)
    return np.asarray(0.5 * (data.codes**2 + np.exp(logvar) - logvar - 1).mean(0))
