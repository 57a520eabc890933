"""A winning model in a colleague's hands."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from hfsweep.datasets import InputError
from hfsweep.datasets.prepared.inputs import as_observations
from hfsweep.datasets.source import Intake
from hfsweep.orchestrator.models.exporting import Images, Vectors
from hfsweep.trainer.vae import as_input
from support.lab import client_of, experiment_of
from support.manual import examples_in
from support.sweeps import ROOT
from support.vectors import FACTORS, ROWS, tiny

RNG = np.random.default_rng(0)
MODEL = """import torch
from hfsweep.trainer.models.dense import Dense

class Mine(Dense):
    def encoder(self, image):
        return torch.nn.Sequential(super().encoder(image), torch.nn.Tanh())
"""
COLLEAGUE = """
import json, sys
sys.modules["hfsweep"] = None  # importing it now fails
import numpy as np

found = {}
for name, given in np.load("../inputs.npz").items():
    scope = {"observations": given}
    exec(sys.argv[1].replace("encoder.pt2", f"../{name.split()[0]}.pt2"), scope)
    found[name] = scope["codes"].tolist()
print(json.dumps(found))
"""


def documented(page):
    (example,) = (
        each for each in examples_in(ROOT / "docs" / page) if "test_export" in each.why_not_run
    )
    return example.text


@pytest.mark.usefixtures("no_mlflow")
def test_an_exported_encoder_gives_the_same_codes_without_hfsweep():
    Path("net.py").write_text(MODEL)
    images = RNG.integers(4096, size=(300, 32, 32, 1)).astype(np.uint16)
    np.savez("rows.npz", observations=ROWS, factors=FACTORS)
    np.savez("images.npz", images=images, factors=FACTORS)
    best = {
        "rows": tiny("seeds=1", "model.type=net:Mine", data="rows.npz").best(),
        "images": tiny("seeds=1", data="images.npz", model={"type": "conv32"}).best(),
    }
    for name, model in best.items():
        model.export(f"{name}.pt2")
    inputs = {"rows": ROWS, "rows one": ROWS[:1].astype(float), "images": images[:7]}
    inputs["images one"] = images[:1].astype("f")
    np.savez("inputs.npz", **inputs)
    Path("elsewhere").mkdir()
    command = [sys.executable, "-I", "-c", COLLEAGUE]
    output = subprocess.check_output([*command, documented("python.md")], cwd="elsewhere")
    codes = json.loads(output)
    for name, given in inputs.items():
        np.testing.assert_allclose(codes[name], best[name.split()[0]].encode(given), atol=1e-5)

    with pytest.raises(InputError, match="force=True"):
        best["images"].export("rows.pt2")
    with pytest.raises(InputError, match=r"\.pt2"):
        best["rows"].export("encoder.onnx")


def traced(module, example):
    free = dict.fromkeys(range(example.ndim - 1), torch.export.Dim.DYNAMIC)
    return torch.export.export(nn.Sequential(module), (example,), dynamic_shapes=(free,)).module()


@pytest.mark.parametrize(
    "intake",
    [
        Intake(),
        Intake(pixel_range=(0, 1), fit="pad"),
        Intake(pixel_range=(-5, 4095), is_8_bit=False, fit="crop"),
    ],
)
def test_the_program_prepares_images_as_the_loader_does(intake):
    shape, white = (8, 12, 3), intake.pixel_range[1]
    program = traced(Images(shape, intake), torch.zeros(2, 5, 7, 3))
    for height, width in ((8, 12), (31, 17), (5, 40)):
        greys = 0.3 + 0.4 * RNG.random((2, height, width, 3))  # no overshoot is cut off
        forms = [(255 * greys).astype("u1"), white * greys] + [greys.astype("f")] * intake.is_8_bit
        for raw in (*forms, (white * greys).round().astype("u2")):
            wanted = as_input(as_observations(raw, shape, intake))
            levels = 255 * (program(torch.from_numpy(raw)) - wanted).abs().max()
            assert levels <= (1e-3 if (height, width) == shape[:2] else 1.01)
    for bad in (1e5, np.nan):
        with pytest.raises(RuntimeError, match="black to white"):
            program(torch.full((2, *shape), bad))
    rescaled = 2 * RNG.random((2, *shape)) - 1
    with pytest.raises(InputError, match="black to white"):
        as_observations(rescaled, shape, intake)
    with pytest.raises(RuntimeError, match="black to white"):
        program(torch.from_numpy(rescaled))


def test_the_program_fills_gaps_only_where_training_did():
    gaps = torch.tensor([[np.nan, 1], [2, np.nan]])
    filling = traced(Vectors(2, Intake(fill=(5, 7))), torch.zeros(3, 2))
    assert filling(gaps).tolist() == [[5, 1], [2, 7]]
    coded = Intake(fill=(5, 7), missing_codes=((-999, -1), (9, 1)))
    filled = traced(Vectors(2, coded), torch.zeros(3, 2))(torch.tensor([[-999.0, -999], [9, 9]]))
    assert filled.tolist() == [[5, 7], [9, 7]]
    with pytest.raises(RuntimeError, match="finite"):
        traced(Vectors(2, Intake()), torch.zeros(3, 2))(gaps)


def test_the_docs_load_a_plugins_model_from_mlflow_and_leave_no_stray_file():
    Path("net.py").write_text(MODEL)
    best = tiny("seeds=1", "model.type=net:Mine").best()
    Path("net.py").unlink()
    (model,) = client_of().search_logged_models([experiment_of("runs").experiment_id])
    code = documented("mlflow.md").replace("RUN_ID", model.source_run_id)
    code += "print(encoder.predict([[1] * 6]).tolist())"
    before = {*Path().iterdir()}
    codes = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    np.testing.assert_allclose(codes, best.encode([[1] * 6]), atol=1e-6)
    assert {*Path().iterdir()} == before
    for requirements in (found := [*Path("runs").rglob("requirements.txt")]):
        assert "hfsweep==" in requirements.read_text()
    assert len(found) == 2
