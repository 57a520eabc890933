import os
import shutil
from types import SimpleNamespace

import pytest

from support.sweeps import ROOT


@pytest.fixture(autouse=True, scope="session")
def private_namespaces():
    """These tests bind fixed ports, and mount over /etc/hosts and /srv."""
    if not os.environ.get("IN_PRIVATE_NAMESPACES"):
        pytest.fail("run these through `make test-cluster`")


@pytest.fixture(autouse=True, scope="session")
def workers_keep_their_priority():
    """Ray lowers it, and the tests that run beside these would then starve them."""
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """For specs with the term `held:Held`. `open()` lets training go on at its full speed."""
    shutil.copy(ROOT / "tests/support/held.py", tmp_path)
    (file := tmp_path / "gate").touch()
    monkeypatch.setenv("GATE", str(file))
    return SimpleNamespace(open=file.unlink, is_reached=(tmp_path / "held").exists)
