"""Sweeps as Ray jobs, which outlive the terminal."""

import json
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import join
from typing import TYPE_CHECKING, Any

from hfsweep.core.errors import InputError
from hfsweep.core.terminal import show
from hfsweep.datasets.prepared.cache import data_home
from hfsweep.orchestrator.provenance import git_state
from hfsweep.orchestrator.settings import GIT, JOB, NO_TELEMETRY, default_environment
from hfsweep.orchestrator.spec.document import to_yaml
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import without_secrets

if TYPE_CHECKING:
    from hfsweep.orchestrator.spec.loaded import LoadedSpec

SHIPPED_BYTES = 90 << 20  # Ray takes a working folder of up to 100 MiB
WEIGHTS = (".pt", ".pth", ".safetensors", ".ckpt")
STOP_SECONDS = 300  # to checkpoint, before Ray kills the driver
OFFER, OFFER_SECONDS = "hfsweep offers ", 300  # a job's line, and how long it then waits


@dataclass(frozen=True)
class Offer:
    size: int  # bytes; 0 if the job wrote no file
    left: int  # bytes that another job would offer
    chunks: Iterator[bytes]


def offer(write: Callable[[Path], int]) -> None:
    """In a job: the other end of `Jobs.fetch`. `write` makes the file, and gives `Offer.left`.

    The only files that Ray serves are those beside its logs, so this one lies there until the job
    is stopped. A download that has begun outlasts its removal.
    """
    logs = Path("/proc/self/fd/1").resolve().parent  # a job's output is its log
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.NamedTemporaryFile(dir=logs, prefix="hfsweep-offer-") as kept:
        left = write(file := Path(kept.name))
        show(OFFER + json.dumps({"name": file.name, "size": file.stat().st_size, "left": left}))
        time.sleep(OFFER_SECONDS)


@contextmanager
def cluster_jobs(address: str) -> Iterator["Jobs"]:
    default_environment(NO_TELEMETRY)
    from ray.exceptions import AuthenticationError  # Ray reads its environment on import

    try:
        yield Jobs(address)
    except AuthenticationError:
        raise InputError(
            f"the cluster at {address} refused the token. Set RAY_AUTH_TOKEN to that "
            "cluster's token."
        ) from None
    except (ConnectionError, RuntimeError) as error:
        raise InputError(
            f"the cluster at {address} did not answer as expected: {error}. Check RAY_ADDRESS, "
            "and that the cluster is up."
        ) from None


