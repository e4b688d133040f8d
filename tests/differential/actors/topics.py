"""Topics to work on, and the odd names and places that requests give."""

from typing import NamedTuple

from wirebroker.protocol.messages import create_topics, delete_topics, metadata

ADMIN_TIMEOUT_MS = 60_000
ILLEGAL_NAMES = ("", ".", "..", "two words", "a/b", "../up", "naïve", "nul\0", "x" * 250)


class Topic(NamedTuple):
    """Requests carry both the name and the id, and each version sends the one that it has."""

    name: str
    id: bytes
    partitions: int = 1


def creatable(name, partitions=1, replicas=1, configs=None, assignments=()):
    return create_topics.CreatableTopic(
        name,
        partitions,
        replicas,
        [create_topics.CreatableReplicaAssignment(*each) for each in assignments],
        [create_topics.CreatableTopicConfig(*pair) for pair in (configs or {}).items()],
    )


def create(duel, partitions=1, configs=None, name=None):
    name = name or duel.name("topic")
    duel.ask(create_topics.Request([creatable(name, partitions, configs=configs)]))
    return Topic(name, describe(duel, name, version=12).topics[0].topic_id, partitions)


def describe(duel, *names, version=None):
    asked = [metadata.MetadataRequestTopic(name=name) for name in names]
    request = metadata.Request(asked, allow_auto_topic_creation=False)
    return duel.ask(request, version or duel.version(metadata, first=4))


def deletion(*names):
    states = [delete_topics.DeleteTopicState(name) for name in names]
    return delete_topics.Request(states, names, ADMIN_TIMEOUT_MS)


def recreate(duel, topic):
    duel.ask(deletion(topic.name))
    return create(duel, topic.partitions, name=topic.name)


def missing(duel):
    return Topic(duel.name("missing"), duel.random.randbytes(16))


def places(duel, topics, most=3):
    """Some distinct (topic, partition) pairs, now and then with one that does not exist."""
    chosen = duel.some([(topic, n) for topic in topics for n in range(topic.partitions)], most)
    if duel.chance(0.2):
        topic = duel.pick(*topics)
        illegal = missing(duel)._replace(name="not legal")
        stray = duel.pick((missing(duel), 0), (illegal, 0), (topic, topic.partitions), (topic, -1))
        chosen.insert(duel.random.randint(0, len(chosen)), stray)
    return chosen


def by_topic(entries):
    """Gathers (topic, entry) pairs under their topics, in the order first seen."""
    gathered = {}
    for topic, entry in entries:
        gathered.setdefault(topic, []).append(entry)
    return gathered.items()
