"""Selection and statistics, on made-up scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hfsweep.metrics import DCI
from hfsweep.metrics.label_free import HFS
from hfsweep.metrics.ranking import UDR
from hfsweep.orchestrator.report.statistics.cells import Cells
from hfsweep.orchestrator.report.statistics.results import Results
from hfsweep.orchestrator.report.statistics.samples import Cell, among_the_best, compare, median

SCORES = np.array([[10, 20, 30, 40], [35, 36, 1, 2], [0, 90, 0, 50]]) / 100


def summary(rule, scores=SCORES, status="failed"):
    trials = pd.DataFrame(
        {
            "trial_id": f"{c}-{s}",
            "dataset": "d",
            "correlation": "c",
            "method": "m",
            "seed": s,
            "role": "shown",
            "configuration": f"beta={c}",
        }
        | {
            "status": status if np.isnan(v) else "done",
            "reason": "diverged" * bool(np.isnan(v) and status == "failed"),
        }
        | {"dci": v, "udr": [0, 0.9, 0.5][c], "hfs": [5, 9, 1][c]}
        for (c, s), v in np.ndenumerate(scores)
    )
    results = Results(trials, None, {"dci": DCI(), "udr": UDR(), "hfs": HFS()}, {})
    return Cells(results, trials, "dci", rule).table().iloc[0]


@pytest.mark.parametrize(
    ("rule", "shown", "configuration", "best"),
    [
        ("oracle", [10, 20, 30, 40], "beta=0", "0-3"),
        ("per-seed", [35, 90, 30, 50], "beta=2 (2x); beta=1 (1x); beta=0 (1x)", "2-1"),
        ("held-out-seeds", [0, 50], "beta=2", "2-3"),
        ("udr", [35, 36, 1, 2], "beta=1", "1-1"),
        ("hfs", [0, 90, 0, 50], "beta=2", "2-1"),
    ],
)
def test_each_rule(rule, shown, configuration, best):
    cell = summary(rule)
    assert [cell.q25, cell["median"], cell.q75] == pytest.approx(np.percentile(shown, [25, 50, 75]))
    assert (cell.n, cell.configuration, cell.configurations, cell.best_trial) == (
        len(shown),
        configuration,
        3,
        best,
    )


def test_a_lucky_survivor_does_not_win_and_failures_are_counted():
    scores = np.array([[0.1, 0.2, 0.3, np.nan], [0.99, np.nan, np.nan, np.nan]])
    cell = summary("oracle", scores)
    assert (cell["median"], cell.n, cell.failed, cell.failed_in_cell, cell.unfinished) == (
        20,
        3,
        1,
        4,
        0,
    )
    partial = summary("oracle", scores, status="waiting")
    assert (partial["median"], partial.n, partial.failed_in_cell, partial.unfinished) == (
        99,
        1,
        0,
        4,
    )
    assert summary("oracle", scores * np.nan)[["n", "failed_in_cell"]].tolist() == [0, 8]


def test_on_noise_only_the_oracle_favours_the_larger_grid():
    rng = np.random.default_rng(0)
    large, little = rng.normal(size=(2000, 82, 10)), rng.normal(size=(2000, 9, 10))

    def advantage(rule):
        return np.mean(
            median(Cell(large, large, rule).shown()) - median(Cell(little, little, rule).shown())
        )

    assert advantage("oracle") > 0.3
    assert abs(advantage("held-out-seeds")) < 0.05
    found = [
        compare(Cell(a, a, "oracle"), Cell(b, b, "oracle"))
        for a, b in zip(large[:30], little, strict=False)
    ]
    assert abs(np.mean([each["equal_budget_difference"] for each in found])) < 0.12
    assert sum(each["equal_budget_low"] < 0 < each["equal_budget_high"] for each in found) >= 27


def test_a_tuned_winner_is_not_taken_for_a_grid_of_one():
    winner, pca = np.full((1, 10), 70.0), np.array([[40.0], [50.0], [60.0]])
    found = compare(
        Cell(winner, winner, "tuning-seeds"), Cell(pca, pca, "tuning-seeds", fixed=True)
    )
    assert found["difference"] == found["equal_budget_difference"] == 10


def test_the_interval_of_a_known_difference():
    base = np.random.default_rng(0).normal(size=(1, 200))
    shifted = compare(Cell(base + 3, base, "oracle"), Cell(base, base, "oracle"))
    assert [shifted[key] for key in ("difference", "low", "high")] == pytest.approx([3, 3, 3])
    noisy = compare(Cell(base, base, "oracle"), Cell(base * 0, base, "oracle"))
    assert noisy["high"] - noisy["low"] == pytest.approx(2 * 1.96 * 1.253 / 200**0.5, rel=0.3)
    assert np.isnan(compare(*[Cell(base[:, :1], base[:, :1], "oracle")] * 2)["low"])


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_for_means_it_is_the_paired_t_interval(seeds):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 1, seeds))
    found = compare(*(Cell(v, v, "tuning-seeds", "mean") for v in (ours, theirs)))
    low, high = stats.ttest_rel(ours[0], theirs[0]).confidence_interval()
    assert (found["low"] + found["high"]) / 2 == pytest.approx((low + high) / 2)
    assert found["high"] - found["low"] == pytest.approx(high - low, rel=0.06)


def test_one_seed_makes_nothing_bold():
    assert (
        among_the_best([Cell(v, v, "oracle") for v in np.c_[[1.0, 9]][:, None]], 1) == [False] * 2
    )


def test_where_lower_is_better():
    low, middle, high = (
        Cell(v, -v, "oracle") for v in np.arange(3.0)[:, None, None] + np.zeros((1, 4))
    )
    assert compare(middle, low, high, sign=-1)["difference"] == 1
    assert among_the_best([middle, low, high], -1) == [False, True, False]


def test_an_interval_needs_seeds_on_one_side_at_least():
    one, several = np.array([[1.0]]), np.array([[1.0, 2, 3]])
    fixed = Cell(one, one, "oracle", fixed=True)
    assert np.isnan(compare(fixed, fixed)["low"])
    found = compare(Cell(several, several, "oracle", "mean"), fixed)
    assert found["high"] == pytest.approx(1 + 4.303 / 3**0.5, rel=0.05)


def test_held_out_seeds_stay_held_out_in_each_resample():
    values = np.array([[0.0, 0, 7, 7]])
    found = compare(
        Cell(values, values, "held-out-seeds"), Cell(0 * values, values, "held-out-seeds")
    )
    assert (found["low"], found["high"]) == (7, 7)


def test_a_configuration_that_only_failed_loses_to_one_that_mostly_did():
    cell = summary("oracle", np.array([[np.nan] * 4, [0.3, np.nan, np.nan, np.nan]]))
    assert (cell["median"], cell.configuration) == (30, "beta=1")
