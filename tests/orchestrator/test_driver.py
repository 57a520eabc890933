"""The driver, through the in-process executor."""

import json
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from hfsweep.datasets import InputError
from hfsweep.metrics import score
from hfsweep.orchestrator import open_sweep, run, settings
from hfsweep.orchestrator.driver.recovery import Recovery
from hfsweep.orchestrator.planning.tasks import ScoreTask, TrainTask
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import load_spec
from hfsweep.orchestrator.work.tasks import Loss
from hfsweep.trainer import Pack, SimpleTerm, Term, Weight
from support.sweeps import command, report_csv, states, sweep_of, trials_in, wait_for
from support.vectors import TINY, tiny, write_tiny, written

pytestmark = pytest.mark.usefixtures("no_mlflow")
EAGER = TINY["resources"] | {"compile": False}


def test_a_run_does_only_what_is_missing():
    first = command("run", write_tiny(), "--in-process")
    assert first.stderr.splitlines()[0] == "small: 4 trials, 4 to train, 4 to score."
    trials, (cell,) = report_csv("trials.csv"), report_csv("table.csv").itertuples()
    assert " ".join(trials.columns[:6]) == "trial_id dataset correlation method seed status"
    tuning, shown = (trials[trials["role"] == role] for role in ("tuning", "shown"))
    assert list(shown["kl.beta"]) == [tuning["kl.beta"][tuning["mcc"].idxmax()]] * 2
    assert np.isclose(cell.mean, 100 * shown["mcc"].mean())
    assert f"{cell.mean:.1f} ± {cell.sd:.1f}" in first.stdout
    before = written()
    assert tiny().complete
    assert written() == before
    assert json.loads(command("plan", "spec.yaml", "--set=seeds=3", "--json").stdout)["done"] == 4

    more = tiny("seeds=3", "metrics.kl.train_samples=200").trials
    new = dict(written().items() - before.items())
    assert {p.parent.name for p in new if p.name == "done.json"} == {
        *more.query("seed == 2").trial_id
    }
    assert {p.name[:5] for p in new if p.parent.name in {*trials.trial_id}} == {"score", "codes"}
    assert more["kl"].count() == 5
    assert "5/5 done" in command("status").stdout


def test_results_lead_to_a_model_and_open_again_by_name():
    results = tiny("data.0.correlation=[none, tied]", "metrics.reconstruction.train_samples=50")
    trials = results.trials.set_index("trial_id")
    assert results.best().trial_id == results.table.nlargest(1, "median")["best_trial"].item()
    best = open_sweep("small").best("mcc", correlation="tied")
    assert best.trial_id == results.table["best_trial"][1]
    chosen = trials[trials["configuration"].eq(results.table["configuration"][1])]
    errors = chosen.query("correlation == 'tied'")["reconstruction_error"]
    assert results.best("reconstruction_error", correlation="tied").trial_id == errors.idxmin()
    observations, factors = best.sample(3000)
    assert abs(np.corrcoef(factors.T)[0, 1]) < 0.15  # as it was scored, not as it was trained
    found = score(best.encode(observations), factors, metrics="mcc")["mcc"]
    assert found == pytest.approx(trials["mcc"][best.trial_id], abs=0.1)
    assert best.decode(best.encode(observations)).shape == observations.shape
    assert open_sweep("small").table.equals(results.table)
    assert f"{results.table['median'][0]:.1f}" in results._repr_html_()
    with pytest.raises(InputError, match=r"takes \[rows, 6\]"):
        best.encode(factors)
    with pytest.raises(InputError, match="did you mean 'small'"):
        open_sweep("smal")


def surroundings():
    draws = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return (
        dict(os.environ),
        handlers,
        torch.get_num_threads(),
        (torch.tensor(1e-40) * 1).item(),
        draws,
    )


def test_it_leaves_its_caller_alone_and_works_from_another_thread():
    class Careless(Term):
        def loss(self, batch):
            os.environ["CARELESS"] = str(random.random() + np.random.rand() + torch.rand(1).item())
            return batch.kl

    torch.set_num_threads(2)
    before = surroundings()
    here = tiny(methods={"mine": {Careless: {}}})
    assert surroundings() == before
    torch.set_num_threads(1)
    with ThreadPoolExecutor(1) as pool:
        there = pool.submit(tiny, store="other", methods={"mine": {Careless: {}}}).result()
    assert there.trials.drop(columns="train_seconds").equals(
        here.trials.drop(columns="train_seconds")
    )


def test_a_class_without_a_file_counts_by_its_code_and_what_that_names():
    def ids(scale, power=2, other_code=False):
        calls = [random.random()]

        def shrink(x):
            return x.abs() if other_code else x**power

        class Mine(SimpleTerm):
            weight: Weight = scale

            def loss_of_one(self, batch):
                calls.append(1)
                return self.weight * shrink(batch.mean).mean()

        return tuple(trials_in(load_spec(TINY | {"methods": {"mine": {Mine: {}}}})))

    assert ids(1) == ids(1)
    assert len({ids(1), ids(2), ids(1, 4), ids(1, other_code=True)}) == 4


OWN = """
from pathlib import Path
from hfsweep.metrics import Metric, Result
from hfsweep.trainer import SimpleTerm, Weight

class Typo(SimpleTerm):
    def loss_of_one(self, batch):
        return batch.meen.sum()

class TypoMetric(Metric):
    def compute(self, data):
        return Result({"spread": data.cods.std()})

class Fragile(SimpleTerm):
    weight: Weight = 1

    def loss_of_one(self, batch):
        if self.weight == 13 and not Path("mended").exists():
            raise RuntimeError("not mended yet")
        return self.weight * batch.kl
"""


