"""Replies in JSON, and the HTTP status of each refusal."""

import json
import os
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

import trio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from wirebroker.client.json_numbers import restore_numbers
from wirebroker.devtools.control.operation import Download
from wirebroker.devtools.web.asgi import SEND_FILE
from wirebroker.devtools.web.json_schema import to_json
from wirebroker.protocol.errors import ApiError, ErrorCode

JSON, BINARY = "application/json", "application/octet-stream"
_ITEMS_AT_ONCE = 100
_CODES_BY_STATUS = {
    HTTPStatus.NOT_FOUND: (
        ErrorCode.BROKER_ID_NOT_REGISTERED,
        ErrorCode.GROUP_ID_NOT_FOUND,
        ErrorCode.RESOURCE_NOT_FOUND,
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ),
    HTTPStatus.CONFLICT: (
        ErrorCode.ELIGIBLE_LEADERS_NOT_AVAILABLE,
        ErrorCode.NON_EMPTY_GROUP,
        ErrorCode.TOPIC_ALREADY_EXISTS,
    ),
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: (
        ErrorCode.MESSAGE_TOO_LARGE,
        ErrorCode.RECORD_LIST_TOO_LARGE,
    ),
    HTTPStatus.INTERNAL_SERVER_ERROR: (
        ErrorCode.CORRUPT_MESSAGE,
        ErrorCode.KAFKA_STORAGE_ERROR,
        ErrorCode.UNKNOWN_SERVER_ERROR,
    ),
    HTTPStatus.SERVICE_UNAVAILABLE: (
        ErrorCode.BROKER_NOT_AVAILABLE,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.NETWORK_EXCEPTION,
        ErrorCode.NOT_CONTROLLER,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.NOT_ENOUGH_REPLICAS,
        ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.OFFSET_NOT_AVAILABLE,
        ErrorCode.REPLICA_NOT_AVAILABLE,
    ),
    HTTPStatus.GATEWAY_TIMEOUT: (ErrorCode.REQUEST_TIMED_OUT,),
}
_STATUSES = {code: status for status, codes in _CODES_BY_STATUS.items() for code in codes}


class Refusal(NamedTuple):
    error: str  # Kafka's name for it, or else HTTP's.
    message: str


class _FileResponse(Response):
    def __init__(self, download: Download) -> None:
        self._file = download.file
        headers = {
            "Content-Length": str(self._file.seek(0, os.SEEK_END)),
            "Content-Disposition": f'attachment; filename="{download.name}"',
        }
        self._file.seek(0)
        super().__init__(headers=headers, media_type=BINARY)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await super().__call__(scope, receive, send)
        await send({"type": SEND_FILE, "file": self._file})


def encode(value: Any) -> bytes:
    text = json.dumps(to_json(value), ensure_ascii=False, separators=(",", ":"))
    return restore_numbers(text).encode(errors="replace")


async def success(value: Any) -> Response:
    if value is None:
        return Response(status_code=HTTPStatus.NO_CONTENT)
    if isinstance(value, Download):
        return _FileResponse(value)
    if not isinstance(value, list):
        return Response(encode(value), media_type=JSON)
    chunks = []
    for start in range(0, len(value), _ITEMS_AT_ONCE):
        await trio.lowlevel.checkpoint()  # The brokers share this loop.
        chunks.append(encode(value[start : start + _ITEMS_AT_ONCE])[1:-1])
    return Response(b"[%b]" % b",".join(chunks), media_type=JSON)


def http_refusal(
    status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(Refusal(status.name, message)), status, headers, JSON)


def kafka_refusal(error: ApiError) -> Response:
    status = _STATUSES.get(error.code, HTTPStatus.BAD_REQUEST)
    refusal = Refusal(error.code.name, error.message or error.code.name)
    return Response(encode(refusal), status, media_type=JSON)
