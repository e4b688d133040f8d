"""One way to call any broker. A call to oneself meets the same handler, with no socket between."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import trio

from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import unless
from wirebroker.peers.connector import Connector, Line
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.listener_security import ClientSecurity
from wirebroker.security.sasl.exchange import AuthenticationFailed

_MAX_IDLE_CHANNELS = 8


class PeerAuthenticationError(ApiError):
    """Two brokers' security settings do not agree. Trying again is unlikely to help."""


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
        dialer: Connector | None = None,
    ) -> None:
        """`changed` fires when `find` may have a new answer."""
        self.node_id = node_id
        self._cluster_id = cluster_id
        self._host = host
        self._dialer = dialer or Connector(host, ClientSecurity())
        self._dispatch = dispatch
        self._find = find
        self._changed = changed
        self._timeout_ms = timeout_ms
        # A line carries one call at a time, so that no call waits behind a long poll.
        self._idle: dict[int, list[tuple[Peer, Line]]] = {}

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
            except AuthenticationFailed as rejection:
                raise PeerAuthenticationError(
                    ErrorCode.NETWORK_EXCEPTION, f"Broker {node_id}: {rejection}"
                ) from None
        raise ApiError(ErrorCode.NETWORK_EXCEPTION, f"Broker {node_id}: {cause}")

    def is_own_cluster(self, client_id: str) -> bool:
        return client_id.partition("@")[2] == self._cluster_id

    def broker_id_of(self, client_id: str) -> int | None:
        """Which of this cluster's brokers a client id says that it is."""
        if not self.is_own_cluster(client_id):
            return None
        number = client_id.partition("@")[0].removeprefix("broker-")
        return int(number) if number.isdecimal() and len(number) <= 10 else None

    def is_other_cluster(self, client_id: str) -> bool:
        """A broker may call an address that has since come to be another cluster's."""
        _, at, cluster_id = client_id.partition("@")
        return bool(at) and cluster_id != self._cluster_id

    async def _call_over_socket(
        self, node_id: int, peer: Peer, request: ApiRequest[ResponseT]
    ) -> ResponseT:
        line = await self._line_to(node_id, peer)
        try:
            response = await line.call(request)
        except BaseException:
            line.channel.close()
            raise
        if len(idle := self._idle.setdefault(node_id, [])) < _MAX_IDLE_CHANNELS:
            idle.append((peer, line))
        else:
            line.channel.close()
        return response

    async def _line_to(self, node_id: int, peer: Peer) -> Line:
        while idle := self._idle.get(node_id):
            other_end, line = idle.pop()
            is_usable = other_end == peer and self._host.monotonic_ms() < line.usable_until_ms
            if is_usable and not line.channel.has_peer_closed():
                return line
            line.channel.close()
        return await self._dialer.dial(peer.endpoint, f"broker-{self.node_id}@{self._cluster_id}")

    def _close_idle(self, node_id: int) -> None:
        for _, line in self._idle.pop(node_id, ()):
            line.channel.close()

    def close(self) -> None:
        for node_id in list(self._idle):
            self._close_idle(node_id)
