"""Each archive is a folder in which that commit ran the specs, with its store and MLflow's database.

They were made in /tmp/release, and lack only the reports' pictures and pages. Never edit one.
"""

import errno
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from hfsweep.orchestrator import load_model, load_results, open_sweep, run
from hfsweep.orchestrator.spec.document import parse, to_yaml
from hfsweep.orchestrator.store.backends import LocalFiles
from hfsweep.orchestrator.tracking.server import import_mlflow
from support.sweeps import command, mlflow_runs, report_csv

SWEEPS = [("ccb4ee5", "images"), ("b0544e5", "images"), ("b0544e5", "table")]
TUNED = [("9d71698", name) for name in ("grid", "race", "search", "final")]


def with_upgrade_steps(text, commit):
    """What the changelog says to add, for a sweep to keep its trials and its table."""
    spec = parse(text, "spec").plain()
    for entry in spec.get("data", ()):
        if entry["dataset"] != "toy-mixture":
            entry["split"] = False
    if commit != "9d71698":
        spec["defaults"] = "paper"
    elif "extends" not in spec:
        spec["tuning_seeds"] = spec["seeds"]
    spec["report"] = {"statistic": "median-quartiles"} | spec.get("report", {})
    return to_yaml(spec)


def unpack(commit):
    with tarfile.open(Path(__file__).with_name(f"{commit}.tar.xz")) as archive:
        archive.extractall(filter="data")
    for file in (*Path("runs/sweeps").glob("*/manifest.json"), *Path("runs").glob("identity/*")):
        file.write_text(file.read_text().replace("/tmp/release", str(Path.cwd())))
    for file in Path().glob("*.yaml"):
        file.write_text(with_upgrade_steps(file.read_text(), commit))
    with closing(sqlite3.connect("runs/mlflow.db")) as database, database:
        for table, column in (
            ("runs", "artifact_uri"),
            ("experiments", "artifact_location"),
            ("logged_models", "artifact_location"),
        ):
            database.execute(
                f"UPDATE {table} SET {column} = replace({column}, '/tmp/release', ?)",
                [str(Path.cwd())],
            )
    return f"sqlite:///{Path('runs/mlflow.db').absolute()}"


def weights():
    return {file.read_bytes() for file in Path("runs/trials").glob("*/weights-*")}


def same_scores(now, then, score):
    columns = ["dataset", "method", "seed", score]
    now, then = (each[columns].sort_values(columns, ignore_index=True) for each in (now, then))
    pd.testing.assert_frame_equal(now, then, check_dtype=False)


def same_table(now, then):
    """In the numbers and the choices. Trials have had new ids since."""
    kept = "dataset correlation method score n median q25 q75 mean configuration at_edge"
    columns = [name for name in kept.split() if name in then]
    now, then = (each[columns].replace("", np.nan) for each in (now, then))
    pd.testing.assert_frame_equal(now, then, check_dtype=False)


def in_mlflow(uri):
    """The ids of all runs and models that are not deleted."""
    client = import_mlflow()(uri)
    experiments = [each.experiment_id for each in client.search_experiments()]
    runs = {each.info.run_id for each in client.search_runs(experiments)}
    return runs, {each.model_id for each in client.search_logged_models(experiments)}


@pytest.mark.parametrize(("commit", "name"), [*SWEEPS, *TUNED])
def test_a_sweep_reports_without_its_spec_data_or_plugins(commit, name, caplog):
    unpack(commit)
    then, table = report_csv("trials.csv", name), report_csv("table.csv", name)
    for file in Path().glob("*.*"):
        file.unlink()
    now = open_sweep(name)
    same_scores(now.trials, then, table["score"][0])
    same_table(now.table, table)
    assert ("sap" in now.trials) == (commit == "b0544e5")  # ccb4ee5 tested it on fitted rows
    command("report", name, "--set=report.figures=false", status=int(commit == "ccb4ee5"))
    assert caplog.text.count("Upgraded the store") == 1


