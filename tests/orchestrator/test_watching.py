"""A running sweep, as MLflow shows it."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from socket import create_server
from threading import Semaphore

import numpy as np
import pytest

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking import live
from hfsweep.trainer import Pack
from hfsweep.trainer.curves import Curves
from support.lab import NOTE, client_of, experiment_of
from support.sweeps import wait_for
from support.vectors import tiny


@pytest.fixture(autouse=True)
def without_pauses(monkeypatch):
    monkeypatch.setattr("hfsweep.orchestrator.driver.loop.TRACK_AFTER", 0)
    monkeypatch.setattr("hfsweep.orchestrator.driver.loop.LOOK_SECONDS", 0)
    monkeypatch.setattr("hfsweep.orchestrator.work.training.REPORT_SECONDS", 0)
    monkeypatch.setattr("hfsweep.orchestrator.work.training.CURVES_SECONDS", 0)
    monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.IDLE_SECONDS", 0.1)
    monkeypatch.setattr(live, "SUMMARY_SECONDS", 0.2)
    monkeypatch.setattr(live, "SHARE", 1)


def test_counts_curves_and_the_table_move_before_anything_is_stored(monkeypatch):
    allowed, step = Semaphore(3), Pack.device_step
    monkeypatch.setattr(Pack, "device_step", lambda pack: (allowed.acquire(), step(pack))[1])
    client = client_of(Store().check(create=True))

    def runs():
        found = experiment_of("runs")
        return client.search_runs([found.experiment_id]) if found else []

    def counts():
        metrics = (runs() or None) and runs()[0].data.metrics
        return metrics and [
            metrics.get(f"trials/{name}") for name in ("done", "running", "waiting")
        ]

    def curve(run):
        return sorted(
            (m.step, m.value) for m in client.get_metric_history(run.info.run_id, "loss/kl")
        )

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(tiny, "resources.pack_size=1")
        try:
            wait_for(
                lambda: counts() == [0, 1, 3] and len(runs()) == 2 and len(curve(runs()[1])) == 3,
                60,
            )
            summary, first = runs()
            assert (summary.info.status, first.info.status) == ("RUNNING", "RUNNING")
            assert "0/4 done, 1 running" in summary.data.tags[NOTE]
            wait_for(lambda: "of training left" in runs()[0].data.tags[NOTE], 60)
            wait_for(lambda: runs()[0].data.metrics["minutes_left"] >= 0, 60)
            assert not Store().trial(first.data.tags["trial_id"]).curves()["step"]
            allowed.release(3 + 6 + 6 + 2)  # through the tuning and the first shown seed
            wait_for(lambda: counts() == [3, 1, 0], 60)
            wait_for(lambda: re.search(r"\| vae +\| \[\d", runs()[0].data.tags[NOTE]), 60)
        finally:
            allowed.release(99)
        assert running.result().complete
    assert counts() == [4, 0, 0]
    assert (runs()[0].info.run_id, runs()[0].info.status) == (summary.info.run_id, "FINISHED")
    stored = Store().trial(first.data.tags["trial_id"]).curves()
    assert curve(first) == list(zip(stored["step"], stored["kl"], strict=True))


def test_a_server_that_never_answers_holds_up_no_training(monkeypatch):
    with ThreadPoolExecutor(1) as pool, closing(create_server(("127.0.0.1", 0))) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.LAST_TRIES", 1)
        running = pool.submit(tiny)
        wait_for(Store().sweep("small").report, 50)  # a request is given up after 60 s
        assert not running.done()
    assert running.result().complete


def test_a_long_trial_has_a_point_before_its_first_window_ends():
    curves = Curves(["kl"], members=1, steps=1000)
    curves.add(0, np.array([1.0, 2, 6]).reshape(3, 1, 1))
    assert curves.so_far(0, 3) == {"step": [3], "kl": [3]}
    curves.add(3, np.ones((9, 1, 1)))
    assert curves.so_far(0, 12) == {"step": [10], "kl": [1.6]}


def test_live_work_keeps_within_its_share(monkeypatch):
    now = {"wall": 0.0, "cpu": 0.0}
    monkeypatch.setattr(live, "SHARE", 0.005)
    monkeypatch.setattr(time, "monotonic", lambda: now["wall"])
    monkeypatch.setattr(time, "thread_time", lambda: now["cpu"])
    budget = live.Budget()
    for now["wall"] in range(1000):
        if budget.allows():
            with budget.spending():
                now["cpu"] += 0.1
    assert now["cpu"] == pytest.approx(5, abs=0.25)
