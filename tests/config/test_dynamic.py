"""Broker settings that are altered through the API change what the broker does."""

import json
from contextlib import suppress

import pytest
import trio

from tests.support.batches import batch, batches_in, values_in
from tests.support.simulator.client import TRANSACTION
from tests.support.simulator.host import FakeHost
from tests.support.simulator.network import PORT, address_of
from tests.support.simulator.stage import simulate
from wirebroker.config import definitions, supported, views
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import incremental_alter_configs as incremental

pytestmark = pytest.mark.slow

ALL = ""
A_DAY_MS = 86_400_000
VISITOR = "127.0.0.9"  # A party on the simulated network, whose name needs no resolver.
TEXT = json.dumps([{"n": n, "square": n * n} for n in range(2000)]).encode()
PROMPT_CHORES = {
    "log.cleaner.backoff.ms": 500,
    "log.retention.check.interval.ms": 500,
    "producer.id.expiration.check.interval.ms": 500,
}
COMPACTED = {"cleanup.policy": "compact", "segment.ms": 10}


async def alter(cluster, broker, name, value, kind=definitions.ConfigResourceType.BROKER):
    """None deletes it."""
    edit = incremental.AlterableConfig(name, value is None, None if value is None else str(value))
    request = incremental.Request([incremental.AlterConfigsResource(kind, str(broker), [edit])])
    asked = broker if isinstance(broker, int) else next(filter(cluster.is_ready, cluster.ids))
    (outcome,) = (await cluster.client().call(asked, request)).responses
    assert outcome.error_code == 0, outcome.error_message


class Probe:
    """Tries things on one topic. Each answer grows when the setting under test is altered."""

    def __init__(self, cluster, topic):
        self.cluster = cluster
        self.topic = topic
        self.log = cluster.replica(1, topic).log

    async def write(self, *values, ahead_ms=0, **fields):
        stamps = [self.cluster.hosts[1].wall_ms() + ahead_ms] * len(values)
        records = batch(*values, timestamps=stamps, **fields)
        name = "unknown" if fields.get("transactional") else None
        return await self.cluster.client().produce(1, self.topic, records, transactional_id=name)

    async def stored(self):
        return (await self.cluster.client().fetch(1, self.topic)).records

    async def refuses(self, ahead_ms=0):
        return bool((await self.write(TEXT, ahead_ms=ahead_ms, codec=1)).error_code)

    async def refuses_the_past(self):
        return await self.refuses(-60_000)

    async def refuses_the_future(self):
        return await self.refuses(60_000)

    async def stamps(self):
        return (await self.write(b"a")).log_append_time_ms >= 0

    async def codec(self):
        await self.write(TEXT)
        return next(batches_in(await self.stored())).compression_type

    async def stored_bytes(self):
        await self.write(TEXT)
        return len(await self.stored())

    async def segments(self, size=1):
        for second in range(10):
            await self.write(bytes(size), ahead_ms=1000 * second)
        return len(self.log.segments)

    async def segments_of_much(self):
        return await self.segments(120_000)

    async def log_start(self):
        await self.write(b"a")
        await trio.sleep(2)
        return (await self.cluster.client().list_offset(1, self.topic, -2)).offset

    async def synced(self):
        await self.write(b"a")
        await trio.sleep(0.5)
        return self.log.synced_offset

    async def compacted_away(self, values=(b"old", b"new", b"last")):
        for value in values:
            await self.write(value, keys=[b"last" if value == b"last" else b"key"])
            await trio.sleep(0.05)
        await trio.sleep(3)
        return 0 not in values_in(await self.stored())

    async def tombstones_gone(self):
        await self.compacted_away((None, b"last"))  # The first cleaning only dates them.
        return await self.compacted_away([b"last"] * 3)

    async def cleaning_work(self):
        operations = self.cluster.hosts[1].disk.operations
        before = len(operations)
        for first in range(0, 400, 100):
            await self.write(*[b"v"] * 100, keys=[b"%d" % (first + n) for n in range(100)])
            await trio.sleep(0.02)
        await trio.sleep(2)
        return (len(operations) - before) // 100

    async def forgets_producer(self):
        await self.write(b"a", producer=(7, 0))
        await trio.sleep(2)
        return (await self.write(b"b", producer=(7, 0), sequence=5)).error_code == 0

    async def takes_unenrolled_write(self):
        await self.cluster.client().find_coordinator(1, "unknown", TRANSACTION)
        return (await self.write(b"a", producer=(7, 0), transactional=True)).error_code == 0

    async def connections_refused(self):
        await trio.sleep(0.1)
        host, channels = FakeHost(VISITOR, self.cluster.network, seed=0), []
        for _ in range(5):
            with suppress(OSError):
                channels.append(await host.connect(address_of(1), PORT))
        await trio.sleep(0.1)
        admitted = sum(not channel.has_peer_closed() for channel in channels)
        for channel in channels:
            channel.close()
        await trio.sleep(0.1)
        return 5 - admitted


