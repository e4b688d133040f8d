"""Requests that write and read partitions."""

from tests.differential.actors.topics import ADMIN_TIMEOUT_MS, by_topic
from tests.differential.batches import PAST_MS, Batch, Record
from tests.differential.compression import BEFORE_ZSTD
from wirebroker.protocol.messages import delete_records, fetch, list_offsets, produce

READ_UNCOMMITTED, READ_COMMITTED = 0, 1
LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
PLENTY_BYTES = 4_000_000
TIME_SPAN_MS = 60


def random_records(duel, count=None):
    def blob():
        size = duel.random.randrange(duel.mostly(30, 400))
        return duel.pick(None, b"", duel.random.randbytes(size), b"ab" * size)

    return [
        Record(
            blob(),
            blob(),
            PAST_MS + duel.random.randrange(TIME_SPAN_MS),
            [(duel.pick(b"", b"h", "é".encode()), blob()) for _ in range(duel.mostly(0, 1, 3))],
        )
        for _ in range(count or duel.random.randint(1, 5))
    ]


def random_batch(duel, count=None, codecs=BEFORE_ZSTD, **fields):
    return Batch(random_records(duel, count), duel.pick(*codecs), **fields)


def production(writes, acks=-1, transactional_id=None):
    """`writes` holds (topic, partition, batch)."""
    entries = ((topic, produce.PartitionProduceData(n, batch)) for topic, n, batch in writes)
    topics = [produce.TopicProduceData(t.name, t.id, data) for t, data in by_topic(entries)]
    return produce.Request(transactional_id, acks, ADMIN_TIMEOUT_MS, topics)


def write(duel, topic, batch, partition=0, version=None, **options):
    """Returns the partition's part of the reply."""
    reply = duel.ask(production([(topic, partition, batch)], **options), version)
    return reply.responses[0].partition_responses[0]


def fill(duel, topic, batches=4):
    for _ in range(batches):
        duel.ask(production([(topic, n, random_batch(duel)) for n in range(topic.partitions)]))


def cursor(topic, partition=0, offset=0, max_bytes=PLENTY_BYTES, **fields):
    return topic, fetch.FetchPartition(
        partition, fetch_offset=offset, partition_max_bytes=max_bytes, **fields
    )


def fetching(*cursors, **fields):
    topics = [fetch.FetchTopic(t.name, t.id, asked) for t, asked in by_topic(cursors)]
    return fetch.Request(topics=topics, **fields)


def read_all(duel, topic, isolation=READ_UNCOMMITTED, version=None):
    cursors = [cursor(topic, n) for n in range(topic.partitions)]
    request = fetching(*cursors, isolation_level=isolation)
    return duel.ask(request, version or duel.version(fetch, first=10))


def looking_up(questions, isolation=READ_UNCOMMITTED, replica_id=-1, leader_epoch=-1):
    """`questions` holds (topic, partition, timestamp)."""
    wire = list_offsets
    entries = ((t, wire.ListOffsetsPartition(n, leader_epoch, time)) for t, n, time in questions)
    topics = [wire.ListOffsetsTopic(topic.name, asked) for topic, asked in by_topic(entries)]
    return wire.Request(replica_id, isolation, topics, ADMIN_TIMEOUT_MS)


def look_up(duel, topic, timestamp, partition=0, isolation=READ_UNCOMMITTED):
    version = duel.version(list_offsets, first=7 if timestamp == MAX_TIMESTAMP else 2)
    reply = duel.ask(looking_up([(topic, partition, timestamp)], isolation), version)
    return reply.topics[0].partitions[0].offset


def trimming(cuts):
    """`cuts` holds (topic, partition, offset)."""
    wire = delete_records
    entries = ((topic, wire.DeleteRecordsPartition(n, offset)) for topic, n, offset in cuts)
    topics = [wire.DeleteRecordsTopic(topic.name, asked) for topic, asked in by_topic(entries)]
    return wire.Request(topics, ADMIN_TIMEOUT_MS)
