"""Serves the schema registry of a cluster, under the HTTP API's rules of access."""

import socket
from collections.abc import Sequence
from contextlib import suppress

import trio
from starlette.requests import Request

from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.web.access_control import AccessControl, AccessPolicy
from wirebroker.devtools.web.body import read_body
from wirebroker.devtools.web.server import serve_app
from wirebroker.schema_registry import parsing, rest
from wirebroker.schema_registry.errors import RegistryError
from wirebroker.schema_registry.store import SchemaStore
from wirebroker.server.descriptor_exhaustion import ExhaustionReporter

_MAX_REPLICAS = 3


async def serve_registry(
    controls: Controls, access: AccessPolicy, sockets: Sequence[socket.socket]
) -> None:
    async def read_when_open(request: Request) -> bytes:
        body = await read_body(request)
        await controls.wait_until_serving()  # A snapshot or a reset may be loading the schemas.
        return body

    replicas = min(len(controls.brokers.statuses()), _MAX_REPLICAS)
    store = SchemaStore(controls.client, replicas, controls.host.run_in_thread)
    controls.emptied.connect(store.forget)
    app = AccessControl(rest.build_app(store, read_when_open), access, rest.refusal)
    try:
        async with trio.open_nursery() as tasks:
            tasks.start_soon(serve_app, app, sockets, ExhaustionReporter("the schema registry"))
            await controls.wait_until_serving()
            with suppress(RegistryError):  # The first request tries again, and reports it.
                await store.read(lambda _: None)
    finally:
        parsing.release_resources()
