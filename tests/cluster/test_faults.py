"""Each fault is injected into a real run. After at most one rerun, nothing shows that it happened."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from hfsweep.orchestrator import run as run_here
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import connect
from support.processes import Started, alive, answers
from support.sweeps import HFSWEEP, ROOT, command, hfsweep, mlflow_runs, report_csv, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("gate")]
SPEC = """\
sweep: small
seeds: 2
tuning_seeds: 2
data: [{dataset: toy-mixture, rows: 1000}]
model: {latents: 4, width: 8}
train: {steps: 500, batch_size: 8, lr: 1e-3}
methods:
  beta-vae+hfs: {kl: {beta: [1, 4]}, hfs: {gamma: 3}, "held:Held": {}}
metrics: {mig: {train_samples: 500}, reconstruction: {train_samples: 100}}
resources: {gpu: 0, cpus: 1, pack_size: 2, checkpoint_seconds: 0.2}
report: {figures: false, score: mig}
"""
SCORES = ["trial_id", "role", "status", "mig", "reconstruction_error"]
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
    shutil.copy(ROOT / "tests/support/held.py", folder)
    run_here(folder / "spec.yaml", store=folder / "runs", in_process=True)
    trials = report_csv("trials.csv", store=folder / "runs")[SCORES]
    assert trials["role"].value_counts().to_dict() == {"tuning": 4, "shown": 2}
    return trials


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


@contextmanager
def nodes(folder, *options):
    """Several Ray nodes on this machine, and the way to them. A line of input removes the first."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    secret, address = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t" * 64}, folder / "address"
    start, environment = (
        [sys.executable, "-c", NODES, repr(options)],
        secret | {"HOME": str(folder)},
    )
    with Started(start, folder / "nodes.log", environment, stdin=-1, cwd=folder) as cluster:
        wait_for(lambda: address.exists() and address.read_text())
        cluster.joining = secret | {"RAY_ADDRESS": address.read_text()}
        yield cluster


@pytest.fixture(scope="module")
def shared_ray(tmp_path_factory):
    """For the tests that leave Ray itself whole."""
    with nodes(tmp_path_factory.mktemp("ray"), {"num_cpus": 3, "num_gpus": 2}) as cluster:
        yield cluster


def local_mlflow():
    return f"sqlite:///{Path('runs').absolute()}/mlflow.db"


def driver(log="driver.log", env=None):
    return Started([HFSWEEP, "run", "spec.yaml"], log, env)


def trainers(ray):
    def found():
        return [
            p for p in alive(ray.family()) if re.match(r"ray::\w+\.train", " ".join(p.cmdline()))
        ]

    return wait_for(found)


def checkpoints():
    return sorted(
        Path("runs/trials").glob("*/checkpoint-*"), key=lambda p: int(re.findall(r"\d+", p.name)[0])
    )


def test_a_worker_killed_while_mlflow_is_down(unharmed, shared_ray, gate, monkeypatch):
    uri = "http://127.0.0.1:5077"
    serve = [sys.executable, "-m", "mlflow", "server", "--port", "5077", "--workers", "1"]
    serve += ["--backend-store-uri", "sqlite:///server.db"]
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    connect("sqlite:///server.db", Store().check(create=True))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with Started(serve, "mlflow.log", lean) as server, driver(env=shared_ray.joining) as run:
        wait_for(checkpoints)
        wait_for(lambda: "runs/create" in server.output())
        server.end()
        trainers(shared_ray)[0].kill()
        gate.open()
        assert run.wait() == 0
        assert "A worker was lost" in run.output()
        assert "training goes on" in run.output()
    with Started(serve, "mlflow.log", lean):
        wait_for(lambda: answers(f"{uri}/health"))
        command("sync", "small")
        unharmed(uri)


