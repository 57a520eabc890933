"""Against models that others trained on dSprites, and the cell that is to run on a bare GPU machine."""

import runpy
import signal
import sys
from pathlib import Path

import pytest

from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.processes import Started
from support.sweeps import REFERENCE, ROOT, needs_reference, report_csv, trials_in, wait_for
from support.vectors import write_tiny

BARE = """
import sys
sys.modules.update(dict.fromkeys(["ray", "mlflow", "sqlalchemy"]))
from hfsweep.orchestrator.cli import main
main()
"""


@needs_reference
@pytest.mark.parametrize("name", ["beta-vae", "beta-tcvae"])
def test_their_model_gives_its_logged_losses_on_the_drawn_images(name):
    script = runpy.run_path(ROOT / "benchmarks/reproduction.py")
    found = script["tested_losses"](script["their_model"](REFERENCE, name))
    assert found == pytest.approx(script["TESTED"][name], abs=1e-3)


def test_the_cell_has_the_papers_length_in_two_packs():
    recipes = [trial.recipe for trial in trials_in(load_spec("table1-cell")).values()]
    assert {recipe.train.steps for recipe in recipes} == {300_000}
    assert (len(recipes), len({recipe.shape for recipe in recipes})) == (20, 2)


def test_in_process_it_stops_and_goes_on_without_ray_or_mlflow():
    resources = {"gpu": 0, "pack_size": 4, "checkpoint_seconds": 0.1, "compile": False}
    spec = write_tiny(train={"steps": 3000, "batch_size": 8}, resources=resources)
    arguments = [sys.executable, "-c", BARE, "run", spec, "--in-process"]
    with Started(arguments, "first.log") as first:
        wait_for(
            lambda: list(Path("runs/trials").glob("*/checkpoint-*")) or first.poll() is not None
        )
        first.send_signal(signal.SIGTERM)
        assert first.wait() == 1
    assert "Run it again" in first.output()
    with Started(arguments, "second.log") as second:
        assert second.wait() == 0, second.output()
    assert "MLflow is not installed" in second.output()
    assert list(report_csv("table.csv")["n"]) == [2]
    tuning = report_csv("trials.csv").query("role == 'tuning'")["trial_id"]
    assert [Store().trial(key).outcome()["from_step"] > 0 for key in tuning] == [True] * 2
