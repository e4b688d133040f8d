import pytest

from tests.schema_registry.formats.codecs.samples import SHOP
from wirebroker.schema_registry.formats import protobuf


@pytest.fixture(scope="module")
def shop():
    return protobuf.parse(SHOP, {}).codec
