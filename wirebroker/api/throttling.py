"""Throttling (KIP-219): charges each request to its client's quotas, and sets the throttle time."""

import time
import types
from collections.abc import Callable, Coroutine, Generator
from copy import copy
from functools import partial
from typing import Any, TypeVar

from wirebroker.api.delayed_response import DelayedResponse, Reply
from wirebroker.api.request_context import CloseConnection, RequestContext, is_inter_broker_caller
from wirebroker.config.security_views import QuotaSettings
from wirebroker.host.signal import NEVER
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch, produce, share_fetch
from wirebroker.protocol.schema import Message
from wirebroker.replica.purgatory import Purgatory
from wirebroker.security.quotas import (
    CONSUMER_BYTE_RATE,
    CONTROLLER_MUTATION_RATE,
    PRODUCER_BYTE_RATE,
    REQUEST_PERCENTAGE,
    TokenBucket,
)
from wirebroker.security.resources import LOCAL_BROKER

T = TypeVar("T")

_CLOCK_SLACK_MS = 5
_FETCHES = fetch.Request, share_fetch.Request


async def serve_with_quotas(
    context: RequestContext,
    request: Message,
    size: int,
    serve: Callable[[RequestContext, Any], Coroutine[Any, Any, Reply]],
) -> Reply:
    """`size` is that of the request."""
    kind, busy_s = type(request), 0.0
    if isinstance(request, _FETCHES) and (bucket := _bucket(context, CONSUMER_BYTE_RATE)):
        if kind is share_fetch.Request:
            await _wait_for_throttle(context, bucket)
        request.max_bytes = min(request.max_bytes, int(bucket.rate * bucket.burst_s))
    if _bucket(context, REQUEST_PERCENTAGE):
        reply, busy_s = await _timed(serve(context, request), context.broker.purgatory)
    else:
        reply = await serve(context, request)
    if isinstance(reply, DelayedResponse):
        reply.respond = partial(_respond_and_charge, context, kind, size, busy_s, reply.respond)
        return reply
    return _charge(context, kind, size, busy_s, reply)


def _respond_and_charge(
    context: RequestContext,
    kind: type[Message],
    size: int,
    busy_s: float,
    respond: Callable[[], Reply],
) -> Reply:
    began_s = time.perf_counter()
    response = respond()
    return _charge(context, kind, size, busy_s + time.perf_counter() - began_s, response)


def _charge(
    context: RequestContext, kind: type[Message], size: int, busy_s: float, response: Reply
) -> Reply:
    throttle_ms = _spend_request_time(context, busy_s)
    if kind is produce.Request and (bucket := _bucket(context, PRODUCER_BYTE_RATE)):
        throttle_ms = max(throttle_ms, bucket.consume(size))
    elif isinstance(response, fetch.Response) and not response.throttle_time_ms:
        # A throttled fetch has no records, so the next one pays for this one's time.
        throttle_ms = 0
    elif isinstance(response, share_fetch.Response) and (
        bucket := _bucket(context, CONSUMER_BYTE_RATE)
    ):
        # The records are already acquired. If withheld, they would stay locked and use up a
        # delivery attempt.
        sent = sum(len(p.records or b"") for t in response.responses for p in t.partitions)
        throttle_ms = max(throttle_ms, bucket.consume(sent))
    # The handler may have set a throttle time already, for a fetch or a controller mutation.
    throttle_ms = max(throttle_ms, getattr(response, "throttle_time_ms", 0))
    if throttle_ms:
        if response is not None and hasattr(response, "throttle_time_ms"):
            response = copy(response)  # Members of a group may share a response.
            setattr(response, "throttle_time_ms", throttle_ms)  # noqa: B010
        context.caller.throttle_ms = throttle_ms
    return response


def charge_fetch(context: RequestContext, size: int) -> int:
    """Charge a fetch, or return a throttle time: then the records are neither sent nor charged."""
    if throttle_ms := _spend_request_time(context, 0):
        return throttle_ms
    return bucket.try_consume(size) if (bucket := _bucket(context, CONSUMER_BYTE_RATE)) else 0


def _spend_request_time(context: RequestContext, busy_s: float) -> int:
    bucket = _bucket(context, REQUEST_PERCENTAGE)
    if not (bucket and (throttle_ms := bucket.consume(busy_s * 100))):
        return 0
    window_ms = context.broker.settings.view(QuotaSettings).quota_window_size_seconds * 1000
    return min(throttle_ms, window_ms)


async def _wait_for_throttle(context: RequestContext, bucket: TokenBucket) -> None:
    """Wait out other connections' debt, or a client could escape its throttle by reconnecting."""
    if debt_ms := bucket.consume(0):
        clock = context.broker.host.monotonic_ms
        due_ms = clock() + debt_ms
        await context.caller.wait(NEVER, debt_ms)
        if clock() < due_ms - _CLOCK_SLACK_MS:
            raise CloseConnection(f"it disconnected while throttled by its {CONSUMER_BYTE_RATE}")


class ControllerMutationQuota:
    """Counts the partitions that one request creates or deletes (KIP-599)."""

    def __init__(self, context: RequestContext, first_strict_version: int) -> None:
        """Below `first_strict_version` a client is only throttled, never refused."""
        self.throttle_ms = 0
        self._bucket = (
            _bucket(context, CONTROLLER_MUTATION_RATE) if context.broker.quotas.limits else None
        )
        self._is_strict = context.version >= first_strict_version

    def charge(self, partitions: int) -> None:
        """Call it after validation, so that an exhausted quota does not hide another error."""
        if self._bucket and self._is_strict and (throttle_ms := self._bucket.consume(0)):
            self.throttle_ms = throttle_ms
            message = f"The {CONTROLLER_MUTATION_RATE} quota is exceeded."
            raise ApiError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, message)
        if (
            self._bucket
            and (throttle_ms := self._bucket.consume(partitions))
            and not self._is_strict
        ):
            self.throttle_ms = throttle_ms


def _bucket(context: RequestContext, quota: str) -> TokenBucket | None:
    broker = context.broker
    # The ACLs and the number of brokers decide who is exempt.
    acls_version = broker.authorizer.version if broker.authorizer else 0
    version = broker.quotas.version, acls_version, len(broker.metadata.image.nodes)
    if (known := context.quota_buckets.get(quota)) and known[0] == version:
        return known[1]
    principal = context.origin.principal
    is_exempt = principal is LOCAL_BROKER or (
        broker.peers.is_own_cluster(context.client_id)
        and is_inter_broker_caller(broker, context.caller)
        and context.may_act_as_broker()
    )
    bucket = (
        None if is_exempt else broker.quotas.client_bucket(quota, principal.name, context.client_id)
    )
    context.quota_buckets[quota] = version, bucket
    return bucket


@types.coroutine
def _timed(
    work: Coroutine[Any, Any, T], purgatory: Purgatory
) -> Generator[Any, Any, tuple[T, float]]:
    """Returns the result, and the seconds spent running.

    Waiting, as in a long poll, is free. So is completing other clients' delayed operations.
    """
    busy_s, resumption = 0.0, None
    try:
        while True:
            began_s = time.perf_counter() - purgatory.busy_s
            try:
                suspension = work.send(resumption)
            except StopIteration as end:
                return end.value, busy_s + time.perf_counter() - purgatory.busy_s - began_s
            busy_s += time.perf_counter() - purgatory.busy_s - began_s
            resumption = yield suspension  # trio delivers cancellation by send, never throw.
    finally:
        work.close()
