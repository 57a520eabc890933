"""Both executors keep one contract. Ray's faults are among the cluster tests."""

from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from hfsweep.orchestrator import run
from hfsweep.orchestrator.driver import run as driver
from hfsweep.orchestrator.planning.tasks import TrainTask
from hfsweep.orchestrator.work.tasks import Ended, Update
from support.sweeps import ROOT, report_csv
from support.vectors import TINY

SPEC = TINY | {
    "methods": {
        "vae": {"kl": {"beta": [1, 1e300]}},
        "mine": {"own_loss:Decorrelate": {}, "hfs": {"gamma": 1}},
        "found": {"kl": {"beta": {"loguniform": [0.1, 10]}}},
    },
    "search": {"budget": 4, "prune_from_step": 2},
    "metrics": {"mcc": {"train_samples": 100}, "r2": {}},
}


class Watched:
    """Checks what `Executor` promises, while the driver uses it."""

    def __init__(self, executor):
        self.executor, self.device, self.slots = executor, executor.device, executor.slots
        self.pack_sizes, self.open, self.ended = executor.pack_sizes, set(), 0

    def submit(self, task):
        self.open.add(task)
        self.executor.submit(task)

    def poll(self):
        events = self.executor.poll()
        for event in events:
            if isinstance(event, Ended):
                assert event.loss is None
                self.open.remove(event.task)  # once, and the very task
                self.ended += 1
            elif isinstance(event, Update):
                training = {
                    t.id for task in self.open if isinstance(task, TrainTask) for t in task.trials
                }
                assert {*event.steps, *event.changed} <= training  # before its end
        return events


@pytest.mark.usefixtures("no_mlflow")
def test_both_keep_the_contract_and_give_the_same_results(monkeypatch):
    Path("own_loss.py").write_text((ROOT / "examples/plugins/own_loss.py").read_text())
    watched = []

    def watching(start):
        @contextmanager
        def session(*arguments):
            Path("own_loss.py").rename("moved.py")  # workers have the snapshot
            Path("own_loss.py").write_text("raise SystemExit")
            with start(*arguments) as executor:
                if start.__name__ == "on_ray":
                    import ray

                    home = Path(ray.get(ray.remote(num_cpus=0)(lambda: str(Path.home())).remote()))
                    assert home.stat().st_mode & 0o777 == 0o700 and any(home.glob("*/session_*"))
                watched.append(Watched(executor))
                yield watched[-1]
            Path("moved.py").rename("own_loss.py")

        return session

    for name in ("in_process", "on_ray"):
        monkeypatch.setattr(driver, name, watching(getattr(driver, name)))
    here, there = (
        run(SPEC, store=name, in_process=name == "here").trials.drop(columns="train_seconds")
        for name in ("here", "there")
    )
    pd.testing.assert_frame_equal(here, there, check_exact=True)
    assert list(here["status"]) == ["done"] * 3 + ["failed"] + ["done"] * 4
    assert report_csv("search.csv", store="here").equals(report_csv("search.csv", store="there"))
    assert [each.open for each in watched] == [set(), set()]
    assert watched[0].ended == watched[1].ended > 10
