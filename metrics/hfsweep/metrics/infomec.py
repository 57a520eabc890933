"""InfoMEC (Hsu et al. 2023), in the form that Tripod's code computes it."""

import numpy as np
from pydantic import Field

from hfsweep.core.streams import stream
from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.linear import fitted
from hfsweep.metrics.representation import Representation, standardized

NEIGHBOURS = 10
MOST_LEVELS = 64  # of latents that are taken for quantised unasked


class InfoMEC(Metric):
    """Modularity, explicitness and compactness, from normalised mutual information."""

    name = "infomec"
    min_factors = 2
    needs_test = False
    takes_missing = True
    quantized: bool | None = Field(
        None,
        description="Whether the latents are. Default: if none has over 64 values, and they repeat.",
    )

    def compute(self, data: Representation) -> Result:
        if data.rows is not None:  # a row's copy would be its nearest neighbour
            data = data.of_rows(np.sort(np.unique(data.rows, return_index=True)[1]), slice(0))
        levels = max(len(np.unique(latent)) for latent in data.codes.T)
        quantized = (
            levels <= min(MOST_LEVELS, len(data.codes) // 2)
            if self.quantized is None
            else self.quantized
        )
        estimate = plug_in_information if quantized else neighbour_information
        shares, explicitness = [], []
        for one in data.each_factor():
            codes, classes = (
                standardized(one.codes),
                np.unique(one.factors[:, 0], return_inverse=True)[1],
            )
            shares.append([estimate(z, classes) / _entropy(classes) for z in codes.T])
            explicitness.append(_explicitness(codes, classes))
        spreads = np.subtract(*np.percentile(data.codes, [75, 25], axis=0))
        active = spreads > (0.1 if quantized else spreads.max() / 10)
        matrix = np.array(shares)[:, active]
        scores = {
            "info_modularity": _concentration(matrix),
            "info_explicitness": float(np.mean(explicitness)),
            "info_compactness": _concentration(matrix.T),
        }
        return Result(
            scores,
            {
                "normalized_information": shares,
                "active_latents": active.sum(),
                "quantized": quantized,
            },
        )


def _concentration(matrix: Array) -> float:
    """1 if each column has one entry, and 0 if its entries are equal, or there is nothing to tell apart."""
    if len(matrix) < 2 or not matrix.size:
        return 0
    sums, even = matrix.sum(0), 1 / len(matrix)
    largest = np.divide(matrix.max(0), sums, out=np.full(len(sums), even), where=sums > 0)
    return float((largest.mean() - even) / (1 - even))


def _explicitness(codes: Array, classes: Array) -> float:
    from sklearn.linear_model import LogisticRegression  # slow to import

    model = fitted(
        LogisticRegression(C=np.inf, class_weight="balanced", max_iter=100), codes, classes
    )
    chances = model.predict_proba(codes)[np.arange(len(classes)), classes]
    # With balanced classes, a classifier that is shown nothing gives each the same chance.
    return float(1 + np.log(chances.clip(1e-15)).mean() / np.log(classes.max() + 1))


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
