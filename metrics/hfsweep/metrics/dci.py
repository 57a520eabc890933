"""Disentanglement, completeness and informativeness (Eastwood and Williams 2018)."""

import numpy as np
from pydantic import Field

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.booster import Booster, fit_boosters
from hfsweep.metrics.representation import Representation, on_circle


class DCI(Metric):
    """Disentanglement, completeness and informativeness (Eastwood and Williams 2018).

    >>> factors = np.random.default_rng(0).integers(3, size=(90, 2))
    >>> round(score(factors, factors, metrics=[DCI()])["dci_disentanglement"], 3)
    1.0
    """

    name = "dci"
    min_factors = 2
    takes_missing = regresses = counts_hits = True
    booster: Booster = Field(
        "fast", description="`sklearn` runs the original trees, far more slowly."
    )

    def compute(self, data: Representation) -> Result:
        wanted = [_targets(data, column) for column in range(len(data.factor_names))]
        targets = [target for fit, _ in wanted for target in fit.T]
        fits = iter(fit_boosters(data.codes, targets, data.codes_test, self.booster, data.threads))
        shares, hits = [], []
        for _, truth in wanted:
            own = [next(fits) for _ in truth.T]
            shares.append(np.mean([fit.importance for fit in own], 0))
            hits.append(_informativeness(np.stack([fit.predictions for fit in own], 1), truth))
        importance, accuracy = np.stack(shares, axis=1), np.array(hits)  # [latents, factors]
        scores = {
            "dci_disentanglement": concentration(importance),
            "dci_completeness": concentration(importance.T),
            "dci_informativeness": accuracy.mean(),
        }
        by_factor = {
            "dci_completeness": np.array([concentration(column[None]) for column in importance.T]),
            "dci_informativeness": accuracy,
        }
        return Result(scores, {"importance": importance, "accuracy": accuracy}, by_factor)


def _targets(data: Representation, column: int) -> tuple[Array, Array]:
    """A factor in the rows to fit and to test on, as [rows, 1]. A real angle is a point on a circle."""
    if (name := data.factor_names[column]) not in data.real:
        return data.factors[:, [column]].astype(int), data.factors_test[:, [column]].astype(int)
    fit, test = (values[:, column].astype(float) for values in data.numbers())
    if period := data.periods.get(name):
        return on_circle(fit, period), on_circle(test, period)
    return fit[:, None], test[:, None]


def _informativeness(predictions: Array, truth: Array) -> float:
    """The accuracy for classes, and for a real factor the R2, but not below 0."""
    if truth.dtype.kind != "f":
        return float((predictions == truth).mean(where=truth != MISSING))
    known = ~np.isnan(truth[:, 0])
    if not np.ptp(truth[known], axis=0).any():
        return 0.0
    error = np.mean((truth - predictions)[known] ** 2)
    return max(0.0, float(1 - error / truth[known].var(0).mean()))


def concentration(importance: Array) -> float:
    """One minus each row's normalised entropy, weighted by the row's share of the whole."""
    if not importance.any():
        return 0.0
    if importance.shape[1] == 1:
        return 1.0
    shares = importance + 1e-11
    shares /= shares.sum(1, keepdims=True)
    entropy = -(shares * np.log(shares)).sum(1) / np.log(importance.shape[1])
    return float(np.average(1 - entropy, weights=importance.sum(1)).clip(0, 1))
