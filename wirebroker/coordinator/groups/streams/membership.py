"""Who a heartbeat is from, and how members come and go.

A static member, one with an instance id, may leave for now. Its tasks then wait, until its session
ends, for a member with that instance id to take its place.
"""

from wirebroker.config.streams_views import StreamsSettings
from wirebroker.coordinator.groups.assignment_checks import NEVER_MS
from wirebroker.coordinator.groups.group import AWAY, JOINING
from wirebroker.coordinator.groups.streams import records
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import StreamsMember
from wirebroker.coordinator.groups.streams.requests import Heartbeat
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import streams_group_heartbeat as wire


def admit(group: StreamsGroup, request: wire.Request) -> tuple[StreamsMember, StreamsMember | None]:
    """The member that joins, and the static member whose place it takes."""
    member_id, instance_id, roster = request.member_id, request.instance_id, group.roster
    absentee = None if instance_id is None else roster.with_instance(instance_id)
    if absentee is None:
        if member_id in roster:
            return roster[member_id], None
        _check_room(group)
        return StreamsMember(member_id), None
    if absentee.progress.epoch != AWAY:
        message = f"Instance {instance_id!r} is member {absentee.id!r}, which has not left."
        raise ApiError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
    if member_id != absentee.id and member_id in roster:
        message = f"Member {member_id!r} is in the group, and is not instance {instance_id!r}."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    progress = absentee.progress._replace(epoch=JOINING, previous_epoch=JOINING)
    return StreamsMember(member_id, absentee.profile, progress), absentee


def _check_room(group: StreamsGroup) -> None:
    limit = group.context.broker_settings.view(StreamsSettings).group_streams_max_size
    if len(group.roster) >= limit:
        message = f"The group has {limit} members, which is group.streams.max.size."
        raise ApiError(ErrorCode.GROUP_MAX_SIZE_REACHED, message)
    group.context.capacity.check_group_size(len(group.roster) + 1)


def identify(group: StreamsGroup, request: wire.Request) -> StreamsMember:
    if request.instance_id is None:
        return group.member(request.member_id)
    member = group.roster.with_instance(request.instance_id)
    if member is None:
        message = f"Group {group.id!r} has no instance {request.instance_id!r}."
        raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
    if member.id != request.member_id:
        message = f"Instance {request.instance_id!r} is now member {member.id!r}."
        raise ApiError(ErrorCode.FENCED_INSTANCE_ID, message)
    return member


def check_epoch(member: StreamsMember, heartbeat: Heartbeat) -> None:
    progress, epoch, owned = member.progress, heartbeat.request.member_epoch, heartbeat.owned
    missed_a_reply = (
        epoch == progress.previous_epoch < progress.epoch
        and owned is not None
        and owned.is_within(progress.assigned)
        and not heartbeat.request.warmup_tasks
    )
    if epoch != progress.epoch and not missed_a_reply:
        raise ApiError(
            ErrorCode.FENCED_MEMBER_EPOCH,
            f"The member is at epoch {progress.epoch}, and not {epoch}. "
            "It must drop its tasks and join again.",
        )


def leave(group: StreamsGroup, request: wire.Request) -> wire.Response:
    # A thread that has failed may have been fenced too, and its request to stop still counts.
    # In an empty group there is nobody to stop but the application's next run.
    if request.shutdown_application and group.roster:
        group.shutdown_asked_by = group.shutdown_asked_by or request.member_id
    member = identify(group, request)
    if request.member_epoch == AWAY:
        parked = member.progress._replace(
            epoch=AWAY,
            revoking=NO_TASKS,
            owned_since=dict.fromkeys(member.progress.assigned.active, JOINING),
        )
        group.context.outbox.store(records.progress_record(group.id, member.id, parked))
    else:
        group.context.outbox.store(*removal(group, member.id))
    return wire.Response(member_id=member.id, member_epoch=request.member_epoch)


def removal(group: StreamsGroup, member_id: str) -> list[CoordinatorRecord]:
    epoch = group.epoch + 1
    removing = records.member_tombstones(group.id, member_id)
    removing.append(records.epoch_record(group.id, epoch, group.basis))
    if len(group.roster) == 1:  # Nothing is left to assign, and the next member need not wait.
        removing.append(records.assigned_record(group.id, epoch, NEVER_MS))
    return removing
