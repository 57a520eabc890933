import io
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from markdown_it import MarkdownIt
from markupsafe import escape

from hfsweep.orchestrator import load_model, load_results
from hfsweep.orchestrator.store.store import Store
from hfsweep.orchestrator.tracking.tracker import Tracker
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.sweeps import (
    AWKWARD,
    awkward,
    command,
    mlflow_runs,
    report_of,
    small,
    summary_of,
    sweep_of,
    whole_grid,
    without_ray,
)


def table_of(report):
    return pd.read_csv(io.BytesIO(report.files["table.csv"]))


def test_labels_stay_text_and_winners_carry_their_model(caplog, monkeypatch):
    sweep = awkward()
    store = without_ray(sweep)
    report = report_of(sweep, store)
    assert not caplog.text
    page = report.files["report.html"].decode()
    assert escape(AWKWARD) in page
    assert AWKWARD not in page
    assert f"<td>{escape(AWKWARD)}</td>" in MarkdownIt().enable("table").render(report.markdown)
    assert list(table_of(report)["method"]) == [f"'{AWKWARD}", f"'{AWKWARD}+hfs"]
    assert {name.rpartition(".")[2] for name in report.files if name.startswith("traversals")} == {
        "png",
        "pdf",
        "csv",
    }

    uri = f"sqlite:///{store.location}/mlflow.db"
    assert Tracker(sweep_of(sweep, store), store, print).finish(report)
    client, runs = mlflow_runs(uri, "small")
    winners = {key for key, run in runs.items() if "winner" in run.data.tags}
    assert winners == set(table_of(report)["best_trial"])
    run = runs[winner := winners.pop()]
    found = client.search_runs(
        [run.info.experiment_id], "params.`kl.beta` = '4' and tags.correlation = 'none'"
    )
    trials = summary_of(sweep, store).results.trials
    assert {each.data.tags["trial_id"] for each in found} == {
        *trials["trial_id"][trials["kl.beta"] == 4]
    }
    assert len(found) >= 2

    from mlflow import pyfunc

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    images = sweep.configurations[0].recipe.dataset.load().observations(np.arange(3))
    codes = pyfunc.load_model(f"runs:/{run.info.run_id}/model").predict(images)
    torch.testing.assert_close(
        torch.tensor(codes), load_model(winner)(torch.tensor(images).movedim(3, 1) / 255)
    )
    assert "traversals.png" in [file.path for file in client.list_artifacts(run.info.run_id)]


def test_a_partial_sweep_says_so():
    without_ray(small("seeds=1"))
    printed = command("report", "spec.yaml", "--out", "my report", status=1).stdout
    assert "PARTIAL: 1 of 4 trials are unfinished" in printed
    assert "1 of 4 trials are unfinished" in Path("my report/table.tex").read_text()
    assert load_results("spec.yaml").query("status != 'done'")["seed"].tolist() == [1]


def test_gains_are_shown_where_they_say_something():
    def gain_rows(gammas, trained=True, spec=small):
        grid = f"methods.beta-vae+hfs={{kl: {{beta: [1, 4]}}, hfs: {{gamma: {gammas}}}}}"
        sweep = spec("seeds=1", grid)
        report = summary_of(sweep, None if trained else Store("none"))
        return [row[0].strip() for table in report.tables[1:] for row in table.rows]

    assert gain_rows(1, trained=False) == []
    assert gain_rows(1) == ["beta-vae+hfs minus beta-vae"]
    assert gain_rows([1, 3]) == ["beta-vae+hfs minus beta-vae"]
    # A larger grid flatters only where the shown seeds choose.
    assert gain_rows([1, 3], spec=whole_grid)[1:] == ["at equal budget (2 each)"]


def test_published_figures_need_the_papers_data_and_length():
    def published(spec, *changes):
        table = summary_of(load_spec(spec, ["seeds=1", *changes]), Store("empty")).table
        return table.set_index(["dataset", "correlation", "method"]).get("published_median")

    sprites = "data=[dsprites]"
    assert published("table1", sprites)["dsprites", "none", "beta-tcvae"] == 30.9
    assert published("table5", sprites)["dsprites", "none", "beta-tcvae"] == 35.3
    drawn = published("table1", "data=[dsprites-drawn]")
    assert drawn["dsprites-drawn", "none", "beta-tcvae"] == 30.9
    assert published("table1", sprites, "train.steps=1000") is None
    assert published("table1", "data=[{dataset: toy-sprites, name: dsprites}]") is None


def test_the_papers_specs_share_their_trials():
    def recipes(name):
        return load_spec(name).recipes.keys()

    assert recipes("figure4") < recipes("figure3") <= recipes("table1")
    assert recipes("figure9") < recipes("figure2") < recipes("table5")
