"""Few rows and many latents let a score find what is not there, unless it is taken on other rows."""

import numpy as np
import pytest

from hfsweep.metrics import read_codes, score
from hfsweep.orchestrator.report.glossary import meaning_of

# These need no labels, so noise has nothing to fake. The last says in its name that it can be faked.
EXEMPT = {"hfs", "hfs_standardized", "active_units", "info_explicitness_in_sample"}
# The first two need no labels either, and to know nothing is fair.
EXEMPT |= {"sparsity_l0", "sparsity_dead", "unfairness"}


def flagged(found):
    return {name for details in found.details.values() for name in details["at_chance"]}


@pytest.mark.parametrize(("rows", "latents", "classes"), [(300, 50, 2), (90, 10, 3)])
def test_every_bundled_metric_marks_noise_as_at_chance(rows, latents, classes):
    rng = np.random.default_rng(0)
    factors = rng.integers(classes, size=(rows, 3))
    found = score(rng.normal(size=(rows, latents)), factors, metrics="all")
    assert not found.errors
    assert all(meaning_of(name) == meaning_of(f"second.{name}") for name in found.values)
    assert found.values.keys() - flagged(found) <= EXEMPT
    error = (3 / rows) ** 0.5  # of a correlation on the test rows
    assert max(found["mcc"], found["r2"], found["info_explicitness"]) < error
    assert found["info_explicitness_in_sample"] > 0.1


def test_codes_that_know_something_are_not_marked():
    rng = np.random.default_rng(0)
    factors = rng.integers(3, size=(300, 3))
    metrics = ["modularity", "irs", "infomec", "explicitness", "mcc"]
    assert not flagged(score(factors + rng.normal(size=(300, 3)), factors, metrics=metrics))


def test_mcc_matches_on_the_fit_rows_and_scores_on_the_test_rows():
    rng = np.random.default_rng(0)
    fit, test = rng.random((2, 200, 2))
    codes_test = -test + rng.normal(0, 0.3, test.shape)
    expected = np.mean([np.corrcoef(-codes_test[:, i], test[:, i])[0, 1] for i in range(2)])
    assert score(-fit, fit, codes_test, test, metrics="mcc")["mcc"] == pytest.approx(expected)
    assert score(-fit, fit, -test[:, ::-1], test, metrics="mcc")["mcc"] < 0.15


def test_held_out_rows_are_the_ones_that_are_scored():
    rng = np.random.default_rng(0)
    fit, test = rng.integers(4, size=(2, 400, 2))
    arrays = fit + rng.normal(0, 0.1, fit.shape), fit, rng.normal(size=test.shape), test
    assert score(*arrays, metrics="mig")["mig"] > 0.9
    found = score(*arrays, metrics=["mig", "infomec"], held_out=True)
    assert found["mig"] == pytest.approx(score(*arrays[2:], *arrays[:2], metrics="mig")["mig"])
    assert np.max(found.details["infomec"]["normalized_information"]) < 0.1


def test_a_files_split_column_says_which_rows_the_model_has_seen():
    factors = np.random.default_rng(0).integers(4, size=(400, 2))
    split = np.repeat(["train", "test"], 200)
    np.savez("codes.npz", codes=factors * (split == "train")[:, None], factors=factors, split=split)
    assert score(**read_codes("codes.npz"), metrics="mig")["mig"] == 0
