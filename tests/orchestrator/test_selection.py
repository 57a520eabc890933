"""Selection and statistics, on made-up scores."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from hfsweep.orchestrator.report.page.opening import opening
from hfsweep.orchestrator.report.statistics.samples import Sample, among_the_best, compare
from hfsweep.orchestrator.tuning.rules import RULES, median
from support.made_up import WAITING, made_up

SCORES = np.array([[10, 20, 30, 40], [35, 36, 1, 2], [0, 90, 0, 50]]) / 100


def sample(values, merit, rule, *rest, **more):
    return Sample(values, merit, RULES[rule], *rest, **more)


def summary(rule, scores=SCORES, status="failed", store="runs"):
    def score(settings, seed):
        value = scores[configuration := int(settings["kl.beta"]) - 1, seed]
        if np.isnan(value) and status == "waiting":
            return WAITING
        return {"mcc": value, "hfs": [5, 9, 1][configuration]}

    spec = {"methods": {"m": {"kl": {"beta": [1, 2, 3][: len(scores)]}}}, "metrics": ["mcc", "hfs"]}
    report = {"selection": rule, "statistic": "median-quartiles"}
    return made_up(score, store, **spec, seeds=4, tuning_seeds=None, report=report).table.iloc[0]


@pytest.mark.parametrize(
    ("rule", "shown", "configuration"),
    [
        ("oracle", [10, 20, 30, 40], "kl.beta=1"),
        ("per-seed", [35, 90, 30, 50], "kl.beta=3 (2x); kl.beta=2 (1x); kl.beta=1 (1x)"),
        ("held-out-seeds", [0, 50], "kl.beta=3"),
        ("hfs", [0, 90, 0, 50], "kl.beta=3"),
    ],
)
def test_each_rule(rule, shown, configuration):
    cell = summary(rule)
    assert [cell.q25, cell["median"], cell.q75] == pytest.approx(np.percentile(shown, [25, 50, 75]))
    assert (cell.n, cell.configuration, cell.configurations) == (len(shown), configuration, 3)
    files = Path("runs/trials", cell.best_trial).glob("score-*")
    scores = [json.loads(file.read_text())["scores"] for file in files]
    assert {"mcc": max(shown) / 100} in scores


def test_a_lucky_survivor_does_not_win_and_a_failed_seed_counts_as_the_worst():
    scores = np.array([[0.1, 0.2, 0.3, np.nan], [0.99, np.nan, np.nan, np.nan]])
    cell = summary("oracle", scores)
    assert [*cell[["median", "n", "failed", "failed_in_cell", "unfinished"]]] == [15, 4, 1, 4, 0]
    partial = summary("oracle", scores, status="waiting", store="partial")
    assert [*partial[["median", "n", "failed_in_cell", "unfinished"]]] == [99, 1, 0, 4]
    assert [*summary("oracle", scores * np.nan, store="lost")[["n", "failed_in_cell"]]] == [0, 8]


def test_a_failed_seed_counts_against_its_method_in_every_table():
    def score(settings, seed):
        return 0.5 if settings["kl.beta"] == 1 else 0.6 if seed else np.nan

    methods = {"steady": {"kl": {"beta": 1}}, "frail": {"kl": {"beta": 2}}}
    found = made_up(score, methods=methods, seeds=3, report={"baseline": "steady", "pooled": True})
    assert list(found.table["mean"]) == pytest.approx([50, 40])
    assert found.gains["difference"].item() == pytest.approx(-10)
    assert "steady leads" in opening(found)[0]
    for table in found.tables:
        assert all("1 failed" in row[1] for row in table.rows if row[0].startswith("frail")), (
            table.title
        )


def test_on_noise_only_the_oracle_favours_the_larger_grid():
    rng = np.random.default_rng(0)
    large, little = rng.normal(size=(2000, 82, 10)), rng.normal(size=(2000, 9, 10))

    def advantage(rule):
        return np.mean(
            median(sample(large, large, rule).shown())
            - median(sample(little, little, rule).shown())
        )

    assert advantage("oracle") > 0.3
    assert abs(advantage("held-out-seeds")) < 0.05
    found = [
        compare(sample(a, a, "oracle"), sample(b, b, "oracle"))
        for a, b in zip(large[:30], little, strict=False)
    ]
    assert abs(np.mean([each["equal_budget_difference"] for each in found])) < 0.12
    assert sum(each["equal_budget_low"] < 0 < each["equal_budget_high"] for each in found) >= 27


def test_a_tuned_winner_is_not_taken_for_a_grid_of_one():
    winner, pca = np.full((1, 10), 70.0), np.array([[40.0], [50.0], [60.0]])
    found = compare(
        sample(winner, winner, "tuning-seeds"), sample(pca, pca, "tuning-seeds", fixed=True)
    )
    assert found["difference"] == found["equal_budget_difference"] == 10


def test_the_interval_of_a_known_difference():
    base = np.random.default_rng(0).normal(size=(1, 200))
    shifted = compare(sample(base + 3, base, "oracle"), sample(base, base, "oracle"))
    assert [shifted[key] for key in ("difference", "low", "high")] == pytest.approx([3, 3, 3])
    noisy = compare(sample(base, base, "oracle"), sample(base * 0, base, "oracle"))
    assert noisy["high"] - noisy["low"] == pytest.approx(2 * 1.96 * 1.253 / 200**0.5, rel=0.3)
    assert np.isnan(compare(*[sample(base[:, :1], base[:, :1], "oracle")] * 2)["low"])


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_for_means_it_is_the_paired_t_interval(seeds):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 1, seeds))
    found = compare(*(sample(v, v, "tuning-seeds", "mean") for v in (ours, theirs)))
    low, high = stats.ttest_rel(ours[0], theirs[0]).confidence_interval()
    assert (found["low"] + found["high"]) / 2 == pytest.approx((low + high) / 2)
    assert found["high"] - found["low"] == pytest.approx(high - low)


def test_one_seed_makes_nothing_bold():
    assert (
        among_the_best([sample(v, v, "oracle") for v in np.c_[[1.0, 9]][:, None]], 1) == [False] * 2
    )


def test_where_lower_is_better():
    low, middle, high = (
        sample(v, -v, "oracle") for v in np.arange(3.0)[:, None, None] + np.zeros((1, 4))
    )
    assert compare(middle, low, high, sign=-1)["difference"] == 1
    assert among_the_best([middle, low, high], -1) == [False, True, False]


def test_an_interval_needs_seeds_on_one_side_at_least():
    one, several = np.array([[1.0]]), np.array([[1.0, 2, 3]])
    fixed = sample(one, one, "oracle", fixed=True)
    assert np.isnan(compare(fixed, fixed)["low"])
    found = compare(sample(several, several, "oracle", "mean"), fixed)
    assert found["high"] == pytest.approx(1 + 4.303 / 3**0.5, rel=0.05)


def test_held_out_seeds_stay_held_out_in_each_resample():
    values = np.array([[0.0, 0, 7, 7]])
    found = compare(
        sample(values, values, "held-out-seeds"), sample(0 * values, values, "held-out-seeds")
    )
    assert (found["low"], found["high"]) == (7, 7)


def test_a_configuration_that_only_failed_loses_to_one_that_mostly_did():
    cell = summary("oracle", np.array([[np.nan] * 4, [0.3, np.nan, np.nan, np.nan]]))
    assert (cell["median"], cell.configuration) == (0, "kl.beta=2")


def means(*rows, folds=None):
    rows = np.array(rows, float)[:, None]
    folds = folds and np.arange(rows.shape[2])[:, None] % folds == np.arange(folds)
    return [sample(row, 0 * row, "tuning-seeds", "mean", folds=folds) for row in rows]


def test_from_six_seeds_on_the_interval_is_that_of_flipping_signs():
    differences = np.random.default_rng(0).normal(1, 2, 8)
    found = compare(*means(differences, 0 * differences))

    def chance(shift):
        flips = {"permutation_type": "samples", "n_resamples": np.inf}
        return stats.permutation_test([differences - shift], np.mean, **flips).pvalue

    for end, outwards in ((found["low"], -1e-6), (found["high"], 1e-6)):
        assert chance(end + outwards) <= 0.05 < chance(end - outwards)


def test_winning_on_all_ten_seeds_is_sure_and_needs_no_impossible_score():
    pair = means([100] * 10, [99.9] * 8 + [88, 75])
    found = compare(*pair)
    assert 0 < found["low"] < found["high"] <= 25
    assert among_the_best(pair, 1) == [True, False]


def test_bold_stops_at_the_first_method_that_is_surely_worse():
    best, steady, noisy = [85, 85.2, 85.4], [68.8, 69, 69.2], [5, 30, 86.8]
    assert among_the_best(means(noisy, best, steady), 1) == [False, True, False]
    assert among_the_best(means(noisy, best), 1) == [True, True]


def test_on_folds_the_interval_is_students_over_the_folds():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 10))
    (seeded,), (unseeded,) = means(ours, folds=5), means(theirs[:5], folds=5)
    found, by_fold = compare(seeded, unseeded), (ours[:5] + ours[5:]) / 2
    expected = stats.ttest_rel(by_fold, theirs[:5]).confidence_interval()
    assert (found["low"], found["high"]) == pytest.approx(expected)
