"""Produce: codecs, acknowledgements, limits and timestamps."""

from tests.differential.actors import logs, topics
from tests.differential.actors.logs import production, random_batch, write
from tests.differential.batches import FAR_FUTURE_MS, PAST_MS, Batch, Record
from tests.differential.compression import CODECS
from tests.differential.workloads import story
from wirebroker.protocol.messages import produce
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC

_ONE_OF_EACH_CODEC = ("none", "gzip", "snappy", "snappy xerial", "lz4", "zstd")


def _timed(*timestamps, **fields):
    return Batch([Record(timestamp=timestamp) for timestamp in timestamps], **fields)


def _write_at_any_codecs_version(duel, topic, batch):
    return write(duel, topic, batch, version=duel.version(produce, first=8))


@story
def every_version(duel):
    topic, missing = topics.create(duel), topics.missing(duel)
    for version in range(produce.Request.VERSIONS.start):
        duel.ask(production([(topic, 0, Batch())]), version)
    for version in produce.Request.VERSIONS:
        for codec in CODECS:
            write(duel, topic, random_batch(duel, codecs=[codec]), version=version)
        write(duel, missing, Batch(), version=version)
    logs.read_all(duel, topic)
    topics.describe(duel, missing.name)


@story
def acknowledgements(duel):
    topic = topics.create(duel, configs={"min.insync.replicas": "2"})
    good, bad = (topic, 0, Batch()), (topic, 0, Batch(count=2))
    stray = (topics.missing(duel), 0, Batch())
    for acks in (0, 1, -1, 2, -2):
        for writes in ([good], [bad], [stray], [good, stray], []):
            duel.ask(production(writes, acks))
            logs.look_up(duel, topic, logs.LATEST)
    logs.read_all(duel, topic)


@story
def forbidden_and_repeated_places(duel):
    topic = topics.create(duel, 2)
    for found in topics.describe(duel, OFFSETS_TOPIC, TRANSACTIONS_TOPIC, version=13).topics:
        for version in (duel.version(produce, last=12), 13):
            write(duel, topics.Topic(found.name, found.topic_id), Batch(), version=version)
    for version in (duel.version(produce, last=12), 13):
        write(duel, topics.Topic("", bytes(16)), Batch(), version=version)
        twice = [(topic, 0, random_batch(duel)), (topic, 1, Batch()), (topic, 0, Batch())]
        duel.ask(production(twice), version)
        duel.ask(produce.Request(None, 1, 0, [produce.TopicProduceData(topic.name, topic.id)]))
    logs.read_all(duel, topic)
    fresh = topics.recreate(duel, topic)
    for version in (12, 13):
        write(duel, topic, Batch(), version=version)
    logs.read_all(duel, fresh)


@story
def size_limits(duel):
    limit = 500
    topic = topics.create(duel, configs={"max.message.bytes": str(limit)})
    overhead = len(Batch([Record(value=bytes(400))]).encode()) - 400
    for size in (limit - 1, limit, limit + 1):
        write(duel, topic, Batch([Record(value=bytes(size - overhead))]))
    for codec in _ONE_OF_EACH_CODEC:
        for value in (bytes(4 * limit), duel.random.randbytes(limit)):
            _write_at_any_codecs_version(duel, topic, Batch([Record(value=value)], codec))
    logs.read_all(duel, topic)
    roomy = topics.create(
        duel, configs={"max.message.bytes": "3000000", "segment.bytes": "1048576"}
    )
    for target in (roomy, topics.create(duel)):
        for size in (1_048_400, 1_048_510, 1_048_600):
            write(duel, target, Batch([Record(value=bytes(size))]))


@story
def decompressed_size_limit(duel):
    limit = 2000
    topic = topics.create(duel, configs={"max.decompressed.message.bytes": str(limit)})
    for codec in _ONE_OF_EACH_CODEC:
        for sizes in ([limit - 11], [limit - 10], [limit - 9], [limit], [limit // 2] * 5):
            records = [Record(value=bytes(size)) for size in sizes]
            _write_at_any_codecs_version(duel, topic, Batch(records, codec))


@story
def keys_on_compacted_topics(duel):
    for policy in ("compact", "compact,delete"):
        topic = topics.create(duel, configs={"cleanup.policy": policy})
        for codec in _ONE_OF_EACH_CODEC:
            for records in (
                [Record(b""), Record(value=None)],
                [Record(), Record(None), Record(), Record(None, None)],
                [
                    Record(None),
                    Record(timestamp=FAR_FUTURE_MS),
                    Record(None, timestamp=FAR_FUTURE_MS),
                ],
            ):
                _write_at_any_codecs_version(duel, topic, Batch(records, codec))
        write(duel, topic, Batch([Record(None)]), version=duel.version(produce, last=7))
        logs.read_all(duel, topic)


@story
def timestamps(duel):
    unbounded = str(2**63 - 1)
    for configs in (
        {},
        {"message.timestamp.type": "LogAppendTime"},
        {"message.timestamp.before.max.ms": "3600000"},
        {"message.timestamp.after.max.ms": unbounded},
    ):
        # No segment rolls, however far apart the times.
        topic = topics.create(duel, configs=configs | {"segment.ms": unbounded})
        for codec in ("none", duel.pick(*_ONE_OF_EACH_CODEC[1:])):
            for batch in (
                _timed(-1, -1, codec=codec),
                _timed(PAST_MS + 5, PAST_MS + 9, PAST_MS, codec=codec, max_timestamp=-1),
                _timed(PAST_MS + 20, codec=codec, max_timestamp=FAR_FUTURE_MS),
                _timed(PAST_MS + 30, PAST_MS + 40, codec=codec, max_timestamp=PAST_MS),
                _timed(0, -1, 1, codec=codec),
                _timed(-5, codec=codec),
                _timed(PAST_MS, FAR_FUTURE_MS, PAST_MS, FAR_FUTURE_MS + 1, codec=codec),
            ):
                _write_at_any_codecs_version(duel, topic, batch)
                logs.look_up(duel, topic, logs.MAX_TIMESTAMP)
        logs.read_all(duel, topic)
        for timestamp in (0, 1, PAST_MS + 6, PAST_MS + 35, PAST_MS + 41, FAR_FUTURE_MS + 1):
            logs.look_up(duel, topic, timestamp)


@story
def walk(duel):
    stamped = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": "700"}
    compacted = {"cleanup.policy": "compact"}
    known = [
        topics.create(duel, 3),
        topics.create(duel, 2, stamped),
        topics.create(duel, 1, compacted),
    ]
    for _ in range(120):
        writes = []
        for place in topics.places(duel, known):
            overwritten = {
                "leader_epoch": duel.mostly(-1, 0, 77),
                "max_timestamp": duel.mostly(None, -1),
                "base_offset": duel.mostly(0, 0, 0, 5),
            }
            writes.append((*place, random_batch(duel, codecs=list(CODECS), **overwritten)))
        duel.ask(production(writes, duel.mostly(duel.pick(1, -1), 0, 3)))
    for topic in known:
        logs.read_all(duel, topic)
