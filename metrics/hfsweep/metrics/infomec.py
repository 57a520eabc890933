"""InfoMEC (Hsu et al. 2023), as Tripod's code computes it, but with explicitness on test rows."""

from typing import Any

import numpy as np
from pydantic import Field

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.information import most_information
from hfsweep.metrics.linear import fitted
from hfsweep.metrics.representation import Representation, is_sparse, standardized

NEIGHBOURS = 10
STRENGTHS = (np.inf, 3, 0.1)  # scikit-learn's C; the authors have no penalty
MOST_LEVELS = 64  # of latents that are taken for quantised unasked


class InfoMEC(Metric):
    """Modularity, explicitness and compactness, from normalised mutual information."""

    name = "infomec"
    revision = 2
    min_factors = 2
    takes_missing = True
    quantized: bool | None = Field(
        None,
        description="Whether the latents are. Default: if none has over 64 values, and they repeat.",
    )

    def compute(self, data: Representation) -> Result:
        data = data.distinct()  # a row's copy would be its nearest neighbour
        levels = max(len(np.unique(latent)) for latent in data.codes.T)
        quantized = (
            levels <= min(MOST_LEVELS, len(data.codes) // 2)
            if self.quantized is None
            else self.quantized
        )
        estimate = plug_in_information if quantized else neighbour_information
        unseen, shares = data.unseen(), []
        for one in unseen.each_factor():
            classes = np.unique(one.factors[:, 0], return_inverse=True)[1]
            entropy = _entropy(classes) or np.inf  # the test rows may have one class only
            shares.append([estimate(z, classes) / entropy for z in standardized(one.codes).T])
        explicitness = np.array([_explicitness(one, quantized) for one in data.each_factor()])
        tested, in_sample = explicitness.mean(0)
        spreads = np.subtract(*np.percentile(unseen.codes, [75, 25], axis=0))
        if not quantized and is_sparse(unseen.codes):  # most of their quartiles are 0
            spreads = unseen.codes.std(0)
        active = spreads > (0.1 if quantized else spreads.max() / 10)
        matrix = np.array(shares)[:, active]
        scores = {
            "info_modularity": _concentration(matrix),
            "info_explicitness": tested,
            "info_compactness": _concentration(matrix.T),
            "info_explicitness_in_sample": in_sample,
        }
        return Result(
            scores,
            {
                "normalized_information": shares,
                "active_latents": active.sum(),
                "quantized": quantized,
            },
            {"info_explicitness": explicitness[:, 0]},
        )

    def evidence(self, data: Representation) -> float:
        return most_information(data)


def _concentration(matrix: Array) -> float:
    """1 if each column has one entry, and 0 if its entries are equal, or there is nothing to tell apart."""
    if len(matrix) < 2 or not matrix.size:
        return 0
    sums, even = matrix.sum(0), 1 / len(matrix)
    largest = np.divide(matrix.max(0), sums, out=np.full(len(sums), even), where=sums > 0)
    return float((largest.mean() - even) / (1 - even))


def _explicitness(one: Representation, quantized: bool) -> tuple[float, float]:
    """On the test rows, and as the authors have it: without a penalty, on the fitted rows.

    Without a penalty, a fit to few rows is so sure of its mistakes that good codes would score 0.
    So each half of the test rows is scored at the strength that did best on the other half.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import
    from sklearn.preprocessing import OneHotEncoder  # slow to import

    if quantized:
        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(one.codes)
        inputs, inputs_test = map(levels.transform, (one.codes, one.codes_test))
    else:
        inputs, inputs_test = standardized(one.codes), standardized(one.codes_test, like=one.codes)
    classes = one.factors[:, 0]
    models = [
        fitted(LogisticRegression(C=c, class_weight="balanced", max_iter=100), inputs, classes)
        for c in STRENGTHS
    ]
    gains = np.array([_gains(model, inputs_test, one.factors_test[:, 0]) for model in models])
    first, second = np.array_split(gains, 2, axis=1)
    tested = np.concatenate([first[second.sum(1).argmax()], second[first.sum(1).argmax()]])
    return max(0, tested.mean()), _gains(models[0], inputs, classes).mean()


def _gains(model: Any, inputs: Array, classes: Array) -> Array:
    """For each row, 1 - its log loss over that of even chances; 0 if its class was never fitted."""
    own = classes[:, None] == model.classes_
    chances = (model.predict_proba(inputs) * own).sum(1).clip(1e-15)
    return np.where(own.any(1), 1 + np.log(chances) / np.log(own.shape[1]), 0)


def _entropy(classes: Array) -> float:
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    return float(-shares @ np.log(shares))


def plug_in_information(latent: Array, classes: Array) -> float:
    levels = np.unique(latent, return_inverse=True)[1]
    return max(
        0, _entropy(levels) + _entropy(classes) - _entropy(levels * (classes.max() + 1) + classes)
    )


def neighbour_information(latent: Array, classes: Array) -> float:
    """Ross (2014), as scikit-learn's `mutual_info_classif`. In one dimension, neighbours come from sorting."""
    from scipy.special import digamma  # slow to import

    x = latent + 1e-10 * stream(0, "jitter").standard_normal(len(latent))  # breaks ties
    has_company = np.bincount(classes)[classes] > 1
    x, classes = x[has_company], classes[has_company]
    if not len(x):
        return 0
    by_value = np.argsort(x)
    order = by_value[np.argsort(classes[by_value].astype(np.uint16), kind="stable")]
    every, x, classes = x[by_value], x[order], classes[order]
    counts = np.bincount(classes)
    first, size = (counts.cumsum() - counts)[classes], counts[classes]
    k, here = np.minimum(NEIGHBOURS, size - 1), np.arange(len(x))
    radius = np.full(len(x), np.inf)
    for below in range(NEIGHBOURS + 1):  # a row and its k nearest of its class lie side by side
        start = np.clip(here - np.minimum(below, k), first, first + size - 1 - k)
        radius = np.minimum(radius, np.maximum(x - x[start], x[start + k] - x))
    radius = np.maximum(radius - 4 * np.spacing(abs(every).max()), 0)  # the k-th is left out
    within = every.searchsorted(x + radius, "right") - every.searchsorted(x - radius)
    table = digamma(np.arange(len(x) + 1))
    return max(0, float(table[-1] + (table[k] - table[size] - table[within]).mean()))