@pytest.mark.parametrize("in_process", [True, False])
@pytest.mark.parametrize(
    ("change", "line"),
    [
        ({"methods": {"mine": {"own:Typo": {}}}}, "batch.meen.sum()"),
        ({"metrics": ["own:TypoMetric"]}, "data.cods.std()"),
    ],
)
def test_a_typo_shows_as_its_own_traceback_before_any_work(change, line, in_process):
    Path("own.py").write_text(OWN)
    with pytest.raises(InputError) as caught:
        run(TINY | change, in_process=in_process)
    assert line in str(caught.value)
    assert str(caught.value).count('File "') == 1
    assert not Path("runs").exists()


def test_a_fault_that_depends_on_a_weight_fails_that_trial_and_can_be_retried():
    Path("own.py").write_text(OWN)
    methods = {"mine": {"own:Fragile": {"weight": [13, 1]}}}
    trials = tiny(methods=methods).trials
    assert list(trials["reason"]) == ["RuntimeError: not mended yet"] + [""] * 3
    Path("mended").touch()
    assert not tiny(methods=methods).complete
    assert run(TINY | {"methods": methods}, in_process=True, retry_failed=True).complete


def test_a_breakpoint_in_a_plugin_stops_there(monkeypatch):
    class Curious(Term):
        def loss(self, batch):
            breakpoint()
            return batch.kl

    seen = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: seen.append(sys._getframe(1).f_locals["batch"])
    )
    assert tiny(methods={"mine": {Curious: {}}}).complete
    assert [int(batch.mean.shape[0]) for batch in seen] == [1] + [
        2
    ] * 6  # its first try, and the pack


@pytest.mark.parametrize(
    "message",
    ["cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", "CUDA error: CUBLAS_STATUS_INTERNAL_ERROR"],
)
@pytest.mark.parametrize(("faults", "status"), [(2, "done"), (99, "started")])
def test_a_devices_fault_is_never_a_trials_result(message, faults, status, monkeypatch):
    step, left = Pack.device_step, iter(range(faults))

    def flaky(pack):
        if next(left, None) is not None:
            raise RuntimeError(message)
        step(pack)

    monkeypatch.setattr(Pack, "device_step", flaky)
    trials = tiny().trials
    assert (set(trials["status"]), set(trials["reason"])) == ({status}, {""})


def test_a_gpu_that_torch_cannot_use_stops_the_run(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    said = command("run", write_tiny(resources={"gpu": 1}), "--in-process", status=1).stderr
    assert "to use a GPU, but torch" in said
    assert not written()


def test_a_second_driver_waits_and_stop_ends_the_first():
    spec = write_tiny(train={"steps": 10**7, "batch_size": 8}, resources=EAGER)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(run, spec, in_process=True)
        wait_for(lambda: Path("runs/trials").exists())
        with pytest.raises(OSError, match="is running this sweep"):
            command("sync", "small")
        assert "stop it first" in command("rm", "small", "--yes", status=2).stderr
        assert "is stopped" in command("stop").stdout
        assert not first.result().complete
    assert all(state.step > 0 for state in states(load_spec(spec), Store()).values())
    assert "not running" in command("status", status=1).stdout


@pytest.mark.parametrize("kind", ["exit", "hang"])
def test_halving_finds_the_culprit_and_a_lost_node_blames_nobody(kind):
    sweep, store = load_spec(TINY, ["tuning_seeds=2"]), Store("runs")
    trials, recovery = tuple(trials_in(sweep).values()), Recovery(store, 20, print)
    waiting, finished = [TrainTask(trials, 6)], []
    for _ in range(9):
        assert recovery.after(waiting[0], Loss("node"), 0) == waiting
    while waiting:
        task = waiting.pop()
        if trials[2] in task.trials:
            waiting += recovery.after(task, Loss(kind), 0)
        else:
            finished += task.trials
    assert set(finished) == set(trials) - {trials[2]}
    assert [state.status == "failed" for state in states(sweep, store).values()] == [0, 0, 1, 0]


def test_kills_with_a_checkpoint_between_them_blame_nobody():
    sweep, store = load_spec(TINY), Store("runs")
    trial, recovery = next(iter(trials_in(sweep).values())), Recovery(store, 20, print)
    assert all(recovery.after(TrainTask((trial,), 6), Loss("exit"), step) for step in range(5))
    scoring = ScoreTask(trial, sweep_of(sweep).targets[trial.id].requests, sweep.measures)
    assert recovery.after(scoring, Loss("exit"), 6)[0].suspect


@pytest.mark.parametrize(
    ("limit", "cpus"), [("100000 100000", 1), ("max 100000", 8), ("350000 100000", 3)]
)
def test_only_our_own_cpus_count(limit, cpus, monkeypatch):
    Path("cpu.max").write_text(limit)
    groups = [line.split(":")[1] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for group in filter(None, groups):
        Path(group).mkdir(exist_ok=True)
        Path(group, "cpu.max").write_text(limit)
    monkeypatch.setattr(settings, "CGROUPS", Path.cwd())
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert settings.usable_cpus() == cpus


def test_plan_refuses_what_cannot_fit_in_memory_and_warns_of_a_small_disk():
    spec = write_tiny(methods={"soft": {"hfs_soft": {}}})
    assert (
        "mostly for hfs_soft"
        in command("plan", spec, "--set=train.batch_size=65536", status=2).stderr
    )
    kept = f"--set=train={{steps: 1000, keep_steps: {[*range(1, 400)]}}}"
    large = "--set=seeds=3000", "--set=model.width=1000", kept
    assert "the store's disk has" in command("plan", spec, *large).stdout
