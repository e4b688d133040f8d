"""Throttling (KIP-219): charges each request to its client's quotas, and sets the throttle time."""

import time
import types
from collections.abc import Callable, Coroutine, Generator
from copy import copy
from typing import Any, TypeVar

from wirebroker.api.request_context import CloseConnection, RequestContext, is_inter_broker_caller
from wirebroker.config.security_views import QuotaSettings
from wirebroker.host.signal import NEVER
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch, produce, share_fetch
from wirebroker.protocol.schema import Message
from wirebroker.security.quotas import (
    CONSUMER_BYTE_RATE,
    CONTROLLER_MUTATION_RATE,
    PRODUCER_BYTE_RATE,
    REQUEST_PERCENTAGE,
    TokenBucket,
)
from wirebroker.security.resources import CLUSTER, LOCAL_BROKER, AclOperation

T = TypeVar("T")

_CLOCK_SLACK_MS = 5


async def serve_with_quotas(
    context: RequestContext,
    request: Message,
    size: int,
    serve: Callable[[], Coroutine[Any, Any, Message | None]],
) -> Message | None:
    throttle_ms, fetch_bucket = 0, None
    if isinstance(request, fetch.Request | share_fetch.Request) and (
        fetch_bucket := _bucket(context, CONSUMER_BYTE_RATE)
    ):
        if isinstance(request, share_fetch.Request):
            await _wait_for_throttle(context, fetch_bucket)
        request.max_bytes = min(request.max_bytes, int(fetch_bucket.rate * fetch_bucket.burst_s))
    if bucket := _bucket(context, REQUEST_PERCENTAGE):
        response, busy_s = await _timed(serve())
        throttle_ms = _spend_request_time(context, bucket, busy_s)
    else:
        response = await serve()
    if isinstance(request, produce.Request) and (bucket := _bucket(context, PRODUCER_BYTE_RATE)):
        throttle_ms = max(throttle_ms, bucket.consume(size))
    elif isinstance(response, fetch.Response) and not response.throttle_time_ms:
        # A throttled fetch has no records, so the next one pays for this one's time.
        throttle_ms = 0
    elif fetch_bucket and isinstance(response, share_fetch.Response):
        # The records are already acquired. If withheld, they would stay locked and use up a
        # delivery attempt.
        sent = sum(len(p.records or b"") for t in response.responses for p in t.partitions)
        throttle_ms = max(throttle_ms, fetch_bucket.consume(sent))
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
    if (bucket := _bucket(context, REQUEST_PERCENTAGE)) and (
        throttle_ms := _spend_request_time(context, bucket, 0)
    ):
        return throttle_ms
    return bucket.try_consume(size) if (bucket := _bucket(context, CONSUMER_BYTE_RATE)) else 0


def _spend_request_time(context: RequestContext, bucket: TokenBucket, busy_s: float) -> int:
    window_ms = context.broker.settings.view(QuotaSettings).quota_window_size_seconds * 1000
    return min(bucket.consume(busy_s * 100), window_ms)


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
    principal = context.origin.principal
    is_broker = principal is LOCAL_BROKER or (
        context.broker.peers.is_own_cluster(context.client_id)
        and is_inter_broker_caller(context.broker, context.caller)
        and context.is_authorized(AclOperation.CLUSTER_ACTION, CLUSTER)
    )
    return (
        None
        if is_broker
        else context.broker.quotas.client_bucket(quota, principal.name, context.client_id)
    )


@types.coroutine
def _timed(work: Coroutine[Any, Any, T]) -> Generator[Any, Any, tuple[T, float]]:
    """Returns the result, and the seconds spent running. Waiting, as in a long poll, is free."""
    busy_s, resumption = 0.0, None
    try:
        while True:
            began_s = time.perf_counter()
            try:
                suspension = work.send(resumption)
            except StopIteration as end:
                return end.value, busy_s + time.perf_counter() - began_s
            busy_s += time.perf_counter() - began_s
            resumption = yield suspension  # trio delivers cancellation by send, never throw.
    finally:
        work.close()
