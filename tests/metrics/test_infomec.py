import json

import numpy as np
import pytest
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import mutual_info_score

from hfsweep.metrics import read_codes, score
from hfsweep.metrics.infomec import neighbour_information, plug_in_information
from hfsweep.metrics.linear import SAP
from support.sweeps import REFERENCE, needs_reference


@needs_reference
@pytest.mark.parametrize("name", ["sprites-btcvae", "rooms-mixed", "rooms-near"])
def test_the_authors_values(name):
    expected = json.loads((REFERENCE / "infomec.json").read_text())[name]
    found = score(**read_codes(REFERENCE / f"{name}.npz"), metrics=["infomec"])
    assert found.details["infomec"]["active_latents"] == expected.pop("active_latents")
    expected["info_explicitness_in_sample"] = expected["info_explicitness"]
    assert found["info_explicitness"] == pytest.approx(expected.pop("info_explicitness"), abs=0.03)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("classes", [2, 30, 150])  # the last has classes of one row, and of a few
def test_the_estimators_are_scikit_learns(classes):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=600)
    latent = labels / classes + 0.1 * rng.normal(size=600)
    (expected,) = mutual_info_classif(latent[:, None], labels, n_neighbors=10, random_state=0)
    assert neighbour_information(latent, labels) == pytest.approx(expected, abs=5e-3)
    levels = (5 * latent).round()
    assert plug_in_information(levels, labels) == pytest.approx(mutual_info_score(levels, labels))


def test_quantised_copies_of_the_factors_score_one_and_a_collapsed_model_zero():
    factors = np.indices((4, 5, 30))[:2].reshape(2, -1).T
    perfect = score(np.c_[factors, np.zeros(600)], factors, metrics=["infomec"])
    assert perfect.details["infomec"]["quantized"]
    assert list(perfect.values.values()) == pytest.approx([1] * 4, abs=0.01)
    collapsed = score(np.zeros((600, 3)), factors, metrics=["infomec"])
    assert list(collapsed.values.values()) == pytest.approx([0] * 4, abs=1e-6)


def test_quantised_latents_are_one_hot_so_the_order_of_their_levels_does_not_count():
    factors = np.random.default_rng(0).integers(2, size=(600, 2))
    sides = np.random.default_rng(1).choice([-1, 1], size=(600, 2))
    found = score(factors * sides, factors, metrics=["infomec"])  # no line parts 0 from -1 and 1
    assert min(found["info_explicitness"], found["info_explicitness_in_sample"]) > 0.99


def test_good_codes_on_few_rows_are_not_ruined_by_an_overconfident_fit():
    rng = np.random.default_rng(0)
    factors = rng.integers(2, size=(300, 2))
    codes = np.c_[3 * factors, np.zeros((300, 48))] + rng.normal(size=(300, 50))
    # The ideal classifier of two unit Gaussians that lie 3 apart scores 0.76.
    assert 0.35 < score(codes, factors, metrics=["infomec"])["info_explicitness"] < 0.8


def test_sap_with_bins_is_sap_of_binned_arrays():
    rng = np.random.default_rng(0)
    factors = rng.integers(40, size=(600, 2))
    codes = factors + rng.normal(size=(600, 2))
    by_hand = [
        np.stack([np.digitize(c, np.histogram(c, 20)[1][:-1]) for c in array.T], 1)
        for array in (codes, factors)
    ]
    split = [
        [each[rows] for rows in (slice(400), slice(400, None)) for each in arrays]
        for arrays in ((codes, factors), by_hand)
    ]
    assert (
        score(*split[0], metrics=[SAP(bins=20)]).values == score(*split[1], metrics=["sap"]).values
    )
