"""Ray Train, and a Ray that the caller has started, as whole runs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file

from support.processes import Started
from support.sweeps import HFSWEEP, ROOT, command, hfsweep, report_csv, small, wait_for, without_ray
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


def test_data_parallel_workers_stop_and_resume():
    small()
    changes = ["seeds=1", "methods.beta-vae.kl.beta=1", "train.steps=400", "resources.workers=2"]
    changes.append("resources.checkpoint_seconds=2")
    arguments = ["run", "spec.yaml", *(f"--set={c}" for c in changes)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"}
    with Started([HFSWEEP, *arguments], "driver.log", loopback) as run:
        wait_for(lambda: list(Path("runs/trials").glob("*/checkpoint-*")))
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
ray.init("local", num_cpus=2, include_dashboard=False)
before = surroundings()
assert len(run("spec.yaml", ["seeds=3"]).trials["mcc"].dropna()) == 3
assert surroundings() == before
assert ray.get(ray.remote(lambda: 7).remote()) == 7
"""


def test_from_python_twice_in_a_thread_and_beside_the_callers_ray():
    shutil.copy(ROOT / "examples/plugins/own_loss.py", ".")
    write_tiny(methods={"mine": {"own_loss:Decorrelate": {}}})
    subprocess.run([sys.executable, "-P", "-c", IN_A_PROGRAM], check=True)


AUTOSCALING = {
    "cluster_name": "local",
    "max_workers": 2,
    "idle_timeout_minutes": 10,
    "provider": {
        "type": "fake_multinode",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": {"CPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 2},
    },
    "auth": {},
    "upscaling_speed": 1,
    "file_mounts": {},
    "cluster_synced_files": [],
    **{key: [] for key in ("initialization_commands", "setup_commands", "head_setup_commands")},
    **{
        key: []
        for key in ("worker_setup_commands", "head_start_ray_commands", "worker_start_ray_commands")
    },
}


def test_a_cluster_that_scales_from_zero_workers(tmp_path):
    """Ray's own `AutoscalingCluster` would end every Ray on this machine, so its head is started here."""
    Path("ray_bootstrap_config.yaml").write_text("{}")
    Path("autoscaling.json").write_text(json.dumps(AUTOSCALING))
    secret = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t" * 64}
    local = {"HOME": str(tmp_path), "RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    ray = Path(HFSWEEP).with_name("ray")
    # Ray's fake nodes look for the head on this port, whatever it was given.
    options = "--head --block --port 6379 --num-cpus 0 --include-dashboard false"
    start = [ray, "start", *options.split(), f"--autoscaling-config={tmp_path}/autoscaling.json"]
    with Started(start, "head.log", secret | local) as head:
        wait_for(lambda: "Ray runtime started" in head.output() or head.poll())
        joining = secret | {"RAY_ADDRESS": "127.0.0.1:6379", "GLOO_SOCKET_IFNAME": "lo"}
        done = hfsweep("run", write_tiny(), "--set=resources.workers=2", env=joining)
    assert "Waiting for 2 workers with 1 CPU" in done.stderr
    assert list(report_csv("table.csv")["n"]) == [2]
