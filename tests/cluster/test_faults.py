"""Each fault is injected into a real run. After at most one rerun, nothing shows that it happened."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from support.processes import Started, alive, answers
from support.sweeps import HFSWEEP, hfsweep, mlflow_runs, report_csv, wait_for

pytestmark = pytest.mark.cluster
SPEC = """\
sweep: small
seeds: 2
data: [{dataset: toy-sprites, size: 32}]
model: {type: conv32, latents: 4}
train: {steps: 500, batch_size: 8, lr: 1e-3}
methods:
  beta-vae+hfs: {kl: {beta: [1, 4]}, hfs: {gamma: 3}}
metrics: {mig: {train_samples: 500}, reconstruction: {train_samples: 100}}
resources: {gpu: 0, cpus: 1, pack_size: 2, checkpoint_seconds: 0.5}
"""
SCORES = ["trial_id", "status", "mig", "reconstruction_error"]
NODES = """
import os, sys, ray.cluster_utils
cluster = ray.cluster_utils.Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False})
nodes = [cluster.add_node(**options) for options in eval(sys.argv[1])]
with open("address", "w") as file:
    file.write(cluster.address)
sys.stdin.readline()
cluster.remove_node(nodes[0], allow_graceful=False)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    (folder / "spec.yaml").write_text(SPEC)
    hfsweep("run", "spec.yaml", cwd=folder)
    return report_csv("trials.csv", store=folder / "runs")[SCORES]


@pytest.fixture
def unharmed(undisturbed):
    Path("spec.yaml").write_text(SPEC)

    def check(uri=None):
        pd.testing.assert_frame_equal(
            report_csv("trials.csv")[SCORES], undisturbed, check_exact=True
        )
        client, runs = mlflow_runs(uri or local_mlflow(), "small")
        assert runs.keys() == {*undisturbed["trial_id"], "summary"}
        assert {run.info.status for run in runs.values()} == {"FINISHED"}
        for trial_id in undisturbed["trial_id"]:
            assert len(client.get_metric_history(runs[trial_id].info.run_id, "loss/total")) == 100

    return check


@pytest.fixture
def nodes(tmp_path):
    """Starts several Ray nodes on this machine. A line on its input removes the first."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    secret, started = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t" * 64}, []

    def start(options):
        environment = secret | {"HOME": str(tmp_path)}
        started.append(
            Started(
                [sys.executable, "-c", NODES, repr(options)], "nodes.log", environment, stdin=-1
            )
        )
        address = wait_for(lambda: Path("address").exists() and Path("address").read_text())
        return started[0], secret | {"RAY_ADDRESS": address}

    yield start
    for cluster in started:
        cluster.__exit__()


def local_mlflow():
    return f"sqlite:///{Path('runs').absolute()}/mlflow.db"


def driver(log="driver.log", env=None):
    return Started([HFSWEEP, "run", "spec.yaml"], log, env)


def trainers(run):
    def found():
        return [
            p for p in alive(run.family()) if re.match(r"ray::\w+\.train", " ".join(p.cmdline()))
        ]

    return wait_for(found)


def checkpoints():
    return sorted(
        Path("runs/trials").glob("*/checkpoint-*"), key=lambda p: int(re.findall(r"\d+", p.name)[0])
    )


def test_a_worker_killed(unharmed):
    with driver() as run:
        wait_for(checkpoints)
        trainers(run)[0].kill()
        assert run.wait() == 0
        assert "A worker was lost" in run.output()
    unharmed()


def test_a_node_removed(unharmed, nodes):
    cluster, environment = nodes([{"num_cpus": 1}] * 2)
    with driver(env=environment) as run:
        wait_for(lambda: len({file.parent for file in checkpoints()}) == 4)
        cluster.stdin.write(b"\n")
        cluster.stdin.flush()
        assert run.wait() == 0
        assert "A worker was lost" in run.output()
    unharmed()


def test_the_driver_killed_and_a_checkpoint_truncated(unharmed):
    with driver() as run:
        wait_for(lambda: len(checkpoints()) >= 8)
        family = run.family()
        run.kill()
        wait_for(lambda: not alive(family))
    assert not list(Path("runs/trials").glob("*/done.json"))
    os.truncate(checkpoints()[-1], 1000)
    hfsweep("run", "spec.yaml")
    unharmed()


@pytest.mark.parametrize("how", ["ctrl-c", "stop"])
def test_stopping_checkpoints_and_leaves_no_process(how, unharmed):
    Path("spec.yaml").write_text(SPEC.replace("seconds: 0.5", "seconds: 1000"))
    with driver() as run:
        wait_for(lambda: list(Path("runs/trials").glob("*/trial.json")))
        family = run.family()
        workers = trainers(run)
        for worker in workers:  # held still, so that the trials cannot finish before the stop
            worker.suspend()
        with Started(
            [HFSWEEP, "stop"] if how == "stop" else ["kill", "-INT", "--", f"-{run.pid}"],
            "stop.log",
        ) as stop:
            wait_for(lambda: "Stopping at a checkpoint" in run.output())
            for worker in workers:
                worker.resume()
            assert (stop.wait(), run.wait()) == (0, 1)
        assert not alive(family)
        assert "Traceback" not in run.output()
    assert checkpoints()
    assert "RUNNING" not in {
        run.info.status for run in mlflow_runs(local_mlflow(), "small")[1].values()
    }
    assert "not running" in hfsweep("status", status=1).stdout
    hfsweep("run", "spec.yaml")
    unharmed()


def test_mlflow_down_for_a_while(unharmed):
    uri = "http://127.0.0.1:5077"
    command = [sys.executable, "-m", "mlflow", "server", "--port", "5077", "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///server.db"]
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with Started(command, "mlflow.log", lean) as server:
        wait_for(lambda: answers(f"{uri}/health"))
        with driver(env={"MLFLOW_TRACKING_URI": uri}) as run:
            wait_for(lambda: "runs/create" in server.output())
            server.end()
            assert run.wait() == 0
            assert "training goes on" in run.output()
    with Started(command, "mlflow.log", lean):
        wait_for(lambda: answers(f"{uri}/health"))
        hfsweep("sync", "spec.yaml", env={"MLFLOW_TRACKING_URI": uri})
        unharmed(uri)


def test_a_full_disk(unharmed):
    Path("runs").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", "runs"], check=True)
    try:
        with driver() as run:
            wait_for(checkpoints)
            while run.poll() is None:  # whatever is freed fills up again
                subprocess.run(
                    "cat /dev/zero >> runs/filler; sleep 0.1", shell=True, capture_output=True
                )
            assert run.returncode == 1
            assert "disk is full" in run.output()
            assert "Traceback" not in run.output()
        Path("runs/filler").unlink()
        hfsweep("run", "spec.yaml")
        unharmed()
    finally:
        subprocess.run(["umount", "--lazy", "runs"], check=True)


def test_two_drivers_at_once(unharmed):
    with driver("first.log") as first, driver("second.log") as second:
        assert (first.wait(), second.wait()) == (0, 0)
        waited, worked = sorted(
            [first.output(), second.output()], key=lambda text: "Waiting for" not in text
        )
        assert "4 to train" in worked
        assert "Waiting for" in waited
        assert "0 to train, 0 to score" in waited
    unharmed()


def test_packs_get_their_own_gpu_and_scorers_none(nodes):
    Path("spec.yaml").write_text(SPEC)
    Path("spies.py").write_text(f"""
