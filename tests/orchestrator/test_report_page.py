"""What the page says of failures, costs and the setup, and how a reader finds a figure in it."""

import io
import math
import re
from base64 import b64encode
from html import unescape

import numpy as np
import pandas as pd
import pytest

from hfsweep.orchestrator import open_sweep
from hfsweep.orchestrator.report.build import build_report
from hfsweep.orchestrator.report.figures import illustrate
from hfsweep.orchestrator.report.page import render
from hfsweep.orchestrator.report.page.opening import opening
from hfsweep.orchestrator.report.statistics.results import _costs
from hfsweep.orchestrator.report.tables.layout import cell_id
from hfsweep.orchestrator.store.store import Store
from support.made_up import made_up
from support.sweeps import command, report_of, sweep_of, without_ray
from support.vectors import on_vectors

GRID = {"kl": {"beta": [1, 4]}}


def page_of(report):
    return report.files["report.html"].decode()


def cell_in(report, *cell):
    part = page_of(report).partition(f'<div id="{cell_id(*cell)}">')[2]
    return unescape(part.partition("</details>")[0])


def csv_of(report, name):
    return pd.read_csv(io.BytesIO(report.files[f"{name}.csv"]), dtype={"trial_id": str})


def with_a_failing(method, baseline, **changes):
    """Every trial of `bad` fails."""
    return made_up(
        lambda settings, seed: 0.5 + seed / 1e4 if settings["kl.beta"] == 9 else math.nan,
        methods={"good": {"kl": {"beta": 9}}, "bad": method},
        report={"baseline": baseline, "figures": False},
        **changes,
    )


@pytest.mark.parametrize("method", [{"kl": {}}, GRID], ids=["when shown", "in tuning"])
def test_a_method_whose_seeds_all_failed_says_so_and_why(method):
    report = build_report(with_a_failing(method, "good", seeds=3))
    table = csv_of(report, "table").set_index("method")
    assert table["failed"].to_dict() == {"good": 0, "bad": 3}
    assert "| bad | - (all failed) |" in report.markdown
    said = cell_in(report, "toy-mixture", "none", "bad")
    assert "It has no score" in said and "diverged" in said


@pytest.mark.parametrize("method", [{"kl": {}}, GRID], ids=["when shown", "in tuning"])
def test_a_failed_baseline_is_named_where_the_differences_would_be(method):
    report = build_report(with_a_failing(method, "bad"))
    sentence = "The baseline bad has no MCC on toy-mixture, as its trials failed"
    assert sentence in " ".join(opening(report.summary))
    assert sentence in (gains := report.files["gains.md"].decode())
    assert "| good minus bad | - (failed) |" in gains
    assert csv_of(report, "gains")[["failed", "base_failed"]].to_numpy().tolist() == [[0, 2]]


def test_the_page_holds_every_failure_and_says_which_files_it_lacks(monkeypatch):
    summary = with_a_failing({"kl": {}}, "good", seeds=14)
    report = build_report(summary)
    failures = page_of(report).partition('id="failures"')[2]
    failed = csv_of(report, "trials").query("status == 'failed'")["trial_id"]
    assert len(failed) == 14 and all(trial in failures for trial in failed)
    assert b64encode(report.files["trials.csv"]).decode() in page_of(report)
    monkeypatch.setattr(render, "PAGE_BYTES", 0)
    assert 'href="trials.csv">All trials (a separate file)' in page_of(build_report(summary))


def test_a_baselines_edge_is_not_held_against_another_method():
    summary = made_up(
        lambda settings, seed: settings.get("kl.beta", 3) / 10,
        methods={"vae": GRID, "pca": {"encoder": "pca"}},
        report={"baseline": "vae", "figures": False},
    )
    table, note = build_report(summary).files["gains.md"].decode().split("Each entry")
    assert "pca minus vae | -10.0" in table and "edge" not in table
    assert "The baseline vae lies at the edge of its grid" in note


