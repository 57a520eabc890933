import os
import shutil
from types import SimpleNamespace

import pytest

from support.sweeps import ROOT


@pytest.fixture(autouse=True, scope="session")
def private_namespaces():
    """These tests bind fixed ports, and make networks and mounts."""
    if not os.environ.get("IN_PRIVATE_NAMESPACES"):
        pytest.fail("run these through `make test-cluster ARGS=FILE`")


@pytest.fixture(autouse=True, scope="session")
def workers_keep_their_priority():
    """Ray lowers it, and the tests that run beside these would then starve them."""
    os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


@pytest.fixture(autouse=True, scope="session")
def gate_file(tmp_path_factory):
    """One for all tests, since a Ray that they share keeps the environment that it began with."""
    os.environ["GATE"] = str(file := tmp_path_factory.mktemp("gate") / "gate")
    return file


@pytest.fixture
def gate(tmp_path, gate_file):
    """For specs with the term `held:Held`. `open()` lets training go on at its full speed."""
    shutil.copy(ROOT / "tests/support/held.py", tmp_path)
    (held := gate_file.with_name("held")).unlink(missing_ok=True)
    gate_file.touch()
    yield SimpleNamespace(open=gate_file.unlink, is_reached=held.exists)
    gate_file.unlink(missing_ok=True)
