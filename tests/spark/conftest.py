import sys

import pytest

from compat_tests.harness.spark import connector_jars
from wirebroker.spark import local_session


@pytest.fixture(scope="module")
def _session_of_this_module():
    """With every library, and stopped again, since other directories' tests share the JVM."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with local_session(avro=True, protobuf=True, jars=connector_jars()):
            yield


@pytest.fixture
def spark(_session_of_this_module, kafka_spark):
    return kafka_spark
