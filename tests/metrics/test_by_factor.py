"""Each factor's own score."""

import numpy as np
import pytest

from hfsweep.metrics import score


def test_each_factor_has_its_own_score():
    rng = np.random.default_rng(0)
    factors = rng.integers(3, size=(600, 3))
    codes = np.c_[factors[:, 2], factors[:, 0]] + rng.normal(0, 0.01, (600, 2))
    metrics = ["dci", "mig", "mcc", "r2", "sap", "explicitness", "infomec"]
    found = score(codes, factors, factor_names=["first", "lost", "last"], metrics=metrics)
    by_score = {k: v for each in found.details.values() for k, v in each["factor_scores"].items()}
    assert len(by_score) == 9
    for name, each in by_score.items():
        assert min(each["first"], each["last"]) > each["lost"] + 0.1, name
        assert np.mean([*each.values()]) == pytest.approx(found[name]), name
