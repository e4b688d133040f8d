"""Builds a streams group's entry in the StreamsGroupDescribe response."""

from collections.abc import Iterable, Mapping

from wirebroker.coordinator.groups.streams.configured_topology import ConfiguredTopology
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import StreamsMember
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Task, Tasks, by_subtopology
from wirebroker.coordinator.groups.streams.topology import Topology
from wirebroker.protocol.messages import streams_group_describe as wire
from wirebroker.protocol.messages.streams_group_records import TopicInfo


def describe(group: StreamsGroup) -> wire.DescribedGroup:
    return wire.DescribedGroup(
        group_id=group.id,
        group_state=group.state.value,
        group_epoch=group.epoch,
        assignment_epoch=group.assignment_epoch,
        topology=_topology(group.topology, group.configured_topology) if group.topology else None,
        members=[
            _member(each, group.target_assignments.get(each.id, NO_TASKS)) for each in group.members
        ],
        assignor_name=group.settings.streams_assignor_name,
    )


def _topology(topology: Topology, configured: ConfiguredTopology | None) -> wire.Topology:
    """Reports the partition counts that the application sent until all its topics exist."""
    decided = configured.internal_partitions if configured and not configured.error_status else {}

    def internal(topics: Iterable[TopicInfo]) -> list[wire.TopicInfo]:
        return [
            wire.TopicInfo(
                topic.name,
                decided.get(topic.name, topic.partitions),
                topic.replication_factor,
                [wire.KeyValue(config.key, config.value) for config in topic.topic_configs],
            )
            for topic in sorted(topics, key=lambda topic: topic.name)
        ]

    subtopologies = [
        wire.Subtopology(
            name,
            sorted(set(each.source_topics)),
            sorted(set(each.repartition_sink_topics)),
            internal(each.state_changelog_topics),
            internal(each.repartition_source_topics),
        )
        for name, each in sorted(topology.subtopologies.items())
    ]
    return wire.Topology(topology.epoch, subtopologies)


def _member(member: StreamsMember, target: Tasks) -> wire.Member:
    metadata = member.metadata
    return wire.Member(
        member.id,
        member.current.epoch,
        metadata.instance_id,
        metadata.rack_id,
        metadata.client_id,
        metadata.client_host,
        metadata.topology_epoch,
        metadata.process_id,
        wire.Endpoint(*metadata.endpoint) if metadata.endpoint else None,
        [wire.KeyValue(*pair) for pair in metadata.tags.items()],
        _offsets(member.task_offsets.offsets),
        _offsets(member.task_offsets.end_offsets),
        _assignment(member.current.assigned),
        _assignment(target),
    )


def _offsets(offsets: Mapping[Task, int]) -> list[wire.TaskOffset]:
    return [wire.TaskOffset(*task, offset) for task, offset in sorted(offsets.items())]


def _assignment(tasks: Tasks) -> wire.Assignment:
    active, standby = ([wire.TaskIds(*each) for each in by_subtopology(role)] for role in tasks)
    return wire.Assignment(active, standby)
