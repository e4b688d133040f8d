"""Fetch: wait until there is enough, then send stretches of the logs just as they lie on disk."""

from collections.abc import Mapping
from itertools import groupby

from wirebroker.api import leader_hints
from wirebroker.api.data.fetch_params import FetchParams
from wirebroker.api.data.prefetch import warm
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.throttling import charge_fetch
from wirebroker.config.views import FetchSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.replica.delayed_fetch import FetchCursor, enough_to_answer
from wirebroker.replica.fetch_sessions import (
    CLOSING_EPOCH,
    NO_SESSION,
    OPENING_EPOCH,
    FetchSession,
    PartitionKey,
)
from wirebroker.replica.partition import Partition

_FIRST_WITH_STORAGE_ERROR, _FIRST_WITH_IDS, _FIRST_WITH_LEADER_HINTS = 6, 13, 16
_ABSENT = (  # Or as good as absent, to this client.
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)

Asked = Mapping[PartitionKey, wire.FetchPartition]
Names = dict[PartitionKey, str]
Answers = list[tuple[PartitionKey, wire.PartitionData]]


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    sessions, by_id = context.broker.fetch_sessions, context.version >= _FIRST_WITH_IDS
    asked: Asked = {
        (t.topic_id if by_id else t.topic, p.partition): p
        for t in request.topics
        for p in t.partitions
    }
    is_incremental = request.session_epoch not in (OPENING_EPOCH, CLOSING_EPOCH)
    try:
        session = _resume(context, request, asked) if is_incremental else None
    except ApiError as error:
        return wire.Response(error_code=error.code)
    names = session.topic_names if session else {}
    try:
        reader = FetchParams(context, request)
        wanted = dict(session.partitions) if session else asked
        answers = await _answer(context, request, reader, wanted, names)
    except ApiError as error:
        # Older clients may look for an error only in the partitions.
        failed = [] if by_id else [(key, _early_refusal(key, error.code)) for key in asked]
        return wire.Response(0, error.code, request.session_id, _by_topic(failed))

    if not is_incremental:
        sessions.close(request.session_id)
    if context.broker.quotas.limits:
        size = sum(len(data.records or b"") for _, data in answers)
        if throttle_ms := charge_fetch(context, size):  # Before a session counts anything as sent.
            return wire.Response(throttle_ms, session_id=session.id if session else NO_SESSION)
    if request.session_epoch == OPENING_EPOCH:
        session = sessions.open(asked, by_id, context.broker.host.monotonic_ms())
    if session:
        session.topic_names = names
        answers = [(key, data) for key, data in answers if session.is_news(key, data)]
    if session and is_incremental:
        for key in (key for key, data in answers if data.records):
            session.send_to_back(key)
    return wire.Response(
        session_id=session.id if session else NO_SESSION,
        responses=_by_topic(answers),
        node_endpoints=() if reader.is_follower else _leaders_named(context, answers),
    )


def _resume(context: RequestContext, request: wire.Request, changed: Asked) -> FetchSession | None:
    """None if the request leaves the session without partitions, which ends it."""
    sessions, by_id = context.broker.fetch_sessions, context.version >= _FIRST_WITH_IDS
    now_ms = context.broker.host.monotonic_ms()
    session = sessions.resume(request.session_id, request.session_epoch, by_id, now_ms)
    forgotten = (
        (topic.topic_id if by_id else topic.topic, partition)
        for topic in request.forgotten_topics_data
        for partition in topic.partitions
    )
    sessions.amend(session, changed, forgotten)
    if not session.partitions:
        sessions.close(session.id)
        return None
    return session


async def _answer(
    context: RequestContext, request: wire.Request, reader: FetchParams, asked: Asked, names: Names
) -> Answers:
    settings = context.broker.settings.view(FetchSettings)
    cursors, settled = _open_cursors(context, reader, asked, names)
    budget = min(request.max_bytes, settings.fetch_max_bytes)
    await warm(context, cursors.values(), budget)
    # A partition that does not exist is no reason for a consumer to hurry; any other refusal is.
    if not settled or (not reader.is_follower and all(d.error_code in _ABSENT for _, d in settled)):
        wait_ms: float = request.max_wait_ms
        if reader.is_throttled:
            wait_ms = min(wait_ms, context.broker.replication_quotas.leader.delay_ms())
        await context.caller.wait(
            enough_to_answer(list(cursors.values()), min(request.min_bytes, budget)),
            wait_ms,
            yielding=settings.fetch_yield_to_queued_requests and not reader.is_follower,
        )
    answers, is_empty = [], True
    budget = min(budget, context.caller.room_for_records)
    for key, cursor in cursors.items():
        if cursor.replica.is_throttled:
            cursor = cursor._replace(is_held_back=reader.is_held_back(cursor.replica))
        data = _read(
            context,
            key,
            cursor,
            budget,
            at_least_one_batch=is_empty,
            is_follower=reader.is_follower,
        )
        answers.append((key, data))
        if data.records:
            budget, is_empty = budget - len(data.records), False
            reader.note_sent(cursor.replica, len(data.records))
        budget = max(budget, 0)
    return _in_kafkas_order(asked, answers + settled) if settled else answers


