"""The mean correlation coefficient (Hyvarinen and Morioka 2016)."""

import numpy as np

from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import Representation, standardized


class MCC(Metric):
    """The mean absolute correlation of factors with latents, under the best one-to-one assignment.

    >>> factors = np.random.default_rng(0).random((90, 2))
    >>> round(score(-2 * factors[:, ::-1], factors, metrics=[MCC()])["mcc"], 3)
    1.0
    """

    name = "mcc"
    needs_test = False
    uses_values = True
    takes_missing = True

    def compute(self, data: Representation) -> Result:
        from scipy.stats import rankdata  # slow to import

        values = data.numbers()[0]
        pearson, spearman = np.empty((2, data.codes.shape[1], values.shape[1]))
        code_ranks = rankdata(data.codes, axis=0)
        for column, factor in enumerate(values.T):
            known = ~np.isnan(factor)
            ranks = code_ranks if known.all() else rankdata(data.codes[known], axis=0)
            pearson[:, column] = _correlations(data.codes[known], factor[known])
            spearman[:, column] = _correlations(ranks, rankdata(factor[known]))
        scores = {"mcc": _best_mean(pearson), "mcc_spearman": _best_mean(spearman)}
        return Result(scores, {"correlation": pearson})


def _correlations(codes: Array, factor: Array) -> Array:
    return np.asarray(abs(standardized(factor) @ standardized(codes) / len(codes)).clip(max=1))


def _best_mean(correlations: Array) -> float:
    """A factor that is left without a latent counts 0."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    matched = correlations[linear_sum_assignment(correlations, maximize=True)]
    return float(matched.sum() / correlations.shape[1])
