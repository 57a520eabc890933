"""A head and two workers on hosts of their own, with the store on S3. Each cut link heals after a minute."""

import io
import os
import shutil
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from hfsweep.orchestrator import run as run_here
from hfsweep.orchestrator.store.store import Store
from support.hosts import BRIDGE, bucket, hosts
from support.processes import Started, answers
from support.sweeps import HFSWEEP, ROOT, mlflow_runs, report_csv, wait_for

pytestmark = pytest.mark.cluster
SPEC = """\
sweep: small
seeds: 2
tuning_seeds: 2
data: [{dataset: toy-mixture, rows: 1000}]
model: {latents: 4, width: 8}
train: {steps: 150, batch_size: 8, lr: 1e-3}
methods:
  beta-vae: {kl: {beta: [1, 4]}, "held:Held": {}}
metrics: {mig: {train_samples: 500}}
resources: {gpu: 0, cpus: 1, pack_size: 2, checkpoint_seconds: 0.2}
report: {figures: false}
"""
SCORES = ["trial_id", "role", "status", "mig"]
S3, MLFLOW = f"{BRIDGE}:8333", f"{BRIDGE}:5000"
CUT_SECONDS = 60


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    (folder / "spec.yaml").write_text(SPEC)
    shutil.copy(ROOT / "tests/support/held.py", folder)
    run_here(folder / "spec.yaml", store=folder / "runs", in_process=True)
    return report_csv("trials.csv", store=folder / "runs")[SCORES]


@pytest.fixture(scope="module")
def lan(tmp_path_factory, gate_file):
    folder = tmp_path_factory.mktemp("lan")
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        head, *workers = stack.enter_context(hosts(folder, "head", "worker-1", "worker-2"))
        serve = [sys.executable, "-m", "mlflow", "server", "--host", BRIDGE, "--workers", "1"]
        serve += ["--backend-store-uri", "sqlite:///mlflow.db", "--allowed-hosts", MLFLOW]
        lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        stack.enter_context(Started(serve, folder / "mlflow.log", lean, cwd=folder))
        for name, value in stack.enter_context(bucket(folder, BRIDGE)).items():
            patch.setenv(name, value)
        on_ray = {"HOME": str(folder), "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t" * 64}
        on_ray["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = (
            "1"  # Linux's default, which the tests turn off
        )

        def start_ray(host, *options):
            """With a Ray folder of its own. A node that Ray has given up ends, and starts anew."""
            script = 'mkdir -p /tmp/ray; mount -t tmpfs ray /tmp/ray; while :; do "$@"; done'
            ray = ["ray", "start", "--block", "--node-ip-address", host.address, *options]
            ray += ["--object-store-memory", "100000000"]
            command = [*host.prefix, "unshare", "--mount", "sh", "-c", script, "sh", *ray]
            return stack.enter_context(Started(command, folder / f"{host.name}.log", on_ray))

        def await_ray(*nodes):
            wait_for(lambda: all("Ray runtime started" in node.output() for node in nodes))

        address = f"{head.address}:6379"
        await_ray(ray := start_ray(head, "--head", "--num-cpus=0", "--include-dashboard=false"))
        await_ray(*[start_ray(each, "--address", address, "--num-cpus=1") for each in workers])
        wait_for(lambda: answers(f"http://{MLFLOW}/health"))
        yield SimpleNamespace(
            head=head,
            workers=workers,
            on_head=["nsenter", "--target", str(ray.pid), "--net", "--uts", "--mount"],
            settings=on_ray | {"RAY_ADDRESS": address, "MLFLOW_TRACKING_URI": f"http://{MLFLOW}"},
        )


@pytest.fixture
def sweep(lan, gate, undisturbed, request):
    """A sweep in which both workers are training. In the end, nothing may show a disturbance."""
    name = request.node.name
    Path("spec.yaml").write_text(SPEC.replace("small", name))
    store = Store(f"s3://runs/{name}")
    command = [*lan.on_head, f"--wdns={os.getcwd()}", HFSWEEP, "run", "spec.yaml"]
    with Started(command, "run.log", lan.settings | {"HFSWEEP_STORE": store.location}) as run:

        def in_training():
            assert run.poll() is None, run.output()
            return {path.split("/")[0] for path in store.files.sizes("trials") if "/check" in path}

        def check():
            assert run.wait() == 0, run.output()
            trials = io.BytesIO(store.sweep(name).report()["trials.csv"])
            found = pd.read_csv(trials, dtype={"trial_id": str})[SCORES]
            pd.testing.assert_frame_equal(found, undisturbed, check_exact=True)
            _, runs = mlflow_runs(f"http://{MLFLOW}", name)
            assert runs.keys() == {*undisturbed["trial_id"], "summary"}
            assert {each.info.status for each in runs.values()} == {"FINISHED"}
            assert not store.damaged_files(repair=False)

        wait_for(lambda: len(in_training()) == 4, every=0.5)
        yield SimpleNamespace(run=run, store=store, check=check)


@contextmanager
def for_a_minute(cut):
    with cut:
        heals = time.monotonic() + CUT_SECONDS
        yield
        time.sleep(max(0, heals - time.monotonic()))


def test_a_worker_cut_from_the_store(lan, sweep, gate):
    with for_a_minute(lan.workers[0].cut_from(S3)):
        gate.open()
    sweep.check()
    assert "A worker" not in sweep.run.output()  # it has waited, and lost nothing


def test_the_head_cut_from_mlflow(lan, sweep, gate):
    with for_a_minute(lan.head.cut_from(MLFLOW)):
        time.sleep(CUT_SECONDS - 15)  # so that trials end on both sides of the healing
        gate.open()
    sweep.check()


def test_a_worker_cut_from_the_head(lan, sweep, gate):
    with for_a_minute(lan.workers[0].cut_from(lan.head.address)):
        gate.open()
    sweep.check()
