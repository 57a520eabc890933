"""Settings from the environment."""

import os
from pathlib import Path

# Without these, Ray and MLflow call outside hosts.
NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def default_environment(values: dict[str, str]) -> None:
    for name, value in values.items():
        os.environ.setdefault(name, value)


def store_location() -> str:
    location = os.environ.get("HFSWEEP_STORE") or "runs"
    return location if "://" in location else str(Path(location).expanduser().absolute())


def cluster_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address
