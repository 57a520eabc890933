"""Settings from the environment."""

import json
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

# Without these, Ray and MLflow call outside hosts.
NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
CGROUPS = Path("/sys/fs/cgroup")
GIT = "HFSWEEP_GIT"  # in a submitted job: the state of the submitter's checkout, as JSON
JOB = "HFSWEEP_JOB"  # set in a submitted job, to the submitter's settings as JSON


def default_environment(values: dict[str, str]) -> None:
    for name, value in values.items():
        os.environ.setdefault(name, value)


def store_location() -> str:
    return os.environ.get("HFSWEEP_STORE") or "runs"


def usable_cpus() -> int:
    """Under SLURM, `taskset` or a container's limit, not all of the machine's are ours."""
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for each in (Path(group), *Path(group).parents):
                counts += _cpu_quota(CGROUPS / controllers / each.relative_to("/"))
    return min(counts)


def _cpu_quota(group: Path) -> list[int]:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
        with suppress(OSError, ValueError):  # "max" is no limit
            quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
            return [max(1, math.floor(quota / period))] if quota > 0 else []
    return []


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def jobs_address() -> str | None:
    """Where jobs go. A job itself acts on its own store, as a local command does."""
    return None if in_job() else os.environ.get("RAY_API_SERVER_ADDRESS") or cluster_address()


def pull_hint(name: str = "NAME") -> str:
    """For the end of a message that says what the local store lacks."""
    if not jobs_address():
        return ""
    return (
        "\nA cluster is set, and its results are not in your store until you run "
        f"`hfsweep pull {name}`."
    )


def in_job() -> bool:
    return JOB in os.environ


def adopt_submitters_settings() -> None:
    """They count only where the cluster has none: a job's own folder is soon deleted."""
    default_environment(json.loads(os.environ.get(JOB, "{}")))
