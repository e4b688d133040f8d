"""Fetch: wait for min_bytes, then send slices of the log exactly as they are on disk.

A fetch that has to wait is a delayed fetch. Kafka parks it in a purgatory; here the handler awaits
a condition. The response can refer to file regions, which are sent zero-copy unless the listener
uses TLS.
"""

from collections.abc import Iterable, Mapping
from itertools import groupby

from wirebroker.api import leader_hints
from wirebroker.api.data.fetch_params import FetchParams
from wirebroker.api.data.prefetch import prefetch
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.throttling import charge_fetch
from wirebroker.config.views import FetchSettings
from wirebroker.host.signal import Signal
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.replica.delayed_fetch import FetchCursor, can_complete_fetch
from wirebroker.replica.fetch_sessions import (
    FINAL_EPOCH,
    INITIAL_EPOCH,
    NO_SESSION,
    FetchSession,
    PartitionKey,
)
from wirebroker.replica.partition import Partition

_FIRST_WITH_STORAGE_ERROR, _FIRST_WITH_IDS, _FIRST_WITH_LEADER_HINTS = 6, 13, 16
_ABSENT = (  # Or hidden from this client.
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)

RequestedPartitions = Mapping[PartitionKey, wire.FetchPartition]
TopicNames = dict[PartitionKey, str]
PartitionResponses = list[tuple[PartitionKey, wire.PartitionData]]


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    sessions, by_id = context.broker.fetch_sessions, context.version >= _FIRST_WITH_IDS
    requested: RequestedPartitions = {
        (t.topic_id if by_id else t.topic, p.partition): p
        for t in request.topics
        for p in t.partitions
    }
    is_incremental = request.session_epoch not in (INITIAL_EPOCH, FINAL_EPOCH)
    try:
        session = _resume(context, request, requested) if is_incremental else None
    except ApiError as error:
        return wire.Response(error_code=error.code)
    names = session.topic_names if session else {}
    try:
        params = FetchParams(context, request)
        responses = await _wait_and_read(context, request, params, session or requested, names)
    except ApiError as error:
        # Older clients may look for an error only in the partitions.
        failed = [] if by_id else [(key, _early_error(key, error.code)) for key in requested]
        return wire.Response(0, error.code, request.session_id, _by_topic(failed))

    if not is_incremental:
        sessions.close(request.session_id)
    if context.broker.quotas.limits:
        size = sum(len(data.records or b"") for _, data in responses)
        if throttle_ms := charge_fetch(context, size):  # Before the session records it as sent.
            return wire.Response(throttle_ms, session_id=session.id if session else NO_SESSION)
    if request.session_epoch == INITIAL_EPOCH:
        session = sessions.open(requested, by_id, context.broker.host.monotonic_ms())
    if session:
        session.topic_names = names
        responses = [(key, data) for key, data in responses if session.must_respond(key, data)]
    if session and is_incremental:
        for key in (key for key, data in responses if data.records):
            session.move_to_end(key)
    return wire.Response(
        session_id=session.id if session else NO_SESSION,
        responses=_by_topic(responses),
        node_endpoints=() if params.is_follower else _leader_endpoints(context, responses),
    )


def _resume(
    context: RequestContext, request: wire.Request, changed: RequestedPartitions
) -> FetchSession | None:
    """Resume the fetch session. Returns None, and closes it, if no partitions are left."""
    sessions, by_id = context.broker.fetch_sessions, context.version >= _FIRST_WITH_IDS
    now_ms = context.broker.host.monotonic_ms()
    session = sessions.resume(request.session_id, request.session_epoch, by_id, now_ms)
    forgotten = (
        (topic.topic_id if by_id else topic.topic, partition)
        for topic in request.forgotten_topics_data
        for partition in topic.partitions
    )
    sessions.update(session, changed, forgotten)
    if not session.partitions:
        sessions.close(session.id)
        return None
    return session


