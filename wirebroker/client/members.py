"""A group's state and members. Each kind of group has an API of its own for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from wirebroker.client.models import Member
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


class _Named(Protocol):
    member_id: str
    client_id: str
    client_host: str


class Roll(NamedTuple):
    state: str
    members: tuple[Member, ...]


async def rolls(
    requester: Requester, coordinator: int, kind: str, ids: Sequence[str], sizes: Mapping[str, int]
) -> dict[str, Roll]:
    """`sizes` has each topic's count of partitions. A group that has gone is left out."""
    groups: Sequence[_Described]
    if kind == "consumer":
        groups = (await requester.call(coordinator, consumer_group_describe.Request(ids))).groups
    elif kind == "share":
        groups = (await requester.call(coordinator, share_group_describe.Request(ids))).groups
    elif kind == "streams":
        groups = (await requester.call(coordinator, streams_group_describe.Request(ids))).groups
    else:
        groups = (await requester.call(coordinator, describe_groups.Request(ids))).groups
    found = {}
    for group in groups:
        if group.error_code != ErrorCode.GROUP_ID_NOT_FOUND:
            check_error_code(
                group.error_code, f"describe group {group.group_id!r}", group.error_message
            )
            found[group.group_id] = Roll(group.group_state, tuple(sorted(_members(group, sizes))))
    return found


def _members(group: _Described, sizes: Mapping[str, int]) -> Iterator[Member]:
    if isinstance(group, describe_groups.DescribedGroup):
        is_of_consumers = group.protocol_type == "consumer"
        for classic in group.members:
            yield _member(classic, _embedded(classic.member_assignment) if is_of_consumers else ())
    elif isinstance(group, streams_group_describe.DescribedGroup):
        sources = {
            part.subtopology_id: [
                *part.source_topics,
                *(topic.name for topic in part.repartition_source_topics),
            ]
            for part in (group.topology and group.topology.subtopologies) or ()
        }
        for streamer in group.members:
            places = (
                TopicPartition(topic, index)
                for tasks in (streamer.assignment.active_tasks if streamer.assignment else ())
                for topic in sources.get(tasks.subtopology_id, ())
                for index in tasks.partitions
                if index < sizes.get(topic, 0)
            )
            yield _member(streamer, places)
    else:
        for member in group.members:
            topics = member.assignment.topic_partitions if member.assignment else ()
            yield _member(
                member, (TopicPartition(t.topic_name, i) for t in topics for i in t.partitions)
            )


def _member(described: _Named, places: Iterable[TopicPartition]) -> Member:
    host = described.client_host.lstrip("/")
    return Member(described.member_id, described.client_id, host, tuple(sorted(places)))


def _embedded(data: bytes) -> set[TopicPartition]:
    """Every version begins as the first does. The bytes are a client's, so they may be anything."""
    try:
        assignment = codec.decode(ConsumerProtocolAssignment, 0, data, _VERSION_BYTES)
    except MalformedMessage:
        return set()
    return {
        TopicPartition(t.topic, i) for t in assignment.assigned_partitions for i in t.partitions
    }
