"""The request interceptor, between connections and handlers: logs requests, applies faults."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from wirebroker.api.request_context import (
    CloseConnection,
    CloseConnectionQuietly,
    RequestContext,
    Serve,
)
from wirebroker.devtools.control import error_injection
from wirebroker.devtools.control.error_replies import error_codes_in
from wirebroker.devtools.control.faults import Fault, FaultSet
from wirebroker.devtools.control.request_log import DROPPED, Exchange, RequestLog, abbreviated
from wirebroker.devtools.control.request_resources import Level, RequestInspector, RequestResource
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch, produce, share_fetch
from wirebroker.protocol.schema import ApiRequest, Message

logger = logging.getLogger("wirebroker.requests")


class Interceptor:
    def __init__(self, faults: FaultSet, request_log: RequestLog, *, logs_requests: bool) -> None:
        self.is_enabled = True
        self._faults = faults
        self._request_log = request_log
        self._logs_requests = logs_requests
        self._admits_clients = False
        self._cuts: dict[int, bool] = {}  # By broker: whether its clients are cut off too.
        self._changed = Signal()

    def hold_clients(self) -> None:
        """Otherwise a client could auto-create a topic before the seed creates it."""
        self._admits_clients = False

    def admit_clients(self) -> None:
        self._admits_clients = True
        self._changed.fire()

    def cut_off(self, node_id: int, *, from_clients: bool) -> None:
        self._cuts[node_id] = from_clients
        self._changed.fire()

    def reconnect(self, node_id: int) -> None:
        del self._cuts[node_id]
        self._changed.fire()

    def is_cut_off(self, node_id: int) -> bool:
        return node_id in self._cuts

    async def serve(
        self, context: RequestContext, request: ApiRequest[Any], serve: Serve
    ) -> Message | None:
        sender = context.broker.peers.broker_id_of(context.client_id)
        if self._cuts:
            await self._block_if_cut_off(context, sender)
        if sender is not None:
            reply = await serve(request)
        else:
            if not self._admits_clients:
                await context.caller.wait(Condition(lambda: self._admits_clients, [self._changed]))
            reply = await self._serve_client(context, request, serve)
        if self._cuts:
            await self._block_if_cut_off(context, sender)
        return reply

    async def _block_if_cut_off(self, context: RequestContext, sender: int | None) -> None:
        """Like a network partition: no response, and once it heals the connection closes."""
        own_id, cuts = context.broker.metadata.node_id, self._cuts

        def can_proceed() -> bool:
            if sender is None:
                return not cuts.get(own_id)
            return own_id not in cuts and sender not in cuts

        if not can_proceed():
            await context.caller.wait(Condition(can_proceed, [self._changed]))
            raise CloseConnectionQuietly

    async def _serve_client(
        self, context: RequestContext, request: ApiRequest[Any], serve: Serve
    ) -> Message | None:
        began_s, fault = time.perf_counter(), None
        if self._faults.has_any_for(request.NAME):
            resources = error_injection.resources_of(context, request)
            node_id = context.broker.metadata.node_id
            fault = self._faults.match(request.NAME, node_id, context.client_id, resources)
        else:
            resources = error_injection.resources_to_log(context, request)
        try:
            reply = await (
                self._apply_fault(context, request, fault, serve) if fault else serve(request)
            )
        except CloseConnection:
            self._record(context, request, resources, (DROPPED,), began_s, fault)
            raise
        codes = dict.fromkeys(error_codes_in(reply, context.version)) if reply else ()
        self._record(
            context, request, resources, tuple(ErrorCode(c).name for c in codes), began_s, fault
        )
        self._count_bytes(context, request, reply)
        return reply

    async def _apply_fault(
        self, context: RequestContext, request: ApiRequest[Any], fault: Fault, serve: Serve
    ) -> Message | None:
        if fault.delay_ms:
            is_removed = Condition(lambda: not self._faults.has(fault.id), [self._faults.removed])
            await context.caller.flush()
            await wait(is_removed, fault.delay_ms)  # In full, even if the client gives up.
        if fault.error:
            return await error_injection.inject_error(context, request, fault, serve)
        reply = None if fault.drop == "request" else await serve(request)
        if fault.drop:
            # Replies come in order, so no later one could be sent either.
            raise CloseConnectionQuietly
        return reply

    def _record(
        self,
        context: RequestContext,
        request: ApiRequest[Any],
        resources: Sequence[RequestResource],
        errors: tuple[str, ...],
        began_s: float,
        fault: Fault | None,
    ) -> None:
        exchange = Exchange(
            self._request_log.count + 1,
            time.time_ns() // 1_000_000,
            context.broker.metadata.node_id,
            abbreviated([context.client_id])[0],
            context.caller.address,
            request.NAME,
            context.version,
            abbreviated(resource.topic for resource in resources),
            abbreviated(resource.group for resource in resources),
            errors,
            (time.perf_counter() - began_s) * 1000,
            fault.id if fault else None,
        )
        self._request_log.record(exchange)
        if self._logs_requests:
            logger.info("%s %.2f ms", exchange.summary, exchange.duration_ms)

    def _count_bytes(
        self, context: RequestContext, request: ApiRequest[Any], reply: Message | None
    ) -> None:
        inspector, existing = (
            RequestInspector(context.version, context.image.topic_names),
            context.image.topics,
        )
        if isinstance(request, produce.Request):
            for sent in request.topic_data:
                if (name := inspector.name_of(sent, Level.TOPIC)) in existing:
                    size = sum(len(each.records or b"") for each in sent.partition_data)
                    self._request_log.topic_totals(name, existing).bytes_in += size
        elif isinstance(reply, fetch.Response | share_fetch.Response):
            for read in reply.responses:
                if (name := inspector.name_of(read, Level.TOPIC)) in existing:
                    size = sum(len(each.records or b"") for each in read.partitions)
                    self._request_log.topic_totals(name, existing).bytes_out += size
