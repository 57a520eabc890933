"""What MLflow says of a sweep is true, and what a user types there is kept."""

import math

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import tracking_uri
from hfsweep.orchestrator.tracking.writer import Writer
from support.lab import NOTE, client_of, experiment_of
from support.sweeps import command
from support.vectors import ORACLE, tiny


def runs(search=""):
    return client_of().search_runs([experiment_of("runs").experiment_id], search)


def summary():
    return runs("tags.trial_id = 'summary'")[0]


def files():
    return {file.path for file in client_of().list_artifacts(summary().info.run_id)}


def test_an_unfinished_sweep_is_not_finished_and_no_earlier_file_stays():
    tiny(**ORACLE, methods={"vae": {"kl": {"beta": {"uniform": [1, 2]}}}}, search={"budget": 2})
    assert (summary().info.status, summary().data.metrics["minutes_left"]) == ("FINISHED", 0)
    assert "search.csv" in files()
    client_of().log_text(summary().info.run_id, "mine", "mine.csv")

    trials = tiny(**ORACLE).trials
    assert files() == {*Store().sweep("small").report(), "summary.md", "mine.csv"}
    assert "search.csv" not in files()

    Store().trial(trials["trial_id"][0]).remove()
    command("sync", "small")
    assert summary().info.status == "KILLED" and math.isnan(summary().data.metrics["minutes_left"])
    assert summary().data.tags[NOTE].startswith("**Stopped**: 3/4 done")


def test_a_note_that_is_saved_during_a_run_is_kept_apart_from_the_progress():
    tiny("seeds=1")
    store, client, key = Store(), client_of(), experiment_of("runs").experiment_id
    client.set_experiment_tag(key, NOTE, "Ours.")
    writer = Writer(sweep := store.sweep("small").load(), store, tracking_uri(store))
    status = store.counted(sweep)
    writer.summary.write_progress(status, None, {})
    opened = summary().data.tags[NOTE]
    assert opened.startswith("**Running**") and not files()
    writer.summary.write_progress(status, None, {}, live=False)
    client.set_tag(summary().info.run_id, NOTE, f"{opened}\n\nLook at seed 3.")
    for seeds in (2, 3):
        tiny(f"seeds={seeds}")
        text = summary().data.tags[NOTE]
        assert text.startswith("**Finished**") and f"over {seeds} seeds" in text
        (note,) = runs("attributes.run_name LIKE 'Your note%'")
        assert note.data.tags[NOTE] == "Look at seed 3."
    assert "did not make" in command("rm", "small", "--yes").stdout
    assert client.get_run(note.info.run_id).info.lifecycle_stage == "active"
    assert client.get_experiment(key).tags[NOTE] == "Ours."


def test_the_table_of_an_earlier_release_leaves_the_experiments_description_to_its_user():
    tiny("seeds=1")
    client, key = client_of(), experiment_of("runs").experiment_id
    client.set_experiment_tag(key, "mlflow.hfsweep.note", "2/2 done\n\n| vae | 1 |\n")
    client.set_experiment_tag(key, NOTE, "Mine.\n\n2/2 done\n\n| vae | 1 |")
    tiny("seeds=2")
    assert client.get_experiment(key).tags[NOTE] == "Mine."


def test_a_failed_run_says_why_in_its_description_and_every_trial_has_a_role():
    trials = tiny(methods={"vae": {"kl": {"beta": [1, 1e300]}}}).trials
    (failed,) = runs("attributes.status = 'FAILED'")
    assert trials.query("status == 'failed'")["reason"].item() in failed.data.tags[NOTE]
    assert [len(runs(f"tags.role = '{role}'")) for role in ("shown", "tuning")] == [2, 2]
    tiny(methods={"vae": {"kl": {"beta": 1e300}}})
    assert summary().info.status == "FAILED"
