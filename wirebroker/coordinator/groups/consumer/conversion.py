"""Online upgrade and downgrade between a classic group and a consumer group.

The first member that uses the new protocol upgrades the group, and the last one to leave downgrades
it. The classic generation and the group epoch are the same counter.
"""

from collections.abc import Callable

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import ClassicMember
from wirebroker.coordinator.groups.classic.states import ClassicGroupState
from wirebroker.coordinator.groups.consumer import consumer_protocol, target_assignment
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.consumer.members import (
    CurrentAssignment,
    MemberMetadata,
    MemberState,
    by_topic_id,
)
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage

_RECORDS_PER_MEMBER = 4  # Three tombstones, and an entry in the snapshot.
_FRAMING_BYTES = 128
_BYTES_PER_PARTITION = 10  # Includes the topic's framing, in case it is the only partition.
_USABLE_FRACTION = 0.9  # Of a batch. The rest is for group and leaving-member tombstones.


def upgrade(context: GroupContext, classic: ClassicGroup) -> GroupDelta:
    delta = GroupDelta(ConsumerGroup(classic.id), *classic.tombstones())
    if classic.state is ClassicGroupState.EMPTY:
        return delta
    settings = target_assignment.broker_settings(context)
    if not settings.allows_upgrade:
        raise _upgrade_error(classic, "group.consumer.migration.policy does not allow it")
    if not classic.uses_consumer_protocol:
        raise _upgrade_error(classic, "its members are not consumers")
    if len(classic.members) > settings.group_consumer_max_size:
        raise _upgrade_error(classic, "it has more members than group.consumer.max.size")
    try:
        for member in classic.members:
            _convert_member(delta, classic, member)
    except MalformedMessage:
        raise _upgrade_error(classic, "a subscription or an assignment cannot be read") from None
    context.capacity.check_assigned(delta.group.partition_entries)
    # During a rebalance the assignment is stale. A mismatched hash forces a new one.
    is_current = classic.state is ClassicGroupState.STABLE
    metadata_hash = target_assignment.hash_topics(delta.group, context.image) if is_current else 0
    delta.set_epoch(classic.generation, metadata_hash)
    delta.set_assignment_epoch(classic.generation)
    return delta


def _convert_member(delta: GroupDelta, classic: ClassicGroup, member: ClassicMember) -> None:
    image, parameters, epoch = classic.context.image, member.parameters, classic.generation
    partitions, user_data = consumer_protocol.read_assignment(member.assignment, image)
    if user_data:
        raise _upgrade_error(classic, "the user data of its custom assignor would be lost")
    protocol_metadata = parameters.protocols.get(
        classic.protocol or "", next(iter(parameters.protocols.values()))
    )
    subscription, rack_id, _ = consumer_protocol.read_subscription(protocol_metadata, image)
    metadata = MemberMetadata(member.client, member.instance_id, rack_id, subscription)
    metadata = metadata._replace(
        rebalance_timeout_ms=parameters.rebalance_timeout_ms, classic=parameters
    )
    partition_epochs = dict.fromkeys(partitions, epoch)
    delta.set_member_metadata(member.id, metadata)
    delta.set_target_assignment(member.id, partitions)
    delta.set_current_assignment(
        member.id, CurrentAssignment(epoch, epoch, MemberState.STABLE, partition_epochs)
    )


def _upgrade_error(classic: ClassicGroup, reason: str) -> ApiError:
    message = f"Classic group {classic.id!r} cannot become a consumer group: {reason}."
    return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)


def should_downgrade(context: GroupContext, group: ConsumerGroup) -> bool:
    return (
        0 < len(group.members) <= context.settings.group_max_size
        and all(metadata.classic for metadata in group.members.values())
        and target_assignment.broker_settings(context).allows_downgrade
        and _fits_one_batch(context, group)
    )


def _fits_one_batch(context: GroupContext, group: ConsumerGroup) -> bool:
    """Uses an upper bound: a downgrade that cannot be written would stop a member from leaving."""
    size_bytes = 0
    for member_id, metadata in group.members.items():
        assert metadata.classic is not None
        ids = group.id + member_id
        names = ids * _RECORDS_PER_MEMBER + (metadata.instance_id or "") + "".join(metadata.client)
        metadata_bytes = max(map(len, metadata.classic.protocols.values()))
        held = group.current_assignment(member_id).held
        names += "".join(context.image.topic_names.get(each, "") for each in by_topic_id(held))
        held_bytes = _BYTES_PER_PARTITION * len(held)
        size_bytes += _FRAMING_BYTES + len(names.encode()) + metadata_bytes + held_bytes
    return size_bytes <= context.max_batch_bytes * _USABLE_FRACTION


def downgrade(
    context: GroupContext,
    delta: GroupDelta,
    *,
    is_stable: bool,
    undo: Callable[[], None] | None = None,
) -> None:
    """Write a classic group with the delta's members, instead of the delta's records."""
    group, replacement = delta.group, ClassicGroup(delta.original.id, context)
    for member_id, metadata in group.members.items():
        assert metadata.classic is not None
        replacement.members.add(
            ClassicMember(
                member_id,
                metadata.instance_id,
                metadata.client,
                metadata.classic,
                replacement.on_session_timeout,
            )
        )
    protocol = replacement.members.select_protocol(None)
    for member in replacement.members:
        # Not its target assignment: an upgrade before the next rebalance reads this as owned.
        held, protocol_metadata = (
            group.current_assignment(member.id).held,
            member.parameters.protocols[protocol],
        )
        member.assignment = consumer_protocol.write_assignment(
            held, protocol_metadata, context.image
        )
    replacement.init_downgraded(delta.original.epoch, protocol)
    if not is_stable:
        replacement.rebalance()
    replacement.replace_group(delta.original, undo)
