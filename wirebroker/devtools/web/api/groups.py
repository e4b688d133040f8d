"""Groups of every kind."""

from wirebroker.client.models import Group
from wirebroker.devtools.web.operations import Site, WaitSeconds


async def list_groups(site: Site, group: str | None = None) -> list[Group]:
    """Every group, or the one named, with its members, offsets and lag."""
    found = await site.controls.client.groups(None if group is None else [group])
    return found


async def delete_group(site: Site, group: str) -> None:
    """Delete a group that has no members, with its offsets."""
    await site.controls.client.delete_group(group)


async def wait_for_group(
    site: Site,
    group: str,
    topic: str | None = None,
    topics: list[str] | None = None,
    timeout_s: WaitSeconds = 10,
) -> None:
    """Wait until a group has committed all that there is to read.

    Name one `topic` or several `topics`. With neither, it waits on every topic that the group has
    offsets of, that a member subscribes to, or that one subscribed to when it left. A time-out
    names the partitions that are behind, each with its lag.
    """
    await site.controls.waits.for_group(group, topic, topics, timeout_s, site.disconnected)


async def rebalance(site: Site, group: str) -> None:
    """Force a rebalance of a group."""
    await site.controls.rebalance(group)
