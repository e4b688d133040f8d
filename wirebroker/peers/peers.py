"""Sends a request to any broker by id. One to this broker goes straight to its handler."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, TypeVar

import trio

from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Host
from wirebroker.host.signal import Signal, Watch
from wirebroker.peers.connection import Connection, Connector
from wirebroker.peers.pool import ConnectionPool
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.security.listener_security import ClientSecurity
from wirebroker.security.sasl.exchange import AuthenticationFailed

T = TypeVar("T")

NO_ANSWER, HAS_LEFT = "it did not answer in time", "it left the cluster or restarted"


class PeerAuthenticationError(ApiError):
    """Two brokers' security settings do not agree. Trying again is unlikely to help."""


class LocalDispatch(Protocol):
    async def __call__(self, request: ApiRequest[ResponseT]) -> ResponseT: ...


class Peer(NamedTuple):
    """A live broker. Its broker epoch changes when it restarts."""

    endpoint: Endpoint
    epoch: int


def network_error(node_id: int, cause: str, peer: Peer | None = None) -> ApiError:
    address = f" ({peer.endpoint.host}:{peer.endpoint.port})" if peer else ""
    return ApiError(ErrorCode.NETWORK_EXCEPTION, f"Broker {node_id}: {cause}{address}")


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
        self.find = find
        self.changed = changed
        self._timeout_ms = timeout_ms
        self._pool = ConnectionPool[Peer](host, self._connect)
        self._last_called: dict[int, Peer] = {}

    async def call(
        self, node_id: int, request: ApiRequest[ResponseT], timeout_ms: int | None = None
    ) -> ResponseT:
        """Send it at its latest version. After NETWORK_EXCEPTION it may have been applied."""
        if node_id == self.node_id:
            return await self._dispatch(request)
        return await self._attempt(node_id, timeout_ms, lambda peer: self._pool.call(peer, request))

    async def connect(self, node_id: int, timeout_ms: int) -> tuple[Peer, Connection]:
        """A connection outside the pool, which the caller must close."""

        async def connect(peer: Peer) -> tuple[Peer, Connection]:
            return peer, await self._connect(peer)

        return await self._attempt(node_id, timeout_ms, connect)

    async def _attempt(
        self, node_id: int, timeout_ms: int | None, work: Callable[[Peer], Awaitable[T]]
    ) -> T:
        """It ends early if the broker leaves the cluster or restarts."""
        if (peer := self.find(node_id)) is None:
            raise network_error(node_id, "it is not in the cluster")
        if (earlier := self._last_called.get(node_id, peer)) != peer:
            self._pool.close_idle(earlier)
        self._last_called[node_id] = peer
        scope, has_left = trio.move_on_after((timeout_ms or self._timeout_ms) / 1000), False

        def cancel_if_left() -> None:
            nonlocal has_left
            if self.find(node_id) != peer:
                has_left = True
                scope.cancel()

        try:
            with scope, Watch([self.changed], cancel_if_left):
                return await work(peer)
            if not has_left:
                raise TimeoutError
        except (OSError, MalformedMessage) as error:
            self._pool.close_idle(peer)
            raise network_error(node_id, str(error) or NO_ANSWER, peer) from None
        except AuthenticationFailed as rejection:
            raise PeerAuthenticationError(
                ErrorCode.NETWORK_EXCEPTION, f"Broker {node_id}: {rejection}"
            ) from None
        raise network_error(node_id, HAS_LEFT)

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
