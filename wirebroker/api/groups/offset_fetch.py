"""OffsetFetch: the offsets that groups have committed."""

from collections.abc import Sequence
from functools import partial

from wirebroker.api.groups.group_requests import check_duplicates, for_each_group
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.offsets import OffsetManager
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import offset_fetch as wire
from wirebroker.protocol.topics import TopicPartition, group_by_topic
from wirebroker.security.resources import AclOperation, Resource

_FIRST_WITH_GROUP_ERROR, _FIRST_WITH_SEVERAL_GROUPS, _FIRST_WITH_IDS = 2, 8, 10
_NO_OFFSET = -1

_RequestedTopic = wire.OffsetFetchRequestTopics


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    fetch = partial(_fetch, context, request.require_stable)
    if context.version < _FIRST_WITH_SEVERAL_GROUPS:
        return _as_sole_group(await fetch(_sole_group(request)))
    try:
        check_duplicates([group.group_id for group in request.groups])
    except ApiError as error:
        return wire.Response(
            groups=[_error_result(context, each, error.code) for each in request.groups]
        )
    return wire.Response(groups=await for_each_group(request.groups, fetch))


async def _fetch(
    context: RequestContext, require_stable: bool, group: wire.OffsetFetchRequestGroup
) -> wire.OffsetFetchResponseGroup:
    def read(shard: GroupShard) -> list[wire.OffsetFetchResponseTopics]:
        offsets, group_id = shard.offsets, group.group_id
        if found_group := shard.groups.get(group_id):
            found_group.validate_offset_fetch(group.member_id, group.member_epoch)
        requested = (
            _all_committed(context, offsets, group_id) if group.topics is None else group.topics
        )
        found, unknown = [], []
        for topic in requested:
            by_id = context.version >= _FIRST_WITH_IDS
            name = context.image.topic_names.get(topic.topic_id) if by_id else topic.name
            if name is None:
                unknown.append(_topic_error(topic, ErrorCode.UNKNOWN_TOPIC_ID))
                continue
            if denial := context.denial(AclOperation.DESCRIBE, Resource.topic(name)):
                unknown.append(_topic_error(topic, denial.code))
                continue
            results = [
                _look_up(offsets, group_id, TopicPartition(name, index), require_stable)
                for index in topic.partition_indexes
            ]
            found.append(wire.OffsetFetchResponseTopics(name, topic.topic_id, results))
        return found + unknown

    try:
        context.authorize(AclOperation.DESCRIBE, Resource.group(group.group_id))
        check_duplicates(
            [(t.name, t.topic_id, i) for t in group.topics or () for i in t.partition_indexes]
        )
        topics = await context.broker.groups.read(group.group_id, read)
    except ApiError as error:
        # Old clients fail on COORDINATOR_NOT_AVAILABLE here, but retry after NOT_COORDINATOR.
        is_unavailable = error.code == ErrorCode.COORDINATOR_NOT_AVAILABLE
        return _error_result(
            context, group, ErrorCode.NOT_COORDINATOR if is_unavailable else error.code
        )
    return wire.OffsetFetchResponseGroup(group.group_id, topics)


def _all_committed(
    context: RequestContext, offsets: OffsetManager, group_id: str
) -> Sequence[_RequestedTopic]:
    committed = (each for each in offsets.partitions(group_id) if offsets.committed(group_id, each))
    return [
        _RequestedTopic(name, context.image.topic(name).id, indexes)
        for name, indexes in group_by_topic(committed).items()
        if context.is_authorized(AclOperation.DESCRIBE, Resource.topic(name))
    ]


def _look_up(
    offsets: OffsetManager, group_id: str, partition: TopicPartition, require_stable: bool
) -> wire.OffsetFetchResponsePartitions:
    if require_stable and offsets.is_pending(group_id, partition):
        return _no_offset(partition.partition, ErrorCode.UNSTABLE_OFFSET_COMMIT)
    stored = offsets.committed(group_id, partition)
    if stored is None:
        return _no_offset(partition.partition, ErrorCode.NONE)
    return wire.OffsetFetchResponsePartitions(
        partition.partition, stored.offset, stored.leader_epoch, stored.metadata
    )


def _no_offset(index: int, code: ErrorCode) -> wire.OffsetFetchResponsePartitions:
    return wire.OffsetFetchResponsePartitions(index, _NO_OFFSET, error_code=code)


def _topic_error(topic: _RequestedTopic, code: ErrorCode) -> wire.OffsetFetchResponseTopics:
    results = [_no_offset(index, code) for index in topic.partition_indexes]
    return wire.OffsetFetchResponseTopics(topic.name, topic.topic_id, results)


def _error_result(
    context: RequestContext, group: wire.OffsetFetchRequestGroup, code: ErrorCode
) -> wire.OffsetFetchResponseGroup:
    if context.version >= _FIRST_WITH_GROUP_ERROR:
        return wire.OffsetFetchResponseGroup(group.group_id, error_code=code)
    topics = [_topic_error(topic, code) for topic in group.topics or ()]
    return wire.OffsetFetchResponseGroup(group.group_id, topics)


def _sole_group(request: wire.Request) -> wire.OffsetFetchRequestGroup:
    if request.topics is None:
        return wire.OffsetFetchRequestGroup(request.group_id, topics=None)
    topics = [
        _RequestedTopic(t.name, partition_indexes=t.partition_indexes) for t in request.topics
    ]
    return wire.OffsetFetchRequestGroup(request.group_id, topics=topics)


def _as_sole_group(group: wire.OffsetFetchResponseGroup) -> wire.Response:
    topics = [
        wire.OffsetFetchResponseTopic(topic.name, [_in_old_form(p) for p in topic.partitions])
        for topic in group.topics
    ]
    return wire.Response(topics=topics, error_code=group.error_code)


def _in_old_form(new: wire.OffsetFetchResponsePartitions) -> wire.OffsetFetchResponsePartition:
    return wire.OffsetFetchResponsePartition(
        new.partition_index,
        new.committed_offset,
        new.committed_leader_epoch,
        new.metadata,
        new.error_code,
    )