@pytest.mark.parametrize(("commit", "name"), SWEEPS)
def test_only_misread_data_is_trained_again_and_every_model_loads_as_before(
    commit, name, monkeypatch
):
    uri = unpack(commit)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    then, before, runs = report_csv("trials.csv", name), weights(), mlflow_runs(uri, name)[1]
    trained = then[then["method"] != "pca"]
    models = {key: load_model(key).state_dict() for key in trained["trial_id"]}
    done = command("run", f"{name}.yaml", "--in-process", "--set=report.figures=false")
    misread = then["dataset"] == "deep.npz"  # its pixels were cut to 8 bits
    assert len(weights() - before) == misread.sum() and before <= weights()
    assert open_sweep(name).trials["sap"].notna().all()  # ccb4ee5's are computed again
    assert ("no longer part" in done.stderr) == misread.any()
    now = open_sweep(name).trials
    for key, state in models.items():
        torch.testing.assert_close(load_model(key).state_dict(), state, rtol=0, atol=0)
    kept = then[~misread]
    assert {open_sweep(name).trial(key).trial_id for key in kept["trial_id"]} <= {*now["trial_id"]}
    assert "seed" in command("show", kept["trial_id"].iloc[0]).stdout
    now_runs = {each.info.run_id for each in mlflow_runs(uri, name)[1].values()}
    assert {runs[key].info.run_id for key in kept["trial_id"]} <= now_runs


def test_tuned_sweeps_train_nothing_again_and_keep_their_runs_and_models():
    uri = unpack("9d71698")
    trials, before, (runs, models) = {*Path("runs/trials").iterdir()}, weights(), in_mlflow(uri)
    assert len(runs) > 30 and models
    for _, name in TUNED:
        table, ids = report_csv("table.csv", name), {*report_csv("trials.csv", name)["trial_id"]}
        done = command("run", f"{name}.yaml", "--in-process")
        assert " 0 to train, 0 to score" in done.stderr
        assert "defaults have changed" not in done.stderr
        same_table(report_csv("table.csv", name), table)
        assert {*report_csv("trials.csv", name)["trial_id"]} == ids
    assert ({*Path("runs/trials").iterdir()}, weights()) == (trials, before)
    assert in_mlflow(uri) == (runs, models)


def test_plan_names_the_step_that_keeps_a_grids_tuning_seeds():
    unpack("9d71698")
    assert "tuning_seeds: 2" in command("plan", "grid.yaml", "--set=tuning_seeds=null").stderr


def test_an_archive_of_format_2_is_imported_with_its_pilot(no_mlflow):
    unpack("9d71698")
    tables = {name: report_csv("table.csv", name) for name in ("grid", "final")}
    Path("runs").rename("theirs")
    command("import", "final.tar")
    before = weights()
    for name, table in tables.items():
        same_table(open_sweep(name).table, table)
    same_table(run("final.yaml", in_process=True).table, tables["final"])
    assert weights() == before


@pytest.mark.parametrize(("commit", "name"), SWEEPS)
def test_the_models_in_its_mlflow_runs_still_load(commit, name):
    uri = unpack(commit)
    import_mlflow()
    from mlflow import pyfunc
    from mlflow.artifacts import download_artifacts

    winners = {
        key: run for key, run in mlflow_runs(uri, name)[1].items() if "winner" in run.data.tags
    }
    results, loaded = open_sweep(name), 0
    for key, run_ in winners.items():
        if (trial := results.trial(key)).has_decoder:
            rows = np.random.default_rng(0).integers(
                256, size=(3, *trial.vae.shape), dtype=np.uint8
            )
            folder = download_artifacts(f"runs:/{run_.info.run_id}/model", tracking_uri=uri)
            assert np.array_equal(pyfunc.load_model(folder).predict(rows), trial.encode(rows))
            loaded += 1
    assert loaded >= 6


def test_a_stored_sweep_still_finds_its_data():
    unpack("b0544e5")
    results = open_sweep("images")
    for dataset, key in results.trials.set_index("dataset")["trial_id"].items():
        if dataset != "deep.npz":
            assert results.trial(key).sample(5)[0].shape == (5, 4, 4, 1)


