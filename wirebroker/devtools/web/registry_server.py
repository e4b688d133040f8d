"""Serves the schema registry of a cluster, under the HTTP API's rules of access."""

import socket
from collections.abc import Sequence
from contextlib import suppress

import trio
from starlette.requests import Request

from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.web.access_control import AccessControl, AccessPolicy
from wirebroker.devtools.web.body import read_body
from wirebroker.devtools.web.registry_traffic import with_faults, with_request_log
from wirebroker.devtools.web.server import serve_app
from wirebroker.schema_registry import parsing, rest
from wirebroker.schema_registry.errors import RegistryError
from wirebroker.server.descriptor_exhaustion import ExhaustionReporter


async def serve_registry(
    controls: Controls, access: AccessPolicy, sockets: Sequence[socket.socket]
) -> None:
    async def read_when_open(request: Request) -> bytes:
        body = await read_body(request)
        await controls.wait_until_serving()  # A snapshot or a reset may be loading the schemas.
        return body

    store = controls.require_registry().store
    app = with_faults(rest.build_app(store, read_when_open), controls)
    app = with_request_log(AccessControl(app, access, rest.refusal), controls)
    try:
        async with trio.open_nursery() as tasks:
            tasks.start_soon(serve_app, app, sockets, ExhaustionReporter("the schema registry"))
            await controls.wait_until_serving()
            with suppress(RegistryError):  # The first request tries again, and reports it.
                await store.read(lambda _: None)
    finally:
        parsing.release_resources()
