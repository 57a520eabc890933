"""A check that a plug-in's author can call from a test. It raises `AssertionError` with the cause."""

import json

import numpy as np

from hfsweep.datasets.contracts import check_component, require
from hfsweep.metrics.base import Metric
from hfsweep.metrics.representation import Representation


def check_metric(metric: Metric) -> None:
    """For a metric that needs codes only: repeatable, storable, and finite for a collapsed model."""
    check_component(metric)
    rng = np.random.default_rng(0)
    factors = rng.integers(3, size=(300, 3))
    for codes in (factors + rng.normal(0, 0.3, factors.shape), np.zeros(factors.shape)):
        before = codes.copy()
        data = Representation(
            codes[:200], factors[:200], codes[200:], factors[200:], ("a", "b", "c")
        )
        try:
            first, second = (
                json.dumps(vars(metric.evaluate(data)), allow_nan=False) for _ in range(2)
            )
        except (ArithmeticError, TypeError, ValueError) as error:
            raise AssertionError(
                f"it fails on {'varied' if codes.any() else 'constant'} codes: {error}"
            ) from error
        require(
            first == second,
            "two runs differ on the same codes. Give its random numbers a fixed seed.",
        )
        require(
            np.array_equal(codes, before),
            "it changes the codes, which other metrics share. Work on a copy of them.",
        )
