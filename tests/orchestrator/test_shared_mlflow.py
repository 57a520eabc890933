"""In a real MLflow, a store changes or removes only what it made and nothing else needs."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hfsweep.orchestrator.store.store import Store
from support import lab
from support.lab import NOTE, client_of, everything_in, experiment_of, in_store
from support.sweeps import ROOT
from support.vectors import tiny


@pytest.fixture
def shared(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('lab.db').absolute()}")


def codes_of(address):
    from mlflow import pyfunc

    return pyfunc.load_model(address).predict(np.ones((2, 6), np.float32)).tolist()


def test_two_stores_with_one_name(shared):
    lab.check_two_stores_with_one_name()


def test_a_users_experiment_of_that_name_and_the_original_of_a_copy_are_left_alone(shared):
    client = client_of(Store().check(create=True))
    mine = client.get_experiment(client.create_experiment("small", str(Path("mine").absolute())))
    lab.add_own_run(client, mine)
    before = everything_in(client, mine)
    tiny("seeds=1")
    original = everything_in(client, experiment_of("runs"))
    shutil.copytree("runs", "copy")
    in_store("copy", "rm", "small", "--yes")
    assert everything_in(client, experiment_of("runs")) == original
    in_store("runs", "rm", "small", "--yes")
    assert everything_in(client, mine) == before


@pytest.mark.parametrize("of_run", [False, True])
def test_registered_models_and_a_users_work_outlive_an_edit_a_move_and_rm(of_run, monkeypatch):
    trial_id = tiny("seeds=1").trials["trial_id"][0]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Store().mlflow_database}")
    client, experiment = client_of(), experiment_of("runs")
    mine = lab.add_own_run(client, experiment, trial_id=trial_id)
    address = lab.register_winner(client, experiment, "encoder", of_run)
    codes = codes_of(address)
    tiny("seeds=[7]")
    summary = client.search_runs([experiment.experiment_id])[0].info.run_id
    client.log_text(summary, "mine", "notes.txt")

    Path("runs").rename(moved := "moved")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Store(moved).mlflow_database}")
    said, client = in_store(moved, "rm", "small", "--yes").stdout, client_of(moved)
    for kept in ("registered as encoder, version 1", "1 runs that this store", "added notes.txt"):
        assert kept in said
    assert codes_of(address) == codes
    assert lab.is_whole(client, mine) and lab.is_whole(client, summary)
    assert len(client.search_runs([experiment.experiment_id])) == 3


def test_an_experiment_that_a_user_deleted_is_rebuilt_under_its_name():
    tiny("seeds=1")
    client_of().delete_experiment(experiment_of("runs").experiment_id)
    in_store("runs", "sync", "small")
    found = client_of().get_experiment_by_name("small")
    assert len(client_of().search_runs([found.experiment_id])) == 4


def unmark(*stores):
    """Leave the stores and MLflow as the releases without marks did."""
    with closing(sqlite3.connect("lab.db")) as database, database:
        for table in ("tags", "experiment_tags"):
            database.execute(
                f"DELETE FROM {table} WHERE key = 'hfsweep.store' OR key LIKE '%sweep_of%'"
            )
        database.execute("UPDATE runs SET start_time = 1 WHERE name LIKE 'Summary%'")
    for store in stores:
        shutil.rmtree(Path(store, "identity"))


def test_unmarked_runs_are_found_by_their_store_and_harmed_by_no_other(shared):
    tiny("seeds=1", store="maker"), tiny("seeds=1", store="other")
    client, experiment = client_of("maker"), experiment_of("maker")
    in_store("maker", "export", "small", "small.tar")
    unmark("maker", "other")
    before = everything_in(client, experiment)
    in_store("importer", "import", "small.tar")
    for store in ("other", "importer"):
        in_store(store, "sync", "small")
        in_store(store, "rm", "small", "--yes")
        assert everything_in(client, experiment) == before

    tiny("seeds=2", store="maker")
    summary, *runs = client.search_runs([experiment.experiment_id])
    assert summary.data.tags["trial_id"] == "summary" and "over 2 seeds" in summary.data.tags[NOTE]
    assert (len(runs), sum(run.info.run_id in before[3] for run in runs)) == (4, 3)
    in_store("maker", "rm", "small", "--yes")
    assert client.get_experiment_by_name("small") is None


def test_the_first_releases_runs_are_found_after_their_trials_got_new_ids(shared, monkeypatch):
    """Those runs do not say when their training finished."""
    shutil.copytree(ROOT / "tests/releases/format-1", ".", dirs_exist_ok=True)
    spec = Path("spec.yaml")
    spec.write_text(spec.read_text().replace("size: 4\n", "size: 4\n    split: false\n"))
    monkeypatch.setenv("HFSWEEP_DATA", str(Path("data").absolute()))
    in_store("runs", "sync", "spec.yaml")
    client, key = client_of(), experiment_of("runs", "kept").experiment_id
    _, *before = client.search_runs([key])
    former = {new: old for old, new in Store().renamed().items()}
    for run in before:
        client.set_tag(run.info.run_id, "trial_id", former[run.data.tags["trial_id"]])
    unmark("runs")
    in_store("runs", "sync", "spec.yaml")
    _, *after = client.search_runs([key])
    then, now = ({r.info.run_id: r.data.tags["trial_id"] for r in runs} for runs in (before, after))
    assert then and then == now and experiment_of("runs", "kept").experiment_id == key


STORES, NAMES = ("a", "b"), ("base", "other")


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.cluster) for n in (1, 2, 3))]
)
def test_nothing_is_changed_or_lost_that_a_command_did_not_announce(seed, shared):
    rng, own_runs, models, typed, exported = random.Random(seed), [], {}, {}, {}
    client = client_of(Store("a").check(create=True))
    Path("mine.tar").write_text("mine")

    def run(store, name):
        tiny("seeds=1", f"methods.vae.kl.beta={rng.choice([1, 2, 3])}", sweep=name, store=store)

    def rm(store, name):
        in_store(store, "rm", name, "--yes")

    def sync(store, name):
        in_store(store, "sync", name)

    def export(store, name):
        in_store(store, "export", name, "mine.tar", status=2)
        in_store(store, "export", name, file := f"{name} {len(exported)}.tar")
        exported[file] = Store(store).sweep(name).load().trials

    def receive(store, name):
        for file in sorted(Path().glob(f"{name} *.tar"))[:1]:
            present = Store(store).sweep(name).load()
            is_another = present and present.trials != exported[file.name]
            in_store(store, "import", file, status=2 if is_another else 0)

    def work_in_mlflow(store, name):
        if (experiment := experiment_of(store, name)) and Store(store).sweep(name).exists():
            sync(store, name)
            own_runs.append(lab.add_own_run(client, experiment, trial_id="summary"))
            address = lab.register_winner(client, experiment, f"m{len(models)}", rng.random() < 0.5)
            models[address] = codes_of(address)
            key, text = experiment.experiment_id, f"Remark {len(models)}."
            client.set_experiment_tag(
                key, NOTE, f"{client.get_experiment(key).tags.get(NOTE, '')}\n\n{text}"
            )
            typed[text] = key

    def state():
        """By store and sweep: its trials' files, its report, and its part of MLflow."""
        found = {}
        for store in STORES:
            for record in Store(store).sweeps():
                trials = {t: lab.contents(f"{store}/trials/{t}") for t in record.load().trials}
                experiment = experiment_of(store, record.name)
                found[store, record.name] = (
                    trials,
                    record.report(),
                    experiment and everything_in(client, experiment),
                )
        return found

    commands = [run, run, rm, sync, export, receive, work_in_mlflow]
    steps = [(run, store, "base") for store in STORES] + [
        (work_in_mlflow, "a", "base"),
        (export, "a", "base"),
    ]
    steps += [
        (act, rng.choice(STORES), rng.choices(NAMES, [3, 1])[0])
        for act in rng.sample(commands * 2, 14)
    ]
    after = state()
    for act, store, name in steps:
        if act in (rm, sync, export) and (store, name) not in after:
            act = run
        act(store, name)
        before, after = after, state()
        for sweep, then in before.items():
            if sweep != (store, name) or act is export:
                assert after[sweep] == then, (act, store, name, sweep)
            elif act is not rm:  # its finished trials are still those of some sweep
                assert then[0] in [now[0] for key, now in after.items() if key[0] == store]
        assert all(lab.is_whole(client, run_id) for run_id in own_runs)
        assert all(codes_of(address) == codes for address, codes in models.items())
        assert all(text in client.get_experiment(key).tags[NOTE] for text, key in typed.items())
        assert Path("mine.tar").read_text() == "mine"
