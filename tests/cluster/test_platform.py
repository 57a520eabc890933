"""Ray Train, and a Ray that the caller has started, as whole runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from support.processes import Started
from support.sweeps import HFSWEEP, ROOT, command, hfsweep, small, wait_for, without_ray
from support.vectors import write_tiny

pytestmark = pytest.mark.cluster


def test_two_gloo_workers_give_one_processs_weights():
    changes = [
        "seeds=1",
        "methods={both: {tc: {beta: 4}, hfs: {gamma: 30}}}",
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


def test_data_parallel_workers_stop_at_a_checkpoint_and_resumes():
    small()
    changes = ["seeds=1", "methods.beta-vae.kl.beta=1", "train.steps=400", "resources.workers=2"]
    arguments = ["run", "spec.yaml", *(f"--set={c}" for c in changes)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    with Started([HFSWEEP, *arguments], "driver.log", loopback) as run:
        wait_for(lambda: list(Path("runs/trials").glob("*/trial.json")))
        run.terminate()
        assert run.wait() == 1
    assert 0 < json.loads(command("plan", *arguments[1:], "--json").stdout)["model_steps"] < 400
    hfsweep(*arguments, env=loopback)


IN_A_PROGRAM = """
import os, signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from hfsweep.orchestrator import run

def surroundings():
    return dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

before = surroundings()
with ThreadPoolExecutor(1) as thread:
    assert thread.submit(run, "spec.yaml").result().complete
assert surroundings() == before

import ray
assert not ray.is_initialized()
os.environ["HOME"] = os.getcwd()
Path("ray_bootstrap_config.yaml").write_text("{}")
ray.init(num_cpus=2, include_dashboard=False)
before = surroundings()
assert len(run("spec.yaml", ["seeds=3"]).trials["mcc"].dropna()) == 3
assert surroundings() == before
assert ray.get(ray.remote(lambda: 7).remote()) == 7
"""


def test_from_python_twice_in_a_thread_and_beside_the_callers_ray():
    shutil.copy(ROOT / "examples/plugins/own_loss.py", ".")
    write_tiny(methods={"mine": {"own_loss:Decorrelate": {}}})
    subprocess.run([sys.executable, "-P", "-c", IN_A_PROGRAM], check=True)
