"""Produce: validate each partition's batch, append it, and respond once acks is satisfied.

A response that has to wait, as for the high watermark with acks=all, is a delayed produce.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from wirebroker.api import leader_hints
from wirebroker.api.delayed_response import DelayedResponse, Reply
from wirebroker.api.request_context import CloseConnection, RequestContext, handles
from wirebroker.config.override_checks import NO_REGISTRY
from wirebroker.log.producer_state import VerificationGuard
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import produce as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.protocol.topics import INTERNAL_TOPICS, TopicPartition
from wirebroker.records.batch import Batch, Codec
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.records.validation import (
    MAX_RECORD_ERRORS,
    RecordValidationError,
    read_single_batch,
    validate,
)
from wirebroker.replica.delayed_produce import DelayedProduce, can_complete_produce
from wirebroker.replica.partition import Partition
from wirebroker.security.resources import AclOperation, Resource

_NO_ACKS, _LEADER_ACK, _ALL_ACKS = 0, 1, -1
_FIRST_WITH_ZSTD, _FIRST_WITH_ABORTABLE, _FIRST_THAT_ADDS_PARTITIONS, _FIRST_WITH_IDS = (
    7,
    11,
    12,
    13,
)
_FIRST_WITH_LEADER_HINTS = 10
_NONE = memoryview(b"")
_WRITE = AclOperation.WRITE
_ADMIN_CLIENT = "__admin_client"  # Kafka lets this client id write to internal topics.
_COORDINATOR_ERRORS = (
    ErrorCode.NETWORK_EXCEPTION,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
)
# Kafka returns the log start offset with every other error that comes from the log.
_WITHOUT_LOG_START = (
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.RECORD_LIST_TOO_LARGE,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
)


@dataclass(slots=True)
class _Write:
    """One partition's batch and its result, passed through the stages below."""

    partition: TopicPartition
    topic_id: bytes  # Zero if the client gave a name.
    replica: Partition | None  # Unless it has yet to be looked up.
    batch: Batch
    result: wire.PartitionProduceResponse
    guard: VerificationGuard | None = None


# We serve Produce from v3 yet advertise it from v0, as Kafka 4 does: some librdkafka releases
# will not compress unless v0 is in the advertised range (KAFKA-18659).
@handles(wire.Request, advertised=range(wire.Request.VERSIONS.stop), pipelined=True)
async def handle(context: RequestContext, request: wire.Request) -> Reply:
    topics, writes = _prepare_writes(context, request)
    for write in writes:
        if write.batch.header.is_transactional:
            await _verify_or_fail(context, request, topics, writes)
            break
    waiting: list[tuple[wire.PartitionProduceResponse, DelayedProduce]] = []
    listable_errors = MAX_RECORD_ERRORS
    try:
        for write in writes:
            if write is not writes[0]:
                await context.caller.yield_if_due()
            result = write.result
            if not result.error_code and (delayed := await _append(context, request.acks, write)):
                waiting.append((result, delayed))
            if errors := result.record_errors:  # Each is far larger than its record.
                result.record_errors = errors[: max(listable_errors, 1)]
                listable_errors -= len(errors)
    finally:
        context.broker.purgatory.complete_ready()  # The fetches that waited for these records.
    if waiting and request.timeout_ms > 0:
        is_committed = can_complete_produce([delayed for _, delayed in waiting])
        if not is_committed.is_met():
            respond = partial(_respond, context, request.acks, topics, waiting)
            return DelayedResponse(is_committed, request.timeout_ms, respond)
    return _respond(context, request.acks, topics, waiting)


def _respond(
    context: RequestContext,
    acks: int,
    topics: list[wire.TopicProduceResponse],
    waiting: list[tuple[wire.PartitionProduceResponse, DelayedProduce]],
) -> wire.Response | None:
    for result, delayed in waiting:
        try:
            delayed.raise_if_failed()
        except ApiError as error:
            _set_error(result, error)
    for topic in topics:
        for result in topic.partition_responses:
            if result.error_code:
                if acks == _NO_ACKS:
                    cause = f"its produce with acks=0 was refused. {result.error_message}"
                    raise CloseConnection(cause)
                return wire.Response(topics, node_endpoints=_add_leader_hints(context, topics))
    return None if acks == _NO_ACKS else wire.Response(topics)


