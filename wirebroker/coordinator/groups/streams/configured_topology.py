"""A topology laid over the topics that exist: how many partitions and tasks each part gets.

Counts flow downstream. A repartition topic is as wide as the widest input of its writer, topics
that are joined are made equally wide, and a subtopology has a task, and a partition of each of its
changelogs, for every partition of its widest input.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wirebroker.controller.topics import BROKER_DEFAULT
from wirebroker.coordinator.groups.assignment_checks import hash_of
from wirebroker.coordinator.groups.streams.statuses import StatusCode, first_few
from wirebroker.coordinator.groups.streams.topology import (
    UNDECIDED,
    Topology,
    inputs_of,
    internal_topics_of,
    invalid_topology,
)
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.messages.create_topics import CreatableTopic, CreatableTopicConfig
from wirebroker.protocol.messages.streams_group_heartbeat import Status
from wirebroker.protocol.messages.streams_group_records import TopicInfo

MAX_INPUT_PARTITIONS = 50_000  # Which also bounds the tasks.


class ConfiguredTopology(NamedTuple):
    fingerprint: int
    obstacle: Status | None  # While there is one, no task is assigned.
    task_counts: Mapping[str, int] = {}  # By subtopology.
    internal_partitions: Mapping[str, int] = {}  # By topic.
    missing_topics: Sequence[CreatableTopic] = ()


class _Mismatch(Exception):
    """The topics that exist are of widths that the topology cannot work with."""


def fingerprint_of(topology: Topology, image: MetadataImage) -> int:
    """It changes when a topic that the topology needs comes, goes or grows."""
    return hash_of(image.topics[name] for name in topology.required_topics if name in image.topics)


def lay_out(topology: Topology, image: MetadataImage) -> ConfiguredTopology:
    fingerprint = fingerprint_of(topology, image)
    sources = {name for each in topology.subtopologies.values() for name in each.source_topics}
    if absent := sorted(name for name in sources if name not in image.topics):
        detail = f"Create the source topics that do not exist: {first_few(absent)}."
        return ConfiguredTopology(fingerprint, StatusCode.MISSING_SOURCE_TOPICS.because(detail))
    widths = _Widths(topology, image)
    try:
        widths.size_repartition_topics()
        for joined in _copartition_groups(topology):
            widths.make_equal(joined)
        task_counts = widths.count_tasks()
        missing = widths.missing_topics()
    except _Mismatch as mismatch:
        return ConfiguredTopology(
            fingerprint, StatusCode.INCORRECTLY_PARTITIONED_TOPICS.because(str(mismatch))
        )
    obstacle = None
    if missing:
        detail = f"Internal topics do not exist yet: {first_few([t.name for t in missing])}."
        obstacle = StatusCode.MISSING_INTERNAL_TOPICS.because(detail)
    return ConfiguredTopology(fingerprint, obstacle, task_counts, widths.wanted, missing)


def _copartition_groups(topology: Topology) -> Iterator[list[str]]:
    for each in topology.subtopologies.values():
        for group in each.copartition_groups:
            names = [each.source_topics[n] for n in group.source_topics]
            names += [
                each.repartition_source_topics[n].name for n in group.repartition_source_topics
            ]
            if names:
                yield sorted(set(names))


class _Widths:
    def __init__(self, topology: Topology, image: MetadataImage) -> None:
        self._subtopologies = list(topology.subtopologies.values())
        self._topics = image.topics
        repartitioned = [t for each in self._subtopologies for t in each.repartition_source_topics]
        self._repartitioned = dict.fromkeys(topic.name for topic in repartitioned)
        # The application has chosen these, with `Repartitioned.numberOfPartitions`.
        self._fixed = {t.name: t.partitions for t in repartitioned if t.partitions != UNDECIDED}
        self.wanted = dict(self._fixed)
        # One of each width can stand for them all.
        self._fixed_samples = list({self._width(name): name for name in self._fixed}.values())

    def _width(self, name: str) -> int:
        return len(self._topics[name].partitions) if name in self._topics else self.wanted[name]

    def size_repartition_topics(self) -> None:
        wanted, waiting = self.wanted, self._subtopologies
        while waiting:
            blocked = []
            for each in waiting:
                upstream = [wanted.get(t.name, UNDECIDED) for t in each.repartition_source_topics]
                width = max((*upstream, *map(self._width, each.source_topics)), default=UNDECIDED)
                if width != UNDECIDED:
                    for name in each.repartition_sink_topics:
                        wanted.setdefault(name, width)
                elif each.repartition_sink_topics:
                    blocked.append(each)
            if len(blocked) == len(waiting):
                break
            waiting = blocked
        sinks = [name for each in waiting for name in each.repartition_sink_topics]
        if unsized := sorted({*sinks, *self._repartitioned} - wanted.keys()):
            raise invalid_topology(
                f"No source topic feeds {first_few(unsized)}, so there is no telling how many "
                "partitions it needs. Nothing writes to it, or it is part of a loop."
            )

    def make_equal(self, joined: Sequence[str]) -> None:
        """Source topics set the width; failing those, the fixed ones; failing those, the widest."""
        sources = [name for name in joined if name not in self._repartitioned]
        # Kafka consults every fixed topic of the topology here, joined or not.
        deciding = {name: self._width(name) for name in sources or self._fixed_samples}
        width = max(deciding.values() or map(self._width, joined))
        deciding |= {name: self._width(name) for name in joined if name in self._fixed}
        if len(set(deciding.values())) > 1:
            counts = ", ".join(f"{name} has {count}" for name, count in deciding.items())
            raise _Mismatch(f"Topics that are joined need equally many partitions, but {counts}.")
        self.wanted |= {name: width for name in joined if name in self._repartitioned}

    def count_tasks(self) -> dict[str, int]:
        counts, input_partitions = {}, 0
        for each in self._subtopologies:
            widths = [self._width(name) for name in inputs_of(each)]
            if not widths:
                raise invalid_topology(f"Subtopology {each.subtopology_id!r} reads no topic.")
            counts[each.subtopology_id] = max(widths)
            self.wanted |= {topic.name: max(widths) for topic in each.state_changelog_topics}
            input_partitions += sum(widths)
        if input_partitions > MAX_INPUT_PARTITIONS:
            raise invalid_topology(
                f"The topology reads {input_partitions} partitions, "
                f"and a group may read {MAX_INPUT_PARTITIONS}."
            )
        return counts

    def missing_topics(self) -> list[CreatableTopic]:
        internal = {t.name: t for each in self._subtopologies for t in internal_topics_of(each)}
        for name in internal:
            if self._width(name) != self.wanted[name]:
                raise _Mismatch(
                    f"Internal topic {name} has {self._width(name)} partitions "
                    f"where the topology needs {self.wanted[name]}."
                )
        return [self._definition(t) for t in internal.values() if t.name not in self._topics]

    def _definition(self, topic: TopicInfo) -> CreatableTopic:
        replicas = topic.replication_factor
        return CreatableTopic(
            topic.name,
            self.wanted[topic.name],
            BROKER_DEFAULT if replicas == UNDECIDED else replicas,
            configs=[CreatableTopicConfig(each.key, each.value) for each in topic.topic_configs],
        )
