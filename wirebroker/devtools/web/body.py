"""Reads a request's body, within limits of size and time."""

from http import HTTPStatus

import trio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_BODY_BYTES = 4 * 1024 * 1024
_BODY_TIMEOUT_S = 30


async def read_body(request: Request) -> bytes:
    body = bytearray()
    try:
        with trio.fail_after(_BODY_TIMEOUT_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    message = f"The body is over {MAX_BODY_BYTES} bytes: send it in parts."
                    raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
    except (trio.TooSlowError, ClientDisconnect):
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, "The body did not arrive whole.") from None
    return bytes(body)