@pytest.mark.parametrize("data", ["{dataset: own.npz}", "{dataset: own.npz, subset: 240}"])
def test_the_caption_names_the_factors_and_the_group(data):
    spec = on_vectors(f"data=[{data}]", "data.0.name=own", mouse_id=np.arange(300) // 10)
    caption = " ".join(report_of(spec, figures=False).files["table.tex"].decode().split())
    assert r"the factors are size and stain, and rows with the same mouse\_id are" in caption


def test_parameters_and_times_are_given_for_each_method_and_trial():
    methods = "methods={vae: {kl: {beta: [1, 4]}}, factor: {kl: {}, adversarial_tc: {}}}"
    spec = on_vectors(methods, "model.layers=0", "seeds=2", "tuning_seeds=1")
    store = without_ray(spec, pack_size=2)
    report = report_of(spec, store, figures=False)
    trials, costs = csv_of(report, "trials"), csv_of(report, "compute").set_index("method")
    # Five features to three means and variances, and back, each with a bias.
    assert costs.loc["vae", "trained_parameters"] == (5 + 1) * 6 + (3 + 1) * 5
    assert costs.loc["factor", "trained_parameters"] > 56  # with its discriminator
    own = trials.query("method == 'vae'")
    assert own["trained_parameters"].tolist() == [56] * 4
    outcomes = [store.trial(trial).outcome() for trial in own["trial_id"]]
    seconds = [each["seconds"] / each["pack_size"] for each in outcomes]
    assert own["train_seconds"].tolist() == pytest.approx(seconds, abs=1e-4)
    shown = own.query("role == 'shown'")["train_seconds"].mean()
    found = costs.loc["vae", ["steps", "train_seconds", "trials", "total_seconds"]]
    assert found.tolist() == pytest.approx([4, shown, 4, own["train_seconds"].sum()])
    assert re.search(r"<td>vae\s*</td><td>56\s*</td>", page_of(report))


def test_the_time_of_a_resumed_pack_is_shared_and_covers_all_steps():
    outcome = {"seconds": 6, "from_step": 75, "pack_size": 4}
    assert _costs(outcome, 100) == {"trained_parameters": None, "train_seconds": 6}


def test_costs_that_were_not_recorded_stay_empty():
    report = build_report(made_up(lambda settings, seed: 0.5))
    assert "| vae | - | 6 | - | 4 | - |" in report.files["compute.md"].decode()


def test_a_large_sweeps_page_is_folded_and_its_cells_lead_to_their_figures(monkeypatch):
    monkeypatch.setattr(illustrate, "OF_MODELS", illustrate.OF_MODELS[:1])
    monkeypatch.setattr(illustrate, "MOST_UNASKED", 1)
    monkeypatch.setattr(illustrate, "MOST_MODELS", 1)
    monkeypatch.setattr(render, "MOST_OPEN_COLUMNS", 1)
    tied = "{name: tied, pairs: [[size, stain]], sigma: 0.5}"
    spec = on_vectors(f"data.0.correlation=[none, {tied}]", "data.0.name=own", "seeds=2")
    (store := without_ray(spec)).sweep("small").save(sweep_of(spec, store))

    def linked(report, correlation):
        return re.findall('href="#(.*?)"', cell_in(report, "own", correlation, "vae"))

    first = report_of(spec, store)
    assert linked(first, "tied") == ["overview"]
    assert "<details><summary>All 2 cells" in page_of(first)
    (advice,) = set(re.findall("<code>hfsweep (report .*?)</code>", page_of(first)))
    command(*advice.split())
    first.files.update(Store("runs").sweep("small").report())
    assert linked(first, "none") == ["overview", "factors-own"]
    assert linked(first, "tied") == ["overview", "factors-own_tied_"]
    best = open_sweep("small").best(correlation="tied").trial_id
    assert set(csv_of(first, "factors-own_tied_")["trial_id"]) == {best}
    assert "hfsweep report" not in (page := page_of(first))
    assert 'href="#factors-own_tied_"' in page.partition('id="index"')[2].partition("</table>")[0]
    assert set(re.findall('href="#(.*?)"', page)) <= set(re.findall('id="(.*?)"', page))
