"""Access control: the checks of Host, Origin and token that every request passes first."""

import hmac
import re
from base64 import b64decode
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple, Protocol

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wirebroker.host.network import is_loopback

_OPEN_PATH = "/ready"
_AUTHORITY = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[^:\[\]]+))(?::[0-9]*)?")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_ON_EVERY_REPLY = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class AccessPolicy(NamedTuple):
    loopback_name: str | None  # What it was told to bind to, if only this machine reaches that.
    token: str | None


class Refuse(Protocol):
    def __call__(
        self, status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None
    ) -> Response: ...


class AccessControl:
    def __init__(self, app: ASGIApp, access: AccessPolicy, refuse: Refuse) -> None:
        self._refuse = refuse
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_ON_EVERY_REPLY]
            await send(message)

        refusal = self._refusal(scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_with_policy)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_our_host(host):
            message = f"The Host {host!r} is not a loopback name: use localhost, or --http-host."
            return self._refuse(HTTPStatus.FORBIDDEN, message)
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return self._refuse(HTTPStatus.FORBIDDEN, f"The Origin {origin!r} is another site.")
        # An image or a script on another site sends no Origin. A link to the console is welcome.
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and path != "/":
            return self._refuse(HTTPStatus.FORBIDDEN, "This request comes from another site.")
        if self._access.token is None or path == _OPEN_PATH:
            return None
        if hmac.compare_digest(_token_in(headers), self._access.token.encode()):
            return None
        message = (
            "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`; in a "
            "browser, it is the password. It is WIREBROKER_HTTP_TOKEN, or else in the broker's log."
        )
        # Not a cookie, which a browser would show to every other port of this host.
        challenge = {"WWW-Authenticate": 'Basic realm="wirebroker", charset="UTF-8"'}
        return self._refuse(HTTPStatus.UNAUTHORIZED, message, challenge)

    def _is_our_host(self, host: str) -> bool:
        """A page can point its own name at 127.0.0.1. Any port will do: tunnels change it."""
        if self._access.loopback_name is None:
            return True
        parts = _AUTHORITY.fullmatch(host)
        name = (parts["six"] or parts["name"]) if parts else ""
        return is_loopback(name) or name == self._access.loopback_name


def _token_in(headers: Headers) -> bytes:
    scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() == b"bearer":
        return given.strip()
    try:
        return b64decode(given).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
