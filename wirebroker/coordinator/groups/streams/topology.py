"""A streams topology: an application's subtopologies and topics, as its first member sent them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import streams_group_heartbeat as wire
from wirebroker.protocol.messages import streams_group_records as stored
from wirebroker.protocol.messages.streams_group_records import Subtopology, TopicInfo
from wirebroker.protocol.topics import INTERNAL_TOPICS, check_topic_name

MAX_SUBTOPOLOGIES = 1000
MAX_TOPIC_REFERENCES = 10_000
UNSPECIFIED = 0  # A partition count or replication factor that the broker chooses.


class Topology:
    def __init__(self, epoch: int, subtopologies: Iterable[Subtopology]) -> None:
        self.epoch = epoch
        # Kafka Streams numbers subtopologies from the sources downstream. Sort "10" after "9".
        in_order = sorted(subtopologies, key=lambda s: (len(s.subtopology_id), s.subtopology_id))
        self.subtopologies = {each.subtopology_id: each for each in in_order}
        self.subtopology_by_topic = {
            name: each.subtopology_id for each in in_order for name in inputs_of(each)
        }
        changelogs = (topic.name for each in in_order for topic in each.state_changelog_topics)
        self.required_topics = sorted({*self.subtopology_by_topic, *changelogs})

    def is_same_as(self, other: "Topology") -> bool:
        return self.epoch == other.epoch and self.subtopologies == other.subtopologies


def inputs_of(subtopology: Subtopology) -> list[str]:
    repartitioned = (topic.name for topic in subtopology.repartition_source_topics)
    return list(dict.fromkeys((*subtopology.source_topics, *repartitioned)))


def internal_topics_of(subtopology: Subtopology) -> Sequence[TopicInfo]:
    return (*subtopology.repartition_source_topics, *subtopology.state_changelog_topics)


def invalid_topology(message: str) -> ApiError:
    return ApiError(ErrorCode.STREAMS_INVALID_TOPOLOGY, message)


def check_topic_names(given: wire.Topology) -> None:
    if len(given.subtopologies) > MAX_SUBTOPOLOGIES:
        raise invalid_topology(f"A topology has at most {MAX_SUBTOPOLOGIES} subtopologies.")
    names = [name for each in given.subtopologies for name in _topics_named_in(each)]
    joins = (group for each in given.subtopologies for group in each.copartition_groups)
    if len(names) + sum(map(_references_in, joins)) > MAX_TOPIC_REFERENCES:
        raise invalid_topology(
            f"A topology names topics at most {MAX_TOPIC_REFERENCES} times, "
            "counting those in its co-partition groups."
        )
    for name in names:
        if name in INTERNAL_TOPICS:
            raise invalid_topology(f"{name} is an internal topic, which a topology may not use.")
        try:
            check_topic_name(name)
        except ApiError as error:
            raise invalid_topology(error.message or name) from None


def _topics_named_in(subtopology: wire.Subtopology) -> Iterator[str]:
    yield from subtopology.source_topics
    yield from subtopology.repartition_sink_topics
    yield from (topic.name for topic in subtopology.repartition_source_topics)
    yield from (topic.name for topic in subtopology.state_changelog_topics)


def _references_in(group: wire.CopartitionGroup) -> int:
    """An empty group counts as one, since it uses memory too."""
    lists = group.source_topics, group.source_topic_regex, group.repartition_source_topics
    return max(sum(map(len, lists)), 1)


def read_topology(given: wire.Topology) -> Topology:
    """Validate what does not depend on existing topics. `configure_topology` checks the rest."""
    if given.epoch < 0:
        message = f"A topology's epoch is 0 or more, not {given.epoch}."
        raise ApiError(ErrorCode.STREAMS_INVALID_TOPOLOGY_EPOCH, message)
    _check_distinct("subtopology", (each.subtopology_id for each in given.subtopologies))
    return Topology(given.epoch, map(_read_subtopology, given.subtopologies))


def _read_subtopology(given: wire.Subtopology) -> Subtopology:
    for changelog in given.state_changelog_topics:
        if changelog.partitions != UNSPECIFIED:
            raise invalid_topology(
                f"Changelog {changelog.name} gets one partition for each task, "
                f"so it may not ask for {changelog.partitions}."
            )
    for group in given.copartition_groups:
        _check_indexes(group.source_topics, len(given.source_topics))
        _check_indexes(group.repartition_source_topics, len(given.repartition_source_topics))
    return Subtopology(
        given.subtopology_id,
        given.source_topics,
        given.source_topic_regex,
        _read_internal_topics(given.state_changelog_topics),
        given.repartition_sink_topics,
        _read_internal_topics(given.repartition_source_topics),
        [
            stored.CopartitionGroup(
                group.source_topics, group.source_topic_regex, group.repartition_source_topics
            )
            for group in given.copartition_groups
        ],
    )


def _read_internal_topics(given: Sequence[wire.TopicInfo]) -> list[TopicInfo]:
    _check_distinct("internal topic", (topic.name for topic in given))
    topics = []
    for topic in given:
        if topic.partitions < 0:
            raise invalid_topology(f"{topic.name} cannot have {topic.partitions} partitions.")
        _check_distinct("topic config", (config.key for config in topic.topic_configs))
        configs = [stored.TopicConfig(config.key, config.value) for config in topic.topic_configs]
        topics.append(TopicInfo(topic.name, topic.partitions, topic.replication_factor, configs))
    return topics


def _check_indexes(indexes: Iterable[int], count: int) -> None:
    for index in indexes:
        if not 0 <= index < count:
            raise invalid_topology(f"A co-partition group points at topic {index} of {count}.")


def _check_distinct(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise invalid_topology(f"The topology lists {what} {name!r} {count} times.")
