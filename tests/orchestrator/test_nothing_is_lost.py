"""Commands change or remove only what this store made and nothing else needs. This is about files."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from hfsweep.orchestrator import open_sweep
from hfsweep.orchestrator.store.lease import holders
from hfsweep.orchestrator.store.outputs import Outputs
from hfsweep.orchestrator.store.partials import machine, partial_of
from hfsweep.orchestrator.store.store import Store
from support.sweeps import command
from support.vectors import FACTORS, ROWS, tiny, written

pytestmark = pytest.mark.usefixtures("no_mlflow")


@pytest.fixture(autouse=True)
def without_mlflows_removal(monkeypatch):
    monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.forget_sweep", lambda *_: [])


def names(store="runs"):
    return [record.name for record in Store(store).sweeps()]


def identity(store):
    return Store(store).check(create=True).identity.id


def test_a_store_keeps_its_identity_when_moved_or_linked_and_a_copy_gets_its_own():
    with ThreadPoolExecutor(2) as pool:
        (first,) = {*pool.map(identity, ["runs"] * 2)}
    Path("runs").rename("moved")
    other = identity("runs")
    Path("link").symlink_to("moved")
    assert identity("moved") == identity("link") == first != other
    shutil.copytree("moved", "copy")
    assert identity("copy") == identity("copy") != first == identity("moved")


@pytest.mark.parametrize(
    ("arguments", "file"),
    [
        (["export", "small", "cells.csv"], "cells.csv"),
        (["report", "small", "--out", "."], "table.csv"),
        (["score", "codes.npz", "--metrics", "mig", "--plot", "a.png"], "a.png"),
        (["data", "show", "{dataset: toy-mixture, rows: 100, factors: 2}"], "dataset.png"),
    ],
)
def test_a_command_replaces_its_own_file_but_not_a_users(arguments, file):
    tiny("seeds=1")
    np.savez("codes.npz", codes=ROWS, factors=FACTORS)
    Path(file).write_text("mine")
    before = {*Path().glob("*.*")}
    assert file in command(*arguments, status=2).stderr
    assert (Path(file).read_text(), {*Path().glob("*.*")}) == ("mine", before)
    command(*arguments, "--force")
    tiny("seeds=2")
    command(*arguments)
    Path(file).write_bytes(Path(file).read_bytes() + b"an edit")
    command(*arguments, status=2)


def test_an_archive_is_what_its_name_says_and_replaces_no_other_sweeps(monkeypatch):
    trials = tiny().trials
    tiny(sweep="other"), tiny(store="theirs")
    for bad in (".", "a.zip"):
        command("export", "small", bad, status=2)
    command("export", "small", "a.tar.gz")
    tarfile.open("a.tar.gz", "r:gz").close()
    command("export", "other", "a.tar.gz", status=2)
    monkeypatch.setenv("HFSWEEP_STORE", "theirs")
    command("export", "small", "a.tar.gz", status=2)

    monkeypatch.setenv("HFSWEEP_STORE", "new")
    for bad in ("", " ", "a\nb", "x" * 101):
        assert "--name" in command("import", "a.tar.gz", "--name", bad, status=2).stderr
    command("import", "a.tar.gz")
    assert open_sweep("small").trials.equals(trials)
    assert "small (finished): 4/4 done" in command("status").stdout


def test_two_writers_of_one_file_do_not_meet():
    outputs, file = Outputs("test"), Path("a.tar")
    with outputs.writing(file) as slow:
        slow.write_text("slow")
        with outputs.writing(file) as quick:
            quick.write_text("quick")
        assert file.read_text() == "quick"
    assert file.read_text() == "slow"


def test_of_two_versions_of_a_sweep_an_import_keeps_both_and_the_later_has_the_name(monkeypatch):
    tiny()
    record = Store().sweep("small")
    provenance = record.load().plan.provenance | {"time": "2020-01-01T00:00:00+00:00"}
    record.save(record.load().with_plan(provenance=provenance))
    command("export", "small", "old.tar")
    old = record.report()
    tiny("metrics.r2={}")
    command("export", "small", "new.tar")
    new = record.report()
    for store, files in (("runs", ["old", "old"]), ("theirs", ["old", "new", "old", "new"])):
        monkeypatch.setenv("HFSWEEP_STORE", store)
        said = "".join(command("import", f"{file}.tar").stdout for file in files)
        assert names(store) == ["small", "small@2020-01-01T000000"] and names(store)[1] in said
        assert [each.report() for each in Store().sweeps()] == [new, old]
        assert open_sweep("small").complete and "r2" in Store().sweep("small").load().plan.metrics


def test_quick_edits_each_keep_their_version():
    tiny()
    store, stored = Store(), Store().sweep("small").load()
    for spec in ("a: 1", "a: 2", "a: 1"):
        store.keep_dated(stored.with_plan(spec=spec), {})
    assert [each.load().plan.spec for each in store.sweeps() if each.is_dated] == ["a: 1", "a: 2"]


def test_a_pilot_stays_while_a_sweep_needs_it_and_travels_with_that_sweep(monkeypatch):
    tiny("seeds=[7]", sweep="pilot")
    trials = tiny(sweep="final", tuned_on="pilot").trials
    assert "pilot of final" in command("rm", "pilot", "--yes", status=2).stderr
    assert "its pilot pilot and 5 trials" in command("export", "final", "final.tar").stdout
    command("rm", "final", "--yes"), command("rm", "pilot", "--yes")
    assert not names()
    command("import", "final.tar")
    before = written()
    assert tiny(sweep="final", tuned_on="pilot").trials.equals(trials) and written() == before

    theirs = tiny("seeds=[8]", sweep="pilot", store="theirs").trials
    monkeypatch.setenv("HFSWEEP_STORE", "theirs")
    command("import", "final.tar")
    assert open_sweep("pilot").trials.equals(theirs)
    assert {*open_sweep(Store().sweep("final").load().plan.tuned_on).trials["seed"]} == {7, 1000}


@pytest.mark.parametrize("from_an_earlier_release", [False, True])
def test_a_users_files_among_the_reports_stay(from_an_earlier_release):
    tiny("methods.both={kl: {beta: 2}}", "report.baseline=vae")
    report = Path("runs/sweeps/small/report")
    if from_an_earlier_release:
        report.with_name("report-files.json").unlink()
    (report / "paper.tex").write_text("mine")
    (report / "build").mkdir()
    assert (report / "gains.tex").exists()
    tiny()
    assert not (report / "gains.tex").exists()
    assert "build, paper.tex" in command("rm", "small", "--yes").stdout
    assert sorted(os.listdir(report)) == ["build", "paper.tex"] and "small" not in names()


KILLED = """
import os, sys
from pathlib import Path
from hfsweep.orchestrator.store.partials import partial_of

