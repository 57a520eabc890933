from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from hfsweep.datasets import InputError
from hfsweep.orchestrator import load_model
from hfsweep.orchestrator.tracking.tracker import Tracker
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.sweeps import (
    ROOT,
    mlflow_runs,
    report_of,
    summary_of,
    sweep_of,
    trials_in,
    trials_of,
    without_ray,
)
from support.vectors import FACTORS, ROWS, on_vectors


def test_the_model_carries_the_scaling_of_its_training_rows():
    training, rows = np.arange(300) < 100, np.c_[ROWS, np.full(300, 7)]
    sweep = on_vectors(observations=rows, split=np.where(training, "train", "test"))
    vae = load_model(next(iter(trials_in(sweep))), store=without_ray(sweep))
    np.testing.assert_allclose(vae.scaling.mean, rows[training].mean(0), rtol=1e-5)
    np.testing.assert_allclose(vae.scaling.std, [*rows[training].std(0)[:5], 1], rtol=1e-5)


def test_the_units_of_the_features_do_not_matter_and_decoding_gives_them_back():
    def trained(rows):
        sweep = on_vectors("train.steps=200", "model.width=32", observations=rows)
        vae = load_model(next(iter(trials_in(sweep))), store=without_ray(sweep))
        with torch.no_grad():
            codes = vae(torch.tensor(rows))
            return codes, ((vae.decode(codes).numpy() - rows) / rows.std(0)).std()

    (codes, error), (rescaled, _) = trained(ROWS), trained(ROWS * 1024)
    torch.testing.assert_close(codes, rescaled)
    assert error < 0.2


def test_a_report_and_an_mlflow_model_for_a_table(caplog, monkeypatch):
    frame = pd.DataFrame(np.c_[ROWS, FACTORS], columns=[*"ABCDE", "size", "stain"])
    frame.to_csv("own.csv")
    metrics = "metrics=[mcc, dci, reconstruction, log_likelihood, hfs]"
    sweep = on_vectors(
        "data=[{dataset: own.csv, factors: [size, stain]}]", metrics, "report.lead=supports"
    )
    report = report_of(sweep, store := without_ray(sweep))
    assert (summary_of(sweep, store).complete, caplog.text) == (True, "")
    assert {
        f"{name}-own_csv.png" for name in ("traversals", "factors", "gallery")
    } < report.files.keys()
    page = report.files["report.html"].decode()
    assert page.index('alt="supports') < page.index("<table>")

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{store.location}/mlflow.db")
    assert Tracker(sweep_of(sweep), store, print).finish(report)
    from mlflow import pyfunc

    (trial_id,) = trials_in(sweep)
    model = pyfunc.load_model(f"runs:/{mlflow_runs(uri, 'small')[1][trial_id].info.run_id}/model")
    stored = np.load(next(Path("runs/trials", trial_id).glob("codes-*")))
    for raw in (ROWS, frame[frame.columns[::-1]]):
        np.testing.assert_allclose(model.predict(raw)[stored["rows"]], stored["codes"], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("model=conv64", "--set: model: conv64 does not fit the 5-feature vectors .* dense"),
        ("model=own_model:Residual", "residual does not fit the 5-feature vectors"),
        ("methods.vae.bernoulli={}", "methods.vae.bernoulli: bernoulli needs pixels"),
        ("data.0.size=8", "`size` does not apply"),
    ],
)
def test_what_cannot_take_vectors_is_refused_at_its_place(change, cause, importable):
    importable(ROOT / "examples/plugins")
    with pytest.raises(InputError, match=cause):
        on_vectors(change)


def test_fewer_rows_than_a_batch():
    few = {"observations": ROWS[:12], "factors": FACTORS[:12]}
    sweep = on_vectors(
        "methods.tc={tc: {}}", "methods.iwae={iwae: {}}", "data.0.split=false", **few
    )
    assert trials_of(sweep)["r2"].count() == 3
    with pytest.raises(InputError, match="has 4 rows, and mcc needs 10"):
        on_vectors(observations=ROWS[:4], factors=FACTORS[:4])


def test_a_metric_without_factors_for_it_is_no_failure():
    kinds = np.array([*"abc"])[(FACTORS * 3).astype(int)]
    sweep = on_vectors("metrics=[mcc, mig]", factors=kinds)
    assert "mcc does not apply" in sweep.notes[0]
    assert summary_of(sweep).complete


@pytest.mark.parametrize(
    ("shape", "size", "model"),
    [
        ((28, 28), None, "conv64"),
        ((32, 32), None, "conv32"),
        ((28, 28), "keep", "conv"),
        ((96, 80, 5), "keep", "conv"),
        ((128, 128, 3), 128, "conv"),
        ((50, 50, 3), [21, 13], "conv"),
    ],
)
def test_images_get_a_model_that_fits(shape, size, model):
    images = np.random.default_rng(0).integers(256, size=(20, *shape), dtype=np.uint8)
    changes = [
        "model={}",
        "train={steps: 1, batch_size: 2}",
        "metrics={reconstruction: {train_samples: 20}}",
    ]
    sweep = on_vectors(
        *changes, *[f"data.0.size={size}"] * bool(size), observations=images, factors=FACTORS[:20]
    )
    (trial,) = trials_of(sweep).to_dict("records")
    assert (trial["model.type"], trial["status"], trial["reason"]) == (model, "done", "")


def test_the_demo_is_fair_and_hfs_undoes_the_correlation():
    demo = load_spec("demo")
    assert len({len(entry.candidates) for entry in demo.plan.cells}) == 1
    methods = "methods={vae: {kl: {beta: 3}}, hfs: {kl: {beta: 0.1}, hfs_standardized: {}}}"
    changes = (
        "seeds=[50, 51]",
        "data=[{dataset: toy-mixture, seed: 50, correlation: tied}]",
        methods,
        "report.baseline=vae",
    )
    sweep = load_spec("demo", changes)
    mcc = trials_of(sweep, without_ray(sweep, pack_size=2)).groupby("method")["mcc"].min()
    assert mcc["hfs"] > 0.95 > 0.85 > mcc["vae"]
