"""Unfairness (Locatello et al. 2019): how far the prediction of one factor depends on another."""

from itertools import permutations

import numpy as np

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.booster import fit_boosters
from hfsweep.metrics.representation import Representation


class Unfairness(Metric):
    """How far the trees' predictions of each factor change with each other factor."""

    name = "unfairness"
    min_factors = 2
    lower_is_better = True

    def compute(self, data: Representation) -> Result:
        names, truth = data.factor_names, data.factors_test.T
        targets = list(data.factors.T.astype(int))
        fits = fit_boosters(data.codes, targets, data.codes_test, threads=data.threads)
        gaps = np.zeros((len(names), len(names)))  # [target, sensitive]
        for target, sensitive in permutations(range(len(names)), 2):
            gap = total_variation(fits[target].predictions, truth[target], truth[sensitive])
            if gap is None:
                raise InputError(
                    f"in the test rows {names[target]} decides {names[sensitive]}, so their effects "
                    "cannot be told apart. Leave one out of `factors`, or score on rows where "
                    "both vary, as with `evaluate_on: none`."
                )
            gaps[target, sensitive] = gap
        by_target = gaps.sum(1) / (len(names) - 1)
        return Result({"unfairness": by_target.mean()}, {"pairs": gaps}, {"unfairness": by_target})


def total_variation(predicted: Array, target: Array, sensitive: Array) -> float | None:
    """Between the predictions within each sensitive class and overall, weighted by the classes' sizes.

    The authors set the sensitive factor by intervention. Here the rows are weighted so that it is
    independent of the target, or else a perfect predictor of a correlated target would be unfair.
    None if no class of the target occurs with two sensitive classes.
    """
    index = tuple(
        np.unique(each, return_inverse=True)[1] for each in (sensitive, target, predicted)
    )
    counts = np.zeros([each.max() + 1 for each in index])
    np.add.at(counts, index, 1)
    counts = counts[:, np.count_nonzero(counts.sum(2), axis=0) > 1]
    if not counts.size:
        return None
    rows = counts.sum(2, keepdims=True)
    sizes = rows.sum(1, keepdims=True)
    weights = sizes * rows.sum(0) * (rows > 0)  # a combination that never occurs cannot be weighted
    within = counts / rows.clip(1)
    overall = (weights * within).sum(0) / weights.sum(0)  # for each class of the target
    gaps = (weights * (within - overall)).sum(1) / weights.sum(1).clip(1)
    return float(np.average(abs(gaps).sum(1) / 2, weights=sizes.ravel()))
