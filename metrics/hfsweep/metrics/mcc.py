"""The mean correlation coefficient (Hyvarinen and Morioka 2016)."""

import numpy as np

from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import Representation, on_circle, standardized


class MCC(Metric):
    """The mean absolute correlation of factors with latents, under the best one-to-one assignment.

    Each factor's latent and sign are chosen on the rows to fit on, and scored on the test rows.

    >>> factors = np.random.default_rng(0).random((90, 2))
    >>> round(score(-2 * factors[:, ::-1], factors, metrics=[MCC()])["mcc"], 3)
    1.0
    """

    name = "mcc"
    revision = 2
    uses_values = True
    takes_missing = True

    def compute(self, data: Representation) -> Result:
        from scipy.stats import rankdata  # slow to import

        def ranks(rows: Representation) -> list[Array]:
            return [rankdata(codes, axis=0) for codes in (rows.codes, rows.codes_test)]

        pearson, spearman, all_ranks = [], [], ranks(data)
        for name, one in zip(data.factor_names, data.each_factor(), strict=True):
            values = list(one.numbers())
            if period := data.periods.get(name):
                angles = [each[:, 0] % period for each in values]
                values = [on_circle(each, period) for each in angles]
                places = [on_circle(rankdata(each), len(each)) for each in angles]
            else:
                places = [rankdata(each, axis=0) for each in values]
            is_whole = [*map(len, values)] == [*map(len, all_ranks)]
            pearson.append(_correlations([one.codes, one.codes_test], values))
            spearman.append(_correlations(all_ranks if is_whole else ranks(one), places))
        fit, test = np.stack(pearson, -1)
        by_factor = {"mcc": _matched(fit, test), "mcc_spearman": _matched(*np.stack(spearman, -1))}
        scores = {name: max(0.0, float(each.mean())) for name, each in by_factor.items()}
        return Result(scores, {"correlation": abs(test)}, by_factor)


def _correlations(codes: list[Array], factor: list[Array]) -> Array:
    """Of each latent with a factor, in the rows to fit on and in the test rows, as [2, latents].

    The former decide the sign. An angle comes as its cosine and sine, and they decide its phase,
    which gives the circular-linear correlation (Mardia 1976).
    """
    slopes = np.linalg.lstsq(factor[0] - factor[0].mean(0), standardized(codes[0]))[0]
    pairs = zip(codes, factor, strict=True)
    found = [(standardized(z) * standardized(y @ slopes)).mean(0) for z, y in pairs]
    return np.array(found).clip(-1, 1)


def _matched(fit: Array, test: Array) -> Array:
    """Each factor's test correlation with its latent, or 0 if no latent is left for it.

    Both arguments are [latents, factors].
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    latents, factors = linear_sum_assignment(fit, maximize=True)
    return np.bincount(factors, test[latents, factors], fit.shape[1])
