"""Operations on groups of every type."""

from typing import Annotated, NamedTuple

from wirebroker.client.log_positions import parse_position
from wirebroker.client.models import Group, Member, OffsetReset, Position
from wirebroker.devtools.control import coordinators
from wirebroker.devtools.control.operation import Between, OperationContext, WaitSeconds, operation
from wirebroker.protocol.errors import ApiError, ErrorCode

# A group id is any text, ".." too, so it is never part of a path.


class Lag(NamedTuple):
    lag: int


@operation("GET", "/api/groups")
async def list_groups(context: OperationContext, group: str | None = None) -> list[Group]:
    """Every group, or the one named, with its members, offsets and lag."""
    return await context.client.groups(None if group is None else [group])


@operation("DELETE", "/api/groups")
async def delete_group(context: OperationContext, group: str) -> None:
    """Delete a group that has no members, with its offsets."""
    await context.client.delete_group(group)


@operation("POST", "/api/groups/wait", is_query=True)
async def wait_for_group(
    context: OperationContext,
    group: str,
    topic: str | None = None,
    topics: list[str] | None = None,
    timeout_s: WaitSeconds = 10,
) -> None:
    """Wait until a group has committed all that there is to read.

    Name one `topic` or several `topics`. With neither, it waits on every topic that the group has
    offsets of, that a member subscribes to, or that one subscribed to when it left. A timeout
    names the partitions that are behind, each with its lag.
    """
    await context.controls.waits.for_group(group, topic, topics, timeout_s, context.disconnected)


@operation("POST", "/api/groups/wait-for-assignment", is_query=True)
async def wait_for_assignment(
    context: OperationContext,
    group: str,
    *,
    members: Annotated[int, Between(1, 100_000)] | None = None,
    timeout_s: WaitSeconds = 10,
) -> list[Member]:
    """Wait until a group is stable and has partitions, with exactly `members` members if given."""
    waits = context.controls.waits
    return await waits.for_assignment(group, members, timeout_s, context.disconnected)


@operation("GET", "/api/groups/offsets")
async def offsets(context: OperationContext, group: str) -> list[Position]:
    """A group's committed offsets."""
    (found,) = await context.client.groups([group])
    return [
        Position(each.topic, each.partition, each.committed)
        for each in found.offsets
        if each.committed is not None
    ]


@operation("GET", "/api/groups/lag")
async def lag(context: OperationContext, group: str) -> Lag:
    """How many offsets a group has yet to read, in all.

    A partition without a commit counts from its start, and deleted records do not count.
    """
    return Lag(await context.controls.waits.total_lag(group))


@operation("GET", "/api/groups/progress")
async def group_progress(context: OperationContext) -> list[Group]:
    """Every group, with the lag that `/groups/lag` counts in each partition of its topics.

    The lag of a partition that has no leader is null, and is left out of the group's.
    """
    return await context.controls.waits.groups_with_lag()


@operation("POST", "/api/groups/reset-offsets")
async def reset_offsets(
    context: OperationContext,
    group: str,
    topic: str | None = None,
    *,
    partition: int | None = None,
    to: str | None = None,
    shift_by: int | None = None,
    dry_run: bool = False,
    cancel_on_disconnect: bool = False,
) -> list[OffsetReset]:
    """Set the offsets of a group that has no members.

    `to` is text: "earliest", "latest", an offset, a time with its zone, or an age such as "15m".
    Offsets are kept between each partition's start and end. Without a `topic`, it resets all that
    the group has offsets of.
    """
    position = None if to is None else parse_position(to, context.client.wall_ms())
    return await context.cancellable(
        cancel_on_disconnect,
        lambda: context.client.reset_offsets(
            group, topic, partition, to=position, shift_by=shift_by, dry_run=dry_run
        ),
    )


@operation("POST", "/api/groups/rebalance")
async def rebalance(context: OperationContext, group: str) -> None:
    """Force a rebalance of a group."""
    await coordinators.rebalance(context.brokers, group)


@operation("POST", "/api/groups/evict-member")
async def evict_member(
    context: OperationContext,
    group: str,
    *,
    client_id: str | None = None,
    member_id: str | None = None,
) -> Member:
    """Remove a member as a session timeout would. It joins again at its next heartbeat.

    Name it by either id, or by neither if it is the group's only member.
    """
    (found,) = await context.client.groups([group])
    matching = [
        member
        for member in found.members
        if client_id in (None, member.client_id) and member_id in (None, member.id)
    ]
    if len(matching) != 1:
        listed = ", ".join(f"{m.id!r} of client {m.client_id!r}" for m in found.members[:10])
        problem = f"{len(matching)} such members: name one" if matching else "no such member"
        message = f"Group {group!r} has {problem}. Its members are: {listed or 'none'}."
        raise ApiError(
            ErrorCode.INVALID_REQUEST if matching else ErrorCode.UNKNOWN_MEMBER_ID, message
        )
    await coordinators.evict(context.brokers, group, matching[0].id)
    return matching[0]
