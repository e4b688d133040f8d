"""Groups of every kind, with their offsets and lag."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from wirebroker.client.members import rolls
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
from wirebroker.protocol.topics import TopicPartition, by_topic


class _Home(NamedTuple):
    coordinator: int
    kind: str


class _Progress(NamedTuple):
    committed: int = -1
    lag: int = -1  # Only a share group's coordinator reports it.


async def describe(requester: Requester, names: Sequence[str] | None) -> list[Group]:
    cluster = await requester.with_retries(partial(requester.metadata, None))
    homes = await requester.with_retries(partial(_homes, requester))
    ids = sorted(homes if names is None else set(names))
    found = [
        each
        for home, sharing in by_topic((_home_of(homes, i), i) for i in ids).items()
        for each in await _describe_together(requester, cluster, home, sharing)
    ]
    topics = {topic_partition.topic for _, progress in found for topic_partition in progress}
    [ends] = await available_offsets(
        requester, (t for t in cluster.topics if t.name in topics), END
    )
    groups = {
        group.id: group._replace(
            offsets=tuple(_offset(p, progress[p], ends.get(p)) for p in sorted(progress))
        )
        for group, progress in found
    }
    for name in names or ():
        if name not in groups:
            raise _no_such(name)
    return [groups[name] for name in ids if name in groups]


async def _describe_together(
    requester: Requester, cluster: metadata.Response, home: _Home, ids: list[str]
) -> list[tuple[Group, dict[TopicPartition, _Progress]]]:
    sizes = {each.name or "": len(each.partitions) for each in cluster.topics}
    names = {each.topic_id: each.name or "" for each in cluster.topics}
    homes: Mapping[str, _Home] | None = dict.fromkeys(ids, home)
    found: dict[str, tuple[Group, dict[TopicPartition, _Progress]]] = {}

    async def attempt() -> None:
        nonlocal homes
        known, homes = homes or await _homes(requester), None
        left = ((known[name], name) for name in ids if name in known and name not in found)
        for (node_id, kind), sharing in by_topic(left).items():
            for name, roll in (await rolls(requester, node_id, kind, sharing, sizes)).items():
                progress = {p: _Progress() for member in roll.members for p in member.assignment}
                if kind == "share":
                    progress |= await _share_progress(requester, node_id, name)
                else:
                    progress |= await _commits(requester, node_id, name, names)
                found[name] = Group(name, kind, roll.state, roll.members, ()), progress

    await requester.with_retries(attempt)
    return list(found.values())


def _offset(topic_partition: TopicPartition, progress: _Progress, end: int | None) -> GroupOffset:
    if progress.committed < 0:
        return GroupOffset(*topic_partition, None, end, None)
    behind = None if end is None else max(end - progress.committed, 0)
    lag = progress.lag if progress.lag >= 0 else behind
    return GroupOffset(*topic_partition, progress.committed, end, lag)


async def _homes(requester: Requester) -> dict[str, _Home]:
    """FindCoordinator would not give a group's kind, and would create the offsets topic."""
    homes = {}
    for broker in (await requester.metadata()).brokers:
        response = await requester.call(broker.node_id, list_groups.Request())
        check_error_code(response.error_code, f"list the groups of broker {broker.node_id}")
        for each in response.groups:
            homes[each.group_id] = _Home(broker.node_id, each.group_type.lower() or "classic")
    return homes


def _home_of(homes: Mapping[str, _Home], name: str) -> _Home:
    if name not in homes:
        raise _no_such(name)
    return homes[name]


def _no_such(name: str) -> ApiError:
    return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {name!r}.")


async def _commits(
    requester: Requester, coordinator: int, name: str, topic_names: Mapping[bytes, str]
) -> dict[TopicPartition, _Progress]:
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
    return {TopicPartition(topic, i): _Progress(offset) for topic, i, offset in commits if topic}


async def _share_progress(
    requester: Requester, coordinator: int, name: str
) -> dict[TopicPartition, _Progress]:
    asked = describe_share_group_offsets.DescribeShareGroupOffsetsRequestGroup(name, None)
    [group] = (
        await requester.call(coordinator, describe_share_group_offsets.Request([asked]))
    ).groups
    check_error_code(group.error_code, f"read the offsets of group {name!r}", group.error_message)
    return {
        TopicPartition(topic.topic_name, each.partition_index): (
            _Progress() if each.error_code else _Progress(each.start_offset, each.lag)
        )
        for topic in group.topics
        for each in topic.partitions
    }


async def delete(requester: Requester, name: str) -> None:
    was_sent = False

    async def attempt() -> None:
        nonlocal was_sent
        homes = await _homes(requester)
        if was_sent and name not in homes:
            return
        coordinator, was_sent = _home_of(homes, name).coordinator, True
        [result] = (await requester.call(coordinator, delete_groups.Request([name]))).results
        is_in_use = result.error_code == ErrorCode.NON_EMPTY_GROUP
        cause = "it still has members" if is_in_use else result.error_message
        check_error_code(result.error_code, f"delete group {name!r}", cause)

    await requester.with_retries(attempt)
