"""Sends a request to any broker by id. One to this broker goes straight to its handler."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import trio

from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Host
from wirebroker.host.signal import NEVER, Condition, Signal, Watch
from wirebroker.peers.connection import Connection, Connector
from wirebroker.peers.pool import ConnectionPool
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.listener_security import ClientSecurity
from wirebroker.security.sasl.exchange import AuthenticationFailed


class PeerAuthenticationError(ApiError):
    """Two brokers' security settings do not agree. Trying again is unlikely to help."""


class LocalDispatch(Protocol):
    async def __call__(self, request: ApiRequest[ResponseT]) -> ResponseT: ...


class Peer(NamedTuple):
    """A live broker. Its broker epoch changes when it restarts."""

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
        connector: Connector | None = None,
    ) -> None:
        """`changed` fires when `find` may have a new answer."""
        self.node_id = node_id
        self._cluster_id = cluster_id
        self._connector = connector or Connector(host, ClientSecurity())
        self._dispatch = dispatch
        self._find = find
        self._changed = changed
        self._timeout_ms = timeout_ms
        self._pool = ConnectionPool[Peer](host, self._connect)
        self._last_called: dict[int, Peer] = {}

    async def call(
        self,
        node_id: int,
        request: ApiRequest[ResponseT],
        timeout_ms: int | None = None,
        *,
        hurry: Condition | None = None,
        abandon: Condition = NEVER,
    ) -> ResponseT:
        """Send it at its latest version. After NETWORK_EXCEPTION it may have been applied.

        `hurry` has a waiting Fetch answered at once, and `abandon` gives up on the response.
        """
        if node_id == self.node_id:
            return await self._dispatch(request)
        peer, cause = self._find(node_id), "it is not in the cluster"
        if peer is not None:
            if (earlier := self._last_called.get(node_id, peer)) != peer:
                self._pool.close_idle(earlier)
            self._last_called[node_id] = peer
            # One scope for every reason to stop, since a follower makes a call for each write.
            timeout_s = (timeout_ms or self._timeout_ms) / 1000
            scope, is_given_up = trio.CancelScope(deadline=trio.current_time() + timeout_s), False

            def give_up_if_due() -> None:
                nonlocal is_given_up
                if abandon.is_met() or self._find(node_id) != peer:
                    is_given_up = True
                    scope.cancel()

            try:
                with scope, Watch([self._changed, *abandon.signals], give_up_if_due):
                    return await self._pool.call(peer, request, hurry)
                if not is_given_up:
                    raise TimeoutError("it did not answer in time")
            except (OSError, MalformedMessage) as error:
                self._pool.close_idle(peer)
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
        """The broker id in a client id, if it is that of one of this cluster's brokers."""
        if not (client_id.endswith(self._cluster_id) and self.is_own_cluster(client_id)):
            return None
        number = client_id.partition("@")[0].removeprefix("broker-")
        return int(number) if number.isdecimal() and len(number) <= 10 else None

    def is_other_cluster(self, client_id: str) -> bool:
        """Another cluster's broker can connect to an address that this one has taken over."""
        _, at, cluster_id = client_id.partition("@")
        return bool(at) and cluster_id != self._cluster_id

    def close(self) -> None:
        self._pool.close()

    async def _connect(self, peer: Peer) -> Connection:
        client_id = f"broker-{self.node_id}@{self._cluster_id}"
        return await self._connector.connect(peer.endpoint.host, peer.endpoint.port, client_id)