@pytest.mark.brief
def test_a_node_removed(unharmed, tmp_path, gate):
    with nodes(tmp_path, *[{"num_cpus": 1}] * 2) as cluster, driver(env=cluster.joining) as run:
        wait_for(lambda: len({file.parent for file in checkpoints()}) == 4)
        cluster.stdin.write(b"\n")
        cluster.stdin.flush()
        wait_for(lambda: "A worker was lost" in run.output())
        gate.open()
        assert run.wait() == 0
    unharmed()


def test_the_driver_killed_while_a_second_waits_and_a_checkpoint_truncated(unharmed):
    with driver() as run:
        wait_for(lambda: Path("runs/sweeps/small/status.json").exists())
        with Started([HFSWEEP, "run", "spec.yaml", "--in-process"], "second.log") as second:
            wait_for(lambda: len(checkpoints()) >= 4)
            family = run.family()
            for process in family:
                process.suspend()
            wait_for(lambda: "Waiting for" in second.output())
            assert len(list(Path("runs/trials").glob("*/done.json"))) < 4
            os.truncate(checkpoints()[-1], 1000)
            run.kill()
            run.wait()
            for process in alive(family):
                process.resume()
            wait_for(lambda: not alive(family))
            assert second.wait() == 0
    unharmed()


def test_ctrl_c_checkpoints_and_leaves_no_process(unharmed, gate):
    Path("spec.yaml").write_text(SPEC.replace("seconds: 0.2", "seconds: 1000"))
    with driver() as run:
        wait_for(gate.is_reached)
        family = run.family()
        os.killpg(run.pid, signal.SIGINT)
        wait_for(lambda: "Stopping at a checkpoint" in run.output())
        assert run.wait() == 1
        assert not alive(family)
        assert "Traceback" not in run.output()
    assert checkpoints()
    statuses = {run.info.status for run in mlflow_runs(local_mlflow(), "small")[1].values()}
    assert "RUNNING" not in statuses
    assert "not running" in command("status", status=1).stdout
    command("run", "spec.yaml", "--in-process")
    unharmed()


FAULTY = """
import os, time
from hfsweep.metrics import Metric, Result
from hfsweep.trainer import Term, Weight

class Faulty(Term):
    weight: Weight = 1

    def loss(self, batch):
        if (self.weight == 13).any():
            os._exit(3)
        if (self.weight == 17).any():
            time.sleep(600)
        return self.weight * batch.kl

class Crashes(Metric):
    def compute(self, data):
        os.abort()
"""


def test_a_trial_or_metric_that_ends_its_process_or_hangs_fails_alone(shared_ray):
    Path("faulty.py").write_text(FAULTY)
    Path("spec.yaml").write_text(SPEC)
    changes = [
        "seeds=1",
        "tuning_seeds=1",
        "train.steps=2",
        "methods={mine: {'faulty:Faulty': {weight: [13, 1, 17]}}}",
        "metrics={'faulty:Crashes': {}, mig: {train_samples: 50}}",
        "resources={gpu: 0, cpus: 1, pack_size: 3, stall_seconds: 8}",
    ]
    settings = (f"--set={change}" for change in changes)
    hfsweep("run", "spec.yaml", *settings, env=shared_ray.joining, status=1)
    trials = report_csv("trials.csv").assign(reason=lambda each: each["reason"].str[:17])
    assert sorted(trials[["faulty.weight", "role", "status", "reason"]].values.tolist()) == [
        [1, "shown", "done", "crashes: it ended"],
        [1, "tuning", "done", "crashes: it ended"],
        [13, "tuning", "failed", "it ended its proc"],
        [17, "tuning", "failed", "it hung: no progr"],
    ]
    assert trials["mig"].count() == 2


def test_a_second_ctrl_c_ends_a_hung_run_and_starts_no_other_ray():
    Path("faulty.py").write_text(FAULTY)
    Path("spec.yaml").write_text(
        SPEC.replace("kl: {beta: [1, 4]}", "'faulty:Faulty': {weight: [1, 17]}")
    )
    with driver(env={"RAY_TMPDIR": str(Path.cwd())}) as run:
        wait_for(lambda: list(Path("runs/trials").glob("*/trial.json")))
        family = run.family()
        os.killpg(run.pid, signal.SIGINT)
        wait_for(lambda: "Stopping at a checkpoint" in run.output())
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait() == 1
        assert not alive(family)
        assert "Traceback" not in run.output()
    assert not list(Path().glob("ray/session*"))


