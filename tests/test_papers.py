"""Every table and figure in its CPU-sized form."""

import io

import pandas as pd
import pytest

from hfsweep.orchestrator.report.build import build_report
from hfsweep.orchestrator.report.figures import illustrate
from hfsweep.orchestrator.tuning.tuner import load_spec
from support.sweeps import summary_of, without_ray

pytestmark = pytest.mark.slow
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
# No score is checked here, so the models train even less than in a rehearsal.
SMALLER = ["train.steps=2", "train.batch_size=4"]


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.mark.parametrize(
    ("spec", "figure"), [*SPECS.items(), ("baselines", "supports"), ("modern", "supports")]
)
def test_cpu_sized_form(spec, figure, shared_store, caplog, monkeypatch):
    jobs, name = illustrate._jobs, f"{figure}-toy-rooms"
    monkeypatch.setattr(illustrate, "_jobs", lambda *of: (j for j in jobs(*of) if j[0] == name))
    sweep = load_spec(load_spec(spec, ["cpu_sized=true"]).document, SMALLER)
    summary = summary_of(sweep, without_ray(sweep, shared_store))
    report = build_report(summary)
    assert summary.complete
    assert not caplog.text
    assert pd.read_csv(io.BytesIO(report.files["table.csv"]))["median"].notna().all()
    assert len(pd.read_csv(io.BytesIO(report.files[f"{name}.csv"])))
    assert report.files[f"{name}.pdf"].startswith(b"%PDF")
