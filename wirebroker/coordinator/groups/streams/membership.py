"""Streams group membership: joining, leaving, and validating a heartbeat's member and epoch.

A static member, one with an instance id, may leave temporarily. Its tasks are then kept until its
session timeout, for a new member with the same instance id.
"""

from wirebroker.config.streams_views import StreamsSettings
from wirebroker.coordinator.groups.assignment_checks import NEVER_MS
from wirebroker.coordinator.groups.group import JOIN_EPOCH, STATIC_LEAVE_EPOCH
from wirebroker.coordinator.groups.streams import records
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import StreamsMember
from wirebroker.coordinator.groups.streams.requests import Heartbeat
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import streams_group_heartbeat as wire


def join(group: StreamsGroup, request: wire.Request) -> tuple[StreamsMember, StreamsMember | None]:
    """Returns the joining member, and the static member that it replaces, if any."""
    member_id, instance_id, members = request.member_id, request.instance_id, group.members
    static_member = None if instance_id is None else members.static_member(instance_id)
    if static_member is None:
        if member_id in members:
            return members[member_id], None
        _check_group_size(group)
        return StreamsMember(member_id), None
    if static_member.current.epoch != STATIC_LEAVE_EPOCH:
        message = f"Instance {instance_id!r} is member {static_member.id!r}, which has not left."
        raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
    if member_id != static_member.id and member_id in members:
        message = f"Member {member_id!r} is in the group, and is not instance {instance_id!r}."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    current = static_member.current._replace(epoch=JOIN_EPOCH, previous_epoch=JOIN_EPOCH)
    return StreamsMember(member_id, static_member.metadata, current), static_member


def _check_group_size(group: StreamsGroup) -> None:
    limit = group.context.broker_settings.view(StreamsSettings).group_streams_max_size
    if len(group.members) >= limit:
        message = f"The group has {limit} members, which is group.streams.max.size."
        raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
    group.context.capacity.check_group_size(len(group.members) + 1)


def validate_member(group: StreamsGroup, request: wire.Request) -> StreamsMember:
    if request.instance_id is None:
        return group.member(request.member_id)
    member = group.members.static_member(request.instance_id)
    if member is None:
        message = f"Group {group.id!r} has no instance {request.instance_id!r}."
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
    if member.id != request.member_id:
        message = f"Instance {request.instance_id!r} is now member {member.id!r}."
        raise ApiError(ErrorCode.FENCED_INSTANCE_ID, message)
    return member


def check_epoch(member: StreamsMember, heartbeat: Heartbeat) -> None:
    current, epoch, owned = member.current, heartbeat.request.member_epoch, heartbeat.owned
    missed_a_reply = (
        epoch == current.previous_epoch < current.epoch
        and owned is not None
        and owned.is_within(current.assigned)
        and not heartbeat.request.warmup_tasks
    )
    if epoch != current.epoch and not missed_a_reply:
        raise ApiError(
            ErrorCode.FENCED_MEMBER_EPOCH,
            f"The member is at epoch {current.epoch}, not {epoch}. "
            "It must release its tasks and rejoin.",
        )


def leave(group: StreamsGroup, request: wire.Request) -> wire.Response:
    # A failed thread may also have been fenced, but its shutdown request still counts. In an empty
    # group the request would only stop the application's next run.
    if request.shutdown_application and group.members:
        group.shutdown_requested_by = group.shutdown_requested_by or request.member_id
    member = validate_member(group, request)
    if request.member_epoch == STATIC_LEAVE_EPOCH:
        current = member.current._replace(
            epoch=STATIC_LEAVE_EPOCH,
            pending_revocation=NO_TASKS,
            assignment_epochs=dict.fromkeys(member.current.assigned.active, JOIN_EPOCH),
        )
        group.context.result_builder.add_records(
            records.current_assignment_record(group.id, member.id, current)
        )
    else:
        group.context.result_builder.add_records(*removal_records(group, member.id))
    return wire.Response(member_id=member.id, member_epoch=request.member_epoch)


def removal_records(group: StreamsGroup, member_id: str) -> list[CoordinatorRecord]:
    epoch = group.epoch + 1
    removing = records.member_tombstones(group.id, member_id)
    removing.append(records.epoch_record(group.id, epoch, group.assignment_inputs))
    if len(group.members) == 1:  # Nothing is left to assign, so the next member need not wait.
        removing.append(records.assignment_epoch_record(group.id, epoch, NEVER_MS))
    return removing