def _in_kafkas_order(asked: Asked, answers: Answers) -> Answers:
    """As asked, but with each kind of absent partition moved to the end in turn."""
    by_key, ranks = dict(answers), {int(code): rank for rank, code in enumerate(_ABSENT)}
    keys = sorted(asked, key=lambda key: ranks.get(by_key[key].error_code, -1))
    return [(key, by_key[key]) for key in keys]


def _open_cursors(
    context: RequestContext, reader: FetchParams, asked: Asked, names: Names
) -> tuple[dict[PartitionKey, FetchCursor], Answers]:
    """The partitions to read, and the answers for those that are refused or sent elsewhere."""
    cursors, settled = {}, []
    for key, partition in asked.items():
        try:
            cursor = reader.cursor(_held(context, reader, key, names), partition)
        except ApiError as error:
            code = error.code
            is_absent = code in _ABSENT
            data = (
                _early_refusal(key, code) if is_absent else _refusal_with_hint(context, key, code)
            )
            settled.append((key, data))
            continue
        if (nearer := reader.nearer_replica(cursor)) is None:
            cursors[key] = cursor
        else:
            shut = cursor._replace(is_held_back=True)
            data = _read(context, key, shut, 0, at_least_one_batch=False, is_follower=False)
            data.preferred_read_replica = -1 if data.error_code else nearer
            settled.append((key, data))
    return cursors, settled


def _held(
    context: RequestContext, reader: FetchParams, key: PartitionKey, names: Names
) -> Partition:
    """A session remembers the name behind an id, and so can tell that a topic was made anew."""
    topic, index = key
    if isinstance(topic, str):
        reader.check_may_read(topic)
        return context.broker.replicas.held(topic, index)
    name = names[key] = names.get(key) or context.image.topic_name(topic)
    reader.check_may_read(name)
    replica = context.broker.replicas.held(name, index)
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
            context.image.partition(*replica.log.partition)  # If it was deleted meanwhile, say so.
        records, aborted, diverged_at = cursor.read(budget, at_least_one_batch=at_least_one_batch)
    except ApiError as error:
        data = _refusal_with_hint(context, key, error.code)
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


def _refusal(key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    # Clients expect records to be empty here, and some fail on null.
    return wire.PartitionData(key[1], code, -1, aborted_transactions=None, records=b"")


def _early_refusal(key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    """Where Kafka refuses before it reaches a log, its aborted list is empty and not null."""
    return wire.PartitionData(key[1], code, -1, aborted_transactions=(), records=b"")


def _refusal_with_hint(
    context: RequestContext, key: PartitionKey, code: ErrorCode
) -> wire.PartitionData:
    if code == ErrorCode.KAFKA_STORAGE_ERROR and context.version < _FIRST_WITH_STORAGE_ERROR:
        code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    data = _refusal(key, code)
    takes_hint = leader_hints.has_leader_moved(code) and context.version >= _FIRST_WITH_LEADER_HINTS
    if takes_hint and (leader := leader_hints.leader_and_epoch(context, *key)):
        data.current_leader = wire.LeaderIdAndEpoch(*leader)
    return data


def _leaders_named(context: RequestContext, answers: Answers) -> list[wire.NodeEndpoint]:
    named = {data.current_leader.leader_id for _, data in answers if data.current_leader}
    if not named:
        return []
    return [wire.NodeEndpoint(*address) for address in leader_hints.addresses_of(context, named)]


def _by_topic(answers: Answers) -> list[wire.FetchableTopicResponse]:
    """Only neighbours share an entry, since the order of partitions is the order of their turns."""
    topics = []
    for topic, run in groupby(answers, lambda answer: answer[0][0]):
        name, topic_id = ("", topic) if isinstance(topic, bytes) else (topic, NO_ID)
        topics.append(wire.FetchableTopicResponse(name, topic_id, [data for _, data in run]))
    return topics
