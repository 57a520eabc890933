"""`variance_explained` and `sparsity`, and what a report makes of them."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from hfsweep.core.streams import stream
from hfsweep.datasets import Correlation, Sampler
from hfsweep.datasets.source import TEST, TRAIN
from hfsweep.metrics import score
from hfsweep.orchestrator.report.figures.firing import firing
from hfsweep.orchestrator.report.figures.winners import best_trials
from hfsweep.orchestrator.report.page.opening import opening
from hfsweep.orchestrator.report.sweep_results import SweepResults
from hfsweep.orchestrator.spec.document import read_document
from hfsweep.trainer.outside import MOST_ROWS
from support.made_up import made_up
from support.sweeps import command, small, summary_of
from support.vectors import FACTORS, on_vectors

RNG = np.random.default_rng(1)
ROWS = (FACTORS @ RNG.normal(size=(2, 8)) + RNG.normal(0, 0.2, (300, 8))) * np.logspace(-2, 3, 8)
ROWS = ROWS.astype("f")


def explained(values, decoded):
    return 1 - np.square(values - decoded).sum() / np.square(values).sum()


def test_variance_explained_is_scikit_learns_on_the_test_rows():
    methods = "methods={pca: {encoder: pca}, ica: {encoder: ica}, vae: {kl: {}}}"
    spec = on_vectors(methods, "metrics=[variance_explained]", "train.steps=40", observations=ROWS)
    results = SweepResults(summary_of(spec))
    found = results.trials.set_index("method")["variance_explained"]
    data = (vae := results.best(method="vae")).dataset()
    fit, test = ROWS[data.split == TRAIN].astype(float), ROWS[data.split == TEST].astype(float)

    def of_pca(rows):
        scaler = StandardScaler().fit(rows)
        pca, values = PCA(3).fit(scaler.transform(rows)), scaler.transform(test)
        return explained(values, pca.inverse_transform(pca.transform(values)))

    # `pca` is fitted on draws from the training distribution, which may be correlated.
    draws = Sampler(data, Correlation()).draw(stream(0, "rows for components"), MOST_ROWS)
    assert found["pca"] == pytest.approx(of_pca(ROWS[draws].astype(float)), abs=1e-6)
    assert found["pca"] == pytest.approx(of_pca(fit), abs=5e-3)
    assert found["ica"] == pytest.approx(found["pca"], abs=1e-6)
    standardize = StandardScaler().fit(fit).transform
    decoded = standardize(vae.decode(vae.encode(test)))
    assert found["vae"] == pytest.approx(explained(standardize(test), decoded), abs=1e-4)


def test_images_are_measured_from_the_mean_image():
    images = (RNG.random((60, 8, 8, 3)) * np.linspace(20, 255, 8)[:, None]).astype("u1")
    np.savez("own.npz", images=images)
    spec = small(
        *(
            "data=[own.npz]",
            "seeds=1",
            "model={type: dense, latents: 2}",
            "methods={vae: {kl: {}}}",
        ),
        "metrics=[variance_explained]",
    )
    results = SweepResults(summary_of(spec))
    data = (vae := results.best()).dataset()
    fit, test = (data.observations(np.flatnonzero(data.split == each)) for each in (TRAIN, TEST))
    expected = explained(test - fit.mean(0), vae.decode(vae.encode(test)) - fit.mean(0))
    assert results.trials["variance_explained"][0] == pytest.approx(expected, abs=0.01)


def test_a_latent_that_fires_weakly_or_only_in_the_fitted_rows_is_not_dead():
    fit, test = np.zeros((2, 40, 5))
    fit[0, 0], test[:, 1], test[:10, 2] = 3, 1e-3, -1
    found = score(fit, None, test, metrics="sparsity")
    assert (found["sparsity_l0"], found["sparsity_dead"]) == (1.25, 0.4)


@pytest.mark.parametrize("metric", ["variance_explained", "reconstruction"])
def test_the_opening_says_when_the_leader_reconstructs_far_worse(metric):
    methods = "methods={idle: {kl: {}, train: {lr: 1e-9}}, vae: {kl: {}, train: {lr: 0.03}}}"

    def said(*scores):
        overrides = methods, "train.steps=40", "model.layers=0", f"metrics=[kl, {metric}]", *scores
        return " ".join(opening(summary_of(on_vectors(*overrides, observations=ROWS))))

    assert "vae leads" in (text := said("report.score=kl")) and "far worse" not in text
    Path("least.py").write_text(
        "from hfsweep.metrics.label_free import KL\n\n\nclass Least(KL):\n    lower_is_better = True\n"
    )
    assert "idle reconstructs far worse than vae" in said(f"metrics=['least:Least', {metric}]")


def test_the_figure_shows_the_rows_on_which_a_sparse_latent_fires_most():
    methods = "methods={sae: {top_k: {k: 2}, model: {latents: 12}}, vae: {kl: {}}}"
    winners = best_trials(summary_of(on_vectors(methods, observations=ROWS)))
    numbers, sae = firing(winners).numbers, next(iter(winners.values()))
    assert set(numbers["method"]) == {"sae"}
    rows = np.flatnonzero(sae.dataset().split == TRAIN)
    codes = sae.encode(ROWS[rows])
    for latent, shown in numbers.groupby("latent"):
        assert shown["row"].tolist() == rows[np.argsort(-codes[:, latent])[: len(shown)]].tolist()
        assert (shown["activation"] > 0).all()
        assert shown["factor.size"].astype(float).tolist() == pytest.approx(
            FACTORS[shown["row"], 0], rel=0.01
        )


def test_a_first_spec_warns_of_a_leader_that_reconstructs_badly(monkeypatch):
    monkeypatch.setattr("hfsweep.orchestrator.planning.estimate.cpu_seconds", lambda *_: 1.0)
    np.savez("lab.npz", observations=ROWS, factors=FACTORS)
    command("init", "lab.npz")
    metrics = read_document(Path("sweep.yaml")).plain()["metrics"]
    scores = {"dci": 0.9, "variance_explained": 0.1}, {"dci": 0.2, "variance_explained": 0.8}
    methods = {"vae": {"kl": {}}, "pca": {"encoder": "pca"}}
    summary = made_up(lambda own, _: scores["kl.beta" not in own], methods=methods, metrics=metrics)
    assert "vae reconstructs far worse than pca" in " ".join(opening(summary))
