"""Scores from linear classifiers."""

import warnings
from typing import Any

import numpy as np

from hfsweep.datasets.factors import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.information import top_gap
from hfsweep.metrics.representation import Representation, standardized


def fitted(classifier: Any, inputs: Array, labels: Array) -> Any:
    """The metrics fix the solvers' settings, so their advice to change them is not shown."""
    with warnings.catch_warnings(action="ignore"):
        return classifier.fit(inputs, labels)


class SAP(Metric):
    """Separated attribute predictability (Kumar et al. 2018)."""

    name = "sap"

    def compute(self, data: Representation) -> Result:
        from sklearn.svm import LinearSVC

        accuracy = np.zeros((data.codes.shape[1], data.factors.shape[1]))
        for latent, factor in np.ndindex(accuracy.shape):
            machine = LinearSVC(C=0.01, class_weight="balanced", random_state=0)
            fitted(machine, data.codes[:, [latent]], data.factors[:, factor])
            predictions = machine.predict(data.codes_test[:, [latent]])
            accuracy[latent, factor] = (predictions == data.factors_test[:, factor]).mean()
        return Result({"sap": top_gap(accuracy).mean()}, {"accuracy": accuracy})


class Explicitness(Metric):
    """Ridgeway and Mozer 2018: the area under the ROC curve of logistic regression, by class."""

    name = "explicitness"

    def compute(self, data: Representation) -> Result:
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import roc_auc_score

        train, test = standardized(data.codes), standardized(data.codes_test, like=data.codes)
        areas = []
        for labels, truth in zip(data.factors.T, data.factors_test.T, strict=True):
            model = fitted(LogisticRegression(), train, labels)
            by_class = [
                roc_auc_score(truth == value, chances)
                for value, chances in zip(model.classes_, model.predict_proba(test).T, strict=True)
                if 0 < (truth == value).sum() < len(truth)
            ]
            areas.append(np.mean(by_class or [0.5]))
        return Result({"explicitness": float(np.mean(areas))}, {"by_factor": areas})
