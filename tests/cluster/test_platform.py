"""Search, Ray Train and the examples, as whole runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from support.processes import Started, alive
from support.sweeps import HFSWEEP, ROOT, hfsweep, report_csv, small, wait_for, without_ray

pytestmark = pytest.mark.cluster


def test_two_gloo_workers_give_one_processs_weights():
    changes = [
        "seeds=1",
        "methods={hfs: {kl: {beta: 2}, hfs: {gamma: 30}}, tc: {tc: {beta: 4}}}",
        "train.keep_steps=[3]",
    ]
    sweep = small(*changes)
    without_ray(sweep, "alone")
    arguments = [f"--set={change}" for change in (*changes, "resources.workers=2")]
    hfsweep("run", "spec.yaml", *arguments, env={"GLOO_SOCKET_IFNAME": "lo"})
    for trial_id in sweep.trials:
        team, alone = (
            load_file(f"{store}/trials/{trial_id}/weights-6.safetensors")
            for store in ("runs", "alone")
        )
        # A step is 1e-3.
        assert max((team[name] - alone[name]).abs().mean() for name in alone) < 1e-5
        team, alone = (
            json.loads(Path(f"{s}/trials/{trial_id}/curves-6.json").read_text())
            for s in ("runs", "alone")
        )
        assert team == {name: pytest.approx(values, rel=1e-3) for name, values in alone.items()}


def test_a_team_stops_at_a_checkpoint_and_resumes():
    small()
    changes = ["seeds=1", "methods.beta-vae.kl.beta=1", "train.steps=400", "resources.workers=2"]
    arguments = ["run", "spec.yaml", *(f"--set={c}" for c in changes)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    with Started([HFSWEEP, *arguments], "driver.log", loopback) as run:
        wait_for(lambda: list(Path("runs/trials").glob("*/trial.json")))
        run.terminate()
        assert run.wait() == 1
    assert 0 < json.loads(hfsweep("plan", *arguments[1:], "--json").stdout)["model_steps"] < 400
    hfsweep(*arguments, env=loopback)


def test_a_killed_search_resumes_prunes_and_fills_the_table():
    small()
    changes = [
        "methods.found={kl: {beta: 1}, train: {lr: {loguniform: [1e-6, 1e-2]}}}",
        "train.steps=90",
    ]
    changes += [
        "search={budget: 12, seeds: 2, prune_from_step: 10, metric: {reconstruction: {train_samples: 50}}}"
    ]
    arguments = ["run", "spec.yaml", *(f"--set={change}" for change in changes)]

    def settled():
        files = Path("runs/searches").glob("*/*.json")
        return {
            file: file.stat().st_mtime_ns for file in files if "running" not in file.read_text()
        }

    with Started([HFSWEEP, *arguments], "driver.log") as run:
        wait_for(lambda: len(settled()) >= 3)
        family = run.family()
        run.kill()
        wait_for(lambda: not alive(family))
    before = settled()
    assert len(before) < 12
    hfsweep(*arguments)
    assert before.items() <= settled().items()
    attempts, trials = report_csv("search.csv"), report_csv("trials.csv").query("method == 'found'")
    assert set(attempts["state"]) == {"complete", "pruned"}
    assert (attempts["step"] < 90).equals(attempts["state"] == "pruned")
    best = attempts.query("state == 'complete'").nsmallest(1, "score")["train.lr"].item()
    assert (list(trials["seed"]), list(trials["train.lr"])) == ([0, 1], [best] * 2)
    assert report_csv("table.csv").set_index("method")["configurations"]["found"] == 12
    assert len(list(Path("runs/trials").iterdir())) == 2 * (12 + 1 + 2)  # nothing was begun twice
    resumable = {
        file.parent
        for file in Path("runs/trials").glob("*/*")
        if file.name.startswith(("checkpoint", "done"))
    }
    assert len(resumable) == 2 * (12 + 1 + 2)


def test_the_plugin_example():
    hfsweep("run", ROOT / "examples/plugins/sweep.yaml")
    table = report_csv("table.csv", "plugins")
    assert list(table["method"]) == ["beta-vae", "decorrelated"] * 2
    assert table["median"].min() > 30


def test_from_a_folder_of_images_to_a_table():
    shutil.copytree(ROOT / "examples/own-images", "example")
    subprocess.run([sys.executable, "example/make_images.py"], check=True)
    hfsweep("run", "example/sweep.yaml")
    assert list(report_csv("table.csv", "plants")["n"]) == [2] * 4
    assert set(report_csv("scores.csv", "plants")["evaluation"]) == {"none", "held-out"}
