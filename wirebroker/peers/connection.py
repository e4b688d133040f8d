"""An outgoing connection to a broker: TLS, ApiVersions, SASL, then one request at a time.

Brokers use it to call each other, and `wirebroker.client` to call any Kafka. Failures are
`OSError`, `MalformedMessage` and `AuthenticationFailed`; each message is a clause about "it".
"""

import math
from collections.abc import Awaitable
from typing import Any

from wirebroker.host.machine import Host
from wirebroker.host.network import Channel
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import api_versions, sasl_authenticate, sasl_handshake
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.listener_security import ClientSecurity
from wirebroker.security.sasl.exchange import AuthenticationFailed

_MAX_RESPONSE_BYTES = 2**31 - 1
_MAX_API_VERSIONS_BYTES = 1024 * 1024  # Another protocol's first bytes read as a huge length.
_RECEIVE_BYTES = 1024 * 1024
_TLS_ALERT = b"\x15\x03"
_USABLE_SHARE_OF_SESSION = 0.8


class Connection:
    def __init__(self, channel: Channel, client_id: str) -> None:
        self._channel = channel
        self._client_id = client_id
        self._incoming = frames.FrameBuffer(_MAX_RESPONSE_BYTES)
        self._versions: dict[int, range] | None = None
        # It is replaced before its SASL session expires, which costs no more than KIP-368 would.
        self.usable_until_ms = math.inf

    async def call(self, request: ApiRequest[ResponseT]) -> ResponseT:
        """Send it at the highest negotiated version, or without negotiation at our latest."""
        if self._versions is None:
            return await self._exchange(request, request.VERSIONS[-1])
        shared = [v for v in request.VERSIONS if v in self._versions.get(request.KEY, ())]
        if not shared:
            message = f"The broker has no version of {request.NAME} that wirebroker knows."
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)
        return await self._exchange(request, shared[-1])

    async def negotiate_versions(self) -> None:
        self._incoming.max_frame_bytes = _MAX_API_VERSIONS_BYTES
        try:
            response = await self._exchange(api_versions.Request(), 0)
        except MalformedMessage:
            if self._incoming.peek(2) == _TLS_ALERT:
                raise AuthenticationFailed("it speaks TLS; set security.protocol") from None
            raise MalformedMessage("it does not speak Kafka's protocol") from None
        if response.error_code:
            raise ConnectionError(f"it refuses ApiVersions with error {response.error_code}")
        self._incoming.max_frame_bytes = _MAX_RESPONSE_BYTES
        self._versions = {
            api.api_key: range(api.min_version, api.max_version + 1) for api in response.api_keys
        }

    def has_peer_closed(self) -> bool:
        return self._channel.has_peer_closed()

    def close(self) -> None:
        self._channel.close()

    async def _exchange(self, request: ApiRequest[ResponseT], version: int) -> ResponseT:
        await self.send(request, version)
        return await self.receive(request, version)

    def send(self, request: ApiRequest[Any], version: int) -> Awaitable[None]:
        return self._channel.send([frames.write_request(request, version, 0, self._client_id)])

    def queue(self, request: ApiRequest[Any], version: int) -> bool:
        """Send it behind an unanswered one. False if some is left, which `drain` must then send."""
        frame = frames.write_request(request, version, 1, self._client_id)
        return self._channel.send_nowait([frame])

    async def drain(self) -> None:
        await self._channel.drain()

    async def receive(self, request: ApiRequest[ResponseT], version: int) -> ResponseT:
        try:
            while (frame := self._incoming.next_frame()) is None:
                if not (data := await self._channel.receive(_RECEIVE_BYTES)):
                    raise ConnectionResetError("it closed the connection")
                self._incoming.feed(data)
            return frames.read_response(request.RESPONSE, version, frame)[1]
        except MalformedMessage as error:
            raise MalformedMessage(f"its reply to {request.NAME} is malformed ({error})") from None


class Connector:
    """Opens connections with one set of security settings."""

    def __init__(
        self,
        host: Host,
        security: ClientSecurity,
        server_name: str | None = None,
        *,
        negotiates_versions: bool = False,
    ) -> None:
        """`server_name` is the name in the brokers' certificates, if it is not their address."""
        self._host = host
        self._security = security
        self._server_name = server_name
        self._negotiates_versions = negotiates_versions

    async def connect(self, address: str, port: int, client_id: str) -> Connection:
        channel = await self._host.connect(address, port)
        try:
            if self._security.tls:
                channel = await self._security.tls.open(channel, self._server_name or address)
            connection = Connection(channel, client_id)
            if self._negotiates_versions:
                await connection.negotiate_versions()
            await self._authenticate(connection)
        except BaseException:
            channel.close()
            raise
        return connection

    async def _authenticate(self, connection: Connection) -> None:
        """The client side of SASL: SaslHandshake, then SaslAuthenticate for each token."""
        login, began_ms = self._security.login, self._host.monotonic_ms()
        if login is None:
            return

        async def send_token(token: bytes) -> bytes:
            response = await connection.call(sasl_authenticate.Request(token))
            if response.error_code:
                raise AuthenticationFailed(f"it refuses the login ({response.error_message})")
            usable_ms = response.session_lifetime_ms * _USABLE_SHARE_OF_SESSION or math.inf
            connection.usable_until_ms = began_ms + usable_ms
            return response.auth_bytes

        handshake = await connection.call(sasl_handshake.Request(login.mechanism))
        if handshake.error_code == ErrorCode.ILLEGAL_SASL_STATE:
            raise AuthenticationFailed("it has no SASL on this port; check security.protocol")
        if handshake.error_code:
            enabled = ", ".join(handshake.mechanisms)
            raise AuthenticationFailed(f"it offers {enabled}, and not {login.mechanism}")
        await login.log_in(send_token)