def test_data_or_code_that_has_changed_adopts_nothing():
    unpack("b0544e5")
    Path("cells.csv").write_text(Path("cells.csv").read_text().replace("A,B", "B,A"))
    Path("own.py").write_text(Path("own.py").read_text().replace("abs()", "square()"))
    table, images = load_results("table.yaml"), load_results("images.yaml")
    assert {*table.query("dataset == 'cells.csv'")["status"]} == {"waiting"}
    assert {*images.query("method == 'sparse' or dataset == 'bars'")["status"]} == {"waiting"}


def test_an_earlier_archive_is_imported_whole(monkeypatch, no_mlflow):
    unpack("b0544e5")
    then = report_csv("trials.csv", "table")
    Path("runs").rename("theirs")
    command("import", "table.tar")
    same_scores(open_sweep("table").trials, then, "sap")
    before = weights()
    assert run("table.yaml", in_process=True).complete and weights() == before


def test_a_kill_at_any_write_loses_nothing(monkeypatch):
    unpack("b0544e5")
    then, before = report_csv("trials.csv", "table"), weights()

    def dying(operation):
        def perform(files, path, *arguments):
            if not path.startswith("removal") and next(left) <= 0:
                raise KeyboardInterrupt
            operation(files, path, *arguments)

        return perform

    for allowed in count(1):
        left = count(allowed, -1)
        with monkeypatch.context() as patched:
            for name in ("write", "move_folder", "remove"):
                patched.setattr(LocalFiles, name, dying(getattr(LocalFiles, name)))
            try:
                now = load_results("table.yaml")
                break
            except KeyboardInterrupt:
                assert weights() == before
    assert allowed > 5 and "waiting" not in {*now["status"]}
    same_scores(open_sweep("table").trials, then, "sap")


def test_a_store_that_cannot_be_written_is_read_as_it_would_be(monkeypatch):
    unpack("b0544e5")
    then = report_csv("trials.csv", "table")

    def refuse(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    for name in ("write", "move_folder", "remove"):
        monkeypatch.setattr(LocalFiles, name, refuse)
    same_scores(open_sweep("table").trials, then, "sap")
    assert "waiting" not in {*load_results("table.yaml")["status"]}
    assert "Read-only" in command("run", "table.yaml", "--in-process", status=2).stderr


def test_a_store_that_was_killed_in_its_migration_is_read_from_a_read_only_mount(monkeypatch):
    unpack("b0544e5")
    then, move, moves = report_csv("trials.csv", "table"), LocalFiles.move_folder, count()

    def dying(*arguments):
        if next(moves):
            raise KeyboardInterrupt
        move(*arguments)

    def refuse(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(LocalFiles, "move_folder", dying)
    with pytest.raises(KeyboardInterrupt):
        load_results("table.yaml")
    for name in ("write", "move_folder", "remove"):
        monkeypatch.setattr(LocalFiles, name, refuse)
    same_scores(open_sweep("table").trials, then, "sap")


@pytest.mark.parametrize("moment", ["manifest.json", "/score-"])
def test_a_report_outlasts_another_commands_migration(moment, monkeypatch):
    """The other one begins just as the report is about to read such a file."""
    unpack("b0544e5")
    then, read, others = report_csv("trials.csv", "table"), LocalFiles.read, []

    def reading(files, path):
        if moment in path and not others:
            others.append(None)
            others[0] = pool.submit(load_results, "table.yaml")
            wait(others, 2 if moment == "manifest.json" else 60)  # it must wait for an upgrade
        return read(files, path)

    monkeypatch.setattr(LocalFiles, "read", reading)
    with ThreadPoolExecutor(1) as pool:
        command("report", "table", "--set=report.figures=false", "--out=out")
    assert "waiting" not in {*others[0].result()["status"]}
    same_scores(pd.read_csv("out/trials.csv"), then, "sap")
