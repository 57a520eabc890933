"""Scores from linear classifiers."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.information import binned, top_gap
from hfsweep.metrics.representation import Representation, standardized


def fitted(classifier: Any, inputs: Array, labels: Array) -> Any:
    """The metrics fix the solvers' settings, so their advice to change them is not shown."""
    with warnings.catch_warnings(action="ignore"):
        return classifier.fit(inputs, labels)


class SAP(Metric):
    """Separated attribute predictability (Kumar et al. 2018)."""

    name = "sap"
    takes_missing = True
    bins: int | None = Field(
        None,
        ge=2,
        le=10_000,
        description="Cuts latents and factors into these first; the paper's code has 20.",
    )

    def _binned(self, data: Representation, bins: int) -> Representation:
        def cut(fit: Array, test: Array) -> list[Array]:
            both = np.concatenate([fit, test])
            return np.split(np.stack([binned(column, bins) for column in both.T], 1), [len(fit)])

        (codes, codes_test), (factors, factors_test) = (
            cut(data.codes, data.codes_test),
            cut(data.factors, data.factors_test),
        )
        return replace(
            data, codes=codes, codes_test=codes_test, factors=factors, factors_test=factors_test
        )

    def compute(self, data: Representation) -> Result:
        from sklearn.svm import LinearSVC  # slow to import

        accuracy = np.zeros((data.codes.shape[1], data.factors.shape[1]))
        for factor, one in enumerate(data.each_factor()):
            one = self._binned(one, self.bins) if self.bins else one
            for latent in range(len(accuracy)):
                machine = LinearSVC(C=0.01, class_weight="balanced", random_state=0)
                fitted(machine, one.codes[:, [latent]], one.factors[:, 0])
                predictions = machine.predict(one.codes_test[:, [latent]])
                accuracy[latent, factor] = (predictions == one.factors_test[:, 0]).mean()
        gaps = top_gap(accuracy)
        return Result({"sap": gaps.mean()}, {"accuracy": accuracy}, {"sap": gaps})


class Explicitness(Metric):
    """Ridgeway and Mozer 2018: the area under the ROC curve of logistic regression, by class."""

    name = "explicitness"
    takes_missing = True

    def compute(self, data: Representation) -> Result:
        from sklearn.linear_model import LogisticRegression  # slow to import
        from sklearn.metrics import roc_auc_score  # slow to import

        areas = []
        for one in data.each_factor():
            train, test = standardized(one.codes), standardized(one.codes_test, like=one.codes)
            model, truth = (
                fitted(LogisticRegression(), train, one.factors[:, 0]),
                one.factors_test[:, 0],
            )
            by_class = [
                roc_auc_score(truth == value, chances)
                for value, chances in zip(model.classes_, model.predict_proba(test).T, strict=True)
                if 0 < (truth == value).sum() < len(truth)
            ]
            areas.append(np.mean(by_class or [0.5]))
        return Result(
            {"explicitness": float(np.mean(areas))}, {"by_factor": areas}, {"explicitness": areas}
        )
