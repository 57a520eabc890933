"""The report as readers get it: in LaTeX, in a browser, and inside MLflow."""

import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from hfsweep.orchestrator import run
from hfsweep.orchestrator.report.page import render
from hfsweep.orchestrator.report.tables.formats import Entry, Remark, Table
from hfsweep.orchestrator.report.tables.latex import Float, latex
from support.processes import Started, answers
from support.sweeps import AWKWARD, HFSWEEP, awkward, report_of, wait_for

pytestmark = pytest.mark.cluster
SPEC = {
    "sweep": "small",
    "seeds": 2,
    "tuning_seeds": 1,
    "data": "toy-mixture",
    "train": {"steps": 20},
    "methods": {AWKWARD: {"kl": {"beta": [1, 4]}}, "shared": {"kl": {"beta": 4}}},
    "metrics": {"mcc": {"train_samples": 200}},
}


def test_the_latex_compiles_and_fits_the_page():
    report_of(awkward(), figures=False).save_to(Path())
    labels = [r"$\beta$-VAE", "λ Ω café Łódź ± µ", "a long label " * 7, *map(str, range(50))]
    best = Entry("100.0", "[100.0, 100.0]", [Remark("2 failed", "Two failed.")], bold=True)
    rows = [[label, *[best, Entry("-8.8", "[-88.8, 88.8]")] * 7] for label in labels]
    Path("wide.tex").write_text(
        latex([Float(Table("wide", ["method", *["pairs2-v1"] * 14], rows), "wide", ["A note."])])
    )
    inputs = r"\input{table}\input{gains}\input{by-factor}\input{compute}\input{wide}"
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], check=True
    )
    log = Path("paper.log").read_text("latin-1")
    assert "Overfull" not in log and "Float too large" not in log


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


@pytest.mark.brief
def test_the_page_alone_has_its_downloads_and_leads_to_a_model(page, monkeypatch):
    monkeypatch.setattr(render, "MOST_OPEN_FIGURES", 0)  # as in a large sweep
    results, report = run(SPEC, in_process=True), Path("runs/sweeps/small/report")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(Path(shutil.copy(report / "report.html", "mailed.html")).absolute().as_uri())
    expect(page.get_by_role("cell", name=AWKWARD, exact=True).first).to_be_visible()
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") >= 4
    expect(figure := page.locator("#traversals-toy-mixture img")).to_be_hidden()
    page.locator("td a").first.click()
    page.locator(".cell[open]").get_by_role("link", name="traversals").click()
    expect(figure).to_be_in_viewport()
    for label in ("CSV", "LaTeX", "PDF", "Data", "All trials"):
        with page.expect_download() as started:
            page.get_by_role("link", name=label, exact=True).first.click()
        assert (
            Path(started.value.path()).read_bytes()
            == (report / started.value.suggested_filename).read_bytes()
        )
    assert len([url for url in asked if not url.startswith("data:")]) == 1

    page.locator("td a").first.click()
    expect(page.locator("details[open] svg").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    names = {}
    exec(page.locator(".cell[open] pre").inner_text(), names)
    assert names["best"].trial_id == results.table["best_trial"][0]
    assert names["best"].encode(np.zeros((2, 32))).shape == (2, 10)


def test_mlflow_after_a_move(page):
    results = run(SPEC, in_process=True, store="elsewhere")
    Path("elsewhere").rename("runs")
    page.set_default_timeout(60_000)
    page.set_viewport_size({"width": 1500, "height": 1100})
    expect.set_options(timeout=60_000)
    with Started([HFSWEEP, "ui", "--port", "5088"], "ui.log") as ui:
        wait_for(lambda: answers("http://127.0.0.1:5088/health"))
        page.goto(
            address := next(word for word in ui.output().split() if word.startswith("http://"))
        )
        names = page.locator(".ag-pinned-left-cols-container .ag-row")
        expect(names.first).to_contain_text("Summary")
        search = page.get_by_test_id("search-box")
        search.fill("tags.method = 'shared'")
        search.press("Enter")
        expect(page.get_by_text("2 matching runs")).to_be_visible()

        page.goto(address.replace("/runs?", "/models?"))
        expect(page.get_by_text("toy-mixture none shared").first).to_be_visible()

        page.goto(f"{address}&searchFilter=")
        page.get_by_text("Summary: table and figures").first.click()
        page.goto(page.get_by_role("link", name="the report").last.evaluate("link => link.href"))
        frame = page.frame_locator("iframe.mlflow-html-iframe")
        frame.get_by_role("link", name="CSV", exact=True).first.click()
        shown = pd.read_csv(io.StringIO(frame.locator("textarea").input_value()))
        assert shown["median"].tolist() == pytest.approx(results.table["median"].tolist())
        frame.locator("td a[href^='#cell']").last.click()
        expect(frame.locator("details[open] pre")).to_contain_text(results.table["best_trial"][1])

        page.get_by_text("summary.md", exact=True).first.click()
        cell = page.get_by_role("link", name=re.compile(r"^[\d.]+ [\[±]")).last
        page.goto(cell.evaluate("link => link.href"))
        expect(page.get_by_text(results.table["best_trial"][1]).first).to_be_visible()
