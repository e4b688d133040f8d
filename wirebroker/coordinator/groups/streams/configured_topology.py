"""The configured topology: the partition and task counts of a topology, given the existing topics.

Counts propagate downstream. A repartition topic gets as many partitions as its writer's largest
input, and co-partitioned topics get equal counts. A subtopology has one task, and one partition of
each changelog topic, per partition of its largest input. This is Kafka's InternalTopicManager.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wirebroker.controller.topics import BROKER_DEFAULT
from wirebroker.coordinator.groups.assignment_checks import compute_metadata_hash
from wirebroker.coordinator.groups.streams.statuses import StatusCode, first_few
from wirebroker.coordinator.groups.streams.topology import (
    UNSPECIFIED,
    Topology,
    inputs_of,
    internal_topics_of,
    invalid_topology,
)
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.messages.create_topics import CreatableTopic, CreatableTopicConfig
from wirebroker.protocol.messages.streams_group_heartbeat import Status
from wirebroker.protocol.messages.streams_group_records import TopicInfo

MAX_INPUT_PARTITIONS = 50_000  # This also limits the number of tasks.


class ConfiguredTopology(NamedTuple):
    metadata_hash: int
    error_status: Status | None  # While it is set, no task is assigned.
    task_counts: Mapping[str, int] = {}  # By subtopology.
    internal_partitions: Mapping[str, int] = {}  # By topic.
    missing_topics: Sequence[CreatableTopic] = ()


class _PartitionCountMismatch(Exception):
    """The existing topics have partition counts that do not fit the topology."""


def metadata_hash_of(topology: Topology, image: MetadataImage) -> int:
    """A hash that changes when a topic that the topology needs is created, deleted or expanded."""
    return compute_metadata_hash(
        image.topics[name] for name in topology.required_topics if name in image.topics
    )


def configure_topology(topology: Topology, image: MetadataImage) -> ConfiguredTopology:
    metadata_hash = metadata_hash_of(topology, image)
    sources = {name for each in topology.subtopologies.values() for name in each.source_topics}
    if absent := sorted(name for name in sources if name not in image.topics):
        detail = f"Create the source topics that do not exist: {first_few(absent)}."
        return ConfiguredTopology(
            metadata_hash, StatusCode.MISSING_SOURCE_TOPICS.with_detail(detail)
        )
    sizes = _PartitionCounts(topology, image)
    try:
        sizes.size_repartition_topics()
        for copartitioned in _copartition_groups(topology):
            sizes.enforce_copartitioning(copartitioned)
        task_counts = sizes.count_tasks()
        missing = sizes.missing_topics()
    except _PartitionCountMismatch as mismatch:
        return ConfiguredTopology(
            metadata_hash, StatusCode.INCORRECTLY_PARTITIONED_TOPICS.with_detail(str(mismatch))
        )
    error_status = None
    if missing:
        detail = f"Internal topics do not exist yet: {first_few([t.name for t in missing])}."
        error_status = StatusCode.MISSING_INTERNAL_TOPICS.with_detail(detail)
    return ConfiguredTopology(metadata_hash, error_status, task_counts, sizes.required, missing)


def _copartition_groups(topology: Topology) -> Iterator[list[str]]:
    for each in topology.subtopologies.values():
        for group in each.copartition_groups:
            names = [each.source_topics[n] for n in group.source_topics]
            names += [
                each.repartition_source_topics[n].name for n in group.repartition_source_topics
            ]
            if names:
                yield sorted(set(names))


class _PartitionCounts:
    def __init__(self, topology: Topology, image: MetadataImage) -> None:
        self._subtopologies = list(topology.subtopologies.values())
        self._topics = image.topics
        repartitioned = [t for each in self._subtopologies for t in each.repartition_source_topics]
        self._repartitioned = dict.fromkeys(topic.name for topic in repartitioned)
        # Counts that the application set with `Repartitioned.numberOfPartitions`.
        self._fixed = {t.name: t.partitions for t in repartitioned if t.partitions != UNSPECIFIED}
        self.required = dict(self._fixed)
        # One topic per distinct partition count is enough to compare against.
        self._fixed_samples = list(
            {self._partition_count(name): name for name in self._fixed}.values()
        )

    def _partition_count(self, name: str) -> int:
        return len(self._topics[name].partitions) if name in self._topics else self.required[name]

    def size_repartition_topics(self) -> None:
        required, waiting = self.required, self._subtopologies
        while waiting:
            blocked = []
            for each in waiting:
                upstream = [
                    required.get(t.name, UNSPECIFIED) for t in each.repartition_source_topics
                ]
                size = max(
                    (*upstream, *map(self._partition_count, each.source_topics)),
                    default=UNSPECIFIED,
                )
                if size != UNSPECIFIED:
                    for name in each.repartition_sink_topics:
                        required.setdefault(name, size)
                elif each.repartition_sink_topics:
                    blocked.append(each)
            if len(blocked) == len(waiting):
                break
            waiting = blocked
        sinks = [name for each in waiting for name in each.repartition_sink_topics]
        if unsized := sorted({*sinks, *self._repartitioned} - required.keys()):
            raise invalid_topology(
                f"No source topic feeds {first_few(unsized)}, so its partition count "
                "is unknown. Nothing writes to it, or it is part of a loop."
            )

    def enforce_copartitioning(self, copartitioned: Sequence[str]) -> None:
        """Use the source topics' partition count, else the fixed topics', else the largest."""
        sources = [name for name in copartitioned if name not in self._repartitioned]
        # Kafka checks every fixed topic of the topology here, co-partitioned or not.
        deciding = {name: self._partition_count(name) for name in sources or self._fixed_samples}
        size = max(deciding.values() or map(self._partition_count, copartitioned))
        deciding |= {
            name: self._partition_count(name) for name in copartitioned if name in self._fixed
        }
        if len(set(deciding.values())) > 1:
            counts = ", ".join(f"{name} has {count}" for name, count in deciding.items())
            raise _PartitionCountMismatch(
                f"Co-partitioned topics need equal partition counts, but {counts}."
            )
        self.required |= {name: size for name in copartitioned if name in self._repartitioned}

    def count_tasks(self) -> dict[str, int]:
        counts, input_partitions = {}, 0
        for each in self._subtopologies:
            sizes = [self._partition_count(name) for name in inputs_of(each)]
            if not sizes:
                raise invalid_topology(f"Subtopology {each.subtopology_id!r} reads no topic.")
            counts[each.subtopology_id] = max(sizes)
            self.required |= {topic.name: max(sizes) for topic in each.state_changelog_topics}
            input_partitions += sum(sizes)
        if input_partitions > MAX_INPUT_PARTITIONS:
            raise invalid_topology(
                f"The topology reads {input_partitions} partitions, "
                f"and a group may read {MAX_INPUT_PARTITIONS}."
            )
        return counts

    def missing_topics(self) -> list[CreatableTopic]:
        internal = {t.name: t for each in self._subtopologies for t in internal_topics_of(each)}
        for name in internal:
            if self._partition_count(name) != self.required[name]:
                raise _PartitionCountMismatch(
                    f"Internal topic {name} has {self._partition_count(name)} partitions "
                    f"where the topology needs {self.required[name]}."
                )
        return [self._definition(t) for t in internal.values() if t.name not in self._topics]

    def _definition(self, topic: TopicInfo) -> CreatableTopic:
        replicas = topic.replication_factor
        return CreatableTopic(
            topic.name,
            self.required[topic.name],
            BROKER_DEFAULT if replicas == UNSPECIFIED else replicas,
            configs=[CreatableTopicConfig(each.key, each.value) for each in topic.topic_configs],
        )
