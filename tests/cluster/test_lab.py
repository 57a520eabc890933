"""A lab's MLflow: shared on PostgreSQL, and watched in a browser."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from hfsweep.orchestrator.store.store import Store
from support import lab
from support.processes import Started, answers, postgres
from support.sweeps import HFSWEEP, wait_for
from support.vectors import write_tiny

pytestmark = pytest.mark.cluster


def test_two_stores_with_one_name_on_postgresql(monkeypatch):
    settings = {f"POSTGRES_{key}": "lab" for key in ("USER", "PASSWORD", "DB")}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql+psycopg2://lab:lab@127.0.0.1:5439/lab")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with Started([*postgres(Path(folder), settings), "-p", "5439"], "postgres.log", cwd=folder):
            ready = ["pg_isready", "-q", "-h", "127.0.0.1", "-p", "5439"]
            wait_for(lambda: not subprocess.run(ready).returncode)
            lab.check_two_stores_with_one_name()


LATE = """import os, time
from hfsweep.metrics.mcc import MCC

class Late(MCC):
    def compute(self, data):
        while not os.path.exists({!r}):
            time.sleep(0.1)
        return super().compute(data)
"""


def test_a_running_sweeps_counts_and_curves_move_in_a_browser(gate):
    """One trial never ends, and the other is scored only when the test allows it."""
    Path("late.py").write_text(LATE.format(str(allowed := Path("allowed").absolute())))
    methods = {"brief": {"kl": {}}, "endless": {"held:Held": {}, "train": {"steps": 10**8}}}
    spec = write_tiny(seeds=1, methods=methods, metrics={"late:Late": {"train_samples": 100}})
    client = lab.client_of(Store().check(create=True))
    with Started([HFSWEEP, "run", spec], "run.log"), sync_playwright() as playwright:
        experiment = wait_for(lambda: lab.experiment_of("runs")).experiment_id
        with Started([HFSWEEP, "ui", "--port", "5089"], "ui.log") as ui:
            wait_for(lambda: answers("http://127.0.0.1:5089/health"))
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(90_000)
            page.set_viewport_size({"width": 1500, "height": 1100})
            expect.set_options(timeout=90_000)
            page.goto(next(word for word in ui.output().split() if word.startswith("http://")))
            rows = page.locator(".ag-pinned-left-cols-container .ag-row")
            expect(rows.first).to_contain_text("Summary")
            page.get_by_text("Summary: table and figures").first.click()

            def shows(text):
                """Loading the page takes seconds of CPU, so it waits until MLflow has the text."""
                (summary,) = client.search_runs([experiment], "tags.trial_id = 'summary'")
                if text not in summary.data.tags[lab.NOTE]:
                    return False
                page.reload()
                expect(page.get_by_text("/2 done").first).to_be_visible()
                return page.get_by_text(text).count()

            wait_for(lambda: shows("0/2 done, 1 running, 1 scoring"), every=1)
            allowed.touch()
            wait_for(lambda: shows("1/2 done, 1 running, 0 scoring") and shows("one seed"), every=1)
            expect(page.get_by_role("cell", name="brief")).to_be_visible()

            (endless,) = client.search_runs([experiment], "tags.method = 'endless'")
            run = f"experiments/{experiment}/runs/{endless.info.run_id}"
            page.goto(f"http://127.0.0.1:5089/#/{run}/model-metrics")
            points = "document.querySelector('.js-plotly-plot')?.data?.[0]?.x?.length"
            before = page.wait_for_function(points).json_value()
            page.wait_for_function(f"{points} > {before}")  # with no reload
