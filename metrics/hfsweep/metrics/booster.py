"""scikit-learn's `GradientBoostingClassifier()` and `GradientBoostingRegressor()`, reimplemented for speed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

import numpy as np
from numba import njit

from hfsweep.core.types import Array
from hfsweep.datasets.factors import MISSING
from hfsweep.metrics.trees import NODES, Sorted, grow, presort, workspace

ROUNDS, LEARNING_RATE = 100, 0.1
Booster = Literal["fast", "sklearn"]


class Fit(NamedTuple):
    importance: Array  # each latent's share of all squared-error reduction
    predictions: Array  # for the test rows


def fit_boosters(
    codes: Array,
    targets: Sequence[Array],
    test_codes: Array,
    booster: Booster = "fast",
    threads: int = 1,
) -> list[Fit]:
    """Trees for each target, on the rows that have it. Integers are classes, and floats are regressed."""
    every_row, test_values = presort(codes), np.ascontiguousarray(test_codes.T, np.float32)

    def regress(target: Array) -> Fit:
        known = ~np.isnan(target)
        inputs, target = codes[known], target[known]
        mean, spread = target.mean(), target.std() or 1
        target = (target - mean) / spread  # the trees take a tiny gain for rounding noise
        if booster == "sklearn":
            from sklearn.ensemble import GradientBoostingRegressor  # slow to import

            model = GradientBoostingRegressor(random_state=0).fit(inputs, target)
            gains, found = np.nan_to_num(model.feature_importances_), model.predict(test_codes)
        else:
            data = every_row if known.all() else presort(inputs)
            gains, found = _regress(data, target, test_values, np.random.default_rng(0))
        return Fit(gains / (gains.sum() or 1), mean + spread * found)

    def fit(target: Array) -> Fit:
        if target.dtype.kind == "f":
            return regress(target)
        known = target != MISSING
        inputs, target = codes[known], target[known]
        classes, labels = np.unique(target, return_inverse=True)
        if len(classes) < 2:
            return Fit(np.zeros(codes.shape[1]), np.full(len(test_codes), classes.max(initial=0)))
        if booster == "sklearn":
            from sklearn.ensemble import GradientBoostingClassifier  # slow to import

            model = GradientBoostingClassifier(random_state=0).fit(inputs, target)
            return Fit(np.nan_to_num(model.feature_importances_), model.predict(test_codes))
        data = every_row if known.all() else presort(inputs)
        gains, scores = _boost(data, labels, test_values, np.random.default_rng(0))
        return Fit(gains / (gains.sum() or 1), classes[scores.argmax(0)])

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(fit, targets))


def _regress(
    data: Sorted, target: Array, test_values: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The target's mean is 0. With one tree a round, this loop need not be compiled."""
    residuals, gains, room = target.copy(), np.zeros(len(data.values)), workspace(data)
    predictions = np.zeros(test_values.shape[1])
    leaf_of, test_leaf_of = np.empty(len(target), np.uint8), np.empty(len(predictions), np.uint8)
    for _ in range(ROUNDS):
        grow(data, residuals, test_values, leaf_of, test_leaf_of, gains, room, rng)
        sizes = np.bincount(leaf_of, minlength=NODES)
        steps = LEARNING_RATE * np.bincount(leaf_of, residuals, NODES) / sizes.clip(1)
        residuals -= steps[leaf_of]
        predictions += steps[test_leaf_of]
    return gains, predictions


@njit(cache=True, nogil=True, error_model="numpy")
def _boost(
    data: Sorted, labels: Array, test_values: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    counts = np.bincount(labels)
    classes, rows, test_rows = len(counts), len(labels), test_values.shape[1]
    # Two classes take one tree a round: the logistic loss is the softmax with class 0 held still.
    first, shrink = (1, 1.0) if classes == 2 else (0, (classes - 1) / classes)
    prior = np.log(counts / rows).reshape(-1, 1)
    scores, test_scores = prior + np.zeros((1, rows)), prior + np.zeros((1, test_rows))
    odds, residuals, gains = np.exp(scores), np.empty(rows), np.zeros(len(data.values))
    leaf_of, test_leaf_of = np.empty(rows, np.uint8), np.empty(test_rows, np.uint8)
    room, drift = workspace(data), 0.0
    for _ in range(ROUNDS):
        # `odds` is exp(scores) up to a factor per row. Multiplying keeps it so without an
        # exponential per row and class, until it could leave the range of a float.
        if drift > 200:
            for row in range(rows):
                odds[:, row] = np.exp(scores[:, row] - scores[:, row].max())
            drift = 0.0
        total, largest = np.zeros(rows), 0.0
        for k in range(classes):
            total += odds[k]
        scale = 1 / total
        for k in range(first, classes):
            for row in range(rows):
                residuals[row] = (labels[row] == k) - odds[k, row] * scale[row]
            grow(data, residuals, test_values, leaf_of, test_leaf_of, gains, room, rng)
            steps = LEARNING_RATE * shrink * _newton_steps(residuals, leaf_of)
            factors, largest = np.exp(steps), max(largest, np.abs(steps).max())
            for row in range(rows):
                scores[k, row] += steps[leaf_of[row]]
                odds[k, row] *= factors[leaf_of[row]]
            for row in range(test_rows):
                test_scores[k, row] += steps[test_leaf_of[row]]
        drift += largest
    return gains, test_scores


@njit(cache=True, nogil=True)
def _newton_steps(residuals: Array, leaf_of: Array) -> Array:
    """Per leaf, sum(residual) / sum(p (1 - p)); |residual| is either p or 1 - p."""
    sums = np.zeros((4, NODES, 2))  # four sets in turn, so that an addition need not await the last
    for row in range(len(residuals)):
        size = abs(residuals[row])
        sums[row & 3, leaf_of[row], 0] += residuals[row]
        sums[row & 3, leaf_of[row], 1] += size * (1 - size)
    steps = np.zeros(NODES)
    for leaf in range(NODES):
        curvature = sums[:, leaf, 1].sum()
        if curvature > 1e-150:
            steps[leaf] = sums[:, leaf, 0].sum() / curvature
    return steps
