"""OffsetCommit: store a group's committed offsets."""

from wirebroker.api.groups.offset_requests import (
    PartitionValidation,
    code_for_absent_group,
    commit_error_code,
    to_commits,
)
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.group import RequestingMember
from wirebroker.coordinator.groups.offsets import NO_EXPIRY
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import offset_commit as wire
from wirebroker.security.resources import AclOperation, Resource

_FIRST_WITH_GROUP_NOT_FOUND, _FIRST_WITH_IDS = 9, 10
_DEFAULT_RETENTION = -1
_MAX_TIMESTAMP_MS = 2**63 - 1


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    requested = [(topic.name, topic.topic_id, topic.partitions) for topic in request.topics]
    denial = context.denial(AclOperation.READ, Resource.group(request.group_id))
    validation = PartitionValidation(
        context, requested, denial, by_id=context.version >= _FIRST_WITH_IDS
    )
    codes = await _commit(context, request, validation) if validation.valid else []
    return wire.Response(
        topics=[
            wire.OffsetCommitResponseTopic(
                name, topic_id, [wire.OffsetCommitResponsePartition(*each) for each in results]
            )
            for name, topic_id, results in validation.results(codes)
        ]
    )


async def _commit(
    context: RequestContext,
    request: wire.Request,
    validation: PartitionValidation[wire.OffsetCommitRequestPartition],
) -> list[ErrorCode]:
    group_id, now_ms, expiry_ms = request.group_id, context.broker.host.wall_ms(), NO_EXPIRY
    if request.retention_time_ms != _DEFAULT_RETENTION:
        expiry_ms = min(now_ms + request.retention_time_ms, _MAX_TIMESTAMP_MS)
    commits = to_commits(validation, now_ms, expiry_ms)
    sender = RequestingMember(
        request.member_id, request.group_instance_id, request.generation_id_or_member_epoch
    )
    if_absent = code_for_absent_group(
        knows_group_not_found=context.version >= _FIRST_WITH_GROUP_NOT_FOUND
    )
    try:
        return await context.broker.groups.run(
            group_id,
            lambda shard: shard.commit(
                group_id, sender, commits, context.version, if_absent=if_absent
            ),
        )
    except ApiError as error:
        return [commit_error_code(error.code)] * len(commits)
