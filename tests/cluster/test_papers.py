"""Every table and figure in its CPU-sized form, and the report as readers get it."""

import io
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from hfsweep.orchestrator.report.build import build_report
from hfsweep.orchestrator.spec.load import load_sweep
from support.processes import Started, answers
from support.sweeps import (
    AWKWARD,
    HFSWEEP,
    ROOT,
    awkward,
    command,
    report_of,
    summary_of,
    wait_for,
    without_ray,
)

pytestmark = pytest.mark.cluster
FIGURES = {
    2: "transfer",
    3: "labels",
    4: "weights",
    5: "temperatures",
    6: "weights",
    7: "traversals",
}
FIGURES |= {8: "labels", 9: "weights", 10: "transfer", 11: "metric-correlations"}
SPECS = {f"table{n}": "gallery" for n in range(1, 6)} | {
    f"figure{n}": name for n, name in FIGURES.items()
}


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.mark.parametrize(
    ("spec", "figure"), [*SPECS.items(), ("baselines", "supports"), ("modern", "supports")]
)
def test_cpu_sized_form(spec, figure, shared_store, caplog):
    sweep = load_sweep(spec, ["cpu_sized=true"])
    summary = summary_of(sweep, without_ray(sweep, shared_store))
    report = build_report(summary)
    assert summary.complete
    assert not caplog.text
    assert pd.read_csv(io.BytesIO(report.files["table.csv"]))["median"].notna().all()
    assert len(pd.read_csv(io.BytesIO(report.files[f"{figure}-toy-rooms.csv"])))
    assert report.files[f"{figure}-toy-rooms.pdf"].startswith(b"%PDF")


def test_the_docs_have_each_specs_count():
    page = (ROOT / "docs/paper.md").read_text().splitlines()
    for spec in SPECS:
        sweep, (row,) = load_sweep(spec), [line for line in page if f"`hfsweep run {spec}`" in line]
        assert f"| {len(sweep.arms_of) * len(sweep.seeds):,} |" in row


def test_the_latex_compiles():
    sweep = awkward()
    report_of(sweep, figures=False).save_to(Path())
    body = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\input{gains}\end{document}"
    Path("paper.tex").write_text(body)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], check=True
    )


def test_the_report_and_mlflow_in_a_browser():
    sweep = awkward()
    report_of(sweep).save_to(Path("report"))
    Path("spec.yaml").write_bytes(Path("report/spec.yaml").read_bytes())
    command("sync", "spec.yaml")
    with (
        Started([HFSWEEP, "ui", "--port", "5088"], "ui.log") as ui,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(Path("report/report.html").absolute().as_uri())
        expect(page.get_by_role("cell", name=AWKWARD, exact=True).first).to_be_visible()
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") >= 4
        assert len([url for url in asked if not url.startswith("data:")]) == 1

        wait_for(lambda: answers("http://127.0.0.1:5088/health"))
        page.goto(next(word for word in ui.output().split() if word.startswith("http://")))
        for name in ("Summary: table and figures", "seed=1"):
            expect(page.get_by_text(name).first).to_be_visible(timeout=60_000)
