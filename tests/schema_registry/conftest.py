import pytest

from tests.schema_registry.api import Api
from wirebroker.testing import Cluster


@pytest.fixture
def cluster():
    with Cluster(schema_registry=True) as started:
        yield started


@pytest.fixture
def api(cluster):
    return Api(cluster.schema_registry_url)
