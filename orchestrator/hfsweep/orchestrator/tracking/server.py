"""Where MLflow is, and how to reach or serve it."""

import logging
import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import quote

from filelock import FileLock

from hfsweep.datasets import InputError
from hfsweep.orchestrator.settings import NO_TELEMETRY, default_environment
from hfsweep.orchestrator.store.files import LocalFiles
from hfsweep.orchestrator.store.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE = "mlflow.db"
ENVIRONMENT = NO_TELEMETRY | {
    # The defaults block for minutes when the server is down; the feeder does its own retrying.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves 2 GB of idle workers
}


def tracking_uri(store: Store) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if store.remote:
        raise InputError(f"the store {store.location} is remote, so set MLFLOW_TRACKING_URI")
    return _database_in(store.location)


def public_uri(store: Store) -> str:
    """To show to users, who may reach a cluster's server under another name than its nodes do."""
    return without_secrets(os.environ.get("HFSWEEP_MLFLOW_URL") or tracking_uri(store))


def _database_in(folder: str) -> str:
    return f"sqlite:///{quote(folder)}/{DATABASE}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def without_secrets(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def import_mlflow() -> "type[MlflowClient]":
    default_environment(ENVIRONMENT)
    from mlflow import MlflowClient

    logging.getLogger("alembic").setLevel(logging.WARNING)
    return MlflowClient


def connect(uri: str, store: Store) -> "MlflowClient":
    if uri.startswith("sqlite"):
        _make_database_whole(uri)
    if is_server(uri) or store.remote:
        return import_mlflow()(uri)
    # Two processes must not both make the schema.
    with FileLock(Path(store.location, "mlflow.lock")):
        return import_mlflow()(uri)


def _make_database_whole(uri: str) -> None:
    """MLflow's migrations are not atomic in SQLite: cut short, they leave a file it cannot open."""
    from sqlalchemy import make_url

    file = Path(make_url(uri).database or "")
    if file.exists():
        return
    with FileLock(file.with_suffix(".lock")), TemporaryDirectory() as scratch:
        if not file.exists():
            import_mlflow()(_database_in(scratch))
            folder = LocalFiles(str(file.parent))
            folder.remove(f"{file.name}-journal")  # a deleted database's would be played into this
            folder.write(file.name, Path(scratch, DATABASE).read_bytes())


def serve(store: Store, port: int) -> NoReturn:
    """Become MLflow's server for the store's database, on loopback."""
    uri = tracking_uri(store)
    experiments = connect(uri, store).search_experiments(order_by=["creation_time DESC"])
    for experiment in experiments:
        if "mlflow.experimentKind" in experiment.tags:
            page = f"experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
            print(f"{experiment.name}: http://127.0.0.1:{port}/#/{page}")
    print("Starting MLflow's UI; Ctrl-C ends it.", flush=True)
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", artifact_root(store)]
    options += ["--uvicorn-opts", "--log-level warning"]
    environment = os.environ | {"MLFLOW_BACKEND_STORE_URI": uri}
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)


def artifact_root(store: Store) -> str:
    root = f"{store.location}/mlflow-artifacts"
    return root if store.remote else Path(root).as_uri()
