"""The real MLflow, as a view of the store."""

import shutil
from pathlib import Path

import numpy as np

from hfsweep.orchestrator.store.store import Store
from support.sweeps import (
    command,
    mlflow_runs,
    small,
    sweep_of,
    synced,
    trials_in,
    trials_of,
    without_ray,
)
from support.vectors import TINY, tiny


def runs_in(store="runs"):
    return mlflow_runs(f"sqlite:///{Store(store).mlflow_database}", "small")


def test_each_trial_is_a_run_and_another_specs_are_superseded_until_they_return():
    trials = tiny(methods={"vae": {"kl": {"beta": [1, 1e300]}}}).trials
    client, runs = runs_in()
    assert runs.keys() == {*trials["trial_id"], "summary"}
    for trial in trials.query("status == 'done'").itertuples():
        run = runs[trial.trial_id]
        assert (run.info.status, run.data.params["seed"]) == ("FINISHED", str(trial.seed))
        assert np.isclose(run.data.metrics["mcc"], trial.mcc)
        assert len(client.get_metric_history(run.info.run_id, "loss/kl")) == 6
    assert runs[trials["trial_id"][3]].info.status == "FAILED"
    assert "table.tex" in [file.path for file in client.list_artifacts(runs["summary"].info.run_id)]

    other = tiny(methods={"vae": {"kl": {"beta": 2}}}).trials
    assert runs_in()[1].keys() == {*other["trial_id"], "summary"}
    shown = trials.query("role == 'shown'")["trial_id"].iloc[0]
    old = client.get_run(runs[shown].info.run_id)
    assert "superseded" in old.data.tags
    tiny(methods={"vae": {"kl": {"beta": 1}}})
    back = runs_in()[1][shown]
    assert (back.info.run_id, "superseded" in back.data.tags) == (old.info.run_id, False)


def test_long_run_names_fit_postgresql_and_stay_apart():
    long = "x" * 99
    data = TINY["data"][0] | {
        "name": long,
        "correlation": [{"name": long, "pairs": [["s0", "s1"]]}],
    }
    trials = tiny(data=[data], methods={long: {"kl": {"beta": [1, 2]}}}).trials
    runs = runs_in()[1]
    runs.pop("summary")
    assert [run.info.status for run in runs.values()] == ["FINISHED"] * len(trials)
    assert len({run.info.run_name for run in runs.values()}) == len(trials)
    for run in runs.values():
        assert run.info.run_name.endswith(f"seed={run.data.params['seed']}")
        assert len(run.info.run_name) == 250


def test_a_trial_that_is_trained_again_gets_a_new_run():
    trial_id = tiny().trials["trial_id"][0]
    first = runs_in()[1][trial_id].info.run_id
    Path("runs/trials", trial_id, "weights-6.safetensors").write_bytes(b"")
    tiny()
    client, runs = runs_in()
    assert runs[trial_id].info.run_id != first
    assert len(client.get_metric_history(runs[trial_id].info.run_id, "mcc")) == 1


def test_a_copy_keeps_its_artifacts_and_leaves_the_original_alone(monkeypatch):
    tiny()
    shutil.copytree("runs", "my copy é")
    before = {file: file.read_bytes() for file in Path("runs").rglob("*") if file.is_file()}
    tiny("seeds=3", store="my copy é")
    assert {file: file.read_bytes() for file in Path("runs").rglob("*") if file.is_file()} == before
    shutil.rmtree("runs")
    client, runs = runs_in("my copy é")
    table = client.download_artifacts(runs["summary"].info.run_id, "trials.csv", ".")
    assert len(Path(table).read_text().splitlines()) == 1 + 5

    monkeypatch.setenv("HFSWEEP_STORE", "my copy é")
    command("rm", "small", "--yes")
    assert client.get_experiment_by_name("small") is None
    assert not list(Path("my copy é/mlflow-artifacts").iterdir())


