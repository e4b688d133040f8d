"""Fetch: wait for min_bytes, then send slices of the log exactly as they are on disk.

A fetch that has to wait is a delayed fetch. The response can refer to file regions, which are sent
zero-copy unless the listener uses TLS.
"""

from collections.abc import Mapping, Sequence

from wirebroker.api.data import fetch_response
from wirebroker.api.data.fetch_params import FetchParams
from wirebroker.api.data.fetch_response import ABSENT, PartitionResponses, early_error, log_error
from wirebroker.api.data.prefetch import find_uncached, prefetch
from wirebroker.api.delayed_response import DelayedResponse, Reply
from wirebroker.api.large_requests import SLICE_SIZE, for_each_slice
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.throttling import charge_fetch
from wirebroker.config.views import FetchSettings
from wirebroker.host.signal import Condition
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch as wire
from wirebroker.replica.delayed_fetch import FetchCursor, can_complete_fetch
from wirebroker.replica.fetch_session import FINAL_EPOCH, INITIAL_EPOCH, NO_SESSION, FetchSession
from wirebroker.replica.idle_partitions import PartitionKey
from wirebroker.replica.implicit_session import ImplicitSession
from wirebroker.replica.partition import Partition

_FIRST_WITH_IDS = 13
_MIN_IMPLICIT_PARTITIONS = 8  # Fewer are not worth an implicit session.

RequestedPartitions = Mapping[PartitionKey, wire.FetchPartition]


@handles(wire.Request, pipelined=True)
async def handle(context: RequestContext, request: wire.Request) -> Reply:
    by_id, requested, session = context.version >= _FIRST_WITH_IDS, {}, None
    for topic in request.topics:
        for partition in topic.partitions:
            requested[topic.topic_id if by_id else topic.topic, partition.partition] = partition
    if request.session_epoch not in (INITIAL_EPOCH, FINAL_EPOCH):
        try:
            session = _resume(context, request, requested)
        except ApiError as error:
            return wire.Response(error_code=error.code)
    try:
        params = FetchParams(context, request)
    except ApiError as error:
        # Older clients may look for an error only in the partitions.
        failed = {} if by_id else {key: early_error(key, error.code) for key in requested}
        return wire.Response(0, error.code, request.session_id, fetch_response.by_topic(failed))

    fetch = _Fetch(context, request, params, requested, session)
    await for_each_slice(context, fetch.open_cursors, fetch.partitions())
    if params.is_follower:  # Its new offsets may have committed records.
        context.broker.purgatory.complete_ready()
    if uncached := find_uncached(fetch.cursors.values(), fetch.max_bytes):
        await prefetch(context, uncached)
    if delayed := fetch.delay():
        if len(fetch.cursors if session else requested) <= SLICE_SIZE:
            return delayed
        # It is too large to be read in the middle of a producer's request.
        await context.caller.wait(delayed.condition, delayed.timeout_ms, yielding=delayed.yields)
    await for_each_slice(context, fetch.read, fetch.end_wait())
    return fetch.response()


def _resume(
    context: RequestContext, request: wire.Request, changed: RequestedPartitions
) -> FetchSession | None:
    """Resume the fetch session. Returns None, and closes it, if no partitions are left."""
    sessions, by_id = context.broker.fetch_sessions, context.version >= _FIRST_WITH_IDS
    now_ms = context.broker.host.monotonic_ms()
    session = sessions.resume(request.session_id, request.session_epoch, by_id, now_ms)
    forgotten: list[PartitionKey] = []
    for topic in request.forgotten_topics_data:
        forgotten += ((topic.topic_id if by_id else topic.topic, each) for each in topic.partitions)
    sessions.update(session, changed, forgotten)
    if not session.partitions:
        sessions.close(session.id)
        return None
    return session


