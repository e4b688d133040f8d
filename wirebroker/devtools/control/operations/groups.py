"""Operations on groups of every type."""

from wirebroker.client.models import Group
from wirebroker.coordinator.routing import coordinator_for
from wirebroker.devtools.control.operation import OperationContext, WaitSeconds, operation
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import OFFSETS_TOPIC

# A group id is any text, ".." too, so it is never part of a path.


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


@operation("POST", "/api/groups/rebalance")
async def rebalance(context: OperationContext, group: str) -> None:
    """Force a rebalance of a group."""
    image = context.brokers.image
    if OFFSETS_TOPIC not in image.topics:
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {group!r}.")
    coordinator = context.brokers.broker(coordinator_for(image, OFFSETS_TOPIC, group).leader)
    await coordinator.services.groups.run(group, lambda shard: shard.rebalance(group))
