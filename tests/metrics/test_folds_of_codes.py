"""`score` on folds, and DCI of real-valued factors."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.ensemble import GradientBoostingRegressor

from hfsweep.metrics import DCI, R2, score


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def informativeness(codes, factors, **more):
    return score(codes, factors, metrics="dci", **more)["dci_informativeness"]


def test_columns_that_drift_independently_explain_nothing(rng):
    drift = lfilter([1], [1, -0.998], rng.normal(size=(900, 12)), axis=0)
    codes, factors = drift[:, :10] + rng.normal(0, 3, (900, 10)), drift[:, 10:]
    assert score(codes, factors, metrics="r2")["r2"] < 0.05
    order = rng.permutation(900)  # the order of the rows is all that tells
    assert score(codes[order], factors[order], metrics="r2")["r2"] > 0.5


def test_unnamed_subjects_score_as_named_ones(rng):
    subjects = np.repeat(np.arange(24), rng.integers(20, 40, 24))
    codes = rng.normal(size=(24, 8))[subjects] + rng.normal(0, 0.5, (len(subjects), 8))
    factors, order = rng.integers(2, size=(24, 3))[subjects], rng.permutation(len(subjects))
    assert informativeness(codes, factors) < 0.62
    assert informativeness(codes[order], factors[order]) > 0.85


def test_a_file_sorted_by_class_scores_as_its_shuffled_twin(rng):
    factors = rng.integers(3, size=(600, 2))
    codes, order = factors + rng.normal(0, 0.4, (600, 2)), np.lexsort(factors.T)
    twin = informativeness(codes, factors)
    assert informativeness(codes[order], factors[order]) == pytest.approx(twin, abs=0.03)


def test_copies_do_not_lift_noise_above_chance(rng):
    rows = rng.permutation(np.r_[np.arange(400), rng.integers(400, size=200)])
    found = informativeness(rng.normal(size=(400, 8))[rows], rng.integers(3, size=(400, 2))[rows])
    assert found == pytest.approx(1 / 3, abs=0.06)


def test_folds_are_taken_until_enough_rows_are_tested(rng):
    factors = rng.integers(2, size=(600, 1))
    for most, folds, tested in [(5000, 5, 500), (150, 2, 200), (80, None, 80)]:
        details = score(factors + rng.random((600, 1)), factors, metrics=[R2(test_samples=most)])
        assert details.details["r2"].get("folds") == folds
        assert details.details["r2"]["test_samples"] == pytest.approx(tested, abs=3)


def test_good_codes_of_few_real_rows_get_a_high_dci(rng):
    factors = rng.random((300, 2))
    found = score(factors + rng.normal(0, 0.03, (300, 2)), factors, metrics="dci")
    assert min(found.values.values()) > 0.95 and not found.warnings
    assert not found.details["dci"]["at_chance"]
    noise = score(rng.random((300, 2)), factors, metrics="dci")
    assert noise["dci_informativeness"] < 0.02 and len(noise.details["dci"]["at_chance"]) == 3


@pytest.mark.parametrize("booster", ["fast", "sklearn"])
def test_dci_regresses_as_scikit_learn_does(rng, booster):
    factors = rng.random((600, 2))
    codes = np.tanh(factors @ rng.normal(size=(2, 4))) + rng.normal(0, 0.1, (600, 4))
    given = np.where(rng.random((600, 2)) < [0, 0.1], np.nan, factors * [1e-9, 1e4])
    split = codes[:400], given[:400], codes[400:], given[400:]
    details = score(*split, metrics=[DCI(booster=booster)]).details["dci"]
    for at in range(2):
        known = np.flatnonzero(~np.isnan(given[:, at]))
        fit, test = known[known < 400], known[known >= 400]
        model = GradientBoostingRegressor(random_state=0).fit(codes[fit], factors[fit, at])
        importance = np.array(details["importance"])[:, at]
        assert importance == pytest.approx(model.feature_importances_, abs=0.003)
        expected = model.score(codes[test], factors[test, at])
        assert details["accuracy"][at] == pytest.approx(expected, abs=0.01)


def test_dci_takes_a_real_angle_as_a_point_on_a_circle(rng):
    angle, size = rng.normal(0, 40, 400) % 360, rng.random(400)
    codes = np.c_[(angle + 180) % 360 + rng.normal(0, 5, 400), size]
    assert informativeness(codes, np.c_[angle, size], cyclic={"factor0": 360}) > 0.98
