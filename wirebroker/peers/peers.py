"""One way to call any broker. A call to oneself meets the same handler, with no socket between."""

from collections.abc import Callable
from typing import Protocol

import trio

from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Host
from wirebroker.host.network import Channel
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT

_MAX_RESPONSE_BYTES = 2**31 - 1
_MAX_IDLE_CHANNELS = 4
_RECEIVE_BYTES = 1024 * 1024


class LocalDispatch(Protocol):
    async def __call__(self, request: ApiRequest[ResponseT]) -> ResponseT: ...


class Peers:
    def __init__(
        self,
        host: Host,
        node_id: int,
        *,
        dispatch: LocalDispatch,
        find: Callable[[int], Endpoint | None],
        timeout_ms: int,
    ) -> None:
        self.node_id = node_id
        self._host = host
        self._dispatch = dispatch
        self._find = find
        self._timeout_ms = timeout_ms
        # A channel carries one call at a time, so that no call waits behind a long poll.
        self._idle: dict[Endpoint, list[Channel]] = {}

    async def call(self, node_id: int, request: ApiRequest[ResponseT]) -> ResponseT:
        """At the request's latest version. After NETWORK_EXCEPTION its fate is unknown."""
        if node_id == self.node_id:
            return await self._dispatch(request)
        endpoint = self._find(node_id)
        if endpoint is None:
            raise ApiError(ErrorCode.NETWORK_EXCEPTION, f"Broker {node_id} is not registered.")
        try:
            with trio.fail_after(self._timeout_ms / 1000):
                return await self._call_over_socket(endpoint, request)
        except (OSError, MalformedMessage, trio.TooSlowError) as error:
            cause = str(error) or "it did not answer in time"
            raise ApiError(ErrorCode.NETWORK_EXCEPTION, f"Broker {node_id}: {cause}") from None

    async def _call_over_socket(
        self, endpoint: Endpoint, request: ApiRequest[ResponseT]
    ) -> ResponseT:
        idle = self._idle.setdefault(endpoint, [])
        channel = idle.pop() if idle else await self._host.connect(endpoint.host, endpoint.port)
        version, incoming = request.VERSIONS[-1], frames.FrameBuffer(_MAX_RESPONSE_BYTES)
        try:
            client_id = f"broker-{self.node_id}"
            await channel.send([frames.write_request(request, version, 0, client_id)])
            while (frame := incoming.take()) is None:
                if not (data := await channel.receive(_RECEIVE_BYTES)):
                    raise ConnectionResetError("it closed the connection")
                incoming.feed(data)
            _, response = frames.read_response(request.RESPONSE, version, frame)
        except BaseException:
            channel.close()
            raise
        if len(idle) < _MAX_IDLE_CHANNELS:
            idle.append(channel)
        else:
            channel.close()
        return response

    def close(self) -> None:
        for channels in self._idle.values():
            while channels:
                channels.pop().close()
