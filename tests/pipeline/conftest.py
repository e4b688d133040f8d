import pytest

from compat_tests.clients.client import unique
from compat_tests.harness.brokers import BROKERS
from spark_examples.weblogs.tables import configure
from spark_examples.weblogs.topics import Topics


@pytest.fixture(scope="package")
def bootstrap(pytestconfig, tmp_path_factory):
    kind = BROKERS[pytestconfig.getoption("broker")]
    settings = {
        "transaction.state.log.num.partitions": 1,
        "log.initial.task.delay.ms": 0,
        "log.retention.check.interval.ms": 500,
    }
    with kind(tmp_path_factory.mktemp("broker"), settings) as broker:
        yield broker.bootstrap_servers


@pytest.fixture
def topics(bootstrap):
    made = Topics(bootstrap, unique("logs"))
    made.create()
    return made


@pytest.fixture(scope="module")
def spark(spark):
    spark.conf.set("spark.sql.ansi.enabled", "true")  # As in Spark 4, whichever this is.
    return configure(spark)
