"""Fetch: wait until there is enough, then send stretches of the logs just as they lie on disk."""

from collections.abc import Mapping
from itertools import groupby

from wirebroker.api.call import Call, handles
from wirebroker.config.views import FetchSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch as wire
from wirebroker.protocol.schema import NO_ID
from wirebroker.replica.reading import Cursor, enough_to_answer
from wirebroker.replica.replica import Isolation, Replica
from wirebroker.replica.sessions import (
    CLOSING_EPOCH,
    NO_SESSION,
    OPENING_EPOCH,
    PartitionKey,
    Session,
)

_FIRST_WITH_STORAGE_ERROR, _FIRST_WITH_IDS, _FIRST_WITH_LEADER_HINTS = 6, 13, 16
_LEADER_MOVED = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)
_ABSENT = (ErrorCode.UNKNOWN_TOPIC_ID, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
_FUTURE_REPLICA = -3

Asked = Mapping[PartitionKey, wire.FetchPartition]
Names = dict[PartitionKey, str]
Answers = list[tuple[PartitionKey, wire.PartitionData]]


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    sessions, by_id = call.broker.fetch_sessions, call.version >= _FIRST_WITH_IDS
    asked: Asked = {
        (t.topic_id if by_id else t.topic, p.partition): p
        for t in request.topics
        for p in t.partitions
    }
    is_incremental = request.session_epoch not in (OPENING_EPOCH, CLOSING_EPOCH)
    try:
        session = _resume(call, request, asked) if is_incremental else None
    except ApiError as error:
        return wire.Response(error_code=error.code)
    names = session.topic_names if session else {}
    try:
        answers = await _answer(
            call, request, dict(session.partitions) if session else asked, names
        )
    except ApiError as error:
        # Older clients may look for an error only in the partitions.
        failed = [] if by_id else [(key, _early_refusal(key, error.code)) for key in asked]
        return wire.Response(0, error.code, request.session_id, _by_topic(failed))

    if not is_incremental:
        sessions.close(request.session_id)
    if request.session_epoch == OPENING_EPOCH:
        session = sessions.open(asked, by_id, call.broker.host.monotonic_ms())
    if session:
        session.topic_names = names
        answers = [(key, data) for key, data in answers if session.is_news(key, data)]
    if session and is_incremental:
        for key in (key for key, data in answers if data.records):
            session.send_to_back(key)
    return wire.Response(
        session_id=session.id if session else NO_SESSION,
        responses=_by_topic(answers),
        node_endpoints=_leaders_named(call, answers) if _replica_id(request) < 0 else (),
    )


def _resume(call: Call, request: wire.Request, changed: Asked) -> Session | None:
    """None if the request leaves the session without partitions, which ends it."""
    sessions, by_id = call.broker.fetch_sessions, call.version >= _FIRST_WITH_IDS
    now_ms = call.broker.host.monotonic_ms()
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


def _replica_id(request: wire.Request) -> int:
    return request.replica_state.replica_id if request.replica_state else request.replica_id


async def _answer(call: Call, request: wire.Request, asked: Asked, names: Names) -> Answers:
    settings = call.broker.settings.view(FetchSettings)
    cursors, refused = _open_cursors(call, request, asked, names)
    budget = min(request.max_bytes, settings.fetch_max_bytes)
    # A partition that does not exist is no reason to hurry; any other refusal is.
    if all(data.error_code in _ABSENT for _, data in refused):
        await call.caller.wait(
            enough_to_answer(list(cursors.values()), min(request.min_bytes, budget)),
            request.max_wait_ms,
            yielding=settings.fetch_yield_to_queued_requests,
        )
    answers, is_empty = [], True
    budget = min(budget, call.caller.room_for_records)
    for key, cursor in cursors.items():
        data = _read(call, key, cursor, budget, at_least_one_batch=is_empty)
        answers.append((key, data))
        if data.records:
            budget, is_empty = budget - len(data.records), False
        budget = max(budget, 0)
    return _in_kafkas_order(asked, answers + refused) if refused else answers


def _in_kafkas_order(asked: Asked, answers: Answers) -> Answers:
    """As asked, but with each kind of absent partition moved to the end in turn."""
    by_key, ranks = dict(answers), {int(code): rank for rank, code in enumerate(_ABSENT)}
    keys = sorted(asked, key=lambda key: ranks.get(by_key[key].error_code, -1))
    return [(key, by_key[key]) for key in keys]


def _open_cursors(
    call: Call, request: wire.Request, asked: Asked, names: Names
) -> tuple[dict[PartitionKey, Cursor], Answers]:
    replica_id = _replica_id(request)
    isolation = Isolation.of_consumer(request.isolation_level)
    cursors, refused = {}, []
    for key, partition in asked.items():
        try:
            replica = _leader(call, key, names)
            if replica_id >= 0:
                replica.refuse_follower(partition.current_leader_epoch)
        except ApiError as error:
            code = error.code
            data = (
                _early_refusal(key, code)
                if code in _ABSENT
                else _refusal_with_hint(call, key, code)
            )
            refused.append((key, data))
        else:
            sees_all = replica_id == _FUTURE_REPLICA
            cursors[key] = Cursor(replica, partition, Isolation.LOG_END if sees_all else isolation)
    return cursors, refused


def _leader(call: Call, key: PartitionKey, names: Names) -> Replica:
    """A session remembers the name behind an id, and so can tell that a topic was made anew."""
    topic, index = key
    if isinstance(topic, str):
        return call.broker.replicas.leader(topic, index)
    name = names[key] = names.get(key) or call.image.topic_name(topic)
    replica = call.broker.replicas.leader(name, index)
    if topic not in call.image.topic_names:
        raise ApiError(ErrorCode.INCONSISTENT_TOPIC_ID, f"Topic {name!r} has a new id.")
    return replica


def _read(
    call: Call, key: PartitionKey, cursor: Cursor, budget: int, *, at_least_one_batch: bool
) -> wire.PartitionData:
    replica = cursor.replica
    try:
        if replica.log.is_closed:
            call.image.partition(*replica.log.partition)  # If it was deleted meanwhile, say so.
        records, aborted, diverged_at = cursor.read(budget, at_least_one_batch=at_least_one_batch)
    except ApiError as error:
        return _refusal_with_hint(call, key, error.code)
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
    )


