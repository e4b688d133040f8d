"""What brokers send each other in a transaction: WriteTxnMarkers and AddPartitionsToTxn v4+."""

from copy import copy

from tests.differential.actors import commits, logs, topics
from tests.differential.actors.producers import Producer, enrolment
from tests.differential.readiness import COORDINATOR_SHARDS
from tests.differential.workloads import story
from wirebroker.protocol.messages import add_partitions_to_txn, write_txn_markers
from wirebroker.protocol.topics import OFFSETS_TOPIC

_OFFSETS = topics.Topic(OFFSETS_TOPIC, bytes(16), COORDINATOR_SHARDS)
_OFFSET_SHARDS = [(_OFFSETS, shard) for shard in range(COORDINATOR_SHARDS)]


def _marker(producer_id, epoch, places, commit=False, coordinator_epoch=0, transaction_version=0):
    wire = write_txn_markers
    asked = [wire.WritableTxnMarkerTopic(t.name, each) for t, each in topics.by_topic(places)]
    return wire.WritableTxnMarker(
        producer_id, epoch, commit, asked, coordinator_epoch, transaction_version
    )


@story
def markers_at_every_version(duel):
    topic, group_id = topics.create(duel, 2), duel.name("group")
    for version in write_txn_markers.Request.VERSIONS:
        producer = Producer(duel, kip_890=False).initialise().initialise()
        producer.send(topic)
        producer.send_offsets(group_id, [(topic, 0, version)])
        identity, here = (producer.id, producer.epoch), [(topic, 0)]
        for markers in (
            [],
            [_marker(*identity, [])],
            [_marker(producer.id, 0, here)],
            [_marker(*identity, here, transaction_version=2)],
            [_marker(*identity, here, True, coordinator_epoch=5)],
            [_marker(*identity, here, coordinator_epoch=4)],
            [_marker(*identity, [(topic, 2), (topics.missing(duel), 0), (topic, 1)])],
            [_marker(*identity, _OFFSET_SHARDS, True), _marker(5_000_000, 0, here)],
        ):
            duel.ask(write_txn_markers.Request(markers), version)
            logs.read_all(duel, topic, logs.READ_COMMITTED)
        duel.ask(commits.reading([group_id], here, require_stable=True), 9)


@story
def markers_walk(duel):
    """The coordinator is never asked to end these, since its own markers might then be fenced."""
    # One segment: Kafka would start another even for a marker that it goes on to refuse.
    topic = topics.create(duel, 2, {"segment.ms": str(2**63 - 1)})
    producers = [Producer(duel, kip_890=each).initialise().initialise() for each in (False, True)]
    for step in range(80):
        producer = duel.pick(*producers)
        if duel.chance(0.5):
            producer.send(topic, duel.pick(0, 1))
            continue
        marker = _marker(
            producer.id,
            producer.epoch + duel.mostly(0, -1, -1, step // 50),
            topics.places(duel, [topic]),
            duel.chance(0.5),
            duel.mostly(step // 20, -1, 0),
            duel.pick(0, 1, 2),
        )
        duel.ask(write_txn_markers.Request([marker]))
        logs.look_up(duel, topic, logs.LATEST, duel.pick(0, 1), logs.READ_COMMITTED)
    logs.read_all(duel, topic, logs.READ_COMMITTED)


@story
def verifying_and_adding_in_batches(duel):
    topic = topics.create(duel, 3)
    producers = [Producer(duel, kip_890=each).initialise() for each in (False, True, True)]
    producers[0].add_offsets(duel.name("group"))
    producers[0].add_partitions(_OFFSET_SHARDS, 4, verify_only=True)
    for version in (3, 4):
        producers[1].add_partitions([*_OFFSET_SHARDS[:1], (topic, 0)], version)
        producers[2].add_partitions([], version)
        producers[2].end(True, 3)
    for _ in range(60):
        entries = []
        for producer in map(copy, duel.some(producers, 3)):
            producer.epoch += duel.mostly(0, -1, 1)
            producer.id = duel.mostly(producer.id, producer.id, 5_000_000)
            entries.append(enrolment(producer, topics.places(duel, [topic]), duel.chance(0.7)))
        entries[0].transactional_id = duel.mostly(entries[0].transactional_id, "", "unknown")
        duel.ask(add_partitions_to_txn.Request(entries), duel.pick(4, 5))
        if duel.chance(0.3):
            duel.pick(*producers).end(duel.chance(0.5))
    logs.read_all(duel, topic, logs.READ_COMMITTED)
