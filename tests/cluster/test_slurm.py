"""docker/slurm.sbatch under the real Slurm, with one node on loopback."""

import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.processes import Started
from support.sweeps import HFSWEEP, ROOT, report_csv, wait_for

pytestmark = pytest.mark.cluster
CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
CommunicationParameters=NoAddrCache
SchedulerParameters=sched_interval=2
MailProg=/bin/true
NodeName=only-slurm-knows NodeHostname={host} NodeAddr=127.0.0.2 CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""
SPEC = """\
sweep: small
seeds: 2
data: [{dataset: toy-mixture, rows: 1000}]
model: {latents: 4, width: 8}
train: {steps: 2000, batch_size: 8}
methods: {slow: {"slow:UntilRequeued": {}}}
metrics: {mig: {train_samples: 500}}
resources: {gpu: 0, cpus: 1, pack_size: 2}
report: {figures: false}
"""
SLOW = """
import os, time
from hfsweep.trainer import Term

class UntilRequeued(Term):
    def loss(self, batch):
        if "RAY_JOB_ID" in os.environ:  # in a worker
            with open(FOLDER + "/steps", "a") as file:
                print(int(batch.step), os.environ["HOME"], file=file)
            time.sleep(0 if "SLURM_RESTART_COUNT" in os.environ else 0.2)
        return batch.kl
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def test_through_a_time_limit_and_on_to_the_table(tmp_path, monkeypatch):
    folder = tmp_path / "slurm"
    folder.mkdir()
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=host))
    (folder / "key").write_bytes(os.urandom(128))
    Path("spec.yaml").write_text(SPEC)
    Path("slow.py").write_text(SLOW.replace("FOLDER", repr(str(tmp_path))))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")  # the script gives each address
    monkeypatch.setenv("PATH", f"{Path(HFSWEEP).parent}:{os.environ['PATH']}:/usr/sbin")
    files = {"socket": "munge.socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munge = ["munged", "-F", "--force", *(f"--{k}={folder / name}" for k, name in files.items())]
    with ExitStack() as stack:
        # The resolver gives Slurm no address to bind unless the machine has one besides 127.0.0.1.
        subprocess.run(["ip", "address", "replace", "127.0.0.2/8", "dev", "lo"], check=True)
        stack.enter_context(Started(munge, "munge.log"))
        wait_for((folder / "munge.socket").exists)
        stack.enter_context(Started(["slurmctld", "-D"], "controller.log"))
        stack.enter_context(Started(["slurmd", "-D", "-N", "only-slurm-knows"], "node.log"))
        wait_for(lambda: slurm("sinfo", "-h", "-o", "%t") == "idle")
        options = ["--parsable", "--time=2", "--signal=B:USR1@30", "-c2", "--output=job.log"]
        job = slurm("sbatch", *options, ROOT / "docker/slurm.sbatch", "spec.yaml")
        stack.callback(slurm, "scancel", job)

        def state():
            return slurm("scontrol", "show", "job", job)

        wait_for(lambda: "Restarts=1" in state() or "JobState=FAILED" in state(), 240)
        assert "Restarts=1" in state(), Path("job.log").read_text()
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=10")
        wait_for(lambda: not slurm("squeue", "-h"), 400)
        assert "JobState=COMPLETED" in state(), Path("job.log").read_text()
    assert list(report_csv("table.csv")["n"]) == [2]
    # No step was lost or repeated, and the trials had the user's own home.
    assert Path("steps").read_text().splitlines() == [f"{n} {Path.home()}" for n in range(2000)]
