"""What producers were told, held against what every replica serves once the faults are over."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.support.batches import batches_in
from wirebroker.metadata.image import TOPIC_RESOURCE
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.topics import INTERNAL_TOPICS

COMMIT, ABORT = "commit", "abort"
_HEALING_S = 30
_MAY_BE_WRITTEN = (
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.KAFKA_STORAGE_ERROR,
)


class Entry(NamedTuple):
    key: bytes | None
    value: bytes | str | None  # A marker's is COMMIT or ABORT.


def entries_in(records):
    return {
        record.offset: Entry(None, COMMIT if record.commit else ABORT)
        if each.is_control_batch
        else Entry(record.key, record.value)
        for each in batches_in(records)
        for record in each
    }


async def read_replica(client, node_id, topic, offset):
    """By offset, all that a consumer can get from that broker, be it leader or follower."""
    entries = {}
    while True:
        data = await client.fetch(node_id, topic, offset)
        assert data.error_code == 0
        if not data.records:
            return entries
        entries |= {at: each for at, each in entries_in(data.records).items() if at >= offset}
        *_, last = batches_in(data.records)
        offset = last.base_offset + last.last_offset_delta + 1


def latest_by_key(entries):
    """What compaction must not change."""
    latest = {each.key: (offset, each.value) for offset, each in sorted(entries.items())}
    return {key: last for key, last in latest.items() if key and last[1] is not None}


class Ledger:
    def __init__(self):
        self._acknowledged = defaultdict(dict)
        self._refused = defaultdict(list)

    def note(self, topic, records, result):
        """The answer to a produce with acks=all."""
        for delta, entry in entries_in(records).items():
            if result.error_code == 0:
                told = self._acknowledged[topic].setdefault(result.base_offset + delta, entry)
                assert told == entry, "two records were acknowledged at one offset"
            elif result.error_code not in _MAY_BE_WRITTEN:
                self._refused[topic].append(entry)

    def forfeit(self, topic, offsets):
        """Retention, a deletion or an unclean election has had the right to take these."""
        for offset in offsets:
            del self._acknowledged[topic][offset]

    async def audit(self, scene):
        cluster = scene.cluster
        assert self._acknowledged, "a schedule that writes nothing can lose nothing"
        cluster.heal()
        cluster.network.reset(scene.client.name)
        await cluster.start(*(each for each in cluster.ids if not cluster.is_running(each)))
        for topic in cluster.registry.image.topics:
            await cluster.until(lambda topic=topic: scene.is_level(topic), _HEALING_S)
            if topic not in INTERNAL_TOPICS:
                await scene.write(b"healed", key=b"healed", topic=topic)
                await cluster.until(lambda topic=topic: scene.is_level(topic), _HEALING_S)
            await self._audit_topic(scene, topic)
        for topic, told in self._acknowledged.items():
            assert not told or topic in cluster.registry.image.topics, f"{topic} is gone"

    async def _audit_topic(self, scene, topic):
        state, told = scene.state(topic), self._acknowledged[topic]
        copies = {each: await scene.entries(each, topic) for each in state.replicas}
        truth = copies[state.leader]
        settings = scene.cluster.registry.image.overrides(TOPIC_RESOURCE, topic)
        if settings.get("cleanup.policy") == "compact":
            assert latest_by_key(truth) == latest_by_key(told)
            copies = {each: latest_by_key(copy) for each, copy in copies.items()}
        else:
            assert {offset: truth.get(offset) for offset in told} == told
        assert copies == dict.fromkeys(copies, copies[state.leader])
        if topic not in INTERNAL_TOPICS:
            counts = Counter(each for each in truth.values() if isinstance(each.value, bytes))
            assert set(counts.values()) == {1}, "a record is there twice"
            assert not counts.keys() & self._refused[topic], "a refused record is there"
