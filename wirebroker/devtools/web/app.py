"""The routes: the operations, the console's files, readiness and metrics."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import trio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.control.operation import Operation, OperationContext
from wirebroker.devtools.control.operations import OPERATIONS, groups, records
from wirebroker.devtools.control.operations.records import HTTP_READ_LIMIT
from wirebroker.devtools.web import inputs, metrics, openapi
from wirebroker.devtools.web.access_control import AccessControl, AccessPolicy
from wirebroker.devtools.web.body import read_body
from wirebroker.devtools.web.disconnects import while_connected
from wirebroker.devtools.web.replies import JSON, encode, http_refusal, kafka_refusal, success
from wirebroker.devtools.web.server import serve_app
from wirebroker.host.signal import Condition
from wirebroker.protocol.errors import ApiError
from wirebroker.server.descriptor_exhaustion import (
    REMEDY,
    ExhaustionReporter,
    is_out_of_descriptors,
)

# A test's calls. The console's own must go on during a restart, to show it.
_FOR_ASSERTIONS = (records.read, records.produce, groups.wait_for_group, groups.offsets, groups.lag)
_CONSOLE = Path(__file__).with_name("console")
# Not from `mimetypes`, which on Windows believes what other programs left in the registry.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


async def serve(controls: Controls, access: AccessPolicy, sockets: Sequence[socket.socket]) -> None:
    exhaustion = ExhaustionReporter("HTTP")
    async with trio.open_nursery() as tasks:
        tasks.start_soon(controls.rate_history.run)
        await serve_app(build_app(controls, access, exhaustion), sockets, exhaustion)


def build_app(controls: Controls, access: AccessPolicy, exhaustion: ExhaustionReporter) -> ASGIApp:
    by_path: dict[str, dict[str, Operation]] = {}
    for operation in OPERATIONS:
        by_path.setdefault(operation.path, {})[operation.method] = operation
    routes = [
        Route("/ready", partial(_ready, controls)),
        Route("/metrics", partial(_metrics, controls)),
        Route("/openapi.json", partial(_description, access)),
        *(
            Route(path, partial(_run_operation, controls, own), methods=own)
            for path, own in by_path.items()
        ),
        *_console_routes(),
    ]
    on_os_error = partial(_on_os_error, exhaustion)
    handlers = {HTTPException: _on_refusal, ApiError: _on_refusal, Exception: _on_refusal}
    app = Starlette(routes=routes, exception_handlers={**handlers, OSError: on_os_error})
    app.router.redirect_slashes = False
    return AccessControl(app, access, http_refusal)


def _console_routes() -> Iterator[Route]:
    yield Route("/", partial(_file, _CONSOLE / "index.html", "text/html"))
    for file in sorted(_CONSOLE.rglob("*")):
        if media_type := _MEDIA_TYPES.get(file.suffix):
            path = f"/console/{file.relative_to(_CONSOLE).as_posix()}"
            yield Route(path, partial(_file, file, media_type))


async def _file(file: Path, media_type: str, _: Request) -> Response:
    return Response(await trio.Path(file).read_bytes(), media_type=media_type)


async def _ready(controls: Controls, _: Request) -> Response:
    if not controls.is_ready:
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "No broker is serving clients.")
    return PlainTextResponse("ready\n")


async def _metrics(controls: Controls, request: Request) -> Response:
    scraped = await while_connected(request, lambda _: metrics.scrape(controls))
    return Response(scraped, media_type=metrics.CONTENT_TYPE)


async def _description(access: AccessPolicy, _: Request) -> Response:
    description = openapi.describe(OPERATIONS, needs_token=access.token is not None)
    return Response(encode(description), media_type=JSON)


async def _run_operation(
    controls: Controls, by_method: Mapping[str, Operation], request: Request
) -> Response:
    operation = by_method["GET" if request.method == "HEAD" else request.method]
    arguments = await _arguments(operation, request)
    if not controls.has_opened:
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The brokers are still starting.")

    async def run(disconnected: Condition) -> Any:
        if operation.run in _FOR_ASSERTIONS:
            await controls.wait_until_recovered()
        return await operation.run(
            OperationContext(controls, disconnected, HTTP_READ_LIMIT), **arguments
        )

    return await success(await while_connected(request, run, may_cancel=operation.is_read_only))


async def _arguments(operation: Operation, request: Request) -> dict[str, Any]:
    body = inputs.parse_body(await read_body(request))
    query = inputs.unique_fields(request.query_params.multi_items())
    arguments = inputs.from_url(operation.path_fields, request.path_params)
    if operation.has_body:
        if query:
            inputs.refuse("A POST takes its fields in a JSON body, not in the query.")
        return arguments | inputs.from_json(operation.other_fields, body)
    if body != {}:
        inputs.refuse(f"A {operation.method} takes its fields in the query, not in a body.")
    return arguments | inputs.from_url(operation.other_fields, query)


async def _on_os_error(exhaustion: ExhaustionReporter, _: Request, error: Exception) -> Response:
    if not is_out_of_descriptors(error):
        raise error
    exhaustion.report(error)
    message = f"The broker is out of file descriptors: {REMEDY}."
    return http_refusal(HTTPStatus.SERVICE_UNAVAILABLE, message)


async def _on_refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return kafka_refusal(error)
    if not isinstance(error, HTTPException):  # Starlette raises it again, and the server logs it.
        return http_refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "A bug: see the broker's log.")
    status, message = HTTPStatus(error.status_code), error.detail
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        message = f"There is no {request.method} {request.scope['path']}: see /openapi.json."
    return http_refusal(status, message, error.headers)
