"""Where MLflow is, and how to reach or serve it."""

import logging
import os
import re
import sys
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import quote

from filelock import FileLock
from platformdirs import user_cache_path

from hfsweep.core.errors import InputError, choose
from hfsweep.core.terminal import show
from hfsweep.orchestrator.settings import NO_TELEMETRY, default_environment
from hfsweep.orchestrator.store.backends import LocalFiles
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking import tags
from hfsweep.orchestrator.tracking.ownership import Owner

if TYPE_CHECKING:
    from mlflow import MlflowClient

NOT_INSTALLED = (
    "MLflow is not installed. The store holds every result: `hfsweep sync` writes them to MLflow "
    "on a machine that has it."
)
IN_EXPERIMENT = "experiment_id = :experiment"
FROM_EXPERIMENT = (
    f"(COALESCE(run_id, '') = '' OR run_id IN (SELECT run_uuid FROM runs WHERE {IN_EXPERIMENT}))"
)
ARTIFACT_COLUMNS = (  # each with its table, and the rows that belong to an experiment
    ("model_versions", "source", FROM_EXPERIMENT),
    ("model_versions", "storage_location", FROM_EXPERIMENT),
    ("logged_models", "artifact_location", IN_EXPERIMENT),
    ("runs", "artifact_uri", IN_EXPERIMENT),
    ("experiments", "artifact_location", IN_EXPERIMENT),
)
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
        raise InputError(
            f"the store {store.location} is remote, so it cannot hold MLflow's database. Set "
            "MLFLOW_TRACKING_URI to an MLflow server."
        )
    return _uri_of(store.mlflow_database)


def public_uri(store: Store) -> str:
    """To show to users, who may reach a cluster's server under another name than its nodes do."""
    return without_secrets(os.environ.get("HFSWEEP_MLFLOW_URL") or tracking_uri(store))


def sweep_page(name: str, store: Store) -> str:
    """What to put after the server's address for it to open on this sweep; nothing if it cannot be reached."""
    with suppress(Exception):
        if found := owner_of(name, store, tracking_uri(store)).experiment():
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
    logging.getLogger("mlflow.store.db.utils").addFilter(_is_not_raised_too)
    return MlflowClient


def _is_not_raised_too(record: logging.LogRecord) -> bool:
    """MLflow logs a database error with its traceback and then raises it, which we report."""
    return not record.exc_info


def connect(uri: str, store: Store) -> "MlflowClient":
    if not has_mlflow():
        raise InputError(NOT_INSTALLED)
    if uri.startswith("sqlite"):
        _make_database_whole(uri)
    if is_server(uri) or store.remote:
        return import_mlflow()(uri)
    # Two processes must not both make the schema.
    with FileLock(store.mlflow_database.with_suffix(".lock")):
        client = import_mlflow()(uri)
        if uri.startswith(("sqlite", "postgresql")):
            _follow_move(store, uri)
        return client


def owner_of(name: str, store: Store, uri: str) -> Owner:
    return Owner(connect(uri, store), name, store, uri == _uri_of(store.mlflow_database))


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


def _follow_move(store: Store, uri: str) -> None:
    """MLflow records where artifacts lie by absolute paths, and has no call to change them."""
    from mlflow.tracking._tracking_service import utils  # it reads its environment on import
    from sqlalchemy import NullPool, create_engine, text  # slow to import

    # It also remembers them by run id, which a store shares with its copy.
    getattr(utils, "_artifact_repos_cache", {}).clear()
    here, identity = store.mlflow_artifacts, store.identity
    is_own = uri == _uri_of(store.mlflow_database)
    makers = [identity.id, *([None, *identity.copied_from] if is_own else ())]
    options = {"timeout": 60} if uri.startswith("sqlite") else {}
    experiments = text(
        "SELECT e.experiment_id, e.artifact_location, t.value FROM experiments e LEFT JOIN "
        "experiment_tags t ON t.experiment_id = e.experiment_id AND t.key = :key"
    )
    with create_engine(uri, poolclass=NullPool, connect_args=options).begin() as database:
        for key, old, maker in database.execute(experiments, {"key": tags.STORE}).all():
            if maker in makers and old != here and old.endswith(here[here.rindex("/") :]):
                places = {"old": old, "length": len(old), "new": here, "experiment": key}
                for table, column, rows in ARTIFACT_COLUMNS:
                    change = f"UPDATE {table} SET {column} = :new || substr({column}, :length + 1)"
                    where = f"WHERE substr({column}, 1, :length) = :old AND {rows}"
                    database.execute(text(f"{change} {where}"), places)


def serve(store: Store, port: int, sweep: str | None = None) -> NoReturn:
    """Become MLflow's server for the store's database, on loopback."""
    uri = tracking_uri(store)
    connect(uri, store)  # the server must find its database whole, and its files where they are now
    found = {each.name: owner_of(each.name, store, uri).experiment() for each in store.sweeps()}
    ours = {name: experiment for name, experiment in found.items() if experiment}

    def last_run(name: str) -> str:
        sweep = store.sweep(name).load()
        return str(sweep.plan.provenance["time"]) if sweep else ""

    for name in (
        [choose("sweep", sweep, ours)] if sweep else sorted(ours, key=last_run, reverse=True)
    ):
        show(f"{name}: http://127.0.0.1:{port}{_page_of(ours[name].experiment_id)}")
    show("Starting MLflow's UI. Press Ctrl-C to end it.")
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", store.mlflow_artifacts]
    options += ["--uvicorn-opts", "--log-level warning"]
    environment = os.environ | {"MLFLOW_BACKEND_STORE_URI": uri}
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
