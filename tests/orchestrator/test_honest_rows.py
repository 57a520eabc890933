"""No row is both fitted and tested on, so labels of pure noise score at chance."""

from pathlib import Path

import numpy as np
import pytest
import torch

from hfsweep.core.component import installed
from hfsweep.core.hashing import digest
from hfsweep.datasets import Correlation, Dataset, Description, FactorSpace, named_correlations
from hfsweep.datasets.sampling.pools import fit_and_test_rows
from hfsweep.datasets.sources.rooms import ToyRooms
from hfsweep.metrics import Metric, read_codes, score
from hfsweep.orchestrator import load_model
from support.sweeps import (
    summary_of,
    trials_in,
    trials_of,
    without_ray,
)
from support.vectors import FACTORS, ROWS, on_vectors

RNG = np.random.default_rng(0)
NOISE = RNG.integers(5, size=(500, 2))
CLASSES = (4 * FACTORS).astype(int)
# Three standard errors of 167 test rows, as `split: false` gives, and two factors; a gap or an area has its own.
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
    sweep = on_vectors(
        f"metrics={metrics}", "data.0.split=false", *size, observations=observations, factors=NOISE
    )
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
    found = score(*arrays, metrics="dci")
    assert found["dci_informativeness"] == pytest.approx(0.2, abs=0.07)
    assert ("copies of rows to fit on" in caplog.text) == given_split
    assert "copies kept together" in found.notes[-1]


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
    record = without_ray(sweep).trial(next(iter(trials_in(sweep))))
    file = record.score(*sweep.plan.cells[0].candidates[0].requests)
    assert (file["details"]["train_samples"], file["details"]["test_samples"]) == (240, 60)
    assert set(split[record.codes(file)["rows_test"]]) == {"test"}


def test_with_a_split_every_metric_sees_the_test_rows():
    split = np.where(np.arange(300) % 3, "train", "test")
    scrambled = np.where((split == "test")[:, None], RNG.permuted(ROWS, axis=0), ROWS)
    metrics = ", ".join(installed(Metric.group))
    changes = f"metrics=[{metrics}]", "seeds=2", "train.steps=60"
    found = []
    for name, rows in (("plain", ROWS), ("scrambled", scrambled)):
        sweep = on_vectors(*changes, observations=rows, factors=CLASSES, split=split)
        found.append(trials_of(sweep, without_ray(sweep, name)).iloc[0])
    scores = {k: v for k, v in found[0].items() if isinstance(v, float) and "." not in k}
    assert {"mig", "mcc", "kl", "irs", "udr", "hfs", "elbo", "info_modularity"} <= {*scores}
    same = {name for name, value in scores.items() if value == found[1][name]}
    # DCI's importances belong to its fitted trees, and a count may well stay the same.
    fitted = {"dci_disentanglement", "dci_completeness", "info_explicitness_in_sample"}
    assert fitted <= same <= {*fitted, "active_units", "sparsity_l0", "sparsity_dead"}

    model, tested = load_model(found[1]["trial_id"], store="scrambled"), scrambled[split == "test"]
    errors = (
        model.generate(model(torch.tensor(tested)).detach()) - tested
    ) / model.scaling.std.numpy()
    assert found[1]["reconstruction_error"] == pytest.approx((errors**2).sum(1).mean(), rel=1e-3)


def test_a_thin_class_is_named_in_the_report():
    sweep = on_vectors("metrics=[sap]", factors=np.c_[np.arange(300) % 2, np.arange(300) < 3])
    assert "own.npz: stain: 1 of its 2 classes have under 5 rows" in " ".join(
        summary_of(sweep).notes
    )


@pytest.mark.parametrize("has_split", [False, True])
def test_a_stored_mig_counts_unless_it_was_taken_on_a_splits_training_rows(has_split):
    split = {"split": np.where(np.arange(300) % 3, "train", "test")} if has_split else {}
    sweep = on_vectors("metrics=[mig]", "data.0.split=false", factors=CLASSES, **split)
    store, (trial,) = without_ray(sweep), trials_in(sweep).values()
    (request,) = sweep.plan.cells[0].candidates[0].requests
    earlier = digest([Correlation(), *sweep.metrics, trial.recipe.dataset.fingerprint.labels])
    folder = Path("runs/trials", trial.id)
    (folder / f"score-4-{request.key}.json").rename(folder / f"score-4-{earlier}.json")
    assert ("mig" in trials_of(sweep, store)) != has_split
    weights = {file: file.stat().st_mtime_ns for file in folder.glob("weights-*")}
    assert trials_of(sweep)["mig"].count() == 1
    assert {file: file.stat().st_mtime_ns for file in weights} == weights