async def _wait_and_read(
    context: RequestContext,
    request: wire.Request,
    params: FetchParams,
    source: FetchSession | RequestedPartitions,
    names: TopicNames,
) -> PartitionResponses:
    settings = context.broker.settings.view(FetchSettings)
    budget = min(request.max_bytes, settings.fetch_max_bytes)
    if isinstance(source, FetchSession):
        active = source.begin_fetch(params.fetcher, context.broker.host.monotonic_ms())
        cursors, immediate = _open_cursors(context, params, active, names)
        has_idle = source.begin_wait(cursors, params.replica_id)
        try:
            await _wait(
                context, request, params, cursors, immediate, source.woken if has_idle else None
            )
        finally:
            source.end_wait(cursors)
        order = source.in_order([*cursors, *(key for key, _ in immediate)])
        cursors = {key: cursors[key] for key in order if key in cursors}
    else:
        cursors, immediate = _open_cursors(context, params, source, names)
        await _wait(context, request, params, cursors, immediate, None)
        order = list(source)
    responses, is_empty = [], True
    budget = min(budget, context.caller.records_budget_bytes)
    for key, cursor in cursors.items():
        if cursor.replica.is_throttled:
            cursor = cursor._replace(is_throttled=params.should_throttle(cursor.replica))
        data = _read(
            context,
            key,
            cursor,
            budget,
            at_least_one_batch=is_empty,
            is_follower=params.is_follower,
        )
        responses.append((key, data))
        if data.records:
            budget, is_empty = budget - len(data.records), False
            params.record_bytes_sent(cursor.replica, len(data.records))
        budget = max(budget, 0)
    return _in_kafka_order(order, responses + immediate) if immediate else responses


async def _wait(
    context: RequestContext,
    request: wire.Request,
    params: FetchParams,
    cursors: Mapping[PartitionKey, FetchCursor],
    immediate: PartitionResponses,
    woken: Signal | None,
) -> None:
    """The delayed fetch waits here."""
    settings = context.broker.settings.view(FetchSettings)
    budget = min(request.max_bytes, settings.fetch_max_bytes)
    await prefetch(context, cursors.values(), budget)
    # An error or a redirect is returned at once, except that a consumer still waits when a
    # partition does not exist.
    if not immediate or (
        not params.is_follower and all(d.error_code in _ABSENT for _, d in immediate)
    ):
        wait_ms: float = request.max_wait_ms
        if params.is_throttled:
            wait_ms = min(wait_ms, context.broker.replication_quotas.leader.delay_ms())
        await context.caller.wait(
            can_complete_fetch(cursors.values(), min(request.min_bytes, budget), woken),
            wait_ms,
            yielding=settings.fetch_yield_to_queued_requests and not params.is_follower,
        )


def _in_kafka_order(
    requested: Iterable[PartitionKey], responses: PartitionResponses
) -> PartitionResponses:
    """The request's order, except that absent partitions go last, grouped by error."""
    by_key, ranks = dict(responses), {int(code): rank for rank, code in enumerate(_ABSENT)}
    keys = sorted(requested, key=lambda key: ranks.get(by_key[key].error_code, -1))
    return [(key, by_key[key]) for key in keys]


def _open_cursors(
    context: RequestContext, params: FetchParams, requested: RequestedPartitions, names: TopicNames
) -> tuple[dict[PartitionKey, FetchCursor], PartitionResponses]:
    """The partitions to read, and the responses for the ones that failed or were redirected."""
    cursors, immediate = {}, []
    for key, partition in requested.items():
        try:
            cursor = params.cursor(_local_partition(context, params, key, names), partition)
        except ApiError as error:
            code = error.code
            is_absent = code in _ABSENT
            data = _early_error(key, code) if is_absent else _error_with_hint(context, key, code)
            immediate.append((key, data))
            continue
        if (preferred := params.preferred_read_replica(cursor)) is None:
            cursors[key] = cursor
        else:
            without_records = cursor._replace(is_throttled=True)
            data = _read(
                context, key, without_records, 0, at_least_one_batch=False, is_follower=False
            )
            data.preferred_read_replica = -1 if data.error_code else preferred
            immediate.append((key, data))
    return cursors, immediate


