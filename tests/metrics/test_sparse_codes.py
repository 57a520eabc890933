"""Hundreds of sparse latents, of which a few mean something."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from hfsweep.metrics import score
from hfsweep.trainer import hfs_distance

RNG = np.random.default_rng(0)
FACTORS = RNG.integers(5, size=(900, 2))
SPARE = RNG.exponential(size=(900, 200)) * (RNG.random((900, 200)) < RNG.random(200) ** 4 / 20)
PURE = np.eye(5)[FACTORS].reshape(900, 10) * RNG.uniform(0.9, 1.1, (900, 10))


def test_a_latent_for_each_class_is_found_among_the_spare_ones():
    found = score(np.c_[SPARE, PURE], FACTORS, metrics="probing,r2")
    assert found["probing"] == 1
    assert found["r2"] > 0.95


def test_spare_latents_alone_score_nothing():
    found = score(SPARE, FACTORS, metrics="probing,r2,mcc")
    assert all(abs(found[name]) < 0.08 for name in ("probing", "r2", "mcc"))
    assert found.details["probing"]["at_chance"] == ["probing"]


@pytest.mark.parametrize("codes", [np.c_[SPARE, PURE], FACTORS + 1.0], ids=["sparse", "dense"])
def test_a_latent_that_barely_fired_before_the_test_rows_does_not_ruin_r2(codes):
    rare = np.zeros(900)
    rare[[0, -1]] = 1e-4, 5
    noisy = FACTORS + np.random.default_rng(1).normal(0, 0.5, FACTORS.shape)
    without, with_it = (
        score(each[:600], noisy[:600], each[600:], noisy[600:], metrics="r2")["r2"]
        for each in (codes, np.c_[codes, rare])
    )
    assert with_it == pytest.approx(without, abs=0.01)


def test_r2_does_not_fit_the_noise_of_many_dense_latents():
    noise = np.random.default_rng(2).normal(size=(900, 400))  # least squares would give about -2
    assert abs(score(noise, FACTORS, metrics="r2")["r2"]) < 0.05


def test_infomec_sees_latents_whose_quartiles_are_zero():
    found = score(np.c_[SPARE[:, :10] / 100, PURE], FACTORS, metrics="infomec")
    assert found.details["infomec"]["active_latents"] == 10
    assert found["info_modularity"] > 0.85


def test_probing_tells_mixed_latents_from_pure_ones():
    pure = FACTORS + RNG.normal(0, 0.05, FACTORS.shape)
    assert score(pure, FACTORS, metrics="probing")["probing"] > 0.97
    assert score(pure @ [[1, 1], [1, -1]], FACTORS, metrics="probing")["probing"] < 0.6


def test_probing_against_scikit_learn():
    classes = RNG.integers(3, size=900)
    latent = np.where(RNG.random(900) < 0.6, classes, RNG.integers(3, size=900))
    gains = []
    for each in range(3):
        shares = np.array([np.mean(classes[:600][latent[:600] == z] == each) for z in range(3)])
        gains.append(2 * roc_auc_score(classes[600:] == each, shares[latent[600:]]) - 1)
    found = score(latent[:600], classes[:600], latent[600:], classes[600:], metrics="probing")
    assert found["probing"] == pytest.approx(np.mean(gains))


def test_hfs_of_many_latents_is_estimated_from_some_pairs():
    codes = RNG.random((16, 100))
    exact = hfs_distance(torch.tensor(np.r_[codes, codes])).item()
    assert score(np.r_[codes, codes], metrics="hfs")["hfs"] == pytest.approx(exact, rel=0.1)
