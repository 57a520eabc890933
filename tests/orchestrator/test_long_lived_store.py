"""What a researcher does to a store over weeks."""

import io
import json
import os
import random
import shutil
import subprocess
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hfsweep.datasets import InputError
from hfsweep.datasets.sources.files import DataFile
from hfsweep.orchestrator import open_sweep, run
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import TrialRecord
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.trainer import Pack
from support.sweeps import command, names_in, trials_in
from support.vectors import FACTORS, ROWS, TINY, tiny, write_tiny, written

pytestmark = pytest.mark.usefixtures("no_mlflow")
LOSS = """from hfsweep.trainer import Term
from helper import SCALE

class Mine(Term):
    def loss(self, batch):
        return SCALE * batch.kl
"""
MINE = {"mine": {"loss:Mine": {}}}


@pytest.fixture(autouse=True)
def plugin(data_home, monkeypatch):
    Path("loss.py").write_text(LOSS)
    Path("helper.py").write_text("SCALE = 1")
    monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.forget_sweep", lambda *_: [])


def ids():
    return tuple(trials_in(load_spec(TINY | {"methods": MINE})))


def test_only_a_real_edit_of_a_plugin_or_its_helpers_changes_the_ids():
    first = ids()
    Path("loss.py").write_text(
        f'"""Mine."""\n{LOSS}  # why\n'.replace("SCALE * batch.kl", "(SCALE*batch.kl)")
    )
    assert ids() == first
    Path("helper.py").write_text("SCALE = 2")
    second = ids()
    Path("loss.py").write_text(LOSS.replace("batch.kl", "batch.kl**2"))
    assert len({first, second, ids()}) == 3
    Path("lazy.py").write_text("")
    Path("helper.py").write_text("SCALE = 2\ndef later():\n    import lazy")
    before = ids()
    Path("lazy.py").write_text("EDITED = True")
    assert ids() != before
    Path("helper.py").write_text("import not_installed")
    with pytest.raises(InputError, match=r"ModuleNotFoundError.*helper.py:1"):
        ids()


def test_an_edit_runs_at_once_says_what_it_sets_aside_and_keeps_the_earlier_report():
    first = tiny(methods=MINE).trials
    Path("helper.py").write_text("SCALE = 9")
    notice = "helper.py changed, so 2 finished trials"
    assert notice in command("plan", write_tiny(methods=MINE)).stdout
    assert notice in command("run", "spec.yaml", "--in-process").stderr
    assert list(open_sweep("small").trials["mcc"]) == list(
        tiny(store="kl", methods={"m": {"kl": {"beta": 9}}}).trials["mcc"]
    )
    _, earlier = (row["sweep"] for row in json.loads(command("ls", "--json").stdout))
    assert open_sweep(earlier).trials.equals(first)
    assert Path(Store().sweep(earlier).report_location, "table.csv").exists()


@pytest.mark.parametrize("name", ["own.npz", "own.csv"])
def test_a_data_file_edited_before_it_is_converted_is_refused(name, data_home):
    def write(rows):
        np.savez("own.npz", observations=rows)
        pd.DataFrame(rows).to_csv("own.csv")

    write(ROWS)
    (source := DataFile(path=name)).identity()
    shutil.rmtree(data_home)  # as on another node
    write(ROWS[::-1])
    with pytest.raises(InputError, match="has changed since"):
        source.load()
    assert not list(data_home.glob("*/*/*"))


def test_scores_do_not_outlive_their_weights():
    trial_id = tiny("metrics.r2={}").trials["trial_id"][0]
    Path("runs/trials", trial_id, "weights-6.safetensors").unlink()
    tiny(metrics=["kl"])
    assert sorted(name[:5] for name in names_in(trial_id) if name[:5] in ("score", "codes")) == [
        "codes",
        "score",
    ]


def spoil(file, how):
    content = file.read_bytes()
    middle = len(content) * 3 // 4
    file.write_bytes(
        content[:middle] + (b"" if how == "cut" else b"\xff" * 8 + content[middle + 8 :])
    )


