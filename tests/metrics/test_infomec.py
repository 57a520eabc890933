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
    assert found.values == pytest.approx(expected, abs=0.01)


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
    assert list(perfect.values.values()) == pytest.approx([1, 1, 1], abs=0.01)
    collapsed = score(np.zeros((600, 3)), factors, metrics=["infomec"])
    assert list(collapsed.values.values()) == pytest.approx([0, 0, 0], abs=1e-6)


def test_sap_with_bins_is_sap_of_binned_arrays():
    rng = np.random.default_rng(0)
    factors = rng.integers(40, size=(600, 2))
    codes = factors + rng.normal(size=(600, 2))
    by_hand = [
        np.stack([np.digitize(c, np.histogram(c, 20)[1][:-1]) for c in array.T], 1)
        for array in (codes, factors)
    ]
    assert (
        score(codes, factors, metrics=[SAP(bins=20)]).values
        == score(*by_hand, metrics=["sap"]).values
    )
