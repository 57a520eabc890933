"""`encode` treats raw input as the loader treated the training data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hfsweep.datasets import InputError
from hfsweep.metrics import score
from hfsweep.orchestrator import SweepResults
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.sweeps import REFERENCE, needs_reference, summary_of

RNG = np.random.default_rng(0)
UNIT, FACTORS = RNG.random((30, 8, 6)), np.indices((5, 6)).reshape(2, -1).T
FORMS = {
    "bytes": ((UNIT * 255).astype(np.uint8), {}),
    "zeros and ones": ((UNIT > 0.5).astype(np.uint8), {}),
    "12 bits": ((UNIT * 4095).astype(np.uint16), {}),
    "-1 to 1": (2 * UNIT - 1, {}),
    "a given range": ((UNIT * 255).astype(np.uint8), {"pixel_range": [20, 100]}),
    "resized, channels first": (np.stack([UNIT] * 3, 1), {"size": 4, "fit": "crop"}),
    "series": (UNIT * 50, {"kind": "vectors", "size": None}),
}


def trained_on(entry, **changes):
    spec = {"sweep": "s", "data": [entry], "model": {"type": "dense", "latents": 2, "width": 4}}
    spec |= {"train": {"steps": 2}, "methods": {"vae": {"kl": {}}}, "metrics": "r2"}
    return SweepResults(summary_of(load_spec(spec | changes)))


@pytest.mark.parametrize("form", FORMS)
def test_the_files_own_rows_give_the_codes_that_were_scored(form):
    raw, settings = FORMS[form]
    np.savez("own.npz", images=raw, factors=FACTORS)
    best = trained_on({"dataset": "own.npz", "size": "keep"} | settings).best()
    (file,) = Path("runs/trials", best.trial_id).glob("codes-*")
    stored = np.load(file)
    assert best.encode(raw[stored["rows"]]) == pytest.approx(stored["codes"], abs=1e-5)
    observations, factors = best.sample(9)
    rows = (factors @ [6, 1]).astype(int)
    assert best.encode(observations) == pytest.approx(best.encode(raw[rows]), abs=1e-3)
    assert best.encode(best.decode(np.zeros((3, 2)))).shape == (3, 2)


def test_pixels_on_another_scale_are_refused():
    np.savez("own.npz", images=FORMS["bytes"][0], factors=FACTORS)
    best = trained_on({"dataset": "own.npz", "size": "keep"}).best()
    assert best.encode(FORMS["bytes"][0] / 255) == pytest.approx(best.encode(FORMS["bytes"][0]))
    for form in ("12 bits", "-1 to 1"):
        with pytest.raises(InputError, match="trained on 0 to 255"):
            best.encode(FORMS[form][0])


def test_deep_pixels_that_were_divided_by_their_range_are_refused():
    np.savez("own.npz", images=FORMS["12 bits"][0], factors=FACTORS)
    with pytest.raises(InputError, match="trained on 0 to 4,095"):
        trained_on({"dataset": "own.npz", "size": "keep"}).best().encode(UNIT)


def test_gaps_in_new_rows_are_filled_as_in_training():
    frame = pd.DataFrame(UNIT[:, 0, :2], columns=["A", "a"]).assign(x=FACTORS[:, 0])
    frame.loc[0, "a"] = np.nan
    frame.to_csv("own.csv")
    best = trained_on({"dataset": "own.csv", "factors": "x", "missing": "mean"}).best()
    filled = frame.fillna(frame.iloc[best.dataset().rows_to_train_on()].mean())[
        ["A", "a"]
    ].to_numpy()
    assert best.encode(frame.iloc[:, ::-1]) == pytest.approx(best.encode(filled), abs=1e-6)


def test_score_takes_tensors_of_any_type():
    import torch

    factors = torch.from_numpy(np.tile(FACTORS, (3, 1)))
    for codes in (factors.bfloat16(), factors.float().requires_grad_(), factors.to_sparse()):
        assert score(codes, factors, metrics=["mcc"])["mcc"] == pytest.approx(1)


def test_an_angle_is_found_wherever_its_zero_lies_and_two_classes_need_no_order():
    angle, sex = RNG.random(600) * 360, RNG.integers(2, size=600)
    codes = np.c_[np.cos(np.radians(angle + 40)), np.sin(np.radians(angle + 40)), sex]
    factors = np.c_[angle.astype(object), np.array(["f", "m"], object)[sex]]
    found = score(codes, factors, metrics=["mcc", "r2"], cyclic={"factor0": 360})
    assert (found["mcc"], found["r2"]) == pytest.approx((1, 1))
    assert len(found.details["r2"]["by_factor"]) == 2
    assert score(codes, factors, metrics=["r2"])["r2"] < 0.9


def test_a_probe_that_recognises_the_group_scores_by_chance_once_groups_are_named():
    groups = RNG.permutation(900) // 10  # in file order, blocks would keep them together
    rows = RNG.normal(size=(90, 12))[groups] + RNG.normal(0, 0.1, (900, 12))
    np.savez(
        "own.npz", observations=rows, factors=RNG.integers(2, size=(90, 2))[groups], cage=groups
    )
    only_pca = {"methods": {"pca": {"encoder": "pca"}}, "metrics": "dci", "model": {"latents": 12}}
    by_row = trained_on({"dataset": "own.npz"}, **only_pca)
    by_group = trained_on({"dataset": "own.npz", "group": "cage"}, **only_pca)
    assert (
        by_row.trials["dci_informativeness"][0]
        > 0.9
        > 0.7
        > by_group.trials["dci_informativeness"][0]
    )
    assert "near repeats" in repr(by_row) and "near repeats" not in repr(by_group)


@needs_reference
@pytest.mark.parametrize(
    ("name", "split", "repeats"),
    [("mice-proteins", False, True), ("mice-proteins", "folds", False), ("cells", False, False)],
)
def test_near_repeats_in_real_data(name, split, repeats):
    entry = {"dataset": str(REFERENCE / "real" / f"{name}.npz"), "group": "none", "split": split}
    found = trained_on(entry, methods={"pca": {"encoder": "pca"}}, metrics="sap")
    assert ("near repeats" in repr(found)) == repeats
