"""Accuracy on the factors by the number of labels (sections 4.3 and F.2 of the paper)."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from hfsweep.core.errors import InputError
from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.booster import fit_boosters
from hfsweep.metrics.linear import fitted
from hfsweep.metrics.representation import Representation, standardized

L1_STRENGTHS = (0.1, 1, 10, 100)  # scikit-learn's C


class Downstream(Metric):
    """Accuracy on the factors, by classifier and number of labels."""

    name = "downstream"
    takes_missing = counts_hits = True
    labels: tuple[PositiveInt, ...] = Field(
        (10, 100, 1000, 10_000), min_length=1, description="The numbers of labelled rows to fit on."
    )
    probes: tuple[Literal["trees", "single", "linear"], ...] = Field(
        ("trees", "single", "linear"), min_length=1, description="The classifiers."
    )

    def compute(self, data: Representation) -> Result:
        counts = [count for count in self.labels if count <= len(data.codes)]
        if not counts:
            raise InputError(
                f"downstream: all numbers in `labels` exceed the {len(data.codes)} rows to "
                "fit on. Add a smaller one."
            )
        by_factor: dict[str, list[float]] = {}
        for count in counts:
            with ThreadPoolExecutor(data.threads) as pool:
                found = list(pool.map(self._accuracies, data.each_factor(), repeat(count)))
            for probe in self.probes:
                by_factor[f"downstream_{probe}_{count}"] = [each[probe] for each in found]
        scores = {name: float(np.mean(each)) for name, each in by_factor.items()}
        return Result(scores, {"labels": counts}, by_factor)

    def _accuracies(self, one: Representation, count: int) -> dict[str, float]:
        codes, target = one.codes[:count], one.factors[:count, 0]
        test, truth = one.codes_test, one.factors_test[:, 0]
        found = {}
        if {"trees", "single"} & {*self.probes}:
            (fit,) = fit_boosters(codes, [target], test)
            found["trees"] = (fit.predictions == truth).mean()
            if "single" in self.probes:
                best = [fit.importance.argmax()]
                (alone,) = fit_boosters(codes[:, best], [target], test[:, best])
                found["single"] = (alone.predictions == truth).mean()
        if "linear" in self.probes:
            found["linear"] = _linear_hits(codes, target, test, truth).mean()
        return found


def _linear_hits(codes: Array, target: Array, test: Array, truth: Array) -> Array:
    """Each half of the test rows is scored at the L1 strength that did best on the other half."""
    from sklearn.linear_model import LogisticRegression  # slow to import
    from sklearn.multiclass import OneVsRestClassifier  # slow to import

    if not np.ptp(target):
        return np.asarray(truth == target[0])
    inputs, test = standardized(codes), standardized(test, like=codes)
    probes = [
        LogisticRegression(C=c, l1_ratio=1, solver="liblinear", tol=1e-3, random_state=0)
        for c in L1_STRENGTHS
    ]
    hits = np.array(
        [fitted(OneVsRestClassifier(p), inputs, target).predict(test) == truth for p in probes]
    )
    first, second = np.array_split(hits, 2, axis=1)
    return np.concatenate([first[second.sum(1).argmax()], second[first.sum(1).argmax()]])
