"""Stores that earlier releases wrote still open, report and grow. Never edit one; add the next.

format-1 is a run of its spec.yaml, with a FactorVAE trial that was then stopped at step 3. Its data
folder is the `HFSWEEP_DATA` of that run. MLflow's database is left out, as `sync` rebuilds it.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from hfsweep.orchestrator import load_model, load_results
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer.vae import as_input
from support.sweeps import command, mlflow_runs, names_in, report_csv, without_ray

STOPPED = "methods={factor-vae: {kl: {}, adversarial_tc: {layers: 1, width: 4}}}"


@pytest.fixture(autouse=True, params=["format-1"])
def released(request, monkeypatch):
    shutil.copytree(Path(__file__).with_name(request.param), ".", dirs_exist_ok=True)
    spec = Path("spec.yaml")  # with the changelog's step for keeping its trials
    spec.write_text(spec.read_text().replace("    size: 4\n", "    size: 4\n    split: false\n"))
    monkeypatch.setenv("HFSWEEP_DATA", str(Path("data").absolute()))


def stored_files():
    files = (*Path("runs/trials").glob("*/*"), *Path("data").glob("*/*/*"))
    return {(file.name, file.read_bytes()) for file in files if file.name != "trial.json"}


def test_it_gives_the_same_results():
    then, now = report_csv("trials.csv", "kept"), load_results("spec.yaml")
    assert set(then["status"]) == {"done", "failed"}
    assert list(now["trial_id"]) == list(map(Store().current_id, then["trial_id"]))
    columns = ["method", "seed", "status", "kl.beta", "mig"]
    pd.testing.assert_frame_equal(now[columns], then[columns], check_dtype=False)


def test_its_models_give_their_stored_codes():
    source = np.load("dots.npz")
    for file in Path("runs/trials").glob("*/codes-*.npz"):
        stored, model = np.load(file), load_model(file.parent.name, int(file.name.split("-")[1]))
        with torch.no_grad():
            codes = model(as_input(source["images"][stored["factors"] @ [4, 1], ..., None]))
        np.testing.assert_allclose(codes, stored["codes"], atol=1e-5)
    assert file


def test_it_is_reported_and_extended_without_a_change():
    before, table = stored_files(), report_csv("table.csv", "kept")
    # Some of its trials diverged.
    command("report", "spec.yaml", "--set", "report.selection=oracle", status=1)
    # Its ids are new, and `failed` now counts the seeds of a cell without a winner too.
    table = table.drop(columns=["best_trial", "failed"], errors="ignore")
    pd.testing.assert_frame_equal(report_csv("table.csv", "kept")[table.columns], table)
    done = command("run", "spec.yaml", "--in-process", "--set", "seeds=3", status=1)
    assert "kept: 12 trials, 4 to train, 4 to score." in done.stderr
    assert before < stored_files()
    assert list(report_csv("table.csv", "kept")["n"]) == [3, 3, 0, 3]
    assert len(mlflow_runs(f"sqlite:///{Path('runs').absolute()}/mlflow.db", "kept")[1]) == 13


def test_its_checkpoint_resumes():
    sweep = load_spec("spec.yaml", changes := [STOPPED, "seeds=1"])
    (trial_id,) = load_results("spec.yaml", changes)["trial_id"]  # which gives it today's id
    Path("runs/trials", trial_id, "weights-3.safetensors").unlink()
    resumed, afresh = (without_ray(sweep, location) for location in ("runs", "afresh"))
    assert "weights-3.safetensors" not in names_in(trial_id)  # it did not start over
    weights = (load_model(trial_id, store=store).state_dict() for store in (resumed, afresh))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