@pytest.mark.parametrize("how", ["cut", "garbled"])
@pytest.mark.parametrize(
    "kind", ["weights", "curves", "score", "codes", "done", "trial", "vectors"]
)
def test_damage_is_found_and_just_that_piece_is_redone(kind, how, data_home):
    np.savez("own.npz", observations=ROWS, factors=FACTORS)
    spec = write_tiny(data=["own.npz"], resources={"pack_size": 1}, seeds=1)
    whole = run(spec, in_process=True).trials
    command("verify")
    folder = Path("runs/trials", whole["trial_id"][0])
    file = next(data_home.rglob("vectors.f32") if kind == "vectors" else folder.glob(f"{kind}*"))
    spoil(file, how)
    assert (file.parent if kind == "vectors" else file).name in command("verify", status=1).stdout
    assert open_sweep("small").table["n"].item() == 1
    before = written()
    again = run(spec, ["metrics.kl.train_samples=50"] * (kind == "vectors"), in_process=True)
    assert again.complete
    assert again.trials["mcc"].equals(whole["mcc"])
    trained = {
        path.parent for path, _ in written().items() - before.items() if "weights" in path.name
    }
    assert trained == ({folder} if kind in ("weights", "curves") else set())
    assert file.exists()
    command("verify")


def test_a_changed_digit_in_a_score_is_damage():
    tiny()
    file = next(Path("runs/trials").glob("*/score-*"))
    file.write_text(file.read_text().replace('"mcc": 0.', '"mcc": 1.'))
    assert open_sweep("small").trials["mcc"].count() == 3
    assert "removed" in command("verify", "--repair").stdout
    assert not file.exists()