def case(name, value, probe, topic=None, *, at_start=None):
    static = {} if at_start is None else {name: at_start}
    return pytest.param(name, value, probe, topic, static, id=name)


CASES = [
    case("compression.type", "zstd", Probe.codec),
    case("compression.gzip.level", 1, Probe.stored_bytes, {"compression.type": "gzip"}),
    case("compression.lz4.level", 9, Probe.stored_bytes, {"compression.type": "lz4"}, at_start=12),
    case("compression.zstd.level", -5, Probe.stored_bytes, {"compression.type": "zstd"}),
    case("log.cleaner.backoff.ms", 500, Probe.compacted_away, COMPACTED, at_start=A_DAY_MS),
    case("log.cleaner.dedupe.buffer.size", 1000, Probe.cleaning_work, COMPACTED),
    case("log.cleaner.delete.retention.ms", 1, Probe.tombstones_gone, COMPACTED),
    case(
        "log.cleaner.max.compaction.lag.ms",
        1000,
        Probe.compacted_away,
        {"cleanup.policy": "compact"},
    ),
    case("log.cleaner.min.cleanable.ratio", 0, Probe.compacted_away, COMPACTED, at_start=1),
    case(
        "log.cleaner.min.compaction.lag.ms", 0, Probe.compacted_away, COMPACTED, at_start=A_DAY_MS
    ),
    case("log.cleanup.policy", "compact", Probe.refuses),
    case("log.flush.interval.messages", 1, Probe.synced),
    case("log.flush.interval.ms", 100, Probe.synced),
    case("log.index.interval.bytes", 0, Probe.segments, {"segment.index.bytes": 50}),
    case("log.index.size.max.bytes", 50, Probe.segments, {"index.interval.bytes": 0}),
    case("log.message.timestamp.after.max.ms", 1000, Probe.refuses_the_future),
    case("log.message.timestamp.before.max.ms", 1000, Probe.refuses_the_past),
    case("log.message.timestamp.type", "LogAppendTime", Probe.stamps),
    case("log.retention.bytes", 0, Probe.log_start),
    case("log.retention.ms", 1, Probe.log_start),
    case("log.roll.jitter.ms", 9000, Probe.segments, {"segment.ms": 9001}),
    case("log.roll.ms", 2000, Probe.segments),
    case("log.segment.bytes", 2**20, Probe.segments_of_much),
    case("max.connections", 3, Probe.connections_refused),
    case("max.connections.per.ip", 3, Probe.connections_refused),
    case("max.connections.per.ip.overrides", f"{VISITOR}:3", Probe.connections_refused),
    case("max.decompressed.message.bytes", 100, Probe.refuses),
    case("message.max.bytes", 100, Probe.refuses),
    case("producer.id.expiration.ms", 1000, Probe.forgets_producer),
    case("transaction.partition.verification.enable", "false", Probe.takes_unenrolled_write),
]


@pytest.mark.parametrize(("name", "value", "probe", "topic_settings", "static"), CASES)
def test_it_applies_at_once_after_a_restart_and_until_deleted(
    name, value, probe, topic_settings, static
):
    async def story(cluster):
        for topic in "abcd":
            await cluster.client().create_topic(topic, [[1]], topic_settings)
        before = await probe(Probe(cluster, "a"))
        await alter(cluster, ALL, name, value)
        assert await probe(Probe(cluster, "b")) > before
        await cluster.crash(1)
        await cluster.start(1)
        assert await probe(Probe(cluster, "c")) > before
        await alter(cluster, ALL, name, None)
        assert await probe(Probe(cluster, "d")) == before

    simulate(story, brokers=1, settings=PROMPT_CHORES | static)


def test_no_topic_default_that_may_be_altered_goes_untried():
    inherited = {
        definitions.TOPIC_SYNONYMS.get(name, [""])[0] for name in supported.TOPIC_IN_EFFECT
    }
    of_clusters = {"min.insync.replicas", "unclean.leader.election.enable"}
    assert (inherited & definitions.DYNAMIC) - {each.id for each in CASES} == of_clusters


