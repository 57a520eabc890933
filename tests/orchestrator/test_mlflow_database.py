"""MLflow's SQLite file, whose making can be cut short at any point."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import connect, tracking_uri

KILLED_AFTER = """
import os, signal, sys
from sqlalchemy import Engine, event
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import connect, tracking_uri

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *rest):
    if sys.argv[1] in statement:
        connection.connection.commit()
        os.kill(os.getpid(), signal.SIGKILL)

store = Store(sys.argv[2])
connect(tracking_uri(store), store)
"""


@pytest.fixture
def store():
    return Store(Path("my runs é").absolute()).check(create=True)


def experiments(store):
    return {found.name for found in connect(tracking_uri(store), store).search_experiments()}


@pytest.mark.parametrize("users_own", [False, True])
def test_a_kill_in_the_middle_of_a_migration_does_no_harm(users_own, store, monkeypatch):
    if users_own:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/new folder/mine.db")
    statement = "ALTER TABLE experiments ADD COLUMN creation_time"
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AFTER, statement, store.location],
        env=os.environ | {"TMPDIR": str(Path.cwd()), "XDG_CACHE_HOME": str(Path.cwd())},
    )
    assert killed.returncode == -signal.SIGKILL
    connect(tracking_uri(store), store).create_experiment("kept")
    assert experiments(store) == {"Default", "kept"}


def test_the_journal_of_a_deleted_database_is_not_played_into_the_new_one(store):
    with closing(sqlite3.connect("old.db")) as old:
        old.executescript("PRAGMA synchronous = OFF; CREATE TABLE t (x); BEGIN; DROP TABLE t;")
        store.files.write("mlflow.db-journal", Path("old.db-journal").read_bytes())
    assert experiments(store) == {"Default"}
    with closing(sqlite3.connect(Path(store.location, "mlflow.db"))) as new:
        assert not new.execute("SELECT * FROM sqlite_master WHERE name = 't'").fetchall()
