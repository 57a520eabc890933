import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def private_namespaces():
    """These tests bind fixed ports, and mount over /etc/hosts and /srv."""
    if not os.environ.get("IN_PRIVATE_NAMESPACES"):
        pytest.fail("run these through `make test-cluster`")