def test_a_topic_beats_its_broker_which_beats_all_brokers_which_beat_the_file():
    async def story(cluster):
        client = cluster.client()
        await client.create_topic("t", [[1], [2]])

        async def thousands_taken():
            taken = [0, 0]
            for partition in (0, 1):
                for size in range(500, 5000, 1000):
                    sent = batch(bytes(size), timestamps=[0])
                    result = await client.produce(partition + 1, "t", sent, partition)
                    taken[partition] += result.error_code == 0
            return taken

        assert await thousands_taken() == [1, 1]
        await alter(cluster, 2, "message.max.bytes", 3000)
        assert await thousands_taken() == [1, 3]
        await alter(cluster, ALL, "message.max.bytes", 2000)
        assert await thousands_taken() == [2, 3]
        await alter(cluster, "t", "max.message.bytes", 4000, definitions.ConfigResourceType.TOPIC)
        await alter(cluster, 2, "message.max.bytes", None)
        assert await thousands_taken() == [4, 4]
        await alter(cluster, "t", "max.message.bytes", None, definitions.ConfigResourceType.TOPIC)
        assert await thousands_taken() == [2, 2]

    simulate(story, brokers=2, settings={"message.max.bytes": 1000})


def test_the_clusters_min_insync_replicas_binds_leaders_and_the_controller():
    async def story(cluster):
        client, record = cluster.client(), batch(b"a", timestamps=[0])
        await client.create_topic("t", [[1, 2]])
        await alter(cluster, ALL, "min.insync.replicas", 2)
        await cluster.stop(2)
        assert cluster.state("t").elr == (2,)
        assert (await client.produce(1, "t", record)).error_code == ErrorCode.NOT_ENOUGH_REPLICAS
        await alter(cluster, ALL, "min.insync.replicas", 1)
        assert cluster.state("t").elr == ()
        assert (await client.produce(1, "t", record)).error_code == 0

    simulate(story)


def test_allowing_unclean_elections_everywhere_elects_at_once_except_where_a_topic_forbids():
    async def story(cluster):
        name = "unclean.leader.election.enable"
        await cluster.client().create_topic("t", [[1, 2]])
        await cluster.client().create_topic("careful", [[1, 2]], {name: "false"})
        await cluster.stop(2)
        await cluster.stop(1)
        await cluster.start(2)
        assert cluster.state("t").leader == -1
        await alter(cluster, ALL, name, "true")
        assert (cluster.state("t").leader, cluster.state("careful").leader) == (2, -1)

    simulate(story)


@pytest.mark.parametrize("side", ["leader", "follower"])
def test_a_replication_throttle_holds_a_follower_back_until_it_is_lifted(side):
    async def story(cluster):
        client, rate = cluster.client(), f"{side}.replication.throttled.rate"
        configs = {f"{side}.replication.throttled.replicas": "*"}
        await client.create_topic("t", [[1, 2]], configs)
        await cluster.stop(2)
        for _ in range(20):
            await client.produce(1, "t", batch(bytes(10_000), timestamps=[0]))
        await alter(cluster, ALL, rate, 1000)
        await cluster.start(2)
        await trio.sleep(5)
        assert cluster.replica(2, "t").log.end_offset < 20
        await alter(cluster, ALL, rate, None)
        await cluster.until(lambda: 2 in cluster.state("t").isr, within_s=15)

    simulate(story, brokers=2, settings={"replica.fetch.max.bytes": 11_000})


def test_a_decision_that_is_only_supposed_leaves_the_brokers_settings_alone():
    async def story(cluster):
        edit = incremental.AlterableConfig("message.max.bytes", 0, "100")
        resource = incremental.AlterConfigsResource(
            definitions.ConfigResourceType.BROKER, ALL, [edit]
        )
        reply = await cluster.client().call(1, incremental.Request([resource], validate_only=True))
        assert reply.responses[0].error_code == 0
        assert cluster.parts(1).settings.view(views.TopicSettings).max_message_bytes == 1048588

    simulate(story, brokers=1)


def test_a_host_with_no_address_is_logged_and_stops_neither_the_broker_nor_other_entries():
    async def story(cluster):
        await cluster.client().create_topic("t", [[1]])
        # An empty label fails before any resolver is asked.
        entries = f"no..such:1,{VISITOR}:3"
        await alter(cluster, 1, "max.connections.per.ip.overrides", entries)
        await cluster.crash(1)
        await cluster.start(1)
        assert await Probe(cluster, "t").connections_refused() == 2
        assert any("'no..such', which has no address" in text for *_, text in cluster.journal)

    simulate(story, brokers=1)
