import os
import sys
import tempfile
from contextlib import ExitStack

import pytest

# Set before anything imports Ray or MLflow, which would otherwise call outside hosts.
for name in list(os.environ):
    if name.startswith(("HFSWEEP_", "RAY_", "MLFLOW_", "AWS_")):
        del os.environ[name]
_data = tempfile.TemporaryDirectory(prefix="hfsweep-data")
os.environ |= {
    "HFSWEEP_OFFLINE": "1",
    "HFSWEEP_DATA": _data.name,
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "AWS_EC2_METADATA_DISABLED": "true",
    "XDG_CACHE_HOME": os.path.join(_data.name, "cache"),
    "OMP_NUM_THREADS": "1",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.get_closest_marker, ("cluster", "pretrained", "slow", "gpu"))):
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def importable():
    """Unlike `syspath_prepend`, it does not bring back an earlier spec's folder and its plug-ins."""
    with ExitStack() as stack:

        def add(folder):
            sys.path.insert(0, str(folder))
            stack.callback(sys.path.remove, str(folder))

        yield add


@pytest.fixture
def data_home(tmp_path, monkeypatch):
    home = tmp_path / "data-home"
    home.mkdir()
    monkeypatch.setenv("HFSWEEP_DATA", str(home))
    return home


@pytest.fixture
def no_mlflow(monkeypatch):
    """For tests of other things. test_tracking.py runs the same driver with the real one."""
    monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.Tracker.finish", lambda *_: True)
    monkeypatch.setattr("hfsweep.orchestrator.tracking.tracker.Tracker.start", lambda *_: None)