writes = [partial_of(Path(folder, "file")) for folder in sys.argv[1:]]
for write in writes:
    write.__enter__().touch()
os.kill(os.getpid(), 9)
"""


def test_a_killed_writers_partial_files_go_and_a_live_ones_stay():
    trial = Path("runs/trials", tiny().trials["trial_id"][0])
    folders = [".", "runs", trial, "runs/sweeps/small/report"]
    assert subprocess.run([sys.executable, "-c", KILLED, *folders]).returncode == -signal.SIGKILL
    (of_a_release := trial / f"partial-{'a' * 32}").touch()
    os.utime(of_a_release, (0, 0))
    (mine := Path("partial-results.csv")).touch()
    assert len([*Path().rglob("partial-*")]) == 6
    with partial_of(trial / "file") as live:
        live.touch()
        tiny()
        command("export", "small", "small.tar")
        assert {*Path().rglob("partial-*")} == {live, mine}
    assert json.loads(command("status", "small", "--json").stdout)["done"] == 4


def test_a_lease_from_another_machine_holds_though_its_process_is_not_here():
    folder, absent = Store().check(create=True).folder("removal"), 2**31 - 1
    for name, host in (("lease-here.json", machine()), ("lease-there.json", "elsewhere")):
        folder.write_json(name, {"machine": host, "pid": absent, "expires": time.time() + 600})
    assert holders(folder) == {"lease-there.json": f"process {absent} on elsewhere"}


def test_shell_init_replaces_no_other_program():
    for _ in range(2):
        command("shell-init", "--folder", "bin")
    Path("bin/ray").write_text("mine")
    command("shell-init", "--folder", "bin", status=2)
    assert Path("bin/ray").read_text() == "mine"