def test_three_checkpoints_become_three_points_and_sync_rebuilds_them():
    sweep = small(
        "train.keep_steps=[2, 4]", "methods.again={kl: {beta: 1}}", "evaluate_on=[none, conf-v1]"
    )
    store, trial = without_ray(sweep), next(iter(trials_in(sweep).values()))
    targets = sweep_of(sweep, store).targets
    wanted = [request for request in targets[trial.id].requests if request.evaluation == "none"]
    stored = [(r.step, store.trial(trial.id).score(r)["scores"]["mig"]) for r in wanted]
    for _ in range(2):
        client, runs = synced(sweep, store)
        run = runs[trial.id]
        curve = client.get_metric_history(run.info.run_id, "mig")
        assert [(point.step, point.value) for point in curve] == stored
        assert "on conf-v1/mig" in run.data.metrics
        for method, count in (("beta-vae", 4), ("again", 2)):
            found = client.search_runs(
                [run.info.experiment_id], f"tags.method = '{method}' and metrics.mig >= 0"
            )
            assert len({each.data.tags["trial_id"] for each in found}) == len(found) == count
        client.delete_run(run.info.run_id)
    assert [step for step, _ in stored] == [2, 4, 6]


def test_a_long_wait_for_mlflow_shows_its_progress(monkeypatch):
    monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.QUIET_SECONDS", 0)
    sweep, said = small("seeds=1"), []
    synced(sweep, without_ray(sweep), say=said.append)
    assert said == [f"Bringing MLflow up to date: {count}/3 trials." for count in (1, 2, 3)]


def test_mlflow_shows_the_score_of_the_present_settings():
    for samples in (200, 400, 200):
        sweep = small("seeds=1", f"metrics.mig.train_samples={samples}")
        runs = synced(sweep, store := without_ray(sweep))[1]
        for trial in trials_of(sweep, store).itertuples():
            assert runs[trial.trial_id].data.metrics["mig"] == trial.mig


def test_the_summary_comes_first_leads_to_the_winner_and_keeps_what_a_user_typed():
    note = "mlflow.note.content"
    tiny()
    client, runs = runs_in()
    experiment = runs["summary"].info.experiment_id
    client.set_experiment_tag(experiment, note, "Mine.")
    client.set_tag(runs["summary"].info.run_id, note, "All mine.")
    best = (results := tiny("seeds=5")).best()
    first, second, *others = client.search_runs([experiment])
    runs, text = {run.data.tags["trial_id"]: run for run in others}, first.data.tags[note]
    assert (first.data.tags["trial_id"], second.data.tags[note]) == ("summary", "All mine.")
    assert client.get_experiment(experiment).tags[note] == "Mine."
    assert "over 5 seeds" in text and "over 2" not in text
    winner = runs[results.table["best_trial"][0]]
    assert f"/runs/{winner.info.run_id})" in text
    seconds = Store("runs").trial(best.trial_id).outcome()["seconds"]
    assert runs[best.trial_id].info.end_time - runs[best.trial_id].info.start_time == np.ceil(
        1000 * seconds
    )

    from mlflow import pyfunc

    (logged,) = client.search_logged_models([experiment])
    assert logged.source_run_id == winner.info.run_id
    assert [m.value for m in logged.metrics if m.key == "mcc"] == [winner.data.metrics["mcc"]]
    assert len(client.get_metric_history(winner.info.run_id, "mcc")) == 1
    model, rows = pyfunc.load_model(logged.artifact_location), best.sample(5)[0]
    assert model.metadata.signature.inputs.inputs[0].shape == (-1, 6)
    assert np.allclose(
        model.predict(rows), results.trial(winner.data.tags["trial_id"]).encode(rows)
    )


def test_a_winners_own_model_is_written_once_and_loads_with_its_trial_under_two_ids():
    best = tiny("seeds=1").best()
    client, runs = runs_in()
    (model,) = client.search_logged_models([runs["summary"].info.experiment_id])
    client.delete_logged_model(model.model_id)  # the first release logged none
    folder = Path("runs/mlflow-artifacts", model.source_run_id, "artifacts/model")
    trials = folder / "data/store/trials"
    shutil.copytree(trials / best.trial_id, trials / "0123456789abcdef")
    before = (folder / "MLmodel").read_text()
    command("sync", "small")
    assert (folder / "MLmodel").read_text() == before

    from mlflow import pyfunc

    rows = best.sample(5)[0]
    assert np.allclose(pyfunc.load_model(str(folder)).predict(rows), best.encode(rows))
