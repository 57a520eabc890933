"""What `pull` moves between two stores. tests/cluster/test_compose.py runs it through a real cluster."""

import io
import shutil
import tarfile
from itertools import count
from pathlib import Path

import pytest

from hfsweep.core.errors import InputError
from hfsweep.orchestrator import api, open_sweep
from hfsweep.orchestrator.cli.pull import _admit
from hfsweep.orchestrator.store import transfer
from hfsweep.orchestrator.store.backends import LocalFiles
from hfsweep.orchestrator.store.store import Store
from support.sweeps import command
from support.vectors import tiny, written

pytestmark = pytest.mark.usefixtures("no_mlflow")
PARCEL = Path("parcel")


def pack(all_weights=False):
    there = Store("cluster").check()
    sweep = there.sweep("small").load()
    winners = None if all_weights else api.winning_trials(sweep, there)
    return transfer.write_parcel(
        sweep, there, transfer.inventory("small", Store()), winners, PARCEL
    )


def unpack():
    here = Store()
    transfer.add_parcel(PARCEL, "small", here, lambda sweep: _admit(sweep, here, lambda _: False))


def pull(all_weights=False):
    """Gives the files of each parcel."""
    parcels = []
    for _ in range(20):
        left = pack(all_weights)
        unpack()
        with tarfile.open(PARCEL) as parcel:
            parcels.append({*parcel.getnames()} - {"format.json", "sweep.json"})
        if not left:
            return parcels
    pytest.fail("it never ends")


def contents(store="runs"):
    files = [*Path(store).glob("trials/*/*"), *Path(store).glob("sweeps/small/report/*")]
    return {file.relative_to(store): file.read_bytes() for file in files}


def test_the_best_weights_come_first_and_nothing_comes_twice(monkeypatch):
    theirs = tiny(store="cluster")
    monkeypatch.setattr(transfer, "PARCEL_BYTES", 1)
    assert len(pull()) == len(theirs.trials)
    ours = open_sweep("small")
    assert ours.table.equals(theirs.table)
    assert {file.parent.name for file in Path("runs").glob("trials/*/weights-*")} == {
        theirs.best().trial_id
    }
    rows = theirs.best().sample(3)[0]
    assert (ours.best().encode(rows) == theirs.best().encode(rows)).all()
    assert pull() == [set()]
    names = {Path(path).name for parcel in pull(all_weights=True) for path in parcel}
    assert names == {"weights-6.safetensors", "done.json"}
    assert contents() == contents("cluster")


def test_a_sweep_that_grows_keeps_its_name_and_a_changed_one_loses_nothing():
    tiny(store="cluster")
    pull()
    before = written()
    theirs = tiny(store="cluster", seeds=3, metrics={"mcc": {"train_samples": 100}, "r2": {}})
    pull()
    assert before.items() < written().items()
    assert [record.name for record in Store().sweeps()] == ["small"]
    assert open_sweep("small").table.equals(theirs.table)
    tiny("train.steps=3", store="cluster")
    pull()
    _, earlier = Store().sweeps()
    assert open_sweep(earlier.name).table.equals(theirs.table)


def test_a_pull_killed_at_any_write_is_completed_by_the_next(monkeypatch):
    theirs = tiny(store="cluster", seeds=1)
    failed = Store("cluster").trial(theirs.trials["trial_id"][0])
    failed.fail("it diverged")
    write = LocalFiles.write
    for allowed in count():
        shutil.rmtree("runs", ignore_errors=True)
        pack(all_weights=True)
        writes = count()

        def until_killed(files, path, content, writes=writes, allowed=allowed):
            if path.startswith("trials/") and next(writes) == allowed:
                raise KeyboardInterrupt
            write(files, path, content)

        with monkeypatch.context() as patch:
            patch.setattr(LocalFiles, "write", until_killed)
            try:
                unpack()
                break
            except KeyboardInterrupt:
                pass
        pull(all_weights=True)
        assert contents() == contents("cluster")
    assert allowed == len(written("cluster"))


def test_a_trial_that_was_also_trained_here_is_not_mixed_with_the_clusters():
    tiny(store="cluster", metrics={"mcc": {"train_samples": 100}, "r2": {}})
    tiny()
    before = written()
    assert not [path for path in pull(all_weights=True)[0] if path.startswith("trials/")]
    assert written() == before


@pytest.mark.parametrize("fault", ["cut", "path"])
def test_a_bad_parcel_writes_nothing(fault):
    tiny(store="cluster", seeds=1)
    pack()
    if fault == "cut":
        PARCEL.write_bytes(PARCEL.read_bytes()[:2000])
    else:
        with tarfile.open(PARCEL, "a") as parcel:
            parcel.addfile(tarfile.TarInfo("trials/../../outside"), io.BytesIO())
    with pytest.raises(InputError):
        unpack()
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("ls", 0),
        ("report lab", 2),
        ("report demo", 1),
        ("export lab x.tar", 2),
        ("show ab", 2),
        ("ui", 2),
    ],
)
def test_a_command_that_finds_nothing_names_pull_if_a_cluster_is_set(words, status, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    done = command(*words.split(), status=status)
    assert "`hfsweep pull " in done.stdout + done.stderr


def test_without_a_cluster():
    assert "no cluster to pull from" in command("pull", "lab", status=2).stderr
    assert "`hfsweep pull" not in command("ls").stdout
