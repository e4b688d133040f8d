"""Groups of every kind, with their offsets and lag."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from wirebroker.client.members import describe_members
from wirebroker.client.models import Group, GroupOffset
from wirebroker.client.offsets import END, available_offsets
from wirebroker.client.requester import Requester, check_error_code
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import (
    delete_groups,
    describe_share_group_offsets,
    list_groups,
    metadata,
    offset_fetch,
)
from wirebroker.protocol.topics import TopicPartition, group_by_topic


class _Listing(NamedTuple):
    coordinator: int
    kind: str


class _Commit(NamedTuple):
    committed: int = -1
    lag: int = -1  # Only a share group's coordinator reports it.


async def describe(requester: Requester, names: Sequence[str] | None) -> list[Group]:
    cluster = await requester.with_retries(partial(requester.metadata, None))
    listings = await requester.with_retries(partial(_list_groups, requester))
    for name in names or ():
        if name not in listings:
            await requester.check_coordinators("group", name)
    ids = sorted(listings if names is None else set(names))
    found = [
        each
        for listing, group_ids in group_by_topic((_listing_of(listings, i), i) for i in ids).items()
        for each in await _describe_together(requester, cluster, listing, group_ids)
    ]
    topics = {topic_partition.topic for _, commits in found for topic_partition in commits}
    [ends] = await available_offsets(
        requester, (t for t in cluster.topics if t.name in topics), END
    )
    groups = {group.id: _with_offsets(group, commits, ends) for group, commits in found}
    for name in names or ():
        if name not in groups:
            raise _not_found(name)
    return [groups[name] for name in ids if name in groups]


async def find(requester: Requester, name: str) -> Group | None:
    try:
        (group,) = await describe(requester, [name])
    except ApiError as error:
        if error.code != ErrorCode.GROUP_ID_NOT_FOUND:
            raise
        return None
    return group


async def _describe_together(
    requester: Requester, cluster: metadata.Response, listing: _Listing, ids: list[str]
) -> list[tuple[Group, dict[TopicPartition, _Commit]]]:
    partition_counts = {each.name or "": len(each.partitions) for each in cluster.topics}
    names = {each.topic_id: each.name or "" for each in cluster.topics}
    listings: Mapping[str, _Listing] | None = dict.fromkeys(ids, listing)
    found: dict[str, tuple[Group, dict[TopicPartition, _Commit]]] = {}

    async def attempt() -> None:
        nonlocal listings
        known, listings = listings or await _list_groups(requester), None
        left = ((known[name], name) for name in ids if name in known and name not in found)
        for (node_id, kind), group_ids in group_by_topic(left).items():
            for group in await describe_members(
                requester, node_id, kind, group_ids, partition_counts
            ):
                name = group.id
                commits = {p: _Commit() for member in group.members for p in member.assignment}
                if kind == "share":
                    commits |= await _share_offsets(requester, node_id, name)
                else:
                    commits |= await _committed_offsets(requester, node_id, name, names)
                found[name] = group, commits

    await requester.with_retries(attempt)
    return list(found.values())


def _with_offsets(
    group: Group, commits: Mapping[TopicPartition, _Commit], ends: Mapping[TopicPartition, int]
) -> Group:
    offsets = tuple(_offset(each, commits[each], ends.get(each)) for each in sorted(commits))
    lags = [each.lag for each in offsets if each.lag is not None]
    return group._replace(offsets=offsets, lag=sum(lags) if lags else None)


def _offset(topic_partition: TopicPartition, commit: _Commit, end: int | None) -> GroupOffset:
    if commit.committed < 0:
        return GroupOffset(*topic_partition, None, end, None)
    behind = None if end is None else max(end - commit.committed, 0)
    lag = commit.lag if commit.lag >= 0 else behind
    return GroupOffset(*topic_partition, commit.committed, end, lag)


async def _list_groups(requester: Requester) -> dict[str, _Listing]:
    """FindCoordinator would not give a group's kind, and would create the offsets topic."""
    listings = {}
    for broker in (await requester.metadata()).brokers:
        response = await requester.call(broker.node_id, list_groups.Request())
        check_error_code(response.error_code, f"list the groups of broker {broker.node_id}")
        for each in response.groups:
            listings[each.group_id] = _Listing(broker.node_id, each.group_type.lower() or "classic")
    return listings


def _listing_of(listings: Mapping[str, _Listing], name: str) -> _Listing:
    if name not in listings:
        raise _not_found(name)
    return listings[name]


def _not_found(name: str) -> ApiError:
    return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {name!r}.")


async def _committed_offsets(
    requester: Requester, coordinator: int, name: str, topic_names: Mapping[bytes, str]
) -> dict[TopicPartition, _Commit]:
    group = offset_fetch.OffsetFetchRequestGroup(name, topics=None)
    response = await requester.call(coordinator, offset_fetch.Request(name, None, [group]))
    for code in (response.error_code, *(each.error_code for each in response.groups)):
        check_error_code(code, f"read the offsets of group {name!r}")
    commits = [
        (t.name, p.partition_index, p.committed_offset)
        for t in response.topics
        for p in t.partitions
    ]
    commits += [
        (t.name or topic_names.get(t.topic_id, ""), p.partition_index, p.committed_offset)
        for each in response.groups
        for t in each.topics
        for p in t.partitions
    ]
    return {TopicPartition(topic, i): _Commit(offset) for topic, i, offset in commits if topic}


async def _share_offsets(
    requester: Requester, coordinator: int, name: str
) -> dict[TopicPartition, _Commit]:
    asked = describe_share_group_offsets.DescribeShareGroupOffsetsRequestGroup(name, None)
    [group] = (
        await requester.call(coordinator, describe_share_group_offsets.Request([asked]))
    ).groups
    check_error_code(group.error_code, f"read the offsets of group {name!r}", group.error_message)
    return {
        TopicPartition(topic.topic_name, each.partition_index): (
            _Commit() if each.error_code else _Commit(each.start_offset, each.lag)
        )
        for topic in group.topics
        for each in topic.partitions
    }


async def delete(requester: Requester, name: str) -> None:
    was_sent = False

    async def attempt() -> None:
        nonlocal was_sent
        listings = await _list_groups(requester)
        if was_sent and name not in listings:
            return
        if name not in listings:
            await requester.check_coordinators("group", name)
        coordinator, was_sent = _listing_of(listings, name).coordinator, True
        [result] = (await requester.call(coordinator, delete_groups.Request([name]))).results
        is_in_use = result.error_code == ErrorCode.NON_EMPTY_GROUP
        cause = "it still has members" if is_in_use else result.error_message
        check_error_code(result.error_code, f"delete group {name!r}", cause)

    await requester.with_retries(attempt)
