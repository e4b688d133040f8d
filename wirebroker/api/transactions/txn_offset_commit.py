"""TxnOffsetCommit: offsets that become visible only when their transaction commits."""

from wirebroker.api.groups.group_requests import check_group_id
from wirebroker.api.groups.offset_requests import (
    PartitionValidation,
    code_for_absent_group,
    commit_error_code,
    to_commits,
)
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.coordinator.groups.group import RequestingMember
from wirebroker.coordinator.runtime import as_coordinator_error
from wirebroker.coordinator.shard_context import TransactionalWrite
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import txn_offset_commit as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, TopicPartition
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.security.resources import AclOperation, Resource

_FIRST_THAT_AWAITS_LOADING, _FIRST_WITH_ABORTABLE, _FIRST_THAT_ADDS_PARTITIONS = 2, 4, 5
_FIRST_WITH_IDS = _FIRST_WITH_GROUP_NOT_FOUND = _FIRST_WITH_STALE_EPOCH = 6
_NO_SEQUENCE = -1


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    requested = [(topic.name, topic.topic_id, topic.partitions) for topic in request.topics]
    denial = context.denial(AclOperation.WRITE, Resource.transactional_id(request.transactional_id))
    denial = denial or context.denial(AclOperation.READ, Resource.group(request.group_id))
    validation = PartitionValidation(
        context, requested, denial, by_id=context.version >= _FIRST_WITH_IDS
    )
    codes = await _commit(context, request, validation) if validation.valid else []
    return wire.Response(
        topics=[
            wire.TxnOffsetCommitResponseTopic(
                name, topic_id, [wire.TxnOffsetCommitResponsePartition(*each) for each in results]
            )
            for name, topic_id, results in validation.results(codes)
        ]
    )


async def _commit(
    context: RequestContext,
    request: wire.Request,
    validation: PartitionValidation[wire.TxnOffsetCommitRequestPartition],
) -> list[ErrorCode]:
    group_id, commits = request.group_id, to_commits(validation, context.broker.host.wall_ms())
    sender = RequestingMember(
        request.member_id, request.group_instance_id, request.generation_id_or_member_epoch
    )
    if_absent = code_for_absent_group(
        knows_group_not_found=context.version >= _FIRST_WITH_GROUP_NOT_FOUND
    )
    try:
        check_group_id(group_id)
        transaction = await _verify(context, request)
        return await context.broker.groups.run(
            group_id,
            lambda shard: shard.commit(
                group_id, sender, commits, context.version, request.producer_id, if_absent
            ),
            transaction,
        )
    except ApiError as error:
        return [_code_for_version(error.code, context.version)] * len(commits)


async def _verify(context: RequestContext, request: wire.Request) -> TransactionalWrite:
    if request.producer_id < 0:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, "A transaction needs a producer id.")
    producer = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    offsets_partition = TopicPartition(
        OFFSETS_TOPIC, context.broker.groups.partition_of(request.group_id)
    )
    verifications = await context.broker.verifier.verify(
        request.transactional_id,
        producer,
        {offsets_partition: _NO_SEQUENCE},
        adds_partitions=context.version >= _FIRST_THAT_ADDS_PARTITIONS,
    )
    verification = verifications[offsets_partition]
    if isinstance(verification, ApiError):
        raise as_coordinator_error(verification)
    return TransactionalWrite(producer, verification)


def _code_for_version(code: ErrorCode, version: int) -> ErrorCode:
    """The closest error code that a producer of that version can handle."""
    if code == ErrorCode.NETWORK_EXCEPTION:  # Between brokers: the client need only retry.
        code = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    if code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS and version < _FIRST_THAT_AWAITS_LOADING:
        return ErrorCode.COORDINATOR_NOT_AVAILABLE
    if code == ErrorCode.TRANSACTION_ABORTABLE and version < _FIRST_WITH_ABORTABLE:
        return ErrorCode.INVALID_TXN_STATE
    if code == ErrorCode.STALE_MEMBER_EPOCH and version < _FIRST_WITH_STALE_EPOCH:
        return ErrorCode.ILLEGAL_GENERATION
    return commit_error_code(code)
