"""The examples, as their files say to run them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from support.sweeps import ROOT, command, hfsweep, report_csv

pytestmark = pytest.mark.slow
NO_FIGURES = "--set=report.figures=false"


def test_the_plugins():
    command("run", ROOT / "examples/plugins/sweep.yaml", "--in-process", NO_FIGURES)
    table = report_csv("table.csv", "plugins")
    assert list(table["method"]) == ["beta-vae", "decorrelated", "anchored"] * 2
    assert table["median"].min() > 30


def test_from_a_folder_of_images_to_a_table():
    shutil.copytree(ROOT / "examples/own-images", "example")
    subprocess.run([sys.executable, "example/make_images.py"], check=True)
    command("run", "example/sweep.yaml", "--in-process", "--set=train.steps=5", NO_FIGURES)
    assert list(report_csv("table.csv", "plants")["n"]) == [2] * 4
    assert set(report_csv("scores.csv", "plants")["evaluation"]) == {"none", "held-out"}


def test_models_from_elsewhere():
    shutil.copytree(ROOT / "examples/outside", "example")
    subprocess.run([sys.executable, "example/their_model.py"], check=True)
    hfsweep("run", "example/sweep.yaml", "--in-process", "--set=seeds=2", NO_FIGURES)
    table = report_csv("table.csv", "outside").set_index(["score", "correlation", "method"])["mean"]
    assert table["mcc", "tied", "factors"] == pytest.approx(100)
    assert table["mcc", "tied", "hfs"] > table["mcc", "tied", "their encoder"] > 50


def test_the_search():
    command("run", ROOT / "examples/search.yaml", "--in-process", NO_FIGURES)
    assert set(report_csv("search.csv", "search")["state"]) == {"complete", "pruned"}
    baseline, hfs = report_csv("table.csv", "search")["median"]
    assert hfs > baseline + 10


def test_the_notebook():
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", 4)
    NotebookClient(notebook, timeout=900).execute()
    shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", ())]
    assert any("<table" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown)


def test_the_gpu_check_rehearsed_on_the_cpu():
    """The compiler needs minutes here, so `make gpu-check` alone tries the compiled ways."""
    options = (
        "--device cpu --sizes 2 --precisions float32 --ways wrong captured --seconds 3000 --out ."
    )
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/gpu_check.py", *options.split()], check=False
    )
    tests, plain, wrong, packs, best, profile = map(
        json.loads, Path("results.jsonl").read_text().splitlines()
    )
    assert done.returncode == 1
    assert "skipped" in tests["output"]
    assert "KeyError" in wrong["error"]
    assert best["times_the_plain_loop"] == plain["microseconds"] / packs["microseconds"]
    assert "convolution" in Path(profile["profile"]).read_text()
