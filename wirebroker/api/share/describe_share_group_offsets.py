"""DescribeShareGroupOffsets: each share partition's start offset and lag."""

from collections.abc import Mapping, Sequence
from functools import partial

from wirebroker.api.groups.group_requests import (
    check_duplicates,
    check_group_id,
    for_each_group,
    topic_denials,
)
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import describe_share_group_offsets as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.protocol.topics import group_by_topic
from wirebroker.security.resources import AclOperation, Resource
from wirebroker.share.keys import NO_OFFSET

_Group = wire.DescribeShareGroupOffsetsResponseGroup
_Topic = wire.DescribeShareGroupOffsetsResponseTopic
_Partition = wire.DescribeShareGroupOffsetsResponsePartition


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    group_ids = [group.group_id for group in request.groups]
    try:
        check_duplicates(group_ids)
    except ApiError as error:
        failures = [
            _Group(each, (), error.code, error.message) for each in dict.fromkeys(group_ids)
        ]
        return wire.Response(groups=failures)
    return wire.Response(groups=await for_each_group(request.groups, partial(_describe, context)))


async def _describe(
    context: RequestContext, requested: wire.DescribeShareGroupOffsetsRequestGroup
) -> _Group:
    group_id = requested.group_id
    try:
        context.authorize(AclOperation.DESCRIBE, Resource.group(group_id))
        if requested.topics is None:
            named = await _all_partitions(context, group_id)
        else:
            named = group_by_topic(
                (t.topic_name, n) for t in requested.topics for n in t.partitions
            )
        denials = topic_denials(context, AclOperation.DESCRIBE, named)
        topics = await _topics(context, group_id, {t: named[t] for t in named if t not in denials})
        topics += [
            _Topic(
                name,
                NO_ID,
                [_Partition(n, NO_OFFSET, 0, -1, d.code, d.message) for n in named[name]],
            )
            for name, d in denials.items()
        ]
        return _Group(group_id, topics)
    except ApiError as error:
        return _Group(group_id, (), error.code, error.message)


async def _all_partitions(context: RequestContext, group_id: str) -> dict[str, list[int]]:
    partitions = await context.broker.groups.read(
        group_id, lambda s: s.shares.initialized(group_id)
    )
    names = context.image.topic_names
    named = group_by_topic(
        (names[topic_id], index) for topic_id, index in partitions if topic_id in names
    )
    return {
        t: named[t]
        for t in named
        if context.is_authorized(AclOperation.DESCRIBE, Resource.topic(t))
    }


async def _topics(
    context: RequestContext, group_id: str, named: Mapping[str, Sequence[int]]
) -> list[_Topic]:
    """A partition that does not exist has no offset, which is not an error."""
    image = context.image
    ids = {name: image.topics[name].id for name in named if name in image.topics}
    if ids:
        check_group_id(group_id)
    partitions = {(ids[t], n): None for t in ids for n in named[t] if image.has_partition(t, n)}
    found = (
        await context.broker.shares.service.offsets.describe(group_id, list(partitions))
        if ids
        else {}
    )

    def partition(topic_id: bytes, index: int) -> _Partition:
        outcome = found.get((topic_id, index))
        if isinstance(outcome, ApiError):
            return _Partition(index, NO_OFFSET, 0, -1, outcome.code, outcome.message)
        return _Partition(index, *outcome) if outcome else _Partition(index, NO_OFFSET)

    known = [_Topic(t, ids[t], [partition(ids[t], n) for n in named[t]]) for t in ids]
    return known + [
        _Topic(name, partitions=[_Partition(index, NO_OFFSET) for index in indexes])
        for name, indexes in named.items()
        if name not in ids
    ]
