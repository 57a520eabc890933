"""Several stores and a user's own work on one MLflow, at MLFLOW_TRACKING_URI."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import connect, owner_of, tracking_uri
from support.sweeps import command
from support.vectors import tiny

NOTE = "mlflow.note.content"


def client_of(store="runs"):
    return connect(tracking_uri(Store(store)), Store(store))


def in_store(store, *arguments, **options):
    with patch.dict(os.environ, HFSWEEP_STORE=store):
        return command(*arguments, **options)


def experiment_of(store, sweep="small"):
    return owner_of(sweep, Store(store), tracking_uri(Store(store))).experiment()


def files_of(client, run_id):
    with TemporaryDirectory() as folder:
        if client.list_artifacts(run_id):
            client.download_artifacts(run_id, "", folder)
        return contents(folder)


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def everything_in(client, experiment):
    """All that MLflow has of an experiment."""
    key = experiment.experiment_id
    now, models = client.get_experiment(key), client.search_logged_models([key])
    runs = {
        run.info.run_id: (
            dict(run.info),
            run.data.to_dictionary(),
            files_of(client, run.info.run_id),
        )
        for run in client.search_runs([key], run_view_type=3)
    }
    return now.name, now.lifecycle_stage, now.tags, runs, sorted(m.model_id for m in models)


def add_own_run(client, experiment, **tags):
    run_id = client.create_run(experiment.experiment_id, tags=tags).info.run_id
    client.log_text(run_id, "mine", "notes.txt")
    return run_id


def is_whole(client, run_id):
    is_active = client.get_run(run_id).info.lifecycle_stage == "active"
    return is_active and files_of(client, run_id)["notes.txt"] == b"mine"


def register_winner(client, experiment, name, of_run=False):
    """Gives the address of the version: of the logged model, or of the copy that its run has."""
    key = experiment.experiment_id
    (model,) = (each for each in client.search_logged_models([key]) if "winner" in each.tags)
    source = f"runs:/{model.source_run_id}/model" if of_run else f"models:/{model.model_id}"
    client.create_registered_model(name)
    return f"models:/{name}/{client.create_model_version(name, source).version}"


def check_two_stores_with_one_name():
    tiny(store="first")
    client, first = client_of("first"), experiment_of("first")
    before = everything_in(client, first)
    for overrides in ([], ["seeds=[5]"]):  # the same trials, and then others
        trials = tiny(*overrides, store="second").trials
        second = experiment_of("second")
        shown = {run.data.tags["trial_id"] for run in client.search_runs([second.experiment_id])}
        assert shown == {*trials["trial_id"], "summary"}
        assert everything_in(client, first) == before
    assert (first.name, second.name) == ("small", f"small ({Store('second').identity.id[:8]})")
    in_store("second", "rm", "small", "--yes")
    assert client.get_experiment(second.experiment_id).lifecycle_stage == "deleted"
    assert everything_in(client, first) == before

    Path("first").rename("moved")
    tiny(store="first")  # a new store, where the old one was
    in_store("moved", "sync", "small")
    assert experiment_of("moved").experiment_id == first.experiment_id
    after = everything_in(client, first)[3]
    assert {key: run[2].keys() for key, run in after.items()} == {
        key: run[2].keys() for key, run in before[3].items()
    }
