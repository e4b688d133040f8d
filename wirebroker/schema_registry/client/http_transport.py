"""Calls a registry over HTTP or HTTPS, with Basic auth."""

import json
import urllib.request
from base64 import b64encode
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlencode, urlsplit

import trio

from wirebroker.client.requester import with_retries
from wirebroker.config.values import SettingError
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.schema_registry.client.client import Refusal, RestCall

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_MAX_REPLY_BYTES = 64 * 1024 * 1024
_RETRIABLE = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class HttpTransport:
    """Only the registry's own errors are `Refusal`s: not an outage, nor a wrong password."""

    def __init__(self, url: str, user_info: str | None, timeout_s: float) -> None:
        """`user_info` is "user:password", for a URL that has none."""
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise SettingError("A registry's URL is of the form http://HOST:PORT.")
        in_url, _, host = parts.netloc.rpartition("@")
        self._url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        self._user_info = unquote(in_url) or user_info
        self._timeout_s = timeout_s

    async def send(self, call: RestCall) -> Any:
        async def attempt() -> Any:
            return await trio.to_thread.run_sync(partial(self._send, call), abandon_on_cancel=True)

        return await with_retries(attempt, self._timeout_s, f"The registry at {self._url}")

    def _send(self, call: RestCall) -> Any:
        try:
            status, body = self._exchange(call)
        except (HTTPException, OSError, ValueError) as error:
            cause = getattr(error, "reason", error)
            is_final = isinstance(cause, ValueError)  # A bad certificate is one.
            cause = getattr(cause, "strerror", None) or cause
            raise ApiError(
                ErrorCode.INVALID_REQUEST if is_final else ErrorCode.NETWORK_EXCEPTION,
                f"Cannot reach the registry at {self._url}: {cause}.",
            ) from None
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        if status < HTTPStatus.MULTIPLE_CHOICES and reply is not None:
            return reply
        cause = "which is not a schema registry's reply. Check its URL."
        match reply:
            case _ if status in _DENIED:
                cause = "so give it credentials, as in http://USER:PASSWORD@HOST:PORT."
            case {"error_code": int(code), "message": str(message)}:
                if status not in _RETRIABLE:
                    raise Refusal(status, code, message)
                cause = f"and says: {message}"
        raise ApiError(
            ErrorCode.NETWORK_EXCEPTION if status in _RETRIABLE else ErrorCode.INVALID_REQUEST,
            f"The registry at {self._url} answers with status {status}, {cause}",
        )

    def _exchange(self, call: RestCall) -> tuple[int, bytes]:
        path = call.route.format_map({n: quote(text, safe="") for n, text in call.path.items()})
        request = urllib.request.Request(
            f"{self._url}{path}?{urlencode(call.query)}".removesuffix("?"),
            None if call.body is None else json.dumps(call.body).encode(),
            {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE, "User-Agent": "wirebroker"},
            method=call.method,
        )
        if self._user_info:
            token = b64encode(self._user_info.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            response = urllib.request.urlopen(request, timeout=self._timeout_s)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read(_MAX_REPLY_BYTES)
