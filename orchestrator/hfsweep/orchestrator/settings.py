"""Settings from the environment."""

import json
import os
from pathlib import Path

# Without these, Ray and MLflow call outside hosts.
NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
JOB = "HFSWEEP_JOB"  # set in a submitted job, to the submitter's settings as JSON


def default_environment(values: dict[str, str]) -> None:
    for name, value in values.items():
        os.environ.setdefault(name, value)


def store_location() -> str:
    location = os.environ.get("HFSWEEP_STORE") or "runs"
    return location if "://" in location else str(Path(location).expanduser().absolute())


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def jobs_address() -> str | None:
    """Where jobs go. A job itself acts on its own store, as a local command does."""
    return None if in_job() else os.environ.get("RAY_API_SERVER_ADDRESS") or cluster_address()


def in_job() -> bool:
    return JOB in os.environ


def adopt_submitters_settings() -> None:
    """They count only where the cluster has none: a job's own folder is soon deleted."""
    default_environment(json.loads(os.environ.get(JOB, "{}")))
