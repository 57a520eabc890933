"""Factors that are real numbers, in no order, or missing in some rows."""

from itertools import permutations

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.linear_model import LinearRegression

from hfsweep.metrics import Metric, Result, score
from hfsweep.metrics.representation import quantile_edges

RNG = np.random.default_rng(0)
FACTORS = RNG.lognormal(0, 1.5, (900, 3))
CODES = np.log(FACTORS) @ RNG.normal(size=(3, 4)) + RNG.normal(0, 0.1, (900, 4))
SPLIT = CODES[:600], FACTORS[:600], CODES[600:], FACTORS[600:]


@pytest.mark.parametrize(("name", "correlate"), [("mcc", pearsonr), ("mcc_spearman", spearmanr)])
def test_mcc_tests_the_best_of_all_assignments(name, correlate):
    def mean(chosen, codes, factors):
        return np.mean(
            [abs(correlate(codes[:, z], factors[:, f])[0]) for f, z in enumerate(chosen)]
        )

    best = max(permutations(range(4), 3), key=lambda chosen: mean(chosen, *SPLIT[:2]))
    assert score(*SPLIT, metrics="mcc")[name] == pytest.approx(mean(best, *SPLIT[2:]))


def test_in_mcc_a_constant_or_absent_latent_counts_zero():
    codes = np.c_[-3 * FACTORS[:, 1], np.ones(900)]
    assert score(codes, FACTORS, metrics="mcc")["mcc"] == pytest.approx(1 / 3)


def test_r2_is_scikit_learns():
    expected = LinearRegression().fit(*SPLIT[:2]).score(*SPLIT[2:])
    assert score(*SPLIT, metrics="r2")["r2"] == pytest.approx(expected)


@pytest.mark.parametrize("how", ["text", "declared"])
def test_unordered_classes_are_left_out_with_a_notice(how, caplog):
    kinds = RNG.integers(3, size=900)
    factors = np.c_[FACTORS.astype(object), np.array([*"abc"])[kinds] if how == "text" else kinds]
    split = CODES[:600], factors[:600], CODES[600:], factors[600:]
    found = score(*split, metrics="mcc,r2", unordered=["factor3"] * (how == "declared"))
    assert found.values == score(*SPLIT, metrics="mcc,r2").values
    assert "mcc leaves out unordered classes: factor3" in caplog.text


class Counts(Metric):
    def compute(self, data):
        counts = np.bincount(data.factors[:, 0])
        return Result({"fewest": counts.min(), "classes": len(counts), "rows": len(data.codes)})


def test_a_skewed_factor_fills_every_bin():
    assert score(*SPLIT, metrics=[Counts()]).values == {"fewest": 30, "classes": 20, "rows": 600}


@pytest.mark.parametrize("crowded", [-1, 9])
def test_a_value_that_most_rows_share_is_a_bin_of_its_own(crowded):
    values = np.where(np.arange(1000) < 970, crowded, RNG.random(1000))
    classes = quantile_edges(values).searchsorted(values)
    assert np.array_equal(classes == classes[0], values == crowded)


def test_each_factor_is_scored_on_the_rows_that_have_it():
    classes = RNG.integers(4, size=(1800, 3))
    codes = classes + RNG.normal(0, 0.05, classes.shape)
    holes = np.where(np.arange(1800)[:, None] % 3 == np.arange(3), np.nan, classes)  # in every row
    whole, partial = (score(codes, factors, metrics="all") for factors in (classes, holes))
    assert partial.errors.keys() == {"unfairness"}  # it compares factors within a row
    assert partial.values.pop("downstream_trees_10") > 0.4  # the ten labelled rows differ
    for name, value in partial.values.items():
        assert name.endswith("_10") or value == pytest.approx(whole[name], abs=0.08), name


def test_a_plugin_never_sees_a_missing_factor(caplog):
    holes = np.where(np.arange(600)[:, None] < [100, 0, 0], np.nan, SPLIT[1])
    assert score(SPLIT[0], holes, *SPLIT[2:], metrics=[Counts()])["rows"] == 500
    assert "rows that have every factor" in caplog.text
