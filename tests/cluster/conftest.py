import pytest

from support.processes import require_private_network


@pytest.fixture(autouse=True, scope="session")
def private_network():
    require_private_network()
