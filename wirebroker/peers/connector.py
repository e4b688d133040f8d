"""Opens a channel to another broker, with the TLS and the login that its listener asks for."""

import math
from typing import NamedTuple

from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Host
from wirebroker.host.network import Channel
from wirebroker.protocol import frames
from wirebroker.protocol.messages import sasl_authenticate, sasl_handshake
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.listener_security import ClientSecurity
from wirebroker.security.sasl.exchange import AuthenticationFailed

_MAX_RESPONSE_BYTES = 2**31 - 1
_RECEIVE_BYTES = 1024 * 1024
_USED_SHARE_OF_A_SESSION = 0.8


class Line(NamedTuple):
    channel: Channel
    client_id: str
    usable_until_ms: float = math.inf  # A new line costs no more than logging in again would.

    async def call(self, request: ApiRequest[ResponseT]) -> ResponseT:
        version, incoming = request.VERSIONS[-1], frames.FrameBuffer(_MAX_RESPONSE_BYTES)
        await self.channel.send([frames.write_request(request, version, 0, self.client_id)])
        while (frame := incoming.take()) is None:
            if not (data := await self.channel.receive(_RECEIVE_BYTES)):
                raise ConnectionResetError("it closed the connection")
            incoming.feed(data)
        return frames.read_response(request.RESPONSE, version, frame)[1]


class Connector:
    def __init__(
        self, host: Host, shown: ClientSecurity, certified_name: str | None = None
    ) -> None:
        """`certified_name` is what the others' certificates say, if not the address dialled."""
        self._host = host
        self._pass = shown
        self._certified_name = certified_name

    async def dial(self, endpoint: Endpoint, client_id: str) -> Line:
        channel = await self._host.connect(endpoint.host, endpoint.port)
        try:
            if self._pass.tls:
                channel = await self._pass.tls.open(channel, self._certified_name or endpoint.host)
            return await self._log_in(Line(channel, client_id))
        except BaseException:
            channel.close()
            raise

    async def _log_in(self, line: Line) -> Line:
        login, began_ms, session_ms = self._pass.login, self._host.monotonic_ms(), 0
        if login is None:
            return line

        async def converse(message: bytes) -> bytes:
            nonlocal session_ms
            response = await line.call(sasl_authenticate.Request(message))
            if response.error_code:
                raise AuthenticationFailed(
                    f"it refuses this broker's login ({response.error_message})"
                )
            session_ms = response.session_lifetime_ms
            return response.auth_bytes

        if (await line.call(sasl_handshake.Request(login.mechanism))).error_code:
            raise AuthenticationFailed(f"it does not offer SASL mechanism {login.mechanism}")
        await login.log_in(converse)
        usable_ms = session_ms * _USED_SHARE_OF_A_SESSION or math.inf
        return line._replace(usable_until_ms=began_ms + usable_ms)
