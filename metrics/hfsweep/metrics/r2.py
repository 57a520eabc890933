"""How much of each factor a linear map of the latents explains."""

import numpy as np

from hfsweep.metrics.base import Metric, Result
from hfsweep.metrics.representation import Representation, on_circle, standardized


class R2(Metric):
    """Linear regression of each factor's value on all latents, scored on the test rows.

    >>> factors = np.random.default_rng(0).random((90, 2))
    >>> round(score(factors @ [[1, 1], [1, -1]], factors, metrics=[R2()])["r2"], 3)
    1.0
    """

    name = "r2"
    uses_values = True
    takes_missing = True

    def compute(self, data: Representation) -> Result:
        by_factor = []
        for one in data.each_factor():
            target, truth = (values[:, 0] for values in one.numbers())
            if period := one.periods.get(one.factor_names[0]):  # an angle is a point on a circle
                target, truth = on_circle(target, period), on_circle(truth, period)
            slopes = np.linalg.lstsq(standardized(one.codes), target - target.mean(0))[0]
            predictions = standardized(one.codes_test, like=one.codes) @ slopes + target.mean(0)
            error, varies = np.mean((truth - predictions) ** 2), np.ptp(truth, axis=0).any()
            by_factor.append(1 - error / truth.var(0).mean() if varies else 0.0)
        return Result(
            {"r2": float(np.mean(by_factor))}, {"by_factor": by_factor}, {"r2": by_factor}
        )