class _Fetch:
    """One request, from opening a cursor on each partition to reading them."""

    def __init__(
        self,
        context: RequestContext,
        request: wire.Request,
        params: FetchParams,
        requested: RequestedPartitions,
        session: FetchSession | None,
    ) -> None:
        self._context, self._request, self._params = context, request, params
        self._requested, self._session = requested, session
        self._settings = context.broker.settings.view(FetchSettings)
        self.max_bytes = min(request.max_bytes, self._settings.fetch_max_bytes)
        self._min_bytes = min(request.min_bytes, self.max_bytes)
        self.cursors: dict[PartitionKey, FetchCursor] = {}
        self._immediate: PartitionResponses = {}  # Those that failed or were redirected.
        self._names: dict[PartitionKey, str] = session.topic_names if session else {}
        self._implicit: ImplicitSession | None = None
        self._idle_responses: PartitionResponses = {}  # Of an implicit session.
        self._order: Sequence[PartitionKey] = ()
        self._responses: PartitionResponses = {}
        self._size = self._budget = 0  # Of the records read, and of those that may still be.
        self._has_error = False

    def partitions(self) -> list[tuple[PartitionKey, wire.FetchPartition]]:
        if session := self._session:
            return session.begin_fetch(self._params.fetcher, self.cursors, session.last_used_ms)
        params, requested = self._params, self._requested
        if (
            len(requested) >= _MIN_IMPLICIT_PARTITIONS
            and self._request.session_epoch == FINAL_EPOCH
            and not (params.is_follower or params.rack)
            and (implicit := self._context.caller.implicit_session(len(requested)))
        ):
            self._implicit = implicit
            return implicit.begin_fetch(params.fetcher, self.cursors, requested)
        return list(requested.items())

    def open_cursors(self, partitions: Sequence[tuple[PartitionKey, wire.FetchPartition]]) -> None:
        params = self._params
        for key, partition in partitions:
            try:
                cursor = params.cursor(self._local_partition(key), partition)
            except ApiError as error:
                code = error.code
                self._immediate[key] = (
                    early_error(key, code)
                    if code in ABSENT
                    else log_error(self._context, key, code)
                )
                continue
            if params.rack and (preferred := params.preferred_read_replica(cursor)) is not None:
                cursor.withholds_records = True
                data = self._immediate[key] = self._read(key, cursor, 0, False)
                data.preferred_read_replica = -1 if data.error_code else preferred
            else:
                self.cursors[key] = cursor
        if self._session:
            self._session.set_idle_aside(
                self.cursors, partitions, self._requested, params.replica_id
            )
        elif self._implicit:
            self._implicit.set_idle_aside(self.cursors, partitions)

    def _local_partition(self, key: PartitionKey) -> Partition:
        """A session keeps each id's name, so it detects a recreated topic."""
        broker, (topic, index) = self._context.broker, key
        if isinstance(topic, str):
            name = topic
        elif not (name := self._names.get(key, "")):
            name = self._names[key] = broker.metadata.image.topic_name(topic)
        if broker.authorizer:
            self._params.authorize_read(name)
        replica = broker.replicas.local_partition(name, index)
        if isinstance(topic, bytes) and topic not in broker.metadata.image.topic_names:
            raise ApiError(ErrorCode.INCONSISTENT_TOPIC_ID, f"Topic {name!r} has a new id.")
        return replica

    def delay(self) -> DelayedResponse | None:
        """The delayed fetch, unless the response is due now."""
        params, wait_ms = self._params, float(self._request.max_wait_ms)
        if params.is_throttled:
            wait_ms = min(wait_ms, self._context.broker.replication_quotas.leader.delay_ms())
        # An error or a redirect is returned at once, except that a consumer still waits when a
        # partition does not exist.
        if self._immediate and (
            params.is_follower or any(d.error_code not in ABSENT for d in self._immediate.values())
        ):
            return None
        session = self._session or self._implicit
        signals = [session.idle.woken] if session and session.idle.has_any_for(self.cursors) else []
        if wait_ms <= 0 or not (self.cursors or signals) or self._can_complete():
            return None
        for cursor in self.cursors.values():
            signals.append(cursor.replica.changed)
        yields = params.is_follower or self._settings.fetch_yield_to_queued_requests
        return DelayedResponse(
            Condition(self._can_complete, signals), wait_ms, self._respond, yields
        )

    def _can_complete(self) -> bool:
        if self._session and self._session.is_closed:
            return True
        return can_complete_fetch(self.cursors.values(), self._min_bytes)

    def _respond(self) -> wire.Response:
        self.read(self.end_wait())
        return self.response()

    def end_wait(self) -> Sequence[PartitionKey]:
        """Returns the partitions to read, in order."""
        self._budget = min(self.max_bytes, self._context.caller.records_budget_bytes)
        if self._session:
            self._session.idle.end_wait(self.cursors)
            self._order = self._session.in_order([*self.cursors, *self._immediate])
            return self._order
        self._order = list(self._requested)
        if not self._implicit:
            return self._order
        self._idle_responses = self._implicit.end_wait(self.cursors)
        return [key for key in self._order if key in self.cursors]

    def read(self, keys: Sequence[PartitionKey]) -> None:
        for key in keys:
            if cursor := self.cursors.get(key):
                if cursor.replica.is_throttled:
                    cursor.withholds_records = self._params.should_throttle(cursor.replica)
                data = self._responses[key] = self._read(key, cursor, self._budget, not self._size)
                if size := len(data.records or b""):
                    self._size += size
                    if cursor.replica.is_throttled:
                        self._params.record_bytes_sent(cursor.replica, size)
                elif data.error_code:
                    self._has_error = True
                self._budget = self._budget - size if self._budget > size else 0

    def response(self) -> wire.Response:
        context, request, session = self._context, self._request, self._session
        responses = self._responses
        if self._immediate or self._idle_responses:
            responses = fetch_response.in_kafka_order(
                self._order, self._idle_responses | responses, self._immediate
            )
        if request.session_id and request.session_epoch in (INITIAL_EPOCH, FINAL_EPOCH):
            context.broker.fetch_sessions.close(request.session_id)
        # Charge it before the session records the records as sent.
        if context.broker.quotas.limits and (throttle_ms := charge_fetch(context, self._size)):
            return wire.Response(throttle_ms, session_id=session.id if session else NO_SESSION)
        if session or (
            request.session_epoch == INITIAL_EPOCH and (session := self._open_session())
        ):
            for key, data in list(responses.items()):
                if not session.must_respond(key, data):
                    del responses[key]
                elif data.records and self._session:
                    session.move_to_end(key)
        response = wire.Response(
            0, 0, session.id if session else NO_SESSION, fetch_response.by_topic(responses)
        )
        if (self._has_error or self._immediate) and not self._params.is_follower:
            response.node_endpoints = fetch_response.leader_endpoints(context, responses)
        return response

    def _open_session(self) -> FetchSession | None:
        broker, by_id = self._context.broker, self._context.version >= _FIRST_WITH_IDS
        if session := broker.fetch_sessions.open(
            self._requested,
            by_id,
            broker.host.monotonic_ms(),
            is_follower=self._params.may_replicate,
        ):
            session.topic_names = self._names
        return session

    def _read(
        self, key: PartitionKey, cursor: FetchCursor, budget_bytes: int, at_least_one_batch: bool
    ) -> wire.PartitionData:
        log = cursor.replica.log
        try:
            if log.is_closed:
                self._context.image.partition(*log.partition)  # Raises if it was deleted meanwhile.
            data = cursor.read(budget_bytes, at_least_one_batch)
        except ApiError as error:
            data = log_error(self._context, key, error.code)
            if error.code == ErrorCode.OFFSET_OUT_OF_RANGE and self._params.is_follower:
                data.log_start_offset = log.start_offset
            return data
        if self._params.is_follower:
            data.purge_offset, data.purge_count = log.purge_offset, log.purge_count
        return data
