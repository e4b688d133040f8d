"""A classic group's record: one snapshot with the result of its last rebalance."""

from collections.abc import Callable

from wirebroker.coordinator.groups.classic.members import ClassicMember, ClientInfo, JoinParameters
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.messages.group_records import (
    GroupMetadataKey,
    GroupMetadataValue,
    MemberMetadata,
)

_VERSION = 3  # The version that Kafka writes.
_NOT_STORED = -1


def group_record(group_id: str, value: GroupMetadataValue) -> CoordinatorRecord:
    return CoordinatorRecord(GroupMetadataKey(group_id), value, _VERSION)


def group_tombstone(group_id: str) -> CoordinatorRecord:
    return CoordinatorRecord(GroupMetadataKey(group_id), None)


def member_value(member: ClassicMember, protocol: str) -> MemberMetadata:
    return MemberMetadata(
        member.id,
        member.instance_id,
        *member.client,
        rebalance_timeout=member.parameters.rebalance_timeout_ms,
        session_timeout=member.parameters.session_timeout_ms,
        subscription=member.parameters.protocols[protocol],
        assignment=member.assignment,
    )


def read_member(
    stored: MemberMetadata, protocol: str, on_session_timeout: Callable[[ClassicMember], None]
) -> ClassicMember:
    session_ms, rebalance_ms = stored.session_timeout, stored.rebalance_timeout
    parameters = JoinParameters(
        {protocol: stored.subscription},
        session_ms,
        session_ms if rebalance_ms == _NOT_STORED else rebalance_ms,
    )
    client = ClientInfo(stored.client_id, stored.client_host)
    member = ClassicMember(
        stored.member_id, stored.group_instance_id, client, parameters, on_session_timeout
    )
    member.assignment = stored.assignment
    return member
