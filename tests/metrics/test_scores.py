import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from hfsweep.metrics import Metric, Representation, read_codes, score, udr
from hfsweep.metrics.dci import concentration
from hfsweep.metrics.label_free import HFS, Reconstruction
from hfsweep.orchestrator.bench.plain import direct_hfs
from support.sweeps import REFERENCE, hfsweep, needs_reference

RNG = np.random.default_rng(0)
FACTORS = RNG.integers(4, size=(3000, 3))
PERMUTED = FACTORS[:, [2, 0, 1]] * [1.0, -2.0, 0.5]
NOISE = RNG.normal(size=(3000, 3))
ROTATED = FACTORS @ np.array([[1, 1, 0], [-1, 1, 0], [0, 0, 2**0.5]]) / 2**0.5
TOLERANCES = {
    "dci_disentanglement": 0.005,
    "dci_completeness": 0.005,
    "dci_informativeness": 0.005,
    "mig": 1e-4,
    "modularity": 1e-4,
    "sap": 0.002,
}
# The range of each score on the permuted factors, on noise, and with two of three factors rotated.
KNOWN = {
    "dci_disentanglement": [(0.999, 1), (0, 0.02), (0.56, 0.6)],  # 1 - (2/3) log 2 / log 3 = 0.579
    "dci_completeness": [(0.999, 1), (0, 0.02), (0.56, 0.6)],
    "dci_informativeness": [(1, 1), (0.22, 0.28), (0.95, 1)],
    "mig": [(0.99, 1), (0, 0.01), (0.32, 0.36)],
    "modularity": [(0.999, 1), (0, 0.7), (0.66, 0.72)],
    "explicitness": [(0.99, 1), (0.46, 0.54), (0.99, 1)],
    "sap": [(0.2, 0.78), (0, 0.04), (0.07, 0.28)],
    "beta_vae_score": [(1, 1), (0.28, 0.42), (0.33, 1)],
    "factor_vae_score": [(1, 1), (0.28, 0.42), (0.62, 0.75)],
    "irs": [(0.999, 1), (0, 0.4), (0.62, 0.72)],
    "downstream_trees_1000": [(1, 1), (0.22, 0.28), (0.95, 1)],
    "downstream_single_1000": [(1, 1), (0.22, 0.28), (0.58, 0.66)],  # (1 + 2 x 7/16) / 3 = 0.625
    "downstream_linear_1000": [(0.85, 1), (0.22, 0.28), (0.85, 1)],
    "active_units": [(3, 3), (3, 3), (3, 3)],
}


@needs_reference
@pytest.mark.parametrize("name", ["sprites-btcvae", "rooms-mixed", "rooms-near"])
def test_reference_scores(name):
    expected = json.loads((REFERENCE / "scores.json").read_text())[name]
    found = score(**read_codes(REFERENCE / f"{name}.npz"), metrics="dci,mig,modularity,sap")
    for key, tolerance in TOLERANCES.items():
        assert found[key] == pytest.approx(expected[key], abs=tolerance), key
    assert found.details["dci"]["importance"] == pytest.approx(
        np.array(expected["importance"]), abs=0.005
    )


@pytest.mark.parametrize(("case", "codes"), list(enumerate([PERMUTED, NOISE, ROTATED])))
def test_known_answers(case, codes):
    found = score(codes, FACTORS, metrics="all")
    assert not found.errors
    wrong = {
        key: found[key]
        for key, ranges in KNOWN.items()
        if not ranges[case][0] <= round(found[key], 9) <= ranges[case][1]
    }
    assert not wrong


def test_concentration_by_hand():
    assert concentration(np.array([[0.5, 0.5], [1.0, 0.0], [0.0, 0.0]])) == pytest.approx(0.5)


def test_hfs_is_the_direct_formula_and_only_its_raw_form_scales():
    codes, pairs = NOISE[:40], torch.combinations(torch.arange(3))
    small, large = (score(codes * s, None, codes, metrics=[HFS(batch_size=40)]) for s in (1, 3))
    assert small["hfs"] == pytest.approx(direct_hfs(torch.tensor(codes), pairs).item())
    assert (large["hfs"], large["hfs_standardized"]) == pytest.approx(
        (9 * small["hfs"], small["hfs_standardized"])
    )
    assert score(PERMUTED, metrics="hfs")["hfs"] < 0.2 < 1.5 < score(ROTATED, metrics="hfs")["hfs"]


def test_scores_that_ask_the_model():
    class Probe:
        def reconstruction_errors(self, rows):
            return np.arange(rows)

        def training_codes(self, rows):
            return np.zeros((rows, 2))

    codes = np.tile([[2.0, 0], [-2.0, 0]], (50, 1))
    data = Representation(codes, codes[:, :0], codes, codes[:, :0], (), Probe())
    assert Reconstruction().evaluate(data).scores == {"reconstruction_error": 49.5}
    assert HFS().evaluate(replace(data, codes=NOISE[:100, :2])).scores["hfs"] == 0


def test_udr_favours_the_seeds_that_agree():
    same, twin, rotated, noise = udr([FACTORS, PERMUTED, ROTATED, NOISE])
    assert udr([FACTORS, PERMUTED]) == pytest.approx([1, 1], abs=0.05)
    assert udr([FACTORS, ROTATED]) == pytest.approx([(1 + 2 * 0.35) / 3] * 2, abs=0.04)
    assert noise < 0.03 < min(same, twin, rotated)
    assert udr([FACTORS, NOISE[:, :0]]) == [0, 0]


@pytest.mark.parametrize("latents", [1, 3])
def test_a_collapsed_model_gets_finite_scores_and_a_flag(latents):
    found = score(np.ones((300, latents)), FACTORS[:300], metrics="all")
    assert not found.errors
    assert found["dci_disentanglement"] == found["mig"] == found["modularity"] == 0
    assert all(details["collapsed"] for details in found.details.values())


def test_one_metric_failing_loses_no_other():
    class Broken(Metric):
        def compute(self, data):
            raise RuntimeError("out of order")

    found = score(PERMUTED, FACTORS, metrics=[Broken(), "mig", "kl"])
    assert found["mig"] > 0.99
    assert found.errors.keys() == {"broken", "kl"}


def test_two_processes_agree():
    np.savez("codes.npz", codes=(ROTATED + 0.3 * NOISE)[:600], factors=FACTORS[:600])
    printed = json.loads(
        hfsweep("score", "codes.npz", "--metrics", "all", "--json", "--plot", "m.png").stdout
    )
    here = score(**read_codes("codes.npz"), metrics="all")
    assert {key: printed[key] for key in here.values} == here.values
    assert (
        printed["details"]["dci"]["train_samples"],
        printed["details"]["dci"]["test_samples"],
    ) == pytest.approx((500, 500), abs=3)


def test_the_command_imports_no_torch_ray_or_mlflow():
    np.savez("codes.npz", codes=PERMUTED[:100], factors=FACTORS[:100])
    script = (
        "import sys; from hfsweep.orchestrator.cli import app;"
        "app(['score', 'codes.npz'], standalone_mode=False);"
        "sys.exit(len({'torch', 'ray', 'mlflow'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0
    assert "dci_disentanglement" in done.stdout
