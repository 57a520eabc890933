"""Running hfsweep as its users do."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from hfsweep.orchestrator.execution.scoring import score_trial
from hfsweep.orchestrator.execution.training import Trainer
from hfsweep.orchestrator.plan import make_packs, states_of
from hfsweep.orchestrator.spec.load import load_sweep
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.server import import_mlflow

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
"""


def small(*overrides, text=SMALL):
    Path("spec.yaml").write_text(text)
    return load_sweep("spec.yaml", overrides)


def hfsweep(*arguments, status=0, env=None, cwd=None, prefix=()):
    command = [*prefix, HFSWEEP, *map(str, arguments)]
    environment = os.environ | (env or {})
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, cwd=cwd, timeout=900
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def states(sweep, store):
    return states_of(sweep, store.scan(sweep.trials))


def without_ray(sweep, location="runs", pack_size=1):
    """What the workers of a run do, in this process."""
    store = Store(Path(location).absolute()).check(create=True)
    for pack in make_packs(sweep, states(sweep, store), pack_size):
        list(Trainer(store).train(pack))
    for trial_id, state in states(sweep, store).items():
        score_trial(store, sweep.trials[trial_id], state.to_score)
    return store


def mlflow_runs(uri, experiment):
    """By trial id; the summary's is "summary". No trial may have two."""
    client = import_mlflow()(uri)
    runs = client.search_runs(
        [client.get_experiment_by_name(experiment).experiment_id], max_results=5000
    )
    by_trial = {run.data.tags["trial_id"]: run for run in runs}
    assert len(by_trial) == len(runs)
    return client, by_trial


def report_csv(name, sweep="small", store="runs"):
    return pd.read_csv(Path(store, "sweeps", sweep, "report", name), dtype={"trial_id": str})


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


AWKWARD = "=<b>a&b_c</b> 5% | $x^$ [β]"


def awkward():
    """A sweep whose labels mean something to HTML, LaTeX, Markdown, spreadsheets and matplotlib."""
    grid = "kl: {beta: [1, 4]}"
    methods = f"methods={{'{AWKWARD}': {{{grid}}}, '{AWKWARD}+hfs': {{{grid}, hfs: {{}}}}}}"
    return small(methods, f"data.0.name='{AWKWARD}'")