def _refusal(key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    # Clients expect records to be empty here, and some fail on null.
    return wire.PartitionData(key[1], code, -1, aborted_transactions=None, records=b"")


def _early_refusal(key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    """Where Kafka refuses before it reaches a log, its aborted list is empty and not null."""
    return wire.PartitionData(key[1], code, -1, aborted_transactions=(), records=b"")


def _refusal_with_hint(call: Call, key: PartitionKey, code: ErrorCode) -> wire.PartitionData:
    """From v16 it names the present leader, which saves the client a Metadata call (KIP-951)."""
    if code == ErrorCode.KAFKA_STORAGE_ERROR and call.version < _FIRST_WITH_STORAGE_ERROR:
        code = ErrorCode.NOT_LEADER_OR_FOLLOWER
    data, (topic, index) = _refusal(key, code), key
    if code in _LEADER_MOVED and call.version >= _FIRST_WITH_LEADER_HINTS:
        name = call.image.topic_names.get(topic) if isinstance(topic, bytes) else topic
        if name is not None:
            state = call.image.partition(name, index)
            data.current_leader = wire.LeaderIdAndEpoch(state.leader, state.leader_epoch)
    return data


def _leaders_named(call: Call, answers: Answers) -> list[wire.NodeEndpoint]:
    named = {data.current_leader.leader_id for _, data in answers if data.current_leader}
    addresses = call.image.addresses(call.caller.listener) if named else []
    return [wire.NodeEndpoint(*address) for address in addresses if address.node_id in named]


def _by_topic(answers: Answers) -> list[wire.FetchableTopicResponse]:
    """Only neighbours share an entry, since the order of partitions is the order of their turns."""
    topics = []
    for topic, run in groupby(answers, lambda answer: answer[0][0]):
        name, topic_id = ("", topic) if isinstance(topic, bytes) else (topic, NO_ID)
        topics.append(wire.FetchableTopicResponse(name, topic_id, [data for _, data in run]))
    return topics
