"""ElectLeaders and the two reassignment APIs, as far as one broker can show them."""

from tests.differential.actors import topics
from tests.differential.workloads import story
from wirebroker.protocol.messages import alter_partition_reassignments as alter
from wirebroker.protocol.messages import elect_leaders as elect
from wirebroker.protocol.messages import list_partition_reassignments as listing

_PREFERRED, _UNCLEAN, _CANCEL = 0, 1, None
_BAD_TARGETS = ([], [2], [1, 2], [1, 1], [-1], [2, 2], [2**31 - 1])


def _electing(kind, places):
    named = [elect.TopicPartitions(t.name, indexes) for t, indexes in topics.by_topic(places)]
    return elect.Request(kind, named)


def _moving(*moves, may_resize=True):
    """Each move is a topic, a partition and its target."""
    gathered = topics.by_topic((t, alter.ReassignablePartition(n, to)) for t, n, to in moves)
    named = [alter.ReassignableTopic(topic.name, partitions) for topic, partitions in gathered]
    return alter.Request(allow_replication_factor_change=may_resize, topics=named)


def _listing(places):
    gathered = topics.by_topic(places)
    named = [listing.ListPartitionReassignmentsTopics(t.name, n) for t, n in gathered]
    return listing.Request(topics=named)


def _strays(duel, topic):
    missing = topics.missing(duel)
    illegal = [(missing._replace(name=name), 0) for name in topics.ILLEGAL_NAMES]
    return [(missing, 0), (topic, topic.partitions), (topic, -1), *illegal]


@story
def elections(duel):
    topic = topics.create(duel, 2)
    named_twice = [elect.TopicPartitions(topic.name, indexes) for indexes in ([0, 0], [], [1])]
    for version in elect.Request.VERSIONS:
        for kind in (_PREFERRED, _UNCLEAN, 2, -1) if version else (_PREFERRED,):
            duel.ask(elect.Request(kind, None), version)
            duel.ask(elect.Request(kind, []), version)
            duel.ask(elect.Request(kind, named_twice), version)
            duel.ask(_electing(kind, [(topic, 1), *_strays(duel, topic)]), version)
    topics.describe(duel, topic.name, version=12)


@story
def reassignments(duel):
    topic = topics.create(duel, 2)
    for version in alter.Request.VERSIONS:
        for may_resize in (True, False) if version else (True,):
            for moves in (
                [],
                [(topic, 0, [1]), (topic, 1, [1])],
                [(topic, 0, _CANCEL), (topic, 1, [1])],
                [(topic, 0, [1]), (topic, 0, [2]), (topic, 0, _CANCEL), (topic, 0, [1])],
                *([(topic, 0, target)] for target in _BAD_TARGETS),
                *([(*stray, to) for stray in _strays(duel, topic)] for to in ([1], [], _CANCEL)),
            ):
                duel.ask(_moving(*moves, may_resize=may_resize), version)
        duel.ask(alter.Request(topics=[alter.ReassignableTopic(topic.name, [])] * 2), version)
    duel.ask(listing.Request(topics=None))
    duel.ask(_listing([]))
    duel.ask(_listing([(topic, 0), (topic, 0), *_strays(duel, topic)]))
    topics.describe(duel, topic.name, version=12)


@story
def at_random(duel):
    made = [topics.create(duel, duel.random.randint(1, 3)) for _ in range(2)]
    for _ in range(10):
        targets = (_CANCEL, *_BAD_TARGETS)
        moves = [(*place, duel.mostly([1], *targets)) for place in topics.places(duel, made)]
        duel.ask(_moving(*moves))
        duel.ask(_listing(topics.places(duel, made)))
        election = _electing(duel.pick(_PREFERRED, _UNCLEAN), topics.places(duel, made))
        duel.ask(election, duel.version(elect, first=1))
    topics.describe(duel, *(topic.name for topic in made), version=12)