def test_a_sweep_is_shown_and_reported_with_its_spec_and_plugins_gone():
    git = ["git", "-c", "user.name=x", "-c", "user.email=x@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "start"]):
        subprocess.run([*git, *step], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    Path("helper.py").write_text("SCALE = 2")
    name = "实" * 95
    trials = run(write_tiny(methods=MINE, sweep=name), in_process=True).trials
    for file in ("spec.yaml", "loss.py", "helper.py"):
        Path(file).unlink()
    assert "mine" in command("report", name).stdout
    shown = json.loads(command("show", trials["trial_id"][0][:8], "--json").stdout)
    assert shown["sweeps"][name]["git"] == {"commit": commit, "dirty": True}
    assert shown["scores"][0]["scores"]["mcc"] == trials["mcc"][0]
    assert {"hfsweep", "scikit-learn", "numpy"} <= shown["scores"][0]["versions"].keys()
    (row,) = json.loads(command("ls", "--json").stdout)
    stored = sum(
        file.stat().st_size
        for part in ("trials", "sweeps")
        for file in Path("runs", part).rglob("*.*")
    )
    assert (row["sweep"], row["done"], row["bytes"]) == (name, 2, stored)


def test_rm_asks_first_spares_shared_trials_and_can_be_repeated_after_a_kill(monkeypatch):
    tiny("seeds=5")
    kept = tiny("seeds=1", sweep="other").trials
    assert "4 trials that no other" in command("rm", "small", status=1).stdout
    assert len(Store().trial_ids()) == 7
    remove, left = TrialRecord.remove, iter(range(2))
    with monkeypatch.context() as killed, pytest.raises(StopIteration):
        killed.setattr(TrialRecord, "remove", lambda record: (next(left), remove(record)))
        command("rm", "small", "--yes")
    command("rm", "small", "--yes")
    assert Store().trial_ids() == {*kept["trial_id"]}
    assert [record.name for record in Store().sweeps()] == ["other"]


def test_dropping_the_losers_weights_keeps_every_score_and_every_sweeps_winners():
    results, other = tiny("seeds=3"), tiny("seeds=1", "methods.vae.kl.beta=4", sweep="other")
    command("rm", "small", "--weights", "--yes")
    winners = {*results.table["best_trial"], *other.table["best_trial"]}
    assert {file.parent.name for file in Path("runs").rglob("weights-*")} == winners
    before = written()
    assert tiny("seeds=3").trials.equals(results.trials)
    assert written() == before


MODEL = """from pathlib import Path
from hfsweep.trainer.models.dense import Dense
Path("ran").touch()
class Mine(Dense):
    pass
"""


def test_an_archive_opens_in_another_store_and_its_code_runs_only_when_trusted(monkeypatch):
    Path("net.py").write_text(MODEL)
    results = tiny("model.type=net:Mine")
    codes = results.best().encode(np.ones((1, 6)))
    command("export", "small", "small.tar")
    for file in ("ran", "net.py"):
        Path(file).unlink()
    monkeypatch.setenv("HFSWEEP_STORE", "theirs")
    command("import", "small.tar")
    command("report", "small")
    assert open_sweep("small").trials.equals(results.trials)
    with pytest.raises(InputError, match="--trust-plugins"):
        open_sweep("small").best().model  # noqa: B018
    assert not Path("ran").exists()
    command("import", "small.tar", "--trust-plugins")
    assert np.array_equal(open_sweep("small").best().encode(np.ones((1, 6))), codes)


@pytest.mark.parametrize(
    "name", ["../outside", "/tmp/outside", "trials/ab/../../x", "link", "mlflow.db", "cut"]
)
def test_import_takes_only_plain_files_of_a_sweep(name, monkeypatch):
    tiny("seeds=1")
    command("export", "small", "small.tar")
    if name == "cut":
        os.truncate("small.tar", Path("small.tar").stat().st_size // 2)
    else:
        member = tarfile.TarInfo("trials/ab/link" if name == "link" else name)
        member.type, member.linkname = (
            (tarfile.SYMTYPE, "/etc") if name == "link" else (tarfile.REGTYPE, "")
        )
        with tarfile.open("small.tar", "a") as archive:
            archive.addfile(member, io.BytesIO())
    monkeypatch.setenv("HFSWEEP_STORE", "theirs")
    command("import", "small.tar", status=2)
    assert not Path("theirs").exists()


@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_every_number_is_a_fresh_stores(seed, monkeypatch):
    rng, now, fresh = random.Random(seed), {"scale": 1, "store": 0}, {}
    spec = TINY | {"methods": MINE, "resources": {"pack_size": 1, "checkpoint_seconds": 0}}

    def edit():
        now["scale"] = rng.choice([1, 2, 3])
        Path("helper.py").write_text(f"SCALE = {now['scale']}  # {rng.random()}")

    def finish():
        results = run(spec, in_process=True)
        assert results.complete
        assert results.trials["mcc"].count() == 2

    def interrupt():
        step, left = Pack.device_step, iter(range(rng.randrange(1, 12)))

        def interrupted(pack):
            if next(left, None) is None:
                raise KeyboardInterrupt
            step(pack)

        with monkeypatch.context() as patched, suppress(KeyboardInterrupt):
            patched.setattr(Pack, "device_step", interrupted)
            run(spec, in_process=True)

    def damage():
        if files := sorted(Path(Store().location).glob("trials/*/*")):
            spoil(rng.choice(files), rng.choice(["cut", "garbled"]))

    def next_store():
        now["store"] += 1
        monkeypatch.setenv("HFSWEEP_STORE", f"store {now['store']}")

    def move():
        old = Path(Store().location)
        next_store()
        if old.exists():
            old.rename(Store().location)

    def remove():
        for record in rng.sample(found := Store().sweeps(), min(1, len(found))):
            command("rm", record.name, "--yes", *["--weights"] * rng.randrange(2))

    def hand_over():
        if Store().sweep("small").exists():
            command("verify", "--repair")
            command("export", "small", "small.tar")
            next_store()
            command("import", "small.tar")

    for action in [
        *rng.choices([edit, finish, interrupt, damage, move, remove, hand_over], k=16),
        finish,
    ]:
        if now["scale"] not in fresh:
            trials = run(spec, store=f"fresh {now['scale']}", in_process=True).trials
            fresh[now["scale"]] = dict(zip(trials["trial_id"], trials["mcc"], strict=True))
        action()
        expected = {key: value for each in fresh.values() for key, value in each.items()}
        for record in Store().sweeps():
            reported = open_sweep(record.name).scores.query("score == 'mcc'")
            assert list(reported["value"]) == [expected[key] for key in reported["trial_id"]], (
                action
            )
    assert {*open_sweep("small").trials["trial_id"]} == fresh[now["scale"]].keys()
