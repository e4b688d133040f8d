"""The request interceptor, between connections and handlers: logs requests, applies faults."""

import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from wirebroker.api.delayed_response import DelayedResponse, Reply
from wirebroker.api.request_context import (
    CloseConnection,
    CloseConnectionQuietly,
    RequestContext,
    Serve,
)
from wirebroker.devtools.control.error_injection import inject_error, resources_of
from wirebroker.devtools.control.faults import Fault, FaultSet
from wirebroker.devtools.control.open_exchange import OpenExchange
from wirebroker.devtools.control.request_log import RequestLog
from wirebroker.host.signal import Condition, Signal
from wirebroker.protocol.messages import fetch
from wirebroker.protocol.schema import ApiRequest, Message

logger = logging.getLogger("wirebroker.faults")

_NOT_OBSERVED = "A request was served, but findings or chaos could not record it."

# Takes the handler's reply, and whether the client gets it: a fault may drop or replace it.
OnReply = Callable[[Message | None, bool], None]


class Observer(Protocol):
    def on_request(self, context: RequestContext, request: ApiRequest[Any]) -> OnReply | None: ...


class Interceptor:
    run_action: Callable[
        [RequestContext, ApiRequest[Any], Fault], Awaitable[None]
    ]  # Set by its owner.

    def __init__(self, faults: FaultSet, request_log: RequestLog) -> None:
        self.is_enabled = True
        self.observers: list[Observer] = []
        self.on_chaos_hit: Callable[[RequestContext, Fault], None] | None = None
        self._faults = faults
        self._request_log = request_log
        self._admits_clients = False
        self._cuts: dict[int, bool] = {}  # By broker: whether its clients are cut off too.
        self._changed = Signal()

    def hold_clients(self) -> None:
        """Otherwise a client could auto-create a topic before the seed creates it."""
        self._admits_clients = False

    def admit_clients(self) -> None:
        self._admits_clients = True
        self._changed.fire()

    @property
    def admits_clients(self) -> Condition:
        return Condition(lambda: self._admits_clients, [self._changed])

    def cut_off(self, node_id: int, *, from_clients: bool) -> None:
        self._cuts[node_id] = from_clients
        self._changed.fire()

    def reconnect(self, node_id: int) -> None:
        del self._cuts[node_id]
        self._changed.fire()

    def is_cut_off(self, node_id: int) -> bool:
        return node_id in self._cuts

    async def serve(self, context: RequestContext, request: ApiRequest[Any], serve: Serve) -> Reply:
        if self._cuts and (held := self._hold_if_cut_off(context)):
            return held
        if context.broker.peers.broker_id_of(context.client_id) is not None:
            return self._finish(context, None, (), await serve(request))
        if not self._admits_clients:
            await context.caller.wait(self.admits_clients)
        entry = OpenExchange(context, request)
        watchers = []
        for observer in self.observers:
            try:
                if on_reply := observer.on_request(context, request):
                    watchers.append(on_reply)
            except Exception:
                logger.exception(_NOT_OBSERVED)
        try:
            if fault := self._faults.has_any_for(request.NAME) and self._match(context, request):
                entry.fault_id = fault.id
                faulty = await self._apply_fault(context, request, fault, serve, watchers)
                return self._finish(context, entry, (), faulty)
            reply = await serve(request)
        except CloseConnection:
            self._request_log.record(entry.close_as_dropped(self._request_log))
            raise
        return self._finish(context, entry, watchers, reply)

    def _finish(
        self,
        context: RequestContext,
        entry: OpenExchange | None,
        watchers: Sequence[OnReply],
        reply: Reply,
    ) -> Reply:
        if isinstance(reply, DelayedResponse):
            respond = reply.respond
            reply.respond = lambda: self._finish(context, entry, watchers, respond())
            return reply
        if entry:
            self._request_log.record(entry.close(self._request_log, reply))
        if watchers:
            _show_reply(watchers, reply, True)
        return (self._cuts and self._hold_if_cut_off(context)) or reply

    def _hold_if_cut_off(self, context: RequestContext) -> DelayedResponse | None:
        """Like a network partition: no response, and once it heals the connection closes."""
        own_id, cuts = context.broker.metadata.node_id, self._cuts
        sender = context.broker.peers.broker_id_of(context.client_id)

        def can_proceed() -> bool:
            if sender is None:
                return not cuts.get(own_id)
            return own_id not in cuts and sender not in cuts

        if can_proceed():
            return None
        return DelayedResponse(Condition(can_proceed, [self._changed]), math.inf, _disconnect)

    def _match(self, context: RequestContext, request: ApiRequest[Any]) -> Fault | None:
        node_id, resources = context.broker.metadata.node_id, resources_of(context, request)
        has_all_acks = getattr(request, "acks", -1) == -1
        return self._faults.match(
            request.NAME, node_id, context.client_id, resources, has_all_acks=has_all_acks
        )

    async def _apply_fault(
        self,
        context: RequestContext,
        request: ApiRequest[Any],
        fault: Fault,
        serve: Serve,
        watchers: Sequence[OnReply],
    ) -> Message | None:
        is_fetch = isinstance(request, fetch.Request)
        is_delivered = not (fault.drop or (fault.error and (fault.applied or is_fetch)))

        async def serve_whole(part: ApiRequest[Any]) -> Message | None:
            reply = await context.await_response(await serve(part))
            _show_reply(watchers, reply, is_delivered)
            return reply

        async def disturb() -> None:
            if fault.action:
                await self.run_action(context, request, fault)
            if fault.delay_ms:
                await context.caller.flush()
                await self._faults.delay(fault)

        if fault.is_chaos and self.on_chaos_hit:
            self.on_chaos_hit(context, fault)
        if fault.max_bytes and isinstance(request, fetch.Request):
            request.max_bytes = min(request.max_bytes, fault.max_bytes)
        if not fault.applied:
            await disturb()
        if fault.error:
            reply = await inject_error(context, request, fault, serve_whole)
        else:
            reply = None if fault.drop == "request" else await serve_whole(request)
        if fault.applied:
            await disturb()
        if fault.drop:
            # Replies come in order, so no later one could be sent either.
            raise CloseConnectionQuietly
        return reply


def _show_reply(watchers: Sequence[OnReply], reply: Message | None, is_delivered: bool) -> None:
    for on_reply in watchers:
        try:
            on_reply(reply, is_delivered)
        except Exception:
            logger.exception(_NOT_OBSERVED)


def _disconnect() -> Reply:
    raise CloseConnectionQuietly
