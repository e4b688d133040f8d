"""Kafka Streams, under both group protocols, and kafka-streams-groups."""

import re
from collections import Counter
from contextlib import suppress
from itertools import accumulate

import pytest

from compat_tests.clients.catalog import KAFKA_PYTHON
from compat_tests.clients.client import Client, unique
from compat_tests.clients.errors import ClientError
from compat_tests.clients.records import Record, now_ms
from compat_tests.harness.applications import application
from compat_tests.harness.brokers import ApacheKafka
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import settled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PARTITIONS = 2
PATIENCE_S = 300  # A JVM can take minutes to start on a busy machine.
AMOUNT = 5
OFFSET_RECORD, STREAMS_GROUP_RECORDS = 1, (17, 19, 20, 21, 22, 23)
SHORT_SESSION = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}
# Each with its region, and the partition to which Java's murmur2 sends its name.
CUSTOMERS = {"ann": ("north", 0), "bob": ("south", 0), "cat": ("north", 1), "dan": ("west", 1)}


@pytest.fixture(scope="module")
def broker(new_broker):
    broker = new_broker()
    if isinstance(broker, ApacheKafka):  # For speed alone.
        broker.overrides["offsets.topic.num.partitions"] = 1
        broker.overrides["transaction.state.log.num.partitions"] = 1
        broker.overrides["group.streams.initial.rebalance.delay.ms"] = 0
        broker.overrides["group.streams.heartbeat.interval.ms"] = 500
        broker.overrides["group.streams.min.heartbeat.interval.ms"] = 500
    return broker.start()


@pytest.fixture
def bootstrap(broker):
    return broker.bootstrap_servers


class Shop:
    """The topics of RegionTotals, and what it should make of them."""

    def __init__(self, witness, bootstrap, directory):
        self.app_id = unique("totals")
        self.orders, self.customers = witness.new_topic(PARTITIONS), witness.new_topic(PARTITIONS)
        self.totals = witness.new_topic()
        self._witness, self._bootstrap, self._directory = witness, bootstrap, directory
        self._sales = Counter()
        earlier_ms = now_ms() - 60_000  # Streams reads the older record first.
        known = [
            Record(region.encode(), name.encode(), partition=partition, timestamp=earlier_ms)
            for name, (region, partition) in CUSTOMERS.items()
        ]
        witness.write(self.customers, known)
        self._reader = witness.consumer(self.totals, offset=0, read_committed=True)

    def run(self, protocol, name="first", **more):
        settings = {
            "application.id": self.app_id,
            "bootstrap.servers": self._bootstrap,
            "client.id": name,
            "group.protocol": protocol,
            "processing.guarantee": "exactly_once_v2",
            "state.dir": self._directory / name / "state",
            "statestore.cache.max.bytes": 0,  # So that each order shows in the output.
            **more,
        }
        topics = self.orders, self.customers, self.totals
        return application("RegionTotals", self._directory / name, settings, *topics)

    def sell(self, rounds):
        names = list(CUSTOMERS) * rounds
        self._sales.update(CUSTOMERS[name][0] for name in names)
        orders = [
            Record(f"{name}:{AMOUNT}".encode(), b"order", partition=number % PARTITIONS)
            for number, name in enumerate(names)
        ]
        self._witness.write(self.orders, orders, idempotent=True)

    def await_output(self, count):
        settled(self._reader.refresh, lambda it: len(it.unread) >= count, patience_s=PATIENCE_S)

    def await_empty_group(self):
        settled(lambda: self._witness.admin.describe_group(self.app_id), lambda it: not it[1])

    def check_totals(self):
        """A lost order leaves a region's series short, and a repeated one breaks or overruns it."""
        self.await_output(self._sales.total())
        series = {region: [] for region in self._sales}
        for record in self._reader.unread:
            series[record.key.decode()].append(int(record.value))
        assert series == {r: list(accumulate([AMOUNT] * n)) for r, n in self._sales.items()}


@pytest.fixture
def shop(witness, bootstrap, tmp_path):
    return Shop(witness, bootstrap, tmp_path)


def stop(app):
    app.stdin.close()
    assert app.wait(PATIENCE_S) == 0


@pytest.fixture
def groups_tool(bootstrap):
    def run(*args):
        command = "org.apache.kafka.tools.streams.StreamsGroupCommand"
        return kafka_tool(command, "--bootstrap-server", bootstrap, *args).stdout

    return run


