"""A group's state and members. Each kind of group has an API of its own for them."""

from collections.abc import Iterable, Mapping, Sequence

from wirebroker.client.models import Group, Member
from wirebroker.client.requester import Requester, check_error_code
from wirebroker.protocol import codec
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    consumer_group_describe,
    describe_groups,
    share_group_describe,
    streams_group_describe,
)
from wirebroker.protocol.messages.consumer_protocol_assignment import ConsumerProtocolAssignment
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.topics import TopicPartition

_VERSION_BYTES = 2
_Described = (
    describe_groups.DescribedGroup
    | consumer_group_describe.DescribedGroup
    | share_group_describe.DescribedGroup
    | streams_group_describe.DescribedGroup
)


async def describe_members(
    requester: Requester,
    coordinator: int,
    kind: str,
    ids: Sequence[str],
    partition_counts: Mapping[str, int],
) -> list[Group]:
    """Each group's state and members, without offsets. A group that is gone is left out."""
    groups: Sequence[_Described]
    if kind == "consumer":
        groups = (await requester.call(coordinator, consumer_group_describe.Request(ids))).groups
    elif kind == "share":
        groups = (await requester.call(coordinator, share_group_describe.Request(ids))).groups
    elif kind == "streams":
        groups = (await requester.call(coordinator, streams_group_describe.Request(ids))).groups
    else:
        groups = (await requester.call(coordinator, describe_groups.Request(ids))).groups
    found = []
    for group in groups:
        if group.error_code != ErrorCode.GROUP_ID_NOT_FOUND:
            check_error_code(
                group.error_code, f"describe group {group.group_id!r}", group.error_message
            )
            assignments = _assignments(group, partition_counts)
            members = sorted(
                Member(
                    m.member_id, m.client_id, m.client_host.lstrip("/"), assignments[m.member_id]
                )
                for m in group.members
            )
            found.append(Group(group.group_id, kind, group.group_state, members=tuple(members)))
    return found


def _assignments(
    group: _Described, partition_counts: Mapping[str, int]
) -> dict[str, tuple[TopicPartition, ...]]:
    """The partitions of each member id."""
    assigned: list[Iterable[TopicPartition]]
    if isinstance(group, describe_groups.DescribedGroup):
        is_consumer = group.protocol_type == "consumer"
        assigned = [_decode(m.member_assignment) if is_consumer else () for m in group.members]
    elif isinstance(group, streams_group_describe.DescribedGroup):
        sources = {
            part.subtopology_id: [
                *part.source_topics,
                *(topic.name for topic in part.repartition_source_topics),
            ]
            for part in (group.topology and group.topology.subtopologies) or ()
        }
        assigned = [
            [
                TopicPartition(topic, index)
                for tasks in (member.assignment.active_tasks if member.assignment else ())
                for topic in sources.get(tasks.subtopology_id, ())
                for index in tasks.partitions
                if index < partition_counts.get(topic, 0)
            ]
            for member in group.members
        ]
    else:
        assigned = [
            [
                TopicPartition(topic.topic_name, index)
                for topic in (member.assignment.topic_partitions if member.assignment else ())
                for index in topic.partitions
            ]
            for member in group.members
        ]
    ids = (member.member_id for member in group.members)
    return {id: tuple(sorted(each)) for id, each in zip(ids, assigned, strict=True)}


def _decode(data: bytes) -> set[TopicPartition]:
    """Decode a classic assignment. Every version extends v0, and a client may send anything."""
    try:
        assignment = codec.decode(ConsumerProtocolAssignment, 0, data, _VERSION_BYTES)
    except MalformedMessage:
        return set()
    return {
        TopicPartition(t.topic, i) for t in assignment.assigned_partitions for i in t.partitions
    }
