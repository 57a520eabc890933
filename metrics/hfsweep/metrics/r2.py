"""How much of each factor a linear map of the latents explains."""

import numpy as np

from hfsweep.core.types import Array
from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import Representation, is_sparse, on_circle, standardized

ROWS_PER_LATENT = 20


class R2(Metric):
    """Linear regression of each factor's value on all latents, scored on the test rows.

    Least squares would fit noise if the latents are sparse, or if there are under 20 rows for each.
    Then it is ridge regression, with the penalty that leave-one-out cross-validation chooses.

    >>> factors = np.random.default_rng(0).random((90, 2))
    >>> round(score(factors @ [[1, 1], [1, -1]], factors, metrics=[R2()])["r2"], 3)
    1.0
    """

    name = "r2"
    revision = 2
    uses_values = True
    takes_missing = True

    def compute(self, data: Representation) -> Result:
        by_factor = []
        for one in data.each_factor():
            target, truth = (values[:, 0] for values in one.numbers())
            if period := one.periods.get(one.factor_names[0]):  # an angle is a point on a circle
                target, truth = on_circle(target, period), on_circle(truth, period)
            predictions = _tamed(_predictions(one.codes, target, one.codes_test), target)
            error, varies = np.mean((truth - predictions) ** 2), np.ptp(truth, axis=0).any()
            by_factor.append(1 - error / truth.var(0).mean() if varies else 0.0)
        return Result(
            {"r2": float(np.mean(by_factor))}, {"by_factor": by_factor}, {"r2": by_factor}
        )


def _tamed(predictions: Array, target: Array) -> Array:
    """A direction that barely varied in the fitted rows gets a huge slope, so one test row that
    moves along it would decide the score."""
    span = np.ptp(target, axis=0)
    is_wild = (predictions < target.min(0) - span) | (predictions > target.max(0) + span)
    return np.where(is_wild, target.mean(0), predictions)


def _predictions(codes: Array, target: Array, codes_test: Array) -> Array:
    inputs, inputs_test = standardized(codes), standardized(codes_test, like=codes)
    if sparse := is_sparse(codes):  # a rare latent's deviation is tiny, so its range is the unit
        spans = np.ptp(inputs, axis=0).clip(1)
        inputs, inputs_test = inputs / spans, inputs_test / spans
    if sparse or len(codes) < ROWS_PER_LATENT * codes.shape[1]:
        from sklearn.linear_model import RidgeCV  # slow to import

        return np.asarray(RidgeCV(np.logspace(-6, 6, 25)).fit(inputs, target).predict(inputs_test))
    slopes = np.linalg.lstsq(inputs, target - target.mean(0))[0]
    return np.asarray(inputs_test @ slopes + target.mean(0))