def test_a_full_disk(unharmed, shared_ray):
    Path("runs").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", "runs"], check=True)
    try:
        with driver(env=shared_ray.joining) as run:
            wait_for(checkpoints)
            while run.poll() is None:  # whatever is freed fills up again
                subprocess.run(
                    "cat /dev/zero >> runs/filler; sleep 0.1", shell=True, capture_output=True
                )
            assert run.returncode == 1
            assert "disk is full" in run.output()
            assert "Traceback" not in run.output()
        Path("runs/filler").unlink()
        command("run", "spec.yaml", "--in-process")
        unharmed()
    finally:
        subprocess.run(["umount", "--lazy", "runs"], check=True)


SPIES = """
import os, time
from pathlib import Path
from hfsweep.datasets.toy_mixture import ToyMixture
from hfsweep.metrics import Metric, Result
from hfsweep.orchestrator.executors.ray import nodes
from hfsweep.orchestrator.work import training, worker
from hfsweep.trainer import Pack, Term

# The GPUs are Ray's numbers only, so packs are made to take the CPU for theirs.
nodes.require_gpu = worker.require_gpu = lambda: None
training.Pack = lambda trials, device, data, **rest: Pack(trials, "cpu", data, **rest)

def note(role):
    if "RAY_JOB_ID" in os.environ:
        Path(FOLDER, f"seen {role} {os.getpid()} [{os.environ.get('CUDA_VISIBLE_DEVICES')}]").touch()

class Data(ToyMixture):
    pass

class Training(Term):
    def loss(self, batch):
        note("pack")
        while "RAY_JOB_ID" in os.environ and len([*Path(FOLDER).glob("seen pack *")]) < 2:
            time.sleep(0.1)  # or one worker could train both packs before the other has started
        return batch.kl

class Scoring(Metric):
    def compute(self, data):
        note("scorer")
        return Result({"one": 1})
"""


def test_nodes_are_checked_and_then_packs_get_their_own_gpu_and_scorers_none(shared_ray):
    Path("spec.yaml").write_text(SPEC)
    Path("spies.py").write_text(SPIES.replace("FOLDER", repr(str(Path.cwd()))))
    Path("runs").mkdir()
    environment = shared_ray.joining
    private = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs runs && exec "$@"', "sh"]
    for cause, change, prefix in (
        ("does not see the driver's store", "seeds=1", private),
        ("at most 3 CPU", "resources.cpus=4", ()),
        ("to use a GPU, but torch", "resources.gpu=1", ()),
    ):
        done = hfsweep(
            "run", "spec.yaml", f"--set={change}", env=environment, prefix=prefix, status=2
        )
        assert cause in done.stderr
    changes = [
        "resources.gpu=1",
        "train.steps=2",
        "data.0.dataset=spies:Data",
        "methods.beta-vae+hfs.spies:Training={}",
        "metrics={'spies:Scoring': {train_samples: 50, test_samples: 50}}",
        "report.score=one",
    ]
    hfsweep("run", "spec.yaml", *(f"--set={change}" for change in changes), env=environment)
    seen = [file.name.split()[1::2] for file in Path().glob("seen *")]
    assert {devices for role, devices in seen if role == "pack"} == {"[0]", "[1]"}
    assert {devices for role, devices in seen if role == "scorer"} == {"[]"}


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
    one_trial = "--set=seeds=1", "--set=methods.beta-vae+hfs.kl.beta=1", "--set=train.steps=2"
    hfsweep("run", "spec.yaml", *one_trial, prefix=["env", *bare, *trace])
    text = Path("trace").read_text(errors="replace")
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', text))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in text
