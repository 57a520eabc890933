"""Ray Train, and a Ray that the caller has started, as whole runs."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from safetensors.torch import load_file

from support.processes import Started
from support.sweeps import (
    HFSWEEP,
    ROOT,
    command,
    hfsweep,
    report_csv,
    small,
    trials_in,
    wait_for,
    without_ray,
)
from support.vectors import write_tiny

pytestmark = pytest.mark.cluster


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


@contextmanager
def autoscaling_from_zero_workers():
    """Ray's own `AutoscalingCluster` would end every Ray on this machine, so its head is started here."""
    Path("ray_bootstrap_config.yaml").write_text("{}")
    Path("autoscaling.json").write_text(json.dumps(AUTOSCALING))
    secret = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t" * 64}
    local = {"HOME": str(Path.cwd()), "RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    ray = Path(HFSWEEP).with_name("ray")
    # Ray's fake nodes look for the head on this port, whatever it was given.
    options = "--head --block --port 6379 --num-cpus 0 --include-dashboard false"
    start = [ray, "start", *options.split(), f"--autoscaling-config={Path.cwd()}/autoscaling.json"]
    with Started(start, "head.log", secret | local) as head:
        wait_for(lambda: "Ray runtime started" in head.output() or head.poll())
        yield secret | {"RAY_ADDRESS": "127.0.0.1:6379"}


def test_two_gloo_workers_stop_resume_on_a_growing_cluster_and_equal_one_process(gate, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    changes = [
        "methods={both: {tc: {beta: 4}, hfs: {gamma: 30}, 'held:Held': {seconds: 300}}}",
        "train.keep_steps=[3]",
        "resources={workers: 2, pack_size: 2, checkpoint_seconds: 0.001}",
        "report.figures=false",
    ]
    sweep = small(*changes, "resources.workers=1")
    without_ray(sweep, "alone", pack_size=2)
    arguments = ["spec.yaml", *(f"--set={change}" for change in changes)]

    with Started([HFSWEEP, "run", *arguments], "driver.log") as run:
        wait_for(gate.is_reached)
        assert list(Path("runs/trials").glob("*/checkpoint-*"))
        run.terminate()
        wait_for(lambda: "Stopping at a checkpoint" in run.output())
        gate.open()
        assert run.wait() == 1
    assert json.loads(command("plan", *arguments, "--json").stdout)["model_steps"] == 2 * 3

    with autoscaling_from_zero_workers() as joining:
        done = hfsweep("run", *arguments, env=joining)
    assert "Waiting for 2 workers with 1 CPU" in done.stderr
    assert list(report_csv("table.csv")["n"]) == [2]
    for trial_id in trials_in(sweep):
        folders = [Path(store, "trials", trial_id) for store in ("runs", "alone")]
        assert json.loads((folders[0] / "done.json").read_text())["from_step"] == 3
        team, alone = (load_file(folder / "weights-6.safetensors") for folder in folders)
        # A step is 1e-3.
        assert max((team[name] - alone[name]).abs().mean() for name in alone) < 1e-5
        team, alone = (json.loads((folder / "curves-6.json").read_text()) for folder in folders)
        assert team == {name: pytest.approx(values, rel=1e-3) for name, values in alone.items()}
