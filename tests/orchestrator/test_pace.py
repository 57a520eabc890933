"""The time left, and what `plan` and the progress line say of compiling."""

import json
from types import SimpleNamespace

import pytest

from hfsweep.orchestrator.driver import pace
from hfsweep.orchestrator.driver.display import Display
from hfsweep.orchestrator.driver.pace import Pace
from hfsweep.orchestrator.planning import timing
from hfsweep.trainer.terms.kl import KL
from hfsweep.trainer.terms.tc import TC
from support.batches import on_vectors
from support.sweeps import command
from support.vectors import tiny, write_tiny


def test_each_shape_and_pack_size_has_its_own_rate(monkeypatch):
    now, measured = [0.0], Pace()
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: now[0]))
    quick, slow = (on_vectors(term)[0].recipe for term in (KL(), TC()))
    for recipe, size, steps in ((quick, 5, 10_000), (quick, 1, 2000), (slow, 5, 1000)):
        now[0] += 10
        for _ in range(2):  # two workers side by side
            measured.record(recipe, size, steps, 10)
    packs = {
        (quick.shape, 5): (quick, 100_000, 1000),
        (quick.shape, 1): (quick, 4000, 1000),
        (slow.shape, 5): (slow, 4000, 400),
    }
    assert measured.seconds_left(packs) == pytest.approx((100 + 20 + 40) / 2)
    last_pack = {(slow.shape, 5): (slow, 5000, 1000)}  # one worker cannot share it
    assert measured.seconds_left(last_pack) == pytest.approx(50)


def test_plan_times_nothing_that_would_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(
        timing.psutil, "virtual_memory", lambda: SimpleNamespace(available=20e9, total=24e9)
    )
    monkeypatch.setattr(timing, "Pack", None)
    large = {
        "methods": {"soft": {"hfs_soft": {}}},
        "model": {"latents": 10},
        "train": {"batch_size": 512},
    }
    assert json.loads(command("plan", write_tiny(**large), "--json").stdout)["hours"] > 1000


@pytest.mark.usefixtures("no_mlflow", "data_home")
def test_the_progress_line_says_when_it_is_compiling(monkeypatch):
    lines = []
    monkeypatch.setattr("hfsweep.orchestrator.driver.loop.LOOK_SECONDS", 0)
    monkeypatch.setattr(Display, "show", lambda display, status: lines.append(status.line()))
    results = tiny("train.steps=1000")
    assert sum("compiling for 2" in line for line in lines) == 1  # the shown seeds find it cached
    assert results.best().record.outcome()["way"] == "compiled"


@pytest.mark.usefixtures("no_mlflow")
def test_a_missing_compiler_is_said_once(monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert tiny("resources.compile=true").complete
    assert capsys.readouterr().err.count("there is no C++ compiler") == 1
