"""Where MLflow is, and how to reach or serve it."""

import logging
import os
import re
import sqlite3
import sys
from contextlib import closing, suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import quote

from filelock import FileLock
from platformdirs import user_cache_path

from hfsweep.core.errors import InputError, choose
from hfsweep.orchestrator.settings import NO_TELEMETRY, default_environment
from hfsweep.orchestrator.store.backends import LocalFiles
from hfsweep.orchestrator.store.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

NOT_INSTALLED = (
    "MLflow is not installed. The store holds every result: `hfsweep sync` writes them to MLflow "
    "on a machine that has it."
)
ARTIFACT_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}
ENVIRONMENT = NO_TELEMETRY | {
    # The defaults block for minutes when the server is down; the tracker does its own retrying.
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
    return _uri_of(store.mlflow_database)


def public_uri(store: Store) -> str:
    """To show to users, who may reach a cluster's server under another name than its nodes do."""
    return without_secrets(os.environ.get("HFSWEEP_MLFLOW_URL") or tracking_uri(store))


def sweep_page(name: str, store: Store) -> str:
    """What to put after the server's address for it to open on this sweep; nothing if it cannot be reached."""
    with suppress(Exception):
        if found := connect(tracking_uri(store), store).get_experiment_by_name(name):
            return _page_of(found.experiment_id)
    return ""


def _page_of(experiment_id: str) -> str:
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning"


def _uri_of(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def without_secrets(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def has_mlflow() -> bool:
    return find_spec("mlflow") is not None


def import_mlflow() -> "type[MlflowClient]":
    default_environment(ENVIRONMENT)
    from mlflow import MlflowClient  # it reads its environment on import, and is slow

    for name in ("alembic", "mlflow.store.db.utils"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return MlflowClient


def connect(uri: str, store: Store) -> "MlflowClient":
    if not has_mlflow():
        raise InputError(NOT_INSTALLED)
    if uri.startswith("sqlite"):
        _make_database_whole(uri)
    if is_server(uri) or store.remote:
        return import_mlflow()(uri)
    # Two processes must not both make the schema.
    with FileLock(store.mlflow_database.with_suffix(".lock")):
        if uri == _uri_of(store.mlflow_database):
            _follow_move(store)
        return import_mlflow()(uri)


def _make_database_whole(uri: str) -> None:
    """MLflow's migrations are not atomic in SQLite: cut short, they leave a file it cannot open."""
    from sqlalchemy import make_url  # slow to import

    file = Path(make_url(uri).database or "")
    if file.exists():
        return
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            folder = LocalFiles(str(file.parent))
            folder.remove(f"{file.name}-journal")  # a deleted database's would be played into this
            folder.write(file.name, _empty_database())


def _empty_database() -> bytes:
    """The migrations take seconds, so their result is kept."""
    cache, name = LocalFiles(str(user_cache_path("hfsweep"))), f"mlflow-{version('mlflow')}.db"
    with suppress(OSError):
        return cache.read(name)
    with TemporaryDirectory() as scratch:
        import_mlflow()(_uri_of(Path(scratch, name)))
        content = Path(scratch, name).read_bytes()
    with suppress(OSError):
        cache.write(name, content)
    return content


def _follow_move(store: Store) -> None:
    """MLflow records where artifacts lie by absolute paths, and has no call to change them."""
    import_mlflow()
    from mlflow.tracking._tracking_service import utils  # it reads its environment on import

    # It also remembers them by run id, which a store shares with its copy.
    getattr(utils, "_artifact_repos_cache", {}).clear()
    here = store.mlflow_artifacts
    with closing(sqlite3.connect(store.mlflow_database, timeout=60)) as database, database:
        places = database.execute("SELECT DISTINCT artifact_location FROM experiments").fetchall()
        for (old,) in places:
            if old != here and old.rpartition("/")[2] == here.rpartition("/")[2]:
                for table, column in ARTIFACT_COLUMNS.items():
                    database.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": old, "new": here},
                    )


def serve(store: Store, port: int, sweep: str | None = None) -> NoReturn:
    """Become MLflow's server for the store's database, on loopback."""
    uri = tracking_uri(store)
    experiments = connect(uri, store).search_experiments(order_by=["creation_time DESC"])
    ours = {each.name: each for each in experiments if "mlflow.experimentKind" in each.tags}

    def last_run(name: str) -> str:
        manifest = store.sweep(name).manifest()
        return str(manifest.provenance["time"]) if manifest else ""

    for name in (
        [choose("sweep", sweep, ours)] if sweep else sorted(ours, key=last_run, reverse=True)
    ):
        print(f"{name}: http://127.0.0.1:{port}{_page_of(ours[name].experiment_id)}")
    print("Starting MLflow's UI; Ctrl-C ends it.", flush=True)
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", store.mlflow_artifacts]
    options += ["--uvicorn-opts", "--log-level warning"]
    environment = os.environ | {"MLFLOW_BACKEND_STORE_URI": uri}
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