def _add_leader_hints(
    context: RequestContext, topics: list[wire.TopicProduceResponse]
) -> list[wire.NodeEndpoint]:
    named = set()
    for topic in topics if context.version >= _FIRST_WITH_LEADER_HINTS else ():
        key = topic.topic_id if context.version >= _FIRST_WITH_IDS else topic.name
        for result in topic.partition_responses:
            if result.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER and (
                leader := leader_hints.leader_and_epoch(context, key, result.index)
            ):
                result.current_leader = wire.LeaderIdAndEpoch(*leader)
                named.add(leader[0])
    return [wire.NodeEndpoint(*each) for each in leader_hints.addresses_of(context, named)]


def _prepare_writes(
    context: RequestContext, request: wire.Request
) -> tuple[list[wire.TopicProduceResponse], list[_Write]]:
    """The response to fill in, and the batches that passed authorization and basic checks."""
    topics, writes, requested = [], [], request.topic_data
    routes = context.partition_routes()
    if len(requested) != 1 or len(requested[0].partition_data) != 1:
        requested = _without_duplicates(requested)
    for topic in requested:
        results = []
        for data in topic.partition_data:
            result = wire.PartitionProduceResponse(data.index, 0, -1)
            results.append(result)
            try:
                if request.transactional_id is not None and context.broker.authorizer:
                    context.authorize(_WRITE, Resource.transactional_id(request.transactional_id))
                replica = routes.get((topic.name or topic.topic_id, data.index))
                partition = (
                    replica.log.partition if replica else _resolve(context, topic, data.index)
                )
                records = data.records
                batch = read_single_batch(records if isinstance(records, memoryview) else _NONE)
                if context.version < _FIRST_WITH_ZSTD and batch.header.codec == Codec.ZSTD:
                    message = f"zstd needs Produce v{_FIRST_WITH_ZSTD}."
                    raise ApiError(ErrorCode.UNSUPPORTED_COMPRESSION_TYPE, message)
            except ApiError as error:
                _set_error(result, error)
            else:
                writes.append(_Write(partition, topic.topic_id, replica, batch, result))
        topics.append(wire.TopicProduceResponse(topic.name, topic.topic_id, results))
    return topics, writes


def _resolve(context: RequestContext, topic: wire.TopicProduceData, index: int) -> TopicPartition:
    """Name and authorize the partition. If it can be written here, later requests skip this."""
    image, by_id = context.image, context.version >= _FIRST_WITH_IDS
    name = image.topic_name(topic.topic_id) if by_id else topic.name
    context.check_topic_access(_WRITE, name)
    image.partition(name, index)
    if name not in INTERNAL_TOPICS and (replica := context.broker.replicas.get(name, index)):
        context.partition_routes()[topic.topic_id if by_id else name, index] = replica
    return TopicPartition(name, index)


def _without_duplicates(topics: Sequence[wire.TopicProduceData]) -> list[wire.TopicProduceData]:
    """If a partition appears twice, Kafka takes only the last batch."""
    merged: dict[tuple[str, bytes], dict[int, wire.PartitionProduceData]] = {}
    for topic in topics:
        if topic.partition_data:
            by_index = merged.setdefault((topic.name, topic.topic_id), {})
            for data in topic.partition_data:
                by_index[data.index] = data
    return [wire.TopicProduceData(*key, list(each.values())) for key, each in merged.items()]


async def _verify_or_fail(
    context: RequestContext,
    request: wire.Request,
    topics: list[wire.TopicProduceResponse],
    writes: list[_Write],
) -> None:
    transactional = [write for write in writes if write.batch.header.is_transactional]
    try:
        await _verify(context, request.transactional_id, transactional)
    except ApiError as error:
        for topic in topics:
            for result in topic.partition_responses:
                _set_error(result, error)


async def _verify(
    context: RequestContext, transactional_id: str | None, writes: list[_Write]
) -> None:
    if transactional_id is None:
        message = "The batch is transactional, and the request has no transactional id."
        raise ApiError(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED, message)
    headers = {w.partition: w.batch.header for w in writes if w.batch.header.has_producer}
    producers = {
        ProducerIdAndEpoch(w.batch.header.producer_id, w.batch.header.producer_epoch)
        for w in writes
    }
    if len(producers) > 1 or not headers:
        message = "The transactional batches of a request must all have one producer."
        raise ApiError(ErrorCode.INVALID_PRODUCER_ID_MAPPING, message)
    await context.caller.flush()
    verifications = await context.broker.verifier.verify(
        transactional_id,
        producers.pop(),
        # A write to an internal topic is refused below, and must not be added to the transaction.
        {tp: h.base_sequence for tp, h in headers.items() if tp.topic not in INTERNAL_TOPICS},
        adds_partitions=context.version >= _FIRST_THAT_ADDS_PARTITIONS,
    )
    for write in writes:
        verification = verifications.get(write.partition)
        if isinstance(verification, ApiError):
            _set_error(
                write.result,
                ApiError(
                    _code_for_version(verification.code, context.version), verification.message
                ),
            )
        else:
            write.guard = verification


