"""Scores that need no labels."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from hfsweep.core.errors import InputError
from hfsweep.core.gaps import widest_gap_triples
from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import MIN_ROWS, Representation, standardized

MOST_PAIRS, SAMPLED_PAIRS = 3200, 250  # beyond 80 latents, each batch has a sample of the pairs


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
        codes = codes[:, np.ptp(codes, axis=0) > 0]  # a pair with a constant latent has no gap
        size, every = (
            min(self.batch_size, len(codes)),
            np.transpose(np.triu_indices(codes.shape[1], 1)),
        )
        if not len(every):
            return 0
        rng, totals = stream(0, "pairs for hfs"), []
        for start in range(0, len(codes) - size + 1, size):
            chosen = every if len(every) <= MOST_PAIRS else rng.choice(every, SAMPLED_PAIRS, False)
            x, y = (np.ascontiguousarray(codes[start : start + size].T[i]) for i in chosen.T)
            (a, b, c), pairs = widest_gap_triples(x, y).T, np.arange(len(chosen))
            gaps = (x[pairs, a] - x[pairs, c]) ** 2 + (y[pairs, b] - y[pairs, c]) ** 2
            totals.append(gaps.sum() * (len(every) / len(chosen)))
        return float(np.mean(totals))


class ActiveUnits(LabelFree):
    """The number of latents whose mean has a variance over the threshold (Burda et al. 2016)."""

    name = "active_units"
    threshold: float = Field(0.01, ge=0, description="The variance above which a latent is active.")

    def compute(self, data: Representation) -> Result:
        variance = data.codes.var(0, dtype=float)
        return Result({"active_units": (variance > self.threshold).sum()}, {"variance": variance})


class Sparsity(LabelFree):
    """How many latents fire in a row (L0), and the share of the latents that never fire."""

    name = "sparsity"
    needs_test = True  # a rare latent would seem dead in the test rows alone
    lower_is_better = True

    def compute(self, data: Representation) -> Result:
        is_dead = ~(data.codes.any(0) | data.codes_test.any(0))
        active = np.count_nonzero(data.codes_test, axis=1)
        return Result({"sparsity_l0": active.mean(), "sparsity_dead": is_dead.mean()})


class KL(LabelFree):
    """The KL divergence from the posterior to the prior."""

    name = "kl"
    needs_model = needs_posterior = True

    def compute(self, data: Representation) -> Result:
        per_latent = data.probe().kl_per_latent(len(data.codes))
        return Result({"kl": per_latent.sum()}, {"per_latent": per_latent})


class Reconstruction(LabelFree):
    """The error of decoding the posterior's mean.

    It is an image's cross-entropy, a standardised vector's squared error, or the negative log-likelihood of counts.
    """

    name = "reconstruction"
    lower_is_better = True
    needs_model = True

    def compute(self, data: Representation) -> Result:
        errors = data.probe().reconstruction_errors(len(data.codes))
        return Result({"reconstruction_error": errors.mean(dtype=float)})


class VarianceExplained(LabelFree):
    """One minus the squared error of decoding, over the squared distance from the training mean."""

    name = "variance_explained"
    fractions = needs_model = only_decodes = True

    def compute(self, data: Representation) -> Result:
        error, distance = data.probe().squared_errors(len(data.codes))
        if not distance:
            raise InputError(
                "the scored rows all equal the training mean, so nothing is to explain"
            )
        return Result({"variance_explained": 1 - error / distance})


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
