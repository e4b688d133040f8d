"""The routes of the REST API, as an ASGI application."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from wirebroker.schema_registry import deletion, queries, registration, settings
from wirebroker.schema_registry.call import Call
from wirebroker.schema_registry.errors import RegistryError, unsupported
from wirebroker.schema_registry.models import Json, field
from wirebroker.schema_registry.parsing import FORMATS
from wirebroker.schema_registry.records import StoreRecord
from wirebroker.schema_registry.state import RegistryState
from wirebroker.schema_registry.store import Store

MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"

Query = Callable[[RegistryState, Call], object]
Change = Callable[[RegistryState, Call], tuple[list[StoreRecord], Any]]
Handler = Callable[[Store, Call], Awaitable[object]]
ReadBody = Callable[[Request], Awaitable[bytes]]


def _reads(query: Query) -> Handler:
    return lambda store, call: store.read(lambda state: query(state, call))


def _writes(change: Change) -> Handler:
    return lambda store, call: store.write(lambda state: change(state, call))


def _text_of(query: Callable[[RegistryState, Call], Json]) -> Handler:
    return _reads(lambda state, call: Response(query(state, call)["schema"], media_type=MEDIA_TYPE))


def _register(state: RegistryState, call: Call) -> tuple[list[StoreRecord], Json]:
    if call.flag("force"):
        raise unsupported("force=true in a registration: set the compatibility to NONE")
    guid = field(call.body, "guid", str)
    records, version = registration.register(state, call.candidate._replace(guid=guid))
    # In the form that it came in. confluent-kafka-python caches the reply, and a deserializer that
    # shares the client then fails on .proto text.
    is_descriptor = re.fullmatch(r"[\w+/=]+", call.candidate.definition.text.strip())
    return records, queries.served(state, call, version, "serialized" if is_descriptor else "")


def _delete_subject(state: RegistryState, call: Call) -> tuple[list[StoreRecord], list[int]]:
    return deletion.delete_subject(state, call.subject, is_permanent=call.flag("permanent"))


def _delete_version(state: RegistryState, call: Call) -> tuple[list[StoreRecord], int]:
    is_permanent = call.flag("permanent")
    return deletion.delete_version(state, call.subject, call.version, is_permanent=is_permanent)


def _set_mode(state: RegistryState, call: Call) -> tuple[list[StoreRecord], Json]:
    return settings.set_mode(state, call.subject, call.body, is_forced=call.flag("force"))


_CONFIG = {
    "GET": _reads(queries.get_config),
    "PUT": _writes(lambda state, call: settings.set_config(state, call.subject, call.body)),
    "DELETE": _writes(lambda state, call: settings.delete_config(state, call.subject)),
}
_MODE = {
    "GET": _reads(queries.get_mode),
    "PUT": _writes(_set_mode),
    "DELETE": _writes(lambda state, call: settings.delete_mode(state, call.subject)),
}
_VERSIONS = "/subjects/{subject}/versions"
ROUTES: Mapping[str, Mapping[str, Handler]] = {
    "/": {"GET": _reads(lambda *_: {})},
    "/contexts": {"GET": _reads(queries.list_contexts)},
    "/subjects": {"GET": _reads(queries.list_subjects)},
    "/subjects/{subject}": {"POST": _reads(queries.look_up), "DELETE": _writes(_delete_subject)},
    "/subjects/{subject}/metadata": {"GET": _reads(queries.latest_with_metadata)},
    _VERSIONS: {"GET": _reads(queries.list_versions), "POST": _writes(_register)},
    _VERSIONS + "/{version}": {
        "GET": _reads(queries.get_version),
        "DELETE": _writes(_delete_version),
    },
    _VERSIONS + "/{version}/schema": {"GET": _text_of(queries.get_version)},
    _VERSIONS + "/{version}/referencedby": {"GET": _reads(queries.referenced_by)},
    "/compatibility" + _VERSIONS: {"POST": _reads(queries.check_compatibility)},
    "/compatibility" + _VERSIONS + "/{version}": {"POST": _reads(queries.check_compatibility)},
    "/schemas": {"GET": _reads(queries.list_schemas)},
    "/schemas/types": {"GET": _reads(lambda *_: list(FORMATS))},
    "/schemas/ids/{id}": {"GET": _reads(queries.get_schema)},
    "/schemas/ids/{id}/schema": {"GET": _text_of(queries.get_schema)},
    "/schemas/ids/{id}/subjects": {"GET": _reads(queries.subjects_of_schema)},
    "/schemas/ids/{id}/versions": {"GET": _reads(queries.versions_of_schema)},
    "/schemas/guids/{guid}": {"GET": _reads(queries.get_schema)},
    "/schemas/guids/{guid}/ids": {"GET": _reads(queries.ids_of_guid)},
    "/config": _CONFIG,
    "/config/{subject}": _CONFIG,
    "/mode": _MODE,
    "/mode/{subject}": _MODE,
}
_PREFIXES = ("", "/contexts/{context}")


def build_app(store: Store, read_body: ReadBody) -> ASGIApp:
    async def serve(handlers: Mapping[str, Handler], request: Request) -> Response:
        path = {name: unquote(text) for name, text in request.path_params.items()}
        call = Call(path, request.query_params, await read_body(request))
        result = await handlers["GET" if request.method == "HEAD" else request.method](store, call)
        return result if isinstance(result, Response) else _reply(result)

    routes = [
        Route(prefix + path, partial(serve, own), methods=own)
        for prefix in _PREFIXES
        for path, own in ROUTES.items()
    ]
    refused = dict.fromkeys((RegistryError, HTTPException, Exception), _on_refusal)
    app = Starlette(routes=routes, exception_handlers=refused)

    async def by_raw_path(scope: Scope, receive: Receive, send: Send) -> None:
        """A subject may have a slash, as Protobuf's imports do."""
        path = scope["raw_path"].decode(errors="replace").rstrip("/") or "/"
        await app({**scope, "path": path}, receive, send)

    return by_raw_path


def refusal(status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return _reply({"error_code": status, "message": message}, status, headers)


def _reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(body, separators=(",", ":")), status, headers, MEDIA_TYPE)


async def _on_refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RegistryError):
        return _reply({"error_code": error.code, "message": error.message}, error.code.http_status)
    if not isinstance(error, HTTPException):  # Starlette raises it again, and the server logs it.
        return refusal(HTTPStatus.INTERNAL_SERVER_ERROR, "A bug: see the broker's log.")
    status, message = HTTPStatus(error.status_code), error.detail
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
        message = f"wirebroker's registry has no {request.method} {request.scope['path']}."
    return refusal(status, message, error.headers)