def _local_partition(
    context: RequestContext, params: FetchParams, key: PartitionKey, names: TopicNames
) -> Partition:
    """Look up the partition. A session caches each id's name, so it detects a recreated topic."""
    topic, index = key
    if isinstance(topic, str):
        params.authorize_read(topic)
        return context.broker.replicas.local_partition(topic, index)
    name = names[key] = names.get(key) or context.image.topic_name(topic)
    params.authorize_read(name)
    replica = context.broker.replicas.local_partition(name, index)
    if topic not in context.image.topic_names:
        raise ApiError(ErrorCode.INCONSISTENT_TOPIC_ID, f"Topic {name!r} has a new id.")
    return replica


def _read(
    context: RequestContext,
    key: PartitionKey,
    cursor: FetchCursor,
    budget: int,
    *,
    at_least_one_batch: bool,
    is_follower: bool,
) -> wire.PartitionData:
    replica = cursor.replica
    try:
        if replica.log.is_closed:
            context.image.partition(*replica.log.partition)  # Raises if it was deleted meanwhile.
        records, aborted, diverged_at = cursor.read(budget, at_least_one_batch=at_least_one_batch)
    except ApiError as error:
        data = _error_with_hint(context, key, error.code)
        if error.code == ErrorCode.OFFSET_OUT_OF_RANGE and is_follower:
            data.log_start_offset = replica.log.start_offset
        return data
    return wire.PartitionData(
        partition_index=key[1],
        high_watermark=replica.high_watermark,
        last_stable_offset=replica.last_stable_offset,
        log_start_offset=replica.log.start_offset,
        diverging_epoch=diverged_at and wire.EpochEndOffset(*diverged_at),
        aborted_transactions=None
        if aborted is None
        else [wire.AbortedTransaction(*a) for a in aborted],
        records=records,
        purge_offset=replica.log.purge_offset if is_follower else 0,
        purge_count=replica.log.purge_count if is_follower else 0,
    )


def _error_result(key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    # Clients expect records to be empty here, and some fail on null.
    return wire.PartitionData(key[1], code, -1, aborted_transactions=None, records=b"")


def _early_error(key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    """When Kafka fails before it reaches the log, its aborted list is empty rather than null."""
    return wire.PartitionData(key[1], code, -1, aborted_transactions=(), records=b"")


def _error_with_hint(
    context: RequestContext, key: PartitionKey, code: ErrorCode
) -> wire.PartitionData:
    if code == ErrorCode.KAFKA_STORAGE_ERROR and context.version < _FIRST_WITH_STORAGE_ERROR:
        code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    data = _error_result(key, code)
    takes_hint = leader_hints.has_leader_moved(code) and context.version >= _FIRST_WITH_LEADER_HINTS
    if takes_hint and (leader := leader_hints.leader_and_epoch(context, *key)):
        data.current_leader = wire.LeaderIdAndEpoch(*leader)
    return data


def _leader_endpoints(
    context: RequestContext, responses: PartitionResponses
) -> list[wire.NodeEndpoint]:
    named = {data.current_leader.leader_id for _, data in responses if data.current_leader}
    if not named:
        return []
    return [wire.NodeEndpoint(*address) for address in leader_hints.addresses_of(context, named)]


def _by_topic(responses: PartitionResponses) -> list[wire.FetchableTopicResponse]:
    """Only adjacent partitions share a topic entry, since the read order must be preserved."""
    topics = []
    for topic, run in groupby(responses, lambda response: response[0][0]):
        name, topic_id = ("", topic) if isinstance(topic, bytes) else (topic, NO_ID)
        topics.append(wire.FetchableTopicResponse(name, topic_id, [data for _, data in run]))
    return topics
