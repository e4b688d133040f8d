from contextlib import ExitStack

import pytest

from compat_tests.harness.security import Authority, secured_broker


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def secured(pytestconfig, tmp_path_factory):
    """Starts a broker that lasts for the module. It has `ports`, by listener."""
    with ExitStack() as running:

        def start(protocols, overrides):
            kind, directory = pytestconfig.getoption("broker"), tmp_path_factory.mktemp("secured")
            broker, ports = secured_broker(kind, directory, protocols, overrides)
            broker.ports = ports
            return running.enter_context(broker)

        yield start
