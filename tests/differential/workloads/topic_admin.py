"""CreateTopics, CreatePartitions and DeleteTopics."""

from tests.differential.actors import logs, topics
from tests.differential.actors.topics import ADMIN_TIMEOUT_MS, creatable
from tests.differential.workloads import story
from wirebroker.protocol.messages import create_partitions, create_topics, delete_topics, metadata
from wirebroker.protocol.schema import NO_ID

_ASSIGNMENTS = (
    [(0, [1])],
    [(1, [1]), (0, [1])],
    [(1, [1])],
    [(0, [1]), (2, [1])],
    [(0, [1]), (0, [1])],
    [(-1, [1])],
    [(0, [2])],
    [(0, [-1])],
    [(0, [1, 1])],
    [(0, [])],
    [(0, [1]), (1, [1, 2])],
)
_CONFIGS = (
    {"retention.ms": "1000000", "cleanup.policy": "compact,delete"},
    {"cleanup.policy": "delete"},
    {"no.such.key": "1"},
    {"cleanup.policy": "shred"},
    {"preallocate": "maybe"},
    {"retention.ms": "soon"},
    {"retention.ms": None},
    {"segment.bytes": "1"},
)


def _growth(name, count, assignments=None):
    wire = create_partitions
    brokers = assignments and [wire.CreatePartitionsAssignment(ids) for ids in assignments]
    return wire.CreatePartitionsTopic(name, count, brokers)


def _random_creatable(duel, name):
    configs = duel.pick(*_CONFIGS) if duel.chance(0.3) else None
    if duel.chance(0.3):
        counts = duel.mostly(-1, 1), duel.mostly(-1, 1)
        return creatable(name, *counts, configs, duel.pick(*_ASSIGNMENTS))
    partitions = duel.mostly(duel.pick(1, 2, -1), 0, -2, 2**31 - 1)
    return creatable(name, partitions, duel.mostly(duel.pick(1, -1), 0, -2, 2), configs)


def _random_growth(duel, name):
    count = duel.mostly(duel.random.randint(1, 5), 0, -1)
    choices = ([], [[1]], [[1], [1]], [[2]], [[1, 1]], [[]])
    return _growth(name, count, duel.pick(*choices) if duel.chance(0.4) else None)


@story
def every_version(duel):
    names = []
    for version in create_topics.Request.VERSIONS:
        names.append(duel.name("topic"))
        for _ in ("made", "exists"):
            duel.ask(create_topics.Request([creatable(names[-1], -1, -1)]), version)
    for version in create_partitions.Request.VERSIONS:
        for _ in ("grown", "no larger"):
            growth = _growth(names[0], version + 2)
            duel.ask(create_partitions.Request([growth], ADMIN_TIMEOUT_MS), version)
    topics.describe(duel, *names, version=13)
    for version, name in zip(delete_topics.Request.VERSIONS, names, strict=True):
        for _ in ("deleted", "unknown"):
            duel.ask(topics.deletion(name), version)
    topics.describe(duel, *names)


@story
def dry_runs(duel):
    stem = duel.name("topic")
    existing = topics.create(duel, 2, name=f"{stem}.x").name
    odd_names = [existing, f"{stem}_x", "x" * 249, "__cluster_metadata", *topics.ILLEGAL_NAMES]
    alone = [creatable(name) for name in odd_names]
    alone += [creatable(stem, -1, -1, assignments=each) for each in _ASSIGNMENTS]
    alone += [creatable(stem, configs=each) for each in _CONFIGS]
    alone += [creatable(stem, *counts) for counts in ((0, 1), (1, 0), (1, 2), (-1, -1))]
    for topic in alone:
        duel.ask(create_topics.Request([topic], validate_only=True))
    for _ in range(70):
        names = [duel.mostly(duel.name("new"), stem, *odd_names) for _ in range(duel.pick(1, 1, 3))]
        asked = [_random_creatable(duel, name) for name in names]
        duel.ask(create_topics.Request(asked + asked[: duel.mostly(0, 1)], validate_only=True))
    for _ in range(70):
        names = [existing, *duel.some([stem, "not legal", existing], duel.mostly(0, 2), least=0)]
        asked = [_random_growth(duel, name) for name in names]
        duel.ask(create_partitions.Request(asked, ADMIN_TIMEOUT_MS, validate_only=True))
    duel.ask(create_topics.Request([]))
    duel.ask(create_partitions.Request([], ADMIN_TIMEOUT_MS))
    duel.ask(metadata.Request(None), 13)


@story
def deleting_by_id(duel):
    first, second, third = (topics.create(duel) for _ in range(3))
    missing = topics.missing(duel)
    for states in (
        [],
        [(None, NO_ID)],
        [(first.name, first.id)],
        [(None, missing.id), (missing.name, NO_ID), ("not legal", NO_ID)],
        [(None, first.id), (None, first.id)],
        [(first.name, NO_ID), (first.name, NO_ID)],
        [(first.name, NO_ID), (None, first.id)],
        [(None, second.id), (third.name, NO_ID), (None, missing.id)],
        [(None, second.id)],
    ):
        asked = [delete_topics.DeleteTopicState(*state) for state in states]
        duel.ask(delete_topics.Request(asked, timeout_ms=ADMIN_TIMEOUT_MS), 6)
        duel.ask(metadata.Request(None), 13)
    duel.ask(topics.deletion(first.name, first.name), duel.version(delete_topics, last=5))


@story
def walk(duel):
    names = [duel.name("topic") for _ in range(3)]
    for _ in range(25):
        chosen = duel.some(names, 2)
        creation = create_topics.Request([_random_creatable(duel, name) for name in chosen])
        growth = [_random_growth(duel, name) for name in chosen]
        growing = create_partitions.Request(growth, ADMIN_TIMEOUT_MS)
        duel.ask(duel.pick(creation, creation, growing, topics.deletion(*chosen)))
        for found in topics.describe(duel, *names, version=13).topics:
            if found.partitions:
                topic = topics.Topic(found.name, found.topic_id, len(found.partitions))
                logs.write(duel, topic, logs.random_batch(duel), topic.partitions - 1)
