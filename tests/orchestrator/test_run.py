"""Whole runs, on the real Ray Tune and the real MLflow."""

import json
from pathlib import Path

import numpy as np

from hfsweep.orchestrator.report.build import build_report
from hfsweep.orchestrator.report.results import read_results
from hfsweep.orchestrator.tracking.feeder import Feeder
from support.sweeps import hfsweep, mlflow_runs, report_csv, small, without_ray

PLUGIN = """
from pathlib import Path
from hfsweep.trainer import Term

class Fragile(Term):
    def loss(self, batch):
        if not Path({mended!r}).exists():
            raise RuntimeError("not mended yet")
        return batch.kl
"""


def written():
    return {path: path.stat().st_mtime_ns for path in Path("runs/trials").glob("*/*")}


def uri():
    return f"sqlite:///{Path('runs').absolute()}/mlflow.db"


def test_a_run_does_only_what_is_missing():
    sweep = small()
    first = hfsweep("run", "spec.yaml")
    assert first.stderr.splitlines()[0] == "small: 4 trials, 4 to train, 4 to score."
    assert "ray" not in first.stderr.lower()
    trials, (cell,) = report_csv("trials.csv"), report_csv("table.csv").itertuples()
    assert list(trials.columns[:6]) == [
        "trial_id",
        "dataset",
        "correlation",
        "method",
        "seed",
        "status",
    ]
    assert np.isclose(cell.median, 100 * trials.groupby("kl.beta")["mig"].median().max())
    assert f"{cell.median:.1f} [{cell.q25:.1f}, {cell.q75:.1f}]" in first.stdout
    client, runs = mlflow_runs(uri(), "small")
    assert runs.keys() == {*sweep.trials, "summary"}
    for trial in trials.itertuples():
        run = runs[trial.trial_id]
        assert (run.info.status, run.data.params["seed"]) == ("FINISHED", str(trial.seed))
        assert np.isclose(run.data.metrics["mig"], trial.mig)
        assert len(client.get_metric_history(run.info.run_id, "loss/kl")) == 6
    assert "table.tex" in [file.path for file in client.list_artifacts(runs["summary"].info.run_id)]

    before = written()
    hfsweep("run", "spec.yaml")
    assert written() == before
    assert len(mlflow_runs(uri(), "small")[1]) == 5
    assert (
        json.loads(hfsweep("plan", "spec.yaml", "--set", "seeds=3", "--json").stdout)["done"] == 4
    )

    hfsweep("run", "spec.yaml", "--set", "seeds=3", "--set", "metrics.kl.train_samples=200")
    new = dict(written().items() - before.items())
    assert {path.parent.name for path in new if path.name == "done.json"} == small(
        "seeds=3"
    ).trials.keys() - sweep.trials.keys()
    assert {path.name.split("-")[0] for path in new if path.parent.name in sweep.trials} <= {
        "score",
        "codes",
    }
    runs = mlflow_runs(uri(), "small")[1]
    assert sum("kl" in run.data.metrics for run in runs.values()) == len(runs) - 1 == 6


def test_a_plugins_failure_is_recorded_and_can_be_retried():
    Path("own_loss.py").write_text(PLUGIN.format(mended=str(Path("mended").absolute())))
    small()
    arguments = [
        "run",
        "spec.yaml",
        "--set",
        "seeds=1",
        "--set",
        "methods.mine={'own_loss:Fragile': {}}",
    ]
    assert "RuntimeError: not mended yet" in hfsweep(*arguments, status=1).stdout
    assert list(report_csv("trials.csv")["status"]) == ["done", "done", "failed"]
    assert sorted(run.info.status for run in mlflow_runs(uri(), "small")[1].values())[0] == "FAILED"
    Path("mended").touch()
    hfsweep(*arguments, "--retry-failed")
    assert {run.info.status for run in mlflow_runs(uri(), "small")[1].values()} == {"FINISHED"}


def test_three_checkpoints_become_three_points_and_sync_rebuilds_them():
    sweep = small(
        "train.keep_steps=[2, 4]", "methods.again={kl: {beta: 1}}", "evaluate_on=[none, conf-v1]"
    )
    store, trial_id = without_ray(sweep), next(iter(sweep.trials))
    stored = [
        store.trial(trial_id).read_json(
            f"score-{step}-{sweep.requests[sweep.trials[trial_id].recipe.id][0].key}.json"
        )
        for step in (2, 4, 6)
    ]
    for _ in range(3):
        assert Feeder(store, uri(), print).finish(sweep, build_report(sweep, store))
        client, runs = mlflow_runs(uri(), "small")
        run = runs[trial_id]
        curve = client.get_metric_history(run.info.run_id, "mig")
        assert [(point.step, point.value) for point in curve] == [
            (s["step"], s["scores"]["mig"]) for s in stored
        ]
        assert "on conf-v1/mig" in run.data.metrics
        assert run.data.tags["method"] == "beta-vae, again"
        client.delete_run(run.info.run_id)


def test_a_long_wait_for_mlflow_shows_its_progress(monkeypatch):
    monkeypatch.setattr("hfsweep.orchestrator.tracking.feeder.QUIET_SECONDS", 0)
    sweep, said = small("seeds=1", "report.figures=false"), []
    store, total = without_ray(sweep), len(sweep.trials)
    assert Feeder(store, uri(), said.append).finish(
        sweep, build_report(sweep, store, figures=False)
    )
    assert len(said) == total
    assert said[-1] == f"Bringing MLflow up to date: {total}/{total} trials."


def test_mlflow_shows_the_score_of_the_present_settings():
    for samples in (200, 2000, 200):
        sweep = small("seeds=1", f"metrics.mig.train_samples={samples}", "report.figures=false")
        store = without_ray(sweep)
        assert Feeder(store, uri(), print).finish(sweep, build_report(sweep, store, figures=False))
        runs = mlflow_runs(uri(), "small")[1]
        for trial in read_results(sweep, store).trials.itertuples():
            assert runs[trial.trial_id].data.metrics["mig"] == trial.mig