def table(text):
    return [line.split() for line in text.splitlines() if line.strip()]


@pytest.mark.parametrize("protocol", ["streams", pytest.param("classic", marks=pytest.mark.full)])
def test_totals_are_exact_across_a_kill_of_the_broker(shop, broker, witness, driver_of, protocol):
    def has_read_every_order():
        # Not through the witness: librdkafka's admin client can crash on a loading coordinator.
        with suppress(ClientError), Client(driver_of(KAFKA_PYTHON), broker.bootstrap_servers) as it:
            return sum(it.admin.group_offsets(shop.app_id, shop.orders).values()) == 4440

    shop.sell(100)
    with shop.run(protocol, **{"num.stream.threads": 2}) as app:
        shop.check_totals()
        shop.sell(1000)
        shop.await_output(401)  # The rest are now on their way through its transactions.

        broker.kill()
        broker.start()

        shop.sell(10)
        shop.check_totals()
        settled(has_read_every_order, patience_s=PATIENCE_S)
        stop(app)
    shop.check_totals()


@pytest.mark.full
def test_an_application_keeps_its_place_when_it_changes_protocol(shop):
    for protocol in ("classic", "streams", "classic"):
        shop.sell(5)
        # Under the classic protocol Streams does not leave its group: its session has to end.
        with shop.run(protocol, **SHORT_SESSION if protocol == "classic" else {}) as app:
            shop.check_totals()
            stop(app)
        if protocol == "classic":
            shop.await_empty_group()


@pytest.mark.full
def test_a_standby_takes_over_from_an_instance_that_stops(shop, bootstrap, groups_tool):
    def roles():
        members = table(groups_tool("--describe", "--group", shop.app_id, "--members"))[1:]
        return [{word for word in row if word in ("ACTIVE:", "STANDBY:")} for row in members]

    group = ["--entity-type", "groups", "--entity-name", shop.app_id]
    change = ["--alter", "--add-config", "streams.num.standby.replicas=1"]
    kafka_tool("configs", "--bootstrap-server", bootstrap, *group, *change)
    shop.sell(50)
    with shop.run("streams", "first", **{"application.server": "localhost:1"}) as first:
        shop.check_totals()
        with shop.run("streams", "second", **{"application.server": "localhost:2"}) as second:
            settled(roles, lambda now: now == [{"ACTIVE:", "STANDBY:"}] * 2, patience_s=PATIENCE_S)
            shop.sell(50)
            shop.check_totals()

            stop(first)

            shop.sell(50)
            shop.check_totals()
            stop(second)


@pytest.mark.full
def test_kafkas_tools_describe_rewind_and_delete_a_streams_group(
    shop, broker, witness, groups_tool
):
    group = "--group", shop.app_id
    shop.sell(3)
    with shop.run("streams") as app:
        shop.check_totals()
        assert [shop.app_id, "Stable"] in table(groups_tool("--list", "--state"))
        assert table(groups_tool("--describe", *group, "--state"))[1][-2:] == ["Stable", "1"]
        offsets = table(groups_tool("--describe", *group, "--offsets"))
        lags = [row[2:] for row in offsets if row[1] == shop.orders]
        assert sorted(lags) == [["0", "0"], ["1", "0"]]
        stop(app)

    segments = ",".join(map(str, broker.log_dir.rglob("__consumer_offsets-*/*.log")))
    dumped = kafka_tool("dump-log", "--offsets-decoder", "--files", segments).stdout
    decoded = re.findall(rf'key: {{"type":"(\d+)".*{shop.app_id}.* payload: {{"version"', dumped)
    assert set(map(int, decoded)) == {OFFSET_RECORD, *STREAMS_GROUP_RECORDS}

    rewind = "--reset-offsets", "--input-topic", shop.orders, "--to-earliest", "--execute"
    groups_tool(*group, *rewind)
    assert witness.admin.group_offsets(shop.app_id, shop.orders) == {0: 0, 1: 0}

    groups_tool(*group, "--delete-offsets", "--input-topic", shop.orders)
    assert witness.admin.group_offsets(shop.app_id, shop.orders) == {}

    def internal_topics():
        return [topic for topic in witness.admin.topics() if topic.startswith(shop.app_id)]

    assert len(internal_topics()) == 4
    groups_tool(*group, "--delete", "--delete-all-internal-topics")
    assert shop.app_id not in groups_tool("--list")
    settled(internal_topics, lambda left: not left)