def _code_for_version(code: ErrorCode, version: int) -> ErrorCode:
    """The closest error code that a producer of that version can handle."""
    if code == ErrorCode.TRANSACTION_ABORTABLE and version < _FIRST_WITH_ABORTABLE:
        return ErrorCode.INVALID_TXN_STATE
    is_busy = code == ErrorCode.CONCURRENT_TRANSACTIONS and version < _FIRST_THAT_ADDS_PARTITIONS
    return ErrorCode.NOT_ENOUGH_REPLICAS if is_busy or code in _COORDINATOR_ERRORS else code


async def _append(context: RequestContext, acks: int, write: _Write) -> DelayedProduce | None:
    """Validate and append the batch. Returns the delayed produce to wait for, if any."""
    broker, result = context.broker, write.result
    replica = None
    try:
        if acks not in (_NO_ACKS, _LEADER_ACK, _ALL_ACKS):
            raise ApiError(ErrorCode.INVALID_REQUIRED_ACKS, f"acks is 0, 1 or -1, not {acks}.")
        # A topic's deletion closes its logs, so an open one still has the id that was checked.
        if write.replica and not write.replica.log.is_closed:
            write.replica.check_leader()
            replica = write.replica
        else:
            replica = _leader(context, write)
        policy, now_ms = replica.validation_policy, broker.host.wall_ms()
        if write.batch.header.codec or policy.compression:
            check = partial(validate, write.batch, policy, now_ms)
            batch = await broker.decompressor.run(check, partial(_before_blocking, context))
            replica.check_leader()
        else:
            batch = validate(write.batch, policy, now_ms)
        if policy.requires_schema_ids:
            await _validate_schema_ids(context, replica, batch)
        if acks == _ALL_ACKS:
            replica.check_min_isr()
        with broker.purgatory.deferring_wakeups:
            appended = replica.append(batch, write.guard, now_ms)
    except ApiError as error:
        _set_error(result, error)
        if replica and error.code not in _WITHOUT_LOG_START:
            result.log_start_offset = replica.log.start_offset
        return None
    result.base_offset, result.log_append_time_ms = appended.base_offset, appended.log_append_time
    result.log_start_offset = replica.log.start_offset
    if replica.high_watermark >= appended.end_offset:
        return None
    must_wait = acks == _ALL_ACKS or (acks == _LEADER_ACK and replica.log.is_sync_due)
    return DelayedProduce(replica, appended, acks == _LEADER_ACK) if must_wait else None


async def _validate_schema_ids(context: RequestContext, replica: Partition, batch: Batch) -> None:
    if not (validate_ids := context.broker.validate_schema_ids):
        raise ApiError(ErrorCode.INVALID_RECORD, f"The topic validates schemas, and {NO_REGISTRY}")
    await _before_blocking(context)
    await validate_ids(replica.log.partition, replica.log.settings, batch)
    replica.check_leader()


async def _before_blocking(context: RequestContext) -> None:
    context.broker.purgatory.complete_ready()  # For the request's earlier partitions.
    await context.caller.flush()


def _leader(context: RequestContext, write: _Write) -> Partition:
    if write.partition.topic in INTERNAL_TOPICS and context.client_id != _ADMIN_CLIENT:
        message = f"{write.partition.topic} is written only by the broker."
        raise ApiError(ErrorCode.INVALID_TOPIC_EXCEPTION, message)
    replica = context.broker.replicas.leader(*write.partition)
    if write.topic_id not in (NO_ID, replica.log.topic_id):
        raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID, "The topic was deleted and recreated.")
    return replica


def _set_error(result: wire.PartitionProduceResponse, error: ApiError) -> None:
    result.error_code, result.error_message = error.code, error.message
    if isinstance(error, RecordValidationError):
        result.record_errors = [
            wire.BatchIndexAndErrorMessage(each.position, each.message) for each in error.errors
        ]
