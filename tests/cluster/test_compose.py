"""The Compose file in containers, used from a shell on the host."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from hfsweep.orchestrator import open_sweep
from hfsweep.orchestrator.store.store import Store
from support import compose, hosts, miniatures
from support.sweeps import ROOT, SMALL, command, hfsweep, mlflow_runs, report_csv, wait_for

pytestmark = pytest.mark.cluster
MLFLOW = "http://127.0.0.1:5000"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with compose.cluster(tmp_path_factory.mktemp("compose")) as made:
        yield made


def ray(*arguments, shell):
    done = subprocess.run(
        ["ray", *arguments], env=os.environ | shell, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_kept_secret(secrets, cluster, more=b""):
    shell = cluster.shell
    token = {"Authorization": f"Bearer {shell['RAY_AUTH_TOKEN']}"}
    jobs = urllib.request.Request(f"{shell['RAY_ADDRESS']}/api/jobs/", headers=token)
    dump = f"PGPASSWORD={shell['POSTGRES_PASSWORD']} pg_dump -h 127.0.0.1 -U mlflow mlflow"
    logs = "find /tmp/ray/session_latest/logs/ -type f -exec cat {} +"
    places = {
        "jobs": urllib.request.urlopen(jobs).read(),
        "mlflow": cluster.podman("exec", "hfsweep-postgres-1", "sh", "-c", dump),
        "more": more,
    }
    for name in cluster.containers():
        places[name] = cluster.podman("logs", name)
        if "head" in name or "worker" in name:
            places[name] += cluster.podman("exec", name, "sh", "-c", logs, check=False)
    for folder in (cluster.volume("store"), cluster.volume("artifacts"), Path("runs")):
        places |= {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    assert b"hfsweep run" in places["jobs"]
    assert b"loss/total" in places["mlflow"]
    assert b" done" in places["hfsweep-head-1"]
    assert not [
        place
        for place, content in places.items()
        for secret in secrets
        if secret.encode() in content
    ]


def test_the_files_are_valid(tmp_path):
    subprocess.run(["hadolint", ROOT / "docker/Dockerfile"], check=True)
    services = compose.services(compose.settings_from_make(tmp_path), "compose.gpu.yaml")
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", [])
    } == {"127.0.0.1"}
    assert (
        services["worker"]["deploy"]["resources"]["reservations"]["devices"][0]["driver"]
        == "nvidia"
    )
    assert (tmp_path / "docker/.env").stat().st_mode & 0o077 == 0


def trials_with(pattern, store="runs"):
    return {file.parent.name for file in Path(store).glob(f"trials/*/{pattern}")}


def test_the_quickstart_goes_out_and_comes_home(cluster):
    shell = cluster.shell
    with cluster.up():
        theirs, gate = cluster.volume("store"), cluster.volume("data") / "gate"
        wrong = hfsweep("pull", "quickstart", env=shell | {"RAY_AUTH_TOKEN": "wrong"}, status=2)
        assert "refused the token" in wrong.stderr

        # Its last method is held, so that some trials are done while others are in training.
        held = (ROOT / "tests/support/held.py").read_text()
        Path("held.py").write_text(held.replace('os.environ["GATE"]', '"/srv/hfsweep/data/gate"'))
        gate.touch()
        changes = [
            "methods.beta-vae+hfs.held:Held={seconds: 1}",
            "model={type: dense, layers: 1, width: 8}",
            "train={steps: 300, batch_size: 4}",
            "metrics={dci: {train_samples: 100, test_samples: 50}}",
            "resources.pack_size=3",
        ]
        spec = shutil.copy(ROOT / "sweeps/quickstart.yaml", ".")
        submit = ["submit", spec, *(part for change in changes for part in ("--set", change))]
        printed = ray(*submit, shell=shell)
        assert "Dashboard: http://127.0.0.1:8265" in printed
        assert f"MLflow: {MLFLOW}" in printed
        record = Store(theirs).sweep("quickstart")
        wait_for(gate.with_name("held").exists)
        wait_for(lambda: (seen := record.status()) and seen.done and seen.seconds_left)
        status = json.loads(hfsweep("status", "quickstart", "--json", env=shell, status=1).stdout)
        assert sum(status[state] for state in ("done", "scoring", "running", "waiting")) == 18
        for figure in ("done", "running", "steps_per_second", "seconds_left"):
            assert status[figure] > 0, status
        assert "Pull again later" in hfsweep("pull", env=shell).stdout
        assert 0 < len(trials_with("score-*")) < 18
        early = {file: file.stat().st_mtime_ns for file in Path("runs").glob("trials/*/*")}

        hfsweep("stop", env=shell)
        assert "Stopping at a checkpoint" in hfsweep("logs", env=shell).stdout
        assert trials_with("checkpoint-*", theirs)
        _, runs = mlflow_runs(MLFLOW, "quickstart")
        assert "RUNNING" not in {run.info.status for run in runs.values()}

        gate.unlink()
        printed = ray(*submit, "--wait", shell=shell)
        assert "18/18 done" in printed
        assert f"Browse the runs at {MLFLOW}" in printed
        assert "/srv/" not in printed
        assert "--trust-plugins" not in printed  # they are the submitter's own
        assert Path(printed.rpartition("Report: ")[2].strip(), "report.html").exists()
        assert early == {file: file.stat().st_mtime_ns for file in early}
        table = report_csv("table.csv", "quickstart", theirs)
        assert list(table["n"]) == [3] * 6
        assert {*table["best_trial"]} <= trials_with("weights-*") < trials_with("done.json")
        workers = {json.loads(f.read_text())["host"] for f in theirs.glob("trials/*/done.json")}
        assert len(workers) == 2
        _, runs = mlflow_runs(MLFLOW, "quickstart")
        assert [run.info.status for run in runs.values()] == ["FINISHED"] * 19

        hfsweep("pull", "quickstart", "--all-weights", env=shell)
        assert len(trials_with("weights-*")) == 18
        refused = hfsweep("pull", "quickstrat", env=shell, status=2).stderr
        assert "on the cluster: unknown sweep 'quickstrat'; did you mean 'quickstart'?" in refused
        left = cluster.podman("exec", "hfsweep-head-1", "ls", "/tmp/ray/session_latest/logs/")
        assert b"hfsweep-offer" not in left
        assert "0 GPU" in hfsweep("submit", "table1-cell", env=shell, status=2).stdout
        assert_kept_secret([shell["RAY_AUTH_TOKEN"], shell["POSTGRES_PASSWORD"]], cluster)

    assert not cluster.containers("--all")
    assert "that the cluster is up" in hfsweep("pull", env=shell, status=2).stderr
    hfsweep("report", "quickstart", env=shell)
    assert report_csv("table.csv", "quickstart").equals(table)
    assert [record.name for record in Store().sweeps()] == ["quickstart"]
    best = open_sweep("quickstart").best()
    assert np.isfinite(codes := best.encode(best.sample(5)[0])).all()
    assert len(codes) == 5


def test_a_plugin_and_a_data_file_with_the_store_on_s3(cluster, monkeypatch, tmp_path):
    miniatures.shapes3d(Path("my rooms.h5"))
    shutil.copy(ROOT / "examples/plugins/own_loss.py", ".")
    spec = SMALL.replace("toy-sprites", "my rooms.h5").replace(
        "methods:", "methods:\n  mine: {'own_loss:Decorrelate': {}}"
    )
    Path("spec.yaml").write_text(spec)
    hosts.shell("ip address replace 10.78.0.1/32 dev lo")  # which the containers can reach
    shell = cluster.shell
    with hosts.bucket(tmp_path, "10.78.0.1") as s3:
        for name, value in (s3 | {"HFSWEEP_CLUSTER_STORE": "s3://runs/lab"}).items():
            monkeypatch.setenv(name, value)
        store = Store("s3://runs/lab")
        with cluster.up():
            assert "6/6 done" in hfsweep("submit", "spec.yaml", "--wait", env=shell).stdout
            shared = shell | {"HFSWEEP_STORE": store.location}
            again = hfsweep("submit", "spec.yaml", "--wait", env=shared).stdout
            assert "0 to train" in again
            assert "The cluster writes to your own store" in again
            assert len(mlflow_runs(MLFLOW, "small")[1]) == 7
            stored = b"".join(
                store.files.read(f"trials/{path}") for path in store.files.sizes("trials")
            )
            secrets = [s3["AWS_SECRET_ACCESS_KEY"], shell["RAY_AUTH_TOKEN"]]
            assert_kept_secret(secrets, cluster, stored)
        for location in ("runs", store.location):
            monkeypatch.setenv("HFSWEEP_STORE", location)
            assert "mine" in command("report", "small").stdout
            assert "No damage" in command("verify").stdout
        assert_reads_survive_replacing(store)
        command("rm", "small", "--yes")
        assert not store.files.sizes("trials")


def assert_reads_survive_replacing(store):
    contents = [bytes([size]) * size * 1000 for size in range(1, 200)]
    store.files.write("replaced", contents[0])
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(
            lambda: [(store.files.write("replaced", c), time.sleep(0.01)) for c in contents]
        )
        while not writing.done():
            assert store.files.read("replaced") in contents
