"""ShareFetch: apply the member's acknowledgements, then wait for records and acquire them."""

from functools import partial
from typing import TYPE_CHECKING

from wirebroker.api import leader_hints
from wirebroker.api.data.prefetch import find_uncached, prefetch
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_requests import acknowledge, authorize_read, check_ids, leader_hint
from wirebroker.config.views import FetchSettings
from wirebroker.host.signal import NEVER
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import share_fetch as wire
from wirebroker.protocol.topics import TopicIdPartition, group_by_topic
from wirebroker.share.keys import FINAL_EPOCH, INITIAL_EPOCH

if TYPE_CHECKING:
    from wirebroker.share.sessions import ShareSession

_LOAD_WAIT_MS = 1000  # Even a fetch with no max wait waits this long for share state to load.
_PREFETCH_BYTES = 1024 * 1024  # Clients allow far more bytes than their max_records will take.
_ACQUIRE_MODES = (0, 1)  # batch_optimized, record_limit


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    requested = {
        (topic.topic_id, each.partition_index): each.acknowledgement_batches
        for topic in request.topics
        for each in topic.partitions
    }
    acknowledges = any(requested.values())
    is_closing = request.share_session_epoch == FINAL_EPOCH
    responses: dict[TopicIdPartition, wire.PartitionData] = {}
    leaders: set[int] = set()
    try:
        session = _session(context, request, list(requested), acknowledges=acknowledges)
        epoch, outcomes = session.epoch, {}
        if acknowledges or is_closing:
            outcomes = await acknowledge(
                context,
                session,
                requested if acknowledges else {},
                may_renew=request.is_renew_ack,
                is_closing=is_closing,
            )
        if not is_closing and request.max_records and request.max_bytes:
            responses = await _fetch(context, request, session, epoch, leaders)
    except ApiError as error:
        if error.code == ErrorCode.SHARE_SESSION_LIMIT_REACHED:
            await context.caller.wait(NEVER, request.max_wait_ms)  # Or the client would spin.
        return wire.Response(error_code=error.code, error_message=error.message)
    for partition, failure in outcomes.items():
        data = responses.setdefault(partition, _empty(partition))
        if failure:
            data.acknowledge_error_code = failure.code
            data.acknowledge_error_message = failure.message
    topics = group_by_topic((topic_id, data) for (topic_id, _), data in responses.items())
    settings = context.broker.shares.service.partition_manager.group_settings(session.group_id)
    return wire.Response(
        acquisition_lock_timeout_ms=settings.share_record_lock_duration_ms,
        responses=[wire.ShareFetchableTopicResponse(*each) for each in topics.items()],
        node_endpoints=[wire.NodeEndpoint(*a) for a in leader_hints.addresses_of(context, leaders)],
    )


def _session(
    context: RequestContext,
    request: wire.Request,
    partitions: list[TopicIdPartition],
    *,
    acknowledges: bool,
) -> "ShareSession":
    ids, shares = check_ids(context, request.group_id, request.member_id), context.broker.shares
    limits = request.max_bytes, request.min_bytes, request.max_records, request.max_wait_ms
    if request.is_renew_ack and any(limits):
        message = "A renew request fetches nothing: its limits and its max wait must all be 0."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    if request.share_acquire_mode not in _ACQUIRE_MODES:
        message = f"An acquire mode is 0 or 1, not {request.share_acquire_mode}."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    manager, epoch = shares.service.partition_manager, request.share_session_epoch
    if epoch != INITIAL_EPOCH:
        forgotten = ((t.topic_id, n) for t in request.forgotten_topics_data for n in t.partitions)
        return manager.sessions.resume(*ids, epoch, partitions, forgotten)
    if acknowledges:
        raise ApiError(ErrorCode.INVALID_REQUEST, "A session cannot open with acknowledgements.")
    return manager.open(*ids, partitions, partial(shares.has_disconnected, context.caller))


async def _fetch(
    context: RequestContext,
    request: wire.Request,
    session: "ShareSession",
    epoch: int,
    leaders: set[int],
) -> dict[TopicIdPartition, wire.PartitionData]:
    shares, settings = context.broker.shares, context.broker.settings.view(FetchSettings)
    sessions = shares.service.partition_manager.sessions
    if request.share_session_epoch == INITIAL_EPOCH:
        await context.caller.wait(
            shares.service.partition_manager.all_validated(session), _LOAD_WAIT_MS
        )
    sessions.check_epoch(session, epoch)
    delayed = shares.service.begin_fetch(session, partial(authorize_read, context))
    max_bytes = min(request.max_bytes, settings.fetch_max_bytes)
    await context.caller.wait(delayed.has_loaded(), _LOAD_WAIT_MS)
    if uncached := find_uncached(delayed.cursors(_PREFETCH_BYTES), max_bytes):
        await prefetch(context, uncached)
    await context.caller.wait(
        delayed.has_enough(min(request.min_bytes, max_bytes)),
        request.max_wait_ms if request.max_records > 0 else 0,
        yielding=settings.fetch_yield_to_queued_requests,
    )
    sessions.check_epoch(session, epoch)
    if shares.has_disconnected(context.caller):
        return {}  # Undelivered records would each use up a delivery attempt.
    responses = {}
    max_bytes = min(max_bytes, context.caller.records_budget_bytes)
    for partition, outcome in delayed.acquire(request, max_bytes).items():
        data = _empty(partition)
        if isinstance(outcome, ApiError):
            data.error_code, data.error_message = outcome.code, outcome.message
            if leader := leader_hint(context, partition, outcome):
                data.current_leader = wire.LeaderIdAndEpoch(*leader)
                leaders.add(leader[0])
        else:
            data.records = outcome.records
            data.acquired_records = [wire.AcquiredRecords(*each) for each in outcome.acquired]
        if session.should_include(
            partition, has_records=bool(data.records), has_error=bool(data.error_code)
        ):
            responses[partition] = data
    return responses


def _empty(partition: TopicIdPartition) -> wire.PartitionData:
    return wire.PartitionData(partition[1], current_leader=wire.LeaderIdAndEpoch(), records=b"")
