"""Setting a group's offsets from outside it, which needs the group to have no members."""

from collections.abc import Mapping, Sequence
from functools import partial

from wirebroker.client import groups, log_positions
from wirebroker.client.log_positions import LogPosition
from wirebroker.client.models import Group, OffsetReset
from wirebroker.client.partition_reader import offset_ranges
from wirebroker.client.requester import Requester, check_error_code
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import alter_share_group_offsets as alter_share
from wirebroker.protocol.messages import offset_commit
from wirebroker.protocol.topics import TopicPartition, group_by_topic

_HAS_MEMBERS = (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.NON_EMPTY_GROUP)


async def find(requester: Requester, name: str) -> Group:
    """A group that does not exist yet is one with no offsets."""
    if not name or len(name.encode()) >= 2**15:
        raise ApiError(ErrorCode.INVALID_GROUP_ID, "A group id has 1 to 32,767 bytes.")
    return await groups.find(requester, name) or Group(name, "classic", "Empty")


def check_has_no_members(group: Group) -> None:
    if group.members:
        clients = ", ".join(sorted({repr(member.client_id) for member in group.members})[:5])
        message = f"Group {group.id!r} has members ({clients}): stop them to set its offsets."
        raise ApiError(ErrorCode.NON_EMPTY_GROUP, message)


async def reset(
    requester: Requester,
    name: str,
    topic: str | None,
    partitions: Sequence[int] | None,
    to: LogPosition | None,
    shift_by: int | None,
    dry_run: bool,
) -> list[OffsetReset]:
    """Without a topic, reset every topic that the group has offsets of."""
    if (to is None) == (shift_by is None):
        raise ApiError(ErrorCode.INVALID_REQUEST, "Give either where to reset to, or a shift.")
    group = await find(requester, name)
    if not dry_run:
        check_has_no_members(group)
    before = {(each.topic, each.partition): each.committed for each in group.offsets}
    topics = sorted({each.topic for each in group.offsets}) if topic is None else [topic]
    if not topics:
        message = f"Group {name!r} has no offsets: name a topic."
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)
    resets = []
    for each in topics:
        if to is None:
            offsets = await _shifted(requester, group, each, partitions, shift_by or 0)
        else:
            offsets = await log_positions.resolve(requester, each, partitions, to, committed=False)
        resets += [OffsetReset(each, i, before.get((each, i)), at) for i, at in offsets.items()]
    if not dry_run:
        after = {TopicPartition(each.topic, each.partition): each.after for each in resets}
        await commit(requester, name, after, is_share_group=group.kind == "share")
    return resets


async def _shifted(
    requester: Requester, group: Group, topic: str, partitions: Sequence[int] | None, shift: int
) -> dict[int, int]:
    """A partition without a commit has nothing to shift, and stays without one."""
    ranges = await requester.with_retries(
        partial(offset_ranges, requester, topic, partitions, False)
    )
    shifted = {
        each.partition: log_positions.clamp(each.committed + shift, ranges[each.partition])
        for each in group.offsets
        if each.topic == topic and each.partition in ranges and each.committed is not None
    }
    if not shifted:
        message = f"Group {group.id!r} has no offset of {topic!r} to shift."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    return shifted


async def commit(
    requester: Requester, name: str, offsets: Mapping[TopicPartition, int], *, is_share_group: bool
) -> None:
    send = _alter_share_offsets if is_share_group else _commit_offsets
    by_topic = group_by_topic((each.topic, (each.partition, at)) for each, at in offsets.items())

    async def attempt() -> None:
        coordinator = await requester.coordinator(name, "group")
        for topic, listed in by_topic.items():
            for code in await send(requester, coordinator, name, topic, listed):
                cause = "it has members" if code in _HAS_MEMBERS else None
                check_error_code(code, f"set the offsets of group {name!r}", cause)

    await requester.with_retries(attempt)


async def _commit_offsets(
    requester: Requester, coordinator: int, name: str, topic: str, offsets: list[tuple[int, int]]
) -> list[int]:
    topic_id = (await requester.topic_metadata(topic)).topic_id
    listed = [offset_commit.OffsetCommitRequestPartition(*each) for each in offsets]
    topics = [offset_commit.OffsetCommitRequestTopic(topic, topic_id, listed)]
    response = await requester.call(coordinator, offset_commit.Request(name, topics=topics))
    return [each.error_code for result in response.topics for each in result.partitions]


async def _alter_share_offsets(
    requester: Requester, coordinator: int, name: str, topic: str, offsets: list[tuple[int, int]]
) -> list[int]:
    listed = [alter_share.AlterShareGroupOffsetsRequestPartition(*each) for each in offsets]
    topics = [alter_share.AlterShareGroupOffsetsRequestTopic(topic, listed)]
    response = await requester.call(coordinator, alter_share.Request(name, topics))
    codes = [each.error_code for result in response.responses for each in result.partitions]
    return [response.error_code, *codes]
