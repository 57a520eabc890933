"""Disentanglement, completeness and informativeness (Eastwood and Williams 2018)."""

import numpy as np
from pydantic import Field

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.booster import Booster, fit_boosters
from hfsweep.metrics.representation import Representation


class DCI(Metric):
    """Disentanglement, completeness and informativeness (Eastwood and Williams 2018).

    >>> factors = np.random.default_rng(0).integers(3, size=(90, 2))
    >>> round(score(factors, factors, metrics=[DCI()])["dci_disentanglement"], 3)
    1.0
    """

    name = "dci"
    min_factors = 2
    takes_missing = True
    booster: Booster = Field(
        "fast", description="`sklearn` runs the original trees, far more slowly."
    )

    def compute(self, data: Representation) -> Result:
        targets = list(data.factors.T)
        fits = fit_boosters(data.codes, targets, data.codes_test, self.booster, data.threads)
        importance = np.stack([fit.importance for fit in fits], axis=1)  # [latents, factors]
        predictions = np.stack([fit.predictions for fit in fits], axis=1)
        accuracy = (predictions == data.factors_test).mean(0, where=data.factors_test != MISSING)
        scores = {
            "dci_disentanglement": concentration(importance),
            "dci_completeness": concentration(importance.T),
            "dci_informativeness": accuracy.mean(),
        }
        by_factor = {
            "dci_completeness": [concentration(column[None]) for column in importance.T],
            "dci_informativeness": accuracy,
        }
        return Result(scores, {"importance": importance, "accuracy": accuracy}, by_factor)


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
