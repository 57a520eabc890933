import json
import os
import shutil
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hfsweep.orchestrator.store.store import Store
from support import compose, miniatures
from support.processes import Started, answers
from support.sweeps import ROOT, SMALL, command, hfsweep, mlflow_runs, report_csv, wait_for

pytestmark = pytest.mark.cluster
MLFLOW, STORE = "http://127.0.0.1:5000", Path("/srv/hfsweep/store")


@pytest.fixture(scope="module")
def cluster():
    with compose.cluster() as started:
        yield started


def ray(*arguments, shell):
    done = subprocess.run(
        ["ray", *arguments], env=os.environ | shell, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_kept_secret(secrets, cluster, more=b""):
    shell, folder = cluster.shell, cluster.folder
    token = {"Authorization": f"Bearer {shell['RAY_AUTH_TOKEN']}"}
    jobs = urllib.request.urlopen(
        urllib.request.Request(f"{shell['RAY_ADDRESS']}/api/jobs/", headers=token)
    ).read()
    dump = ["pg_dump", "-h", "127.0.0.1", "-U", "mlflow", "mlflow"]
    database = subprocess.run(
        dump, env=os.environ | {"PGPASSWORD": shell["POSTGRES_PASSWORD"]}, stdout=-1, check=True
    ).stdout
    files = [
        *folder.glob("*.log"),
        *folder.glob("srv/**/*"),
        *folder.glob("*/session_2*/logs/**/*"),
    ]
    places = {"jobs": jobs, "mlflow": database, "more": more} | {
        f: f.read_bytes() for f in files if f.is_file()
    }
    assert b"hfsweep run" in jobs
    assert b"loss/total" in database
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


def test_the_quickstart_on_the_compose_cluster(cluster, gate):
    shell = cluster.shell
    with cluster.ray():
        wrong = hfsweep("submit", "quickstart", env=shell | {"RAY_AUTH_TOKEN": "wrong"}, status=2)
        assert "refused the token" in wrong.stderr

        # Its last method is held, so `status` and `stop` find some trials done and some in training.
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
        record = Store(STORE).sweep("quickstart")
        wait_for(gate.is_reached)
        wait_for(lambda: (seen := record.status()) and seen.done and seen.seconds_left)
        status = json.loads(hfsweep("status", "quickstart", "--json", env=shell, status=1).stdout)
        assert sum(status[state] for state in ("done", "scoring", "running", "waiting")) == 18
        for figure in ("done", "running", "steps_per_second", "seconds_left"):
            assert status[figure] > 0, status
        hfsweep("stop", env=shell)
        assert "Stopping at a checkpoint" in hfsweep("logs", env=shell).stdout
        assert list(STORE.glob("trials/*/checkpoint-*"))
        assert "RUNNING" not in {
            run.info.status for run in mlflow_runs(MLFLOW, "quickstart")[1].values()
        }
        assert 0 < len(list(STORE.glob("trials/*/done.json"))) < 18

        gate.open()
        printed = ray(*submit, "--wait", shell=shell)
        assert "18/18 done" in printed
        assert f"Browse the runs at {MLFLOW}" in printed
        hosts = {json.loads(file.read_text())["host"] for file in STORE.glob("trials/*/done.json")}
        assert hosts == {"worker-1", "worker-2"}
        assert list(report_csv("table.csv", "quickstart", STORE)["n"]) == [3] * 6
        assert [run.info.status for run in mlflow_runs(MLFLOW, "quickstart")[1].values()] == [
            "FINISHED"
        ] * 19
        assert "0 GPU" in hfsweep("submit", "table1-cell", env=shell, status=2).stdout
        assert_kept_secret([shell["RAY_AUTH_TOKEN"], shell["POSTGRES_PASSWORD"]], cluster)


def test_a_plugin_and_a_data_file_with_the_store_on_s3(cluster, monkeypatch):
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "s3cr3t-of-the-bucket"}
    s3 = keys | {"AWS_DEFAULT_REGION": "us-east-1", "AWS_ENDPOINT_URL": "http://127.0.0.1:8333"}
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    Path("weed").mkdir()
    weed = [
        "weed",
        "server",
        "-s3",
        "-dir=weed",
        "-ip=127.0.0.1",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=100",
        "-volume.port=8081",
    ]
    miniatures.shapes3d(Path("my rooms.h5"))
    Path("own_loss.py").write_text((ROOT / "examples/plugins/own_loss.py").read_text())
    spec = SMALL.replace("toy-sprites", "my rooms.h5").replace(
        "methods:", "methods:\n  mine: {'own_loss:Decorrelate': {}}"
    )
    Path("spec.yaml").write_text(spec)
    with Started(weed, "weed.log"):
        wait_for(lambda: answers("http://127.0.0.1:8333/status"))
        subprocess.run(
            ["weed", "shell", "-master=127.0.0.1:9333"],
            input=b"s3.bucket.create -name runs",
            check=True,
        )
        shell = cluster.shell
        with cluster.ray(HFSWEEP_CLUSTER_STORE="s3://runs/lab"):
            assert "6/6 done" in hfsweep("submit", "spec.yaml", "--wait", env=shell).stdout
            assert "0 to train" in hfsweep("submit", "spec.yaml", "--wait", env=shell).stdout
            monkeypatch.setenv("HFSWEEP_STORE", "s3://runs/lab")
            assert "mine" in command("report", "small").stdout
            assert "No damage" in command("verify").stdout
            assert len(mlflow_runs(MLFLOW, "small")[1]) == 7
            store = Store("s3://runs/lab")
            stored = b"".join(
                store.files.read(f"trials/{path}") for path in store.files.sizes("trials")
            )
            assert_kept_secret(
                [keys["AWS_SECRET_ACCESS_KEY"], shell["RAY_AUTH_TOKEN"]], cluster, stored
            )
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