class Jobs:
    def __init__(self, address: str) -> None:
        from ray.job_submission import JobSubmissionClient  # Ray reads its environment on import

        for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(name).setLevel(logging.WARNING)
        self._client = JobSubmissionClient(address)
        self.dashboard: str = self._client.get_address()

    def submit(self, sweep: "LoadedSpec", flags: list[str]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            _stage(sweep, Path(folder))
            runtime = {
                "working_dir": folder,
                "env_vars": {GIT: json.dumps(git_state(sweep.folder) or {})},
            }
            command = ["run", "spec.yaml", *flags]
            return self._start(command, runtime, {"hfsweep.sweep": sweep.name})

    def ask(self, command: list[str]) -> tuple[str, int]:
        """Run a short command on the head, which sees the store. Gives its output and exit status."""
        job = self._start(command, {}, {})
        output = "".join(self.follow(job))
        status = self._client.get_job_info(job).driver_exit_code
        self._client.delete_job(job)
        return output, 1 if status is None else status

    @contextmanager
    def fetch(self, command: list[str], files: Mapping[str, str]) -> Iterator[Offer]:
        """Run a command that calls `offer` on the head, in a folder with these files."""
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            job = self._start(command, {"working_dir": folder}, {})
        try:
            log = ""
            for text in self.follow(job):
                log += text
                line, is_whole, _ = log.partition(OFFER)[2].partition("\n")
                if is_whole:
                    break
            else:
                why = log.rpartition("error: ")[2].strip() or self._client.get_job_info(job).message
                raise InputError(why)
            said = json.loads(line)
            chunks = self._download(job, said["name"], said["size"])
            yield Offer(said["size"], said["left"], chunks)
        finally:
            with suppress(OSError, RuntimeError):  # the job also ends by itself
                self.stop(job)
                self._client.delete_job(job)

    def _download(self, job: str, name: str, size: int) -> Iterator[bytes]:
        node = self._client.get_job_info(job).driver_node_id
        query = {"node_id": node, "filename": name, "lines": -1, "timeout": 86400}
        # Ray's public `get_log` cannot be given the dashboard's address.
        with (
            self._client._do_request(
                "GET", "/api/v0/logs/file", params=query, stream=True, timeout=OFFER_SECONDS
            ) as answer,
            suppress(OSError),
        ):  # a broken connection is one way to fall short
            for chunk in answer.iter_content(1 << 20) if answer.ok else ():
                size -= len(chunk)
                yield chunk
        if size:
            raise InputError("the download from the cluster broke off. Pull again to continue.")

    def find(self, target: str | None) -> Any:
        """The job with that id, or of that sweep (default: any): a running one, or else the newest."""
        ours: list[Any] = [
            job for job in self._client.list_jobs() if "hfsweep.sweep" in (job.metadata or {})
        ]
        found = [
            job
            for job in ours
            if target in (None, job.submission_id, job.metadata["hfsweep.sweep"])
        ]
        if not found:
            raise InputError(
                f"the cluster has no job{f' of {target!r}' if target else ' of hfsweep'}"
            )
        running = {job.metadata["hfsweep.sweep"] for job in found if not job.status.is_terminal()}
        if len(running) > 1:
            raise InputError(
                f"several sweeps are running. Name one of {', '.join(sorted(running))}."
            )
        return max(found, key=lambda job: (not job.status.is_terminal(), job.start_time or 0))

    def log(self, job: str) -> str:
        lines = self._client.get_job_logs(job).splitlines(keepends=True)
        return "".join(
            line
            for line in lines
            if "INFO job_manager.py" not in line
            and not line.startswith("Running entrypoint for job")
        )

    def follow(self, job: str) -> Iterator[str]:
        """What is new in the log, about once a second until the job ends."""
        seen, ended = 0, False
        while not ended:
            time.sleep(1)
            ended, text = self._client.get_job_status(job).is_terminal(), self.log(job)
            yield text[seen:]
            seen = len(text)

    def exit_status(self, job: str) -> int:
        """0 while it runs."""
        info = self._client.get_job_info(job)
        if info.status in ("PENDING", "RUNNING", "SUCCEEDED"):
            return 0
        return 2 if info.driver_exit_code == 2 else 1

    def stop(self, job: str) -> None:
        self._client.stop_job(job)
        while not self._client.get_job_status(job).is_terminal():
            time.sleep(1)

    def _start(self, command: list[str], runtime: dict[str, Any], metadata: dict[str, str]) -> str:
        # Anyone with the token can read these, so an address with a password stays here.
        fallback = {
            "HFSWEEP_STORE": Store().location,
            "MLFLOW_TRACKING_URI": os.environ.get("MLFLOW_TRACKING_URI"),
        }
        variables = {
            JOB: json.dumps({k: v for k, v in fallback.items() if v and v == without_secrets(v)}),
            "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS),
            "PYTHONUNBUFFERED": "1",
        }
        return self._client.submit_job(
            entrypoint=f"exec hfsweep {join(command)}",
            submission_id=f"hfsweep-{uuid.uuid4().hex[:10]}",
            runtime_env=runtime | {"env_vars": runtime.get("env_vars", {}) | variables},
            metadata=metadata,
        )


def _stage(sweep: "LoadedSpec", folder: Path) -> None:
    """The resolved spec, its plug-ins, and the data files that fit. The others must be on the cluster."""
    sweep.snapshot.write_to(folder)
    for source in sweep.function_sources:  # the head calls their functions again
        for file in (each for each in source.path.parent.iterdir() if each.suffix in WEIGHTS):
            if not source.installed and file.stat().st_size < SHIPPED_BYTES:
                shutil.copyfile(file, folder / file.relative_to(source.root))
    room, shipped = SHIPPED_BYTES, dict[Path, str]()

    def ship(path: Path) -> str:
        nonlocal room
        size = sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))
        if path not in shipped and size <= room:
            room, shipped[path] = room - size, f"shipped-data/{len(shipped)}/{path.name}"
            (folder / shipped[path]).parent.mkdir(parents=True)
            (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / shipped[path])
        in_home = path.is_relative_to(data_home())  # the cluster looks in its own HFSWEEP_DATA
        return shipped.get(path, str(path.relative_to(data_home()) if in_home else path))

    def with_files_shipped(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {
                name: with_files_shipped(inner, key if key == "codes" else name.lower())
                for name, inner in value.items()
            }
        if isinstance(value, list):
            return [with_files_shipped(inner, key) for inner in value]
        is_file = (
            key in ("dataset", "labels", "codes", "features") and Path(str(value)).is_absolute()
        )
        return ship(Path(value)) if is_file else value

    (folder / "spec.yaml").write_text(to_yaml(with_files_shipped(sweep.document)), "utf-8")
