"""No row is both fitted and tested on, so labels of pure noise score at chance."""

from pathlib import Path

import numpy as np
import pytest

from hfsweep.datasets import Correlation, Dataset, Description, FactorSpace, named_correlations
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.sources.rooms import ToyRooms
from hfsweep.metrics import read_codes, score
from support.sweeps import (
    command,
    small,
    summary_of,
    trials_of,
    without_ray,
)
from support.vectors import on_vectors

RNG = np.random.default_rng(0)
NOISE = RNG.integers(5, size=(500, 2))
# Three standard errors of 167 test rows and two factors; a gap or an area has its own.
CHANCE = {
    "dci_informativeness": (0.2, 0.07),
    "downstream_trees_100": (0.2, 0.07),
    "downstream_single_100": (0.2, 0.07),
    "downstream_linear_100": (0.2, 0.07),
    "beta_vae_score": (0.5, 0.17),
    "factor_vae_score": (0.5, 0.17),
    "explicitness": (0.5, 0.06),
    "sap": (0, 0.07),
    "mig": (0, 0.03),
    "mcc": (0, 0.13),
    "r2": (0, 0.08),
}


def off_chance(scores):
    return {
        k: scores[k] for k, (chance, error) in CHANCE.items() if abs(scores[k] - chance) > error
    }


@pytest.mark.parametrize("shape", [(500, 12), (500, 8, 8)], ids=["vectors", "images"])
def test_noise_scores_at_chance_in_a_sweep_and_again_from_its_codes(shape):
    metrics = "[dci, downstream, beta_vae_score, factor_vae_score, explicitness, sap, mig, mcc, r2]"
    size = ["data.0.size=keep"] * (len(shape) > 2)
    observations = np.random.default_rng(1).random(shape)
    sweep = on_vectors(f"metrics={metrics}", *size, observations=observations, factors=NOISE)
    trials = trials_of(sweep)
    assert not off_chance(trials.iloc[0])
    for file in Path("runs/trials").glob("*/codes-*"):
        stored, found = np.load(file), score(**read_codes(file), metrics="dci")
        assert found["dci_informativeness"] == pytest.approx(0.2, abs=0.07)
        if len(stored["rows_test"]):
            assert sorted([*stored["rows"], *stored["rows_test"]]) == list(range(500))
            assert found.details["dci"]["train_samples"] == 333


@pytest.mark.parametrize("given_split", [False, True])
def test_score_tests_on_no_copy_of_a_fitted_row(given_split, caplog):
    codes, (fit, test) = RNG.normal(size=(500, 3)), RNG.integers(500, size=(2, 3000))
    arrays = [codes[fit], NOISE[fit], *[codes[test], NOISE[test]] * given_split]
    assert score(*arrays, metrics="dci")["dci_informativeness"] == pytest.approx(0.2, abs=0.07)
    assert "copies of rows to fit on" in caplog.text


def test_the_pools_share_no_row_under_any_correlation():
    data = ToyRooms(size=32).load()
    fitted, tested = np.zeros((2, data.description.rows), bool)
    for correlation in named_correlations(data.description).values():
        fit, test = fit_and_test_rows(data, correlation)
        fitted[fit], tested[test] = True, True
    assert (fitted.sum(), tested.sum(), (fitted & tested).sum()) == (320_000, 160_000, 0)


def test_each_pool_follows_the_distribution():
    space = FactorSpace.of_sizes(a=3, b=3, c=4000)
    data = Dataset(Description(36_000, (1,), space), space.grid(), None)
    weights = np.exp(-(np.subtract.outer([0, 0.5, 1], [0, 0.5, 1]) ** 2) / 0.5).ravel()
    for rows in fit_and_test_rows(data, Correlation(pairs=[("a", "b")], sigma=0.5)):
        shares = np.bincount(rows[:5000] // 4000) / 5000
        assert shares == pytest.approx(weights / weights.sum(), abs=0.015)


def test_the_datas_own_split_is_used_and_counted():
    split = np.where(np.arange(300) % 5, "train", "test")
    sweep = on_vectors("metrics=[r2]", split=split)
    record = without_ray(sweep).trial(next(iter(sweep.trials)))
    file = record.score(*sweep.requests[sweep.arms[0].recipe.id])
    assert (file["details"]["train_samples"], file["details"]["test_samples"]) == (240, 60)
    assert set(split[record.codes(file)["rows_test"]]) == {"test"}


def test_a_thin_class_is_named_in_the_report():
    sweep = on_vectors("metrics=[sap]", factors=np.c_[np.arange(300) % 2, np.arange(300) < 3])
    assert "own.npz: stain: 1 of its 2 classes have under 5 rows" in " ".join(
        summary_of(sweep).notes
    )


def test_a_leaky_score_of_the_first_release_is_replaced_without_training():
    rows = "{train_samples: 50, test_samples: 50}"
    changes = "seeds=1", "report.figures=false", f"metrics={{mig: {rows}, sap: {rows}}}"
    sweep = small(*changes)
    store = without_ray(sweep)
    for trial in sweep.trials.values():
        mig, sap = sweep.requests[trial.recipe.id]
        assert mig.key == mig.first_key
        folder = Path("runs/trials", trial.id)
        (folder / f"score-6-{sap.key}.json").rename(folder / f"score-6-{sap.first_key}.json")
    assert "sap" not in trials_of(sweep, store)
    weights = {file: file.stat().st_mtime_ns for file in Path("runs").rglob("weights-*")}
    said = command("run", "spec.yaml", "--in-process", *(f"--set={c}" for c in changes)).stderr
    assert "0 to train, 2 to score" in said
    assert "sap scores of 2 trials no longer count: they were tested on" in said
    assert {file: file.stat().st_mtime_ns for file in weights} == weights
    assert trials_of(sweep, store)["sap"].count() == 2
