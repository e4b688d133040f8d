"""One way to call any broker. A call to oneself meets the same handler, with no socket between."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import trio

from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Host
from wirebroker.host.network import Channel
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waiting import unless
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT

_MAX_RESPONSE_BYTES = 2**31 - 1
_MAX_IDLE_CHANNELS = 8
_RECEIVE_BYTES = 1024 * 1024


class LocalDispatch(Protocol):
    async def __call__(self, request: ApiRequest[ResponseT]) -> ResponseT: ...


class Peer(NamedTuple):
    """One run of a live broker."""

    endpoint: Endpoint
    epoch: int


class Peers:
    def __init__(
        self,
        host: Host,
        node_id: int,
        cluster_id: str,
        *,
        dispatch: LocalDispatch,
        find: Callable[[int], Peer | None],
        changed: Signal,
        timeout_ms: int,
    ) -> None:
        """`changed` fires when `find` may have a new answer."""
        self.node_id = node_id
        self._cluster_id = cluster_id
        self._host = host
        self._dispatch = dispatch
        self._find = find
        self._changed = changed
        self._timeout_ms = timeout_ms
        # A channel carries one call at a time, so that no call waits behind a long poll.
        self._idle: dict[int, list[tuple[Peer, Channel]]] = {}

    async def call(
        self, node_id: int, request: ApiRequest[ResponseT], timeout_ms: int | None = None
    ) -> ResponseT:
        """At the request's latest version. After NETWORK_EXCEPTION its fate is unknown."""
        if node_id == self.node_id:
            return await self._dispatch(request)
        peer, cause = self._find(node_id), "it is not in the cluster"
        if peer is not None:
            has_left = Condition(lambda: self._find(node_id) != peer, [self._changed])
            try:
                with trio.fail_after((timeout_ms or self._timeout_ms) / 1000), unless(has_left):
                    return await self._call_over_socket(node_id, peer, request)
            except (OSError, MalformedMessage, trio.TooSlowError) as error:
                self._close_idle(node_id)  # Whatever ails this one may well ail them.
                address = f"{peer.endpoint.host}:{peer.endpoint.port}"
                cause = f"{str(error) or 'it did not answer in time'} ({address})"
        raise ApiError(ErrorCode.NETWORK_EXCEPTION, f"Broker {node_id}: {cause}")

    def is_of_another_cluster(self, client_id: str) -> bool:
        """A broker may call an address that has since come to be another cluster's."""
        _, at, cluster_id = client_id.partition("@")
        return bool(at) and cluster_id != self._cluster_id

    async def _call_over_socket(
        self, node_id: int, peer: Peer, request: ApiRequest[ResponseT]
    ) -> ResponseT:
        channel = await self._channel_to(node_id, peer)
        version, incoming = request.VERSIONS[-1], frames.FrameBuffer(_MAX_RESPONSE_BYTES)
        try:
            client_id = f"broker-{self.node_id}@{self._cluster_id}"
            await channel.send([frames.write_request(request, version, 0, client_id)])
            while (frame := incoming.take()) is None:
                if not (data := await channel.receive(_RECEIVE_BYTES)):
                    raise ConnectionResetError("it closed the connection")
                incoming.feed(data)
            _, response = frames.read_response(request.RESPONSE, version, frame)
        except BaseException:
            channel.close()
            raise
        if len(idle := self._idle.setdefault(node_id, [])) < _MAX_IDLE_CHANNELS:
            idle.append((peer, channel))
        else:
            channel.close()
        return response

    async def _channel_to(self, node_id: int, peer: Peer) -> Channel:
        while idle := self._idle.get(node_id):
            other_end, channel = idle.pop()
            if other_end == peer and not channel.has_peer_closed():
                return channel
            channel.close()
        return await self._host.connect(peer.endpoint.host, peer.endpoint.port)

    def _close_idle(self, node_id: int) -> None:
        for _, channel in self._idle.pop(node_id, ()):
            channel.close()

    def close(self) -> None:
        for node_id in list(self._idle):
            self._close_idle(node_id)
