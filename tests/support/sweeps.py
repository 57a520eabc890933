"""Running hfsweep as its users do."""

import io
import os
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from hfsweep.core.errors import InputError
from hfsweep.orchestrator.cli import app
from hfsweep.orchestrator.driver.display import Display
from hfsweep.orchestrator.driver.loop import Loop
from hfsweep.orchestrator.driver.progress import Progress
from hfsweep.orchestrator.executors.in_process import in_process
from hfsweep.orchestrator.planning.goals import goals_of
from hfsweep.orchestrator.planning.work import Packing, next_work
from hfsweep.orchestrator.report.build import build_report
from hfsweep.orchestrator.report.summary import summarize
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.store.trials import State
from hfsweep.orchestrator.tracking.server import import_mlflow
from hfsweep.orchestrator.tracking.tracker import Tracker
from hfsweep.orchestrator.tuning.tuner import Tuner, load_spec
from hfsweep.orchestrator.work.tasks import WorkerConfig
from hfsweep.trainer import Pack

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT.parent / "shared" / "reference"
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason="no reference scores here")
HFSWEEP = str(Path(sys.executable).with_name("hfsweep"))
SMALL = """\
sweep: small
seeds: 2
data:
  - {dataset: toy-sprites, size: 32}
model: {type: conv32, latents: 4}
train: {steps: 6, batch_size: 8, lr: 1e-3}
methods:
  beta-vae: {kl: {beta: [1, 4]}}
metrics: {mig: {train_samples: 200}}
tuning_seeds: 1
"""


def small(*overrides, text=SMALL):
    Path("spec.yaml").write_text(text)
    return load_spec("spec.yaml", overrides)


def whole_grid(*overrides):
    """All four of its trials are known at the start, which suits tests of workers and packs."""
    return small("tuning_seeds=null", "report.selection=oracle", *overrides)


def packs_of(spec, states=None, best=1, slots=None):
    """With `slots`, their size is shared out among so many workers."""
    tuner = Tuner(spec, Store("no-store"))
    goals = goals_of(tuner)
    states = dict(zip(goals, states or [State("waiting")] * len(goals), strict=True))
    packing = Packing(slots or 0, lambda recipe: best, slots is None, lambda recipe: True)
    tasks = next_work(goals, states, spec.measures, {}, (), packing)
    return [[list(goals).index(trial.id) for trial in task.trials] for task in tasks]


def hfsweep(*arguments, status=0, env=None, cwd=None, prefix=()):
    command = [*prefix, HFSWEEP, *map(str, arguments)]
    environment = os.environ | (env or {})
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, cwd=cwd, timeout=900
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def command(*arguments, status=0):
    """As `hfsweep`, but in this process, which has imported torch already."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            app([*map(str, arguments)], prog_name="hfsweep")
        except SystemExit as ended:
            code = ended.code or 0
            if isinstance(code, str):
                code = err.write(code) and 1
        except InputError as error:
            code = err.write(str(error)) and 2
    assert code == status, out.getvalue() + err.getvalue()
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def sweep_of(spec, store=None):
    """With its choices as far as that store has come; by default, an empty one."""
    return Tuner(spec, store or Store("no-store")).sweep


def trials_in(spec, store=None):
    """By id: the trials that it asks for now."""
    goals = goals_of(Tuner(spec, store or Store("no-store")))
    return {trial_id: goal.trial for trial_id, goal in goals.items()}


def states(spec, store):
    return store.states(sweep_of(spec, store).targets)


def without_ray(spec, location="runs", pack_size=1):
    """The driver's loop on the in-process executor, with no report and no MLflow."""
    store = Store(location).check(create=True)
    resources = spec.resources.model_copy(update={"pack_size": pack_size})
    with store.sweep(spec.name).token() as token:
        config, tuner = WorkerConfig(store, spec.name, token, resources, ""), Tuner(spec, store)
        with in_process(config) as executor:
            Loop(config, executor, tuner, Progress(tuner), Display()).run()
    return store


def summary_of(spec, store=None):
    """After doing its work, unless a store is given."""
    store = store or without_ray(spec)
    return summarize(sweep_of(spec, store), store)


def trials_of(sweep, store=None):
    return summary_of(sweep, store).results.trials


def report_of(sweep, store=None, figures=True):
    return build_report(summary_of(sweep, store), figures)


def synced(sweep, store, figures=False, say=print):
    assert Tracker(sweep_of(sweep, store), store, say).finish(report_of(sweep, store, figures))
    return mlflow_runs(f"sqlite:///{store.mlflow_database}", sweep.name)


def names_in(trial_id, store="runs"):
    return {file.name for file in Path(store, "trials", trial_id).iterdir()}


def mlflow_runs(uri, experiment):
    """By trial id; the summary's is "summary". No trial may have two."""
    client = import_mlflow()(uri)
    runs = client.search_runs(
        [client.get_experiment_by_name(experiment).experiment_id], max_results=5000
    )
    runs = [run for run in runs if "hfsweep.key" not in run.data.tags]  # those of further cells
    by_trial = {run.data.tags["trial_id"]: run for run in runs}
    assert len(by_trial) == len(runs)
    return client, by_trial


def report_csv(name, sweep="small", store="runs"):
    return pd.read_csv(Path(store, "sweeps", sweep, "report", name), dtype={"trial_id": str})


def interrupt_once(monkeypatch, at_step):
    """Ctrl-C at that training step, counted from 1 over all packs."""
    step, calls = Pack.device_step, count(1)

    def interrupted(pack):
        if next(calls) == at_step:
            raise KeyboardInterrupt
        step(pack)

    monkeypatch.setattr(Pack, "device_step", interrupted)


def wait_for(condition, seconds=240, every=0.1):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every)
    return value


AWKWARD = "=<b>a&b_c</b> 5% | $x^$ [β]"


def awkward():
    """A sweep whose labels mean something to HTML, LaTeX, Markdown, spreadsheets and matplotlib."""
    grid = "kl: {beta: [1, 4]}"
    methods = f"methods={{'{AWKWARD}': {{{grid}}}, '{AWKWARD}+hfs': {{{grid}, hfs: {{}}}}}}"
    return small(methods, f"data.0.name='{AWKWARD}'")