import os
from pathlib import Path
from hfsweep.metrics import Metric, Result
from hfsweep.trainer import Term

def note(role):
    Path({str(Path.cwd())!r}, f"seen {{role}} {{os.getpid()}} [{{os.environ.get('CUDA_VISIBLE_DEVICES')}}]").touch()

class Training(Term):
    def loss(self, batch):
        note("pack")
        return batch.kl

class Scoring(Metric):
    def compute(self, data):
        note("scorer")
        return Result({{"one": 1}})
""")
    _, environment = nodes([{"num_cpus": 3, "num_gpus": 2}])
    changes = [
        "resources.gpu=1",
        "methods.beta-vae+hfs.spies:Training={}",
        "metrics={'spies:Scoring': {train_samples: 50, test_samples: 50}}",
    ]
    hfsweep("run", "spec.yaml", *(f"--set={change}" for change in changes), env=environment)
    seen = [file.name.split()[1::2] for file in Path().glob("seen *")]
    assert sorted(devices for role, devices in seen if role == "pack") == ["[0]", "[1]"]
    assert {devices for role, devices in seen if role == "scorer"} == {"[]"}
    assert (
        "at most 3 CPU"
        in hfsweep("run", "spec.yaml", "--set=resources.cpus=4", env=environment, status=2).stderr
    )


def test_a_store_that_workers_cannot_see_is_refused(nodes):
    Path("spec.yaml").write_text(SPEC)
    Path("runs").mkdir()
    _, environment = nodes([{"num_cpus": 1}])
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs runs && exec "$@"', "sh"]
    done = hfsweep("run", "spec.yaml", env=environment, prefix=private, status=2)
    assert "does not see the driver's store" in done.stderr


def test_a_local_run_connects_to_nothing_but_loopback():
    Path("spec.yaml").write_text(SPEC)
    # The product must set its own switches; this network has no way out in any case.
    bare = [
        part for name in os.environ if name.startswith(("RAY_", "MLFLOW_")) for part in ("-u", name)
    ]
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        "trace",
        "-e",
        "trace=connect,sendto,sendmmsg",
    ]
    hfsweep("run", "spec.yaml", "--set", "train.steps=5", prefix=["env", *bare, *trace])
    text = Path("trace").read_text(errors="replace")
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', text))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in text
