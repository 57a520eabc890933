"""The mean correlation coefficient (Hyvarinen and Morioka 2016)."""

import numpy as np

from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import Representation, on_circle, standardized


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
        for column, (name, factor) in enumerate(zip(data.factor_names, values.T, strict=True)):
            known = ~np.isnan(factor)
            ranks = code_ranks if known.all() else rankdata(data.codes[known], axis=0)
            if period := data.periods.get(name):
                angles = factor[known] % period
                pearson[:, column] = _with_angle(data.codes[known], on_circle(angles, period))
                spearman[:, column] = _with_angle(ranks, on_circle(rankdata(angles), len(angles)))
                continue
            pearson[:, column] = _correlations(data.codes[known], factor[known])
            spearman[:, column] = _correlations(ranks, rankdata(factor[known]))
        scores = {"mcc": _best_mean(pearson), "mcc_spearman": _best_mean(spearman)}
        return Result(scores, {"correlation": pearson})


def _correlations(codes: Array, factor: Array) -> Array:
    return np.asarray(abs(standardized(factor) @ standardized(codes) / len(codes)).clip(max=1))


def _with_angle(codes: Array, circle: Array) -> Array:
    """The circular-linear correlation (Mardia 1976): that with the angle's cosine in its best phase."""
    waves = circle - circle.mean(0)
    fitted = waves @ np.linalg.lstsq(waves, standardized(codes))[0]
    return np.asarray(fitted.std(0).clip(max=1))


def _best_mean(correlations: Array) -> float:
    """A factor that is left without a latent counts 0."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    matched = correlations[linear_sum_assignment(correlations, maximize=True)]
    return float(matched.sum() / correlations.shape[1])
