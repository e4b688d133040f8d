"""One connection to any Kafka: TLS, the choice of versions, the login, and calls in turn."""

import errno
import os
import socket
import ssl
from typing import NamedTuple

import trio

from wirebroker.client.credentials import Credentials, Login
from wirebroker.client.transport import NonRetriableError
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import api_versions, sasl_authenticate, sasl_handshake
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.sasl.exchange import AuthenticationFailed

_MAX_GREETING_BYTES, _MAX_RESPONSE_BYTES = 1024 * 1024, 2**31 - 1
_RECEIVE_BYTES = 1024 * 1024
_TLS_ALERT = b"\x15\x03"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Unreachable(Exception):
    """The cause, as a clause. Trying again may help."""


class Distrusted(Unreachable):
    """The two ends' security settings do not agree, so trying again will not help."""


class Connection:
    def __init__(
        self, connected: trio.SocketStream, address: Address, credentials: Credentials
    ) -> None:
        self._socket = connected.socket
        self._stream: trio.abc.Stream = connected
        if credentials.tls:
            self._stream = trio.SSLStream(
                connected, credentials.tls, server_hostname=address.host, https_compatible=True
            )
        self._credentials = credentials
        self._incoming = frames.FrameBuffer(_MAX_GREETING_BYTES)
        self._versions: dict[int, range] = {}
        self._has_served = False

    @classmethod
    async def open(cls, address: Address, credentials: Credentials) -> "Connection":
        try:
            connection = cls(await trio.open_tcp_stream(*address), address, credentials)
        except OSError as error:
            raise Unreachable(_cause_of(error)) from None
        except UnicodeError:
            raise Unreachable("that is not a host's name") from None
        try:
            await connection._greet()
        except BaseException:
            connection.close()
            raise
        return connection

    async def call(self, request: ApiRequest[ResponseT]) -> ResponseT:
        response = await self._exchange(request, self._version_for(request))
        self._has_served = True
        return response

    def close(self) -> None:
        self._socket.close()

    async def _greet(self) -> None:
        offered = await self._exchange(api_versions.Request(), 0)
        if offered.error_code:
            raise Unreachable(f"it refuses ApiVersions with error {offered.error_code}")
        self._versions = {
            each.api_key: range(each.min_version, each.max_version + 1) for each in offered.api_keys
        }
        self._incoming.max_frame_bytes = _MAX_RESPONSE_BYTES
        if self._credentials.login:
            try:
                await self._log_in(self._credentials.login)
            except AuthenticationFailed as rejection:
                raise Distrusted(str(rejection)) from None

    async def _log_in(self, login: Login) -> None:
        async def converse(message: bytes) -> bytes:
            response = await self.call(sasl_authenticate.Request(message))
            if response.error_code:
                raise AuthenticationFailed(f"it refuses the login ({response.error_message})")
            return response.auth_bytes

        offer = await self.call(sasl_handshake.Request(login.mechanism))
        if offer.error_code == ErrorCode.ILLEGAL_SASL_STATE:
            raise AuthenticationFailed("it has no SASL on this port; check security.protocol")
        if offer.error_code:
            raise AuthenticationFailed(
                f"it offers {', '.join(offer.mechanisms)}, and not {login.mechanism}"
            )
        await login.log_in(converse, login.user, login.password)

    def _version_for(self, request: ApiRequest[ResponseT]) -> int:
        shared = [v for v in request.VERSIONS if v in self._versions.get(request.KEY, ())]
        if not shared:
            message = f"The broker has no version of {request.NAME} that wirebroker knows."
            raise NonRetriableError(ErrorCode.UNSUPPORTED_VERSION, message)
        return shared[-1]

    async def _exchange(self, request: ApiRequest[ResponseT], version: int) -> ResponseT:
        try:
            client_id = self._credentials.client_id
            await self._stream.send_all(frames.write_request(request, version, 0, client_id))
            while (frame := self._incoming.take()) is None:
                if not (data := await self._stream.receive_some(_RECEIVE_BYTES)):
                    raise self._hang_up()
                self._incoming.feed(bytes(data))
            return frames.read_response(request.RESPONSE, version, frame)[1]
        except MalformedMessage as error:
            if self._versions:
                raise Unreachable(f"its reply to {request.NAME} is malformed ({error})") from None
            if self._incoming.peek(2) == _TLS_ALERT:
                raise Distrusted("it speaks TLS; set security.protocol") from None
            raise Unreachable("it does not speak Kafka's protocol") from None
        except trio.BrokenResourceError as error:
            raise _tls_failure(error.__cause__) or self._hang_up() from None

    def _hang_up(self) -> Unreachable:
        hint = "" if self._has_served else " (does its listener fit security.protocol?)"
        return Unreachable(f"it closed the connection{hint}")


def _tls_failure(error: BaseException | None) -> Distrusted | None:
    if isinstance(error, ssl.SSLCertVerificationError):
        cause = error.verify_message.rstrip(".")
        return Distrusted(f"its certificate is not trusted ({cause}); see ssl.truststore.location")
    if isinstance(error, ssl.SSLError) and error.reason and "EOF" not in error.reason:
        return Distrusted(f"TLS failed ({error.reason.replace('_', ' ').lower()})")
    return None


def _cause_of(error: BaseException) -> str:
    if isinstance(error, socket.gaierror):
        return "the name does not resolve"
    if isinstance(error.__cause__, BaseExceptionGroup):  # One for each address of the host.
        attempts = error.__cause__.exceptions
        refused = (e for e in attempts if getattr(e, "errno", None) == errno.ECONNREFUSED)
        return _cause_of(next(refused, attempts[0]))
    number = error.errno if isinstance(error, OSError) else None
    return os.strerror(number).lower() if number else str(error)
