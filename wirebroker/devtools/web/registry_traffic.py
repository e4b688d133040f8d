"""Logs the schema registry's requests, and applies faults to them."""

import json
import time
from contextlib import suppress
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.control.request_log import (
    DROPPED,
    KEPT_CHARACTERS,
    REGISTRY_API,
    RegistryExchange,
)
from wirebroker.devtools.web.asgi import DROP
from wirebroker.schema_registry import rest
from wirebroker.schema_registry.errors import Code

_FAULT_ID = "wirebroker.fault"  # In a request's scope.
_REST_VERSION = 1


def with_faults(app: ASGIApp, controls: Controls) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        fault = controls.faults.match_registry(scope["method"], scope["path"], _client_id(scope))
        if fault is None:
            return await app(scope, receive, send)
        scope[_FAULT_ID] = fault.id
        replies: list[Message] = []

        async def keep(message: Message) -> None:
            replies.append(message)

        if fault.applied:
            await app(scope, receive, keep)
        await controls.faults.delay(fault)
        if not (fault.applied or fault.status or fault.drop == "request"):
            await app(scope, receive, keep)
        if fault.status:
            refusal = rest.refusal(HTTPStatus(fault.status), f"Injected by fault {fault.id}.")
            return await refusal(scope, receive, send)
        for message in [{"type": DROP}] if fault.drop else replies:
            await send(message)
        return None

    return serve


def with_request_log(app: ASGIApp, controls: Controls) -> ASGIApp:
    broker = controls.brokers.statuses()[0].id

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        began_s, status, errors = time.perf_counter(), HTTPStatus.OK, [DROPPED]

        async def observe(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = HTTPStatus(message["status"])
            elif message["type"] == "http.response.body":
                errors[:] = [] if status == HTTPStatus.OK else [_name(status, message["body"])]
            await send(message)

        try:
            await app(scope, receive, observe)
        finally:
            exchange = RegistryExchange(
                number=controls.request_log.count + 1,
                time_ms=time.time_ns() // 1_000_000,
                broker=broker,
                client_id=_client_id(scope),
                address=scope["client"][0],
                api=REGISTRY_API,
                version=_REST_VERSION,
                topics=(),
                groups=(),
                errors=tuple(errors),
                duration_ms=(time.perf_counter() - began_s) * 1000,
                fault=scope.get(_FAULT_ID),
            )
            exchange.http_request = f"{scope['method']} {scope['path']}"[:KEPT_CHARACTERS]
            controls.request_log.record(exchange)

    return serve


def _client_id(scope: Scope) -> str:
    return Headers(scope=scope).get("user-agent", "")[:KEPT_CHARACTERS]


def _name(status: HTTPStatus, body: bytes) -> str:
    with suppress(ValueError):
        if (code := Code(json.loads(body)["error_code"])) != status.value:
            return code.name
    return status.name
