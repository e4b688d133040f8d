import uuid

import pytest

from compat_tests.harness.proxy import ZooKeeperProxy
from compat_tests.harness.zookeeper import ZooKeeper


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    """Shared, so each test keeps to its `chroot`."""
    with ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as shared:
        yield shared


@pytest.fixture
def own_zookeeper(tmp_path_factory):
    """For a test that stops it."""
    with ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as own:
        yield own


@pytest.fixture
def chroot():
    return f"/clusters/{uuid.uuid4().hex[:12]}"


@pytest.fixture
def direct(zookeeper, chroot):
    """A zookeeper.connect."""
    return zookeeper.address + chroot


@pytest.fixture
def proxy(zookeeper):
    with ZooKeeperProxy((zookeeper.host, zookeeper.port)) as running:
        yield running


@pytest.fixture
def proxied(proxy, chroot):
    """A zookeeper.connect that leads to the same tree as `direct`."""
    return proxy.address + chroot


@pytest.fixture
def tree(zookeeper, chroot):
    with zookeeper.client(chroot) as client:
        yield client
