"""Representations from elsewhere, in one table with trained ones."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment

from hfsweep.datasets import InputError
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.orchestrator import load_model, open_sweep, run
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.sweeps import mlflow_runs, trials_in

DATA = ToyMixture(rows=3000).load()
ROWS = DATA.observations(np.arange(3000))
THEIRS = """
from pathlib import Path
import torch

def load():
    module = torch.nn.Linear(32, 3, bias=False)
    module.load_state_dict(torch.load(Path(__file__).with_name("weights.pt")))
    return module
"""
SPEC = {
    "sweep": "outside",
    "seeds": 3,
    "data": {"dataset": "toy-mixture", "rows": 3000, "correlation": ["none", "tied"]},
    "train": {"steps": 3},
    "metrics": {"mcc": {"train_samples": 500}, "reconstruction": {"train_samples": 50}},
    "report": {"figures": False},
}


def spec(**methods):
    return SPEC | {"methods": methods}


def their_files(weights=None):
    Path("theirs.py").write_text(THEIRS)
    torch.save({"weight": torch.eye(3, 32) if weights is None else weights}, "weights.pt")
    np.savez("codes.npz", codes=ROWS[:, :3])


def test_one_table_under_two_scores_with_differences_from_a_baseline():
    their_files()
    pd.DataFrame(DATA.values[:, :3], columns=["z0", "z1", "z2"]).to_csv("codes.csv")
    methods = {name: {"encoder": name} for name in ("pca", "ica", "untrained", "factors")}
    methods |= {
        "vae": {"kl": {}},
        "files": {"codes": ["codes.npz", "codes.csv"]},
        "theirs": {"encoder": "theirs:load"},
    }
    report = {
        "score": ["mcc", "reconstruction_error"],
        "baseline": "vae",
        "statistic": "mean-sd",
        "figures": False,
    }
    results = run(spec(**methods) | {"report": report}, in_process=True)
    table = results.table.set_index(["score", "correlation", "method"])
    assert results.complete
    mcc = table.loc["mcc"]["mean"]
    assert mcc["tied", "factors"] == pytest.approx(100)
    assert mcc["none", "ica"] > 99 > 90 > mcc["tied", "ica"]  # it is fitted on what training sees
    assert table.loc["mcc", "none"]["n"].to_dict() == dict(
        zip(methods, [1, 3, 3, 1, 3, 2, 1], strict=True)
    )

    # The file and the encoder give the first three features, so both get the score of those.
    theirs = results.best("mcc", method="theirs", correlation="none")
    rows = theirs.record.codes(theirs.record.history()["scores"][0])["rows_test"]
    r = abs(np.corrcoef(ROWS[rows, :3].T, DATA.values[rows].T)[:3, 3:])
    assert mcc["none", "theirs"] == pytest.approx(100 * r[linear_sum_assignment(-r)].sum() / 4)
    files = results.trials.query("method == 'files' and correlation == 'none'")["mcc"]
    assert 100 * files.iloc[0] == pytest.approx(mcc["none", "theirs"])
    assert table.loc["mcc", "none", "files"]["sd"] == pytest.approx(100 * files.std())
    assert np.allclose(open_sweep("outside").trial(theirs.trial_id).encode(ROWS[:5]), ROWS[:5, :3])
    assert results.best("mcc", method="pca").encode(ROWS).shape == (3000, 4)  # it has no more
    for call in (lambda: theirs.decode(np.zeros((1, 3))), lambda: load_model(theirs.trial_id)):
        with pytest.raises(InputError, match=r"no decoder|no VAE"):
            call()

    scores, gains = results.summary.tables
    assert scores.rows[0][0:5:2] == ["pca", "n/a", "n/a"]
    gain = results.summary.gains.set_index(["score", "correlation", "method"]).loc[
        "mcc", "tied", "factors"
    ]
    assert gain["low"] < gain["difference"] == pytest.approx(100 - mcc["tied", "vae"])
    assert [row[0] for row in gains.rows] == [
        f"{name} minus vae" for name in ("pca", "ica", "files", "theirs", "untrained", "factors")
    ]
    runs = mlflow_runs("sqlite:///runs/mlflow.db", "outside")[1]
    assert runs.keys() == {*results.trials["trial_id"], "summary"}
    assert runs[theirs.trial_id].data.metrics["mcc"] == pytest.approx(mcc["none", "theirs"] / 100)


@pytest.mark.usefixtures("no_mlflow")
def test_raw_is_the_input_itself():
    changes = {"data": {"dataset": "toy-mixture", "rows": 3000}, "metrics": ["r2"]}
    raw = run(spec(raw={"encoder": "raw"}) | changes, in_process=True)
    assert raw.table["median"].item() == pytest.approx(100)  # the mixing is linear
    assert np.allclose(raw.best().encode(ROWS), (ROWS - ROWS.mean(0)) / ROWS.std(0), atol=1e-4)

    images = np.random.default_rng(0).integers(256, size=(40, 8, 8), dtype=np.uint8)
    np.savez("images.npz", images=images, factors=images[:, 0, :2] / 7)
    changes = {"data": {"dataset": "images.npz", "size": "keep"}, "metrics": SPEC["metrics"]}
    pixels = run(spec(raw={"encoder": "raw"}) | changes, in_process=True).best()
    assert np.allclose(pixels.encode(images), images.reshape(40, -1) / 255)
    with pytest.raises(InputError, match="this dataset has 12,288"):
        load_spec(spec(raw={"encoder": "raw"}) | {"data": "toy-rooms"})


def test_ids_come_from_the_content():
    def ids(**method):
        return trials_in(load_spec(spec(m=method))).keys()

    their_files()
    of_codes, of_encoder = ids(codes="codes.npz"), ids(encoder="theirs:load")
    np.save("moved.npy", ROWS[:, :3])
    Path("theirs.py").write_text(f"# A comment\n{THEIRS}")
    assert (ids(codes="moved.npy"), ids(encoder="theirs:load")) == (of_codes, of_encoder)
    their_files(2 * torch.eye(3, 32))
    np.savez("codes.npz", codes=ROWS[:, 1:4])
    assert not ids(codes="codes.npz") & of_codes and not ids(encoder="theirs:load") & of_encoder
    assert ids(encoder="pca") != ids(encoder="pca", model={"latents": 2})


@pytest.mark.parametrize(
    ("codes", "cause"),
    [
        (ROWS[:2999], "2,999 rows of codes, but toy-mixture has 3,000"),
        (np.where(ROWS[17, 2] == ROWS, np.nan, ROWS), "row 17"),
    ],
)
def test_bad_codes(codes, cause):
    np.savez("codes.npz", codes=codes)
    with pytest.raises(InputError, match=cause):
        load_spec(spec(m={"codes": "codes.npz"}))


def test_codes_must_say_which_dataset_they_are_of():
    their_files()
    two = [
        {"dataset": "toy-mixture", "rows": 3000, "seed": seed, "name": f"d{seed}"}
        for seed in (0, 1)
    ]
    with pytest.raises(InputError, match="which dataset"):
        load_spec(spec(m={"codes": "codes.npz"}) | {"data": two})
    assert [
        a.cell.dataset
        for a in load_spec(spec(m={"codes": {"d1": "codes.npz"}}) | {"data": two}).configurations
    ] == ["d1"]


@pytest.mark.usefixtures("no_mlflow")
def test_a_notebooks_function_and_what_it_may_get_wrong():
    def narrow():
        return torch.nn.Linear(5, 2)

    def fine():
        return torch.nn.Linear(32, 2)

    with pytest.raises(InputError, match=r"cannot take inputs of \[6, 32\]"):
        load_spec(spec(m={"encoder": narrow}))
    assert run(spec(m={"encoder": fine}), in_process=True).complete


def test_codes_in_another_order_are_joined_by_name_or_refused():
    order = np.random.default_rng(0).permutation(3000)
    for rows in (slice(None), order):
        np.savez("codes.npz", codes=ROWS[rows], factors=DATA.values[rows])
        with pytest.raises(InputError, match="another order") if rows is order else nullcontext():
            load_spec(spec(m={"codes": "codes.npz"}))
    names = [f"{kind}/{index}.png" for kind in "ab" for index in range(6)]
    for name in names:
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (32, 32)).save(Path("own", name))
    frame = pd.DataFrame({"path": [f"/home/own/{name}" for name in names], "z0": range(12)})
    frame[::-1].to_csv("codes.csv")
    (arm,) = load_spec(
        spec(m={"codes": "codes.csv"}) | {"data": "own", "metrics": "hfs"}
    ).configurations
    assert arm.recipe.outside.arrays[0].ravel().tolist() == list(range(12))


@pytest.mark.usefixtures("no_mlflow")
def test_every_file_is_shown_on_a_named_distribution_and_noise_on_few_rows_is_at_chance():
    for seed in (0, 1):
        np.save(f"{seed}.npy", np.random.default_rng(seed).normal(size=(300, 3)))
    changes = {
        "data": {"dataset": "toy-mixture", "rows": 300},
        "metrics": "mcc",
        "evaluate_on": "tied",
    }
    report = {"selection": "held-out-seeds", "figures": False}
    results = run(
        spec(m={"codes": ["0.npy", "1.npy"]}) | changes | {"report": report}, in_process=True
    )
    assert results.table[["n", "at_chance"]].to_numpy().tolist() == [[2, 2]]
    assert "the scores are on tied" in repr(results)
