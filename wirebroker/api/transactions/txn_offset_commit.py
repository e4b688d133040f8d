"""TxnOffsetCommit: offsets that count only once their transaction commits."""

from wirebroker.api.groups.group_requests import check_group_id
from wirebroker.api.groups.offset_requests import (
    Triage,
    code_for_absent_group,
    commit_refusal,
    commits_of,
)
from wirebroker.api.request_context import Call, handles
from wirebroker.coordinator.groups.group import Sender
from wirebroker.coordinator.runtime import as_coordinator_error
from wirebroker.coordinator.shard_context import InTransaction
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import txn_offset_commit as wire
from wirebroker.protocol.topics import OFFSETS_TOPIC, TopicPartition
from wirebroker.records.record import Producer
from wirebroker.security.resources import Operation, Target

_FIRST_THAT_AWAITS_LOADING, _FIRST_WITH_ABORTABLE, _FIRST_THAT_ENROLS = 2, 4, 5
_FIRST_WITH_IDS = _FIRST_WITH_GROUP_NOT_FOUND = _FIRST_WITH_STALE_EPOCH = 6
_NO_SEQUENCE = -1


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    asked = [(topic.name, topic.topic_id, topic.partitions) for topic in request.topics]
    denial = call.denial(Operation.WRITE, Target.transaction(request.transactional_id))
    denial = denial or call.denial(Operation.READ, Target.group(request.group_id))
    triage = Triage(call, asked, denial, by_id=call.version >= _FIRST_WITH_IDS)
    codes = await _commit(call, request, triage) if triage.known else []
    return wire.Response(
        topics=[
            wire.TxnOffsetCommitResponseTopic(
                name, topic_id, [wire.TxnOffsetCommitResponsePartition(*each) for each in results]
            )
            for name, topic_id, results in triage.outcomes(codes)
        ]
    )


async def _commit(
    call: Call, request: wire.Request, triage: Triage[wire.TxnOffsetCommitRequestPartition]
) -> list[ErrorCode]:
    group_id, commits = request.group_id, commits_of(triage, call.broker.host.wall_ms())
    sender = Sender(
        request.member_id, request.group_instance_id, request.generation_id_or_member_epoch
    )
    if_absent = code_for_absent_group(
        knows_group_not_found=call.version >= _FIRST_WITH_GROUP_NOT_FOUND
    )
    try:
        check_group_id(group_id)
        transaction = await _verify(call, request)
        return await call.broker.groups.run(
            group_id,
            lambda shard: shard.commit(
                group_id, sender, commits, call.version, request.producer_id, if_absent
            ),
            transaction,
        )
    except ApiError as error:
        return [_as_known(error.code, call.version)] * len(commits)


async def _verify(call: Call, request: wire.Request) -> InTransaction:
    if request.producer_id < 0:
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, "A transaction needs a producer id.")
    producer = Producer(request.producer_id, request.producer_epoch)
    home = TopicPartition(OFFSETS_TOPIC, call.broker.groups.partition_of(request.group_id))
    verdicts = await call.broker.verifier.verify(
        request.transactional_id,
        producer,
        {home: _NO_SEQUENCE},
        enrols=call.version >= _FIRST_THAT_ENROLS,
    )
    verdict = verdicts[home]
    if isinstance(verdict, ApiError):
        raise as_coordinator_error(verdict)
    return InTransaction(producer, verdict)


def _as_known(code: ErrorCode, version: int) -> ErrorCode:
    """The nearest code that a producer of that version knows what to do with."""
    if code == ErrorCode.NETWORK_EXCEPTION:  # Between brokers: the client need only try again.
        code = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS
    if code == ErrorCode.COORDINATOR_LOAD_IN_PROGRESS and version < _FIRST_THAT_AWAITS_LOADING:
        return ErrorCode.COORDINATOR_NOT_AVAILABLE
    if code == ErrorCode.TRANSACTION_ABORTABLE and version < _FIRST_WITH_ABORTABLE:
        return ErrorCode.INVALID_TXN_STATE
    if code == ErrorCode.STALE_MEMBER_EPOCH and version < _FIRST_WITH_STALE_EPOCH:
        return ErrorCode.ILLEGAL_GENERATION
    return commit_refusal(code)
