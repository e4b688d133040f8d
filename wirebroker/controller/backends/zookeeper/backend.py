"""The metadata backend for brokers that coordinate through ZooKeeper."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from random import Random
from typing import TypeVar

import trio

from wirebroker.config.views import ZooKeeperSettings
from wirebroker.controller.backends.backend import (
    BackendSession,
    LiveBroker,
    RegistrationRefused,
    SessionState,
)
from wirebroker.controller.backends.zookeeper.cluster_id import bootstrap_cluster, read_cluster_id
from wirebroker.controller.backends.zookeeper.connect_string import parse_connect_string
from wirebroker.controller.backends.zookeeper.connection import ConnectionLost, ZooKeeperConnection
from wirebroker.controller.backends.zookeeper.session import ZooKeeperSession, await_broker_id
from wirebroker.controller.backends.zookeeper.tree_reader import TreeReader
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.topics import id_to_text, new_id

logger = logging.getLogger("wirebroker.zookeeper")

T = TypeVar("T")

_PROBE_INTERVAL_MS = 2000
_RETRY_BACKOFF_S = 0.1


@asynccontextmanager
async def open_backend(
    settings: ZooKeeperSettings, clock: Clock, random: Random, known_cluster: tuple[str, str] | None
) -> AsyncIterator["ZooKeeperBackend"]:
    """`known_cluster` is the path of a data directory that has been used, and its cluster id."""
    backend = ZooKeeperBackend(settings, clock)
    await backend.resolve_cluster_id(
        settings.cluster_id or id_to_text(new_id(random)), known_cluster
    )
    yield backend


class ZooKeeperBackend:
    def __init__(self, settings: ZooKeeperSettings, clock: Clock) -> None:
        self.cluster_id = ""
        self._address = parse_connect_string(settings.zookeeper_connect or "")
        self._timeout_ms = settings.zookeeper_session_timeout_ms
        self._connect_timeout_ms = settings.zookeeper_connection_timeout_ms or self._timeout_ms
        self._clock = clock
        self._last_connection: ZooKeeperConnection | None = None  # Of the latest session.

    async def resolve_cluster_id(
        self, new_cluster_id: str, known_cluster: tuple[str, str] | None
    ) -> None:
        async def read_or_bootstrap(connection: ZooKeeperConnection) -> str | None:
            while not (found := await read_cluster_id(connection)) and not known_cluster:
                await bootstrap_cluster(connection, new_cluster_id)
            if connection.timeout_ms != self._timeout_ms:
                logger.warning(
                    "zookeeper.session.timeout.ms is %d, but ZooKeeper negotiated %d",
                    *(self._timeout_ms, connection.timeout_ms),
                )
            return found

        found = await self._run_at_startup(read_or_bootstrap)
        if known_cluster and found != known_cluster[1]:
            raise RegistrationRefused(
                f"{known_cluster[0]} belongs to cluster {known_cluster[1]}, but ZooKeeper at "
                f"{self._address} holds {_describe_cluster(found)}; correct zookeeper.connect, "
                "restore ZooKeeper's data, or choose another --data-dir"
            )
        self.cluster_id = found or ""

    async def await_free_broker_id(self, node_id: int) -> None:
        await self._run_at_startup(
            lambda connection: await_broker_id(connection, self._clock, node_id)
        )

    async def read_image(self) -> MetadataImage:
        return await self._run_at_startup(
            lambda connection: TreeReader(connection).read_image(version=0)
        )

    async def _run_at_startup(self, work: Callable[[ZooKeeperConnection], Awaitable[T]]) -> T:
        """Run `work` on a temporary connection. For startup, so it gives up after a timeout."""
        deadline_ms = self._clock.monotonic_ms() + self._connect_timeout_ms
        while (left_ms := deadline_ms - self._clock.monotonic_ms()) > 0:
            with suppress(ConnectionLost):
                async with self._connected(left_ms) as connection:
                    return await work(connection)
        raise RegistrationRefused(
            f"cannot reach ZooKeeper at {self._address.servers} "
            f"within {self._connect_timeout_ms} ms; "
            "start it, correct zookeeper.connect, or raise zookeeper.connection.timeout.ms"
        )

    @asynccontextmanager
    async def _connected(self, timeout_ms: float) -> AsyncIterator[ZooKeeperConnection]:
        """If it has not connected within `timeout_ms`, its first call raises `ConnectionLost`."""
        connection = ZooKeeperConnection(self._address, self._timeout_ms, self._connect_timeout_ms)
        async with connection.opened():
            await wait(connection.is_connected_or_expired, timeout_ms)
            yield connection

    @asynccontextmanager
    async def register(self, broker: LiveBroker) -> AsyncIterator[BackendSession]:
        while True:
            seen_zxid = self._seen_zxid
            async with self._connected(self._timeout_ms) as connection:
                session = ZooKeeperSession(connection, self._clock, broker)
                if await self._verify_cluster(connection, seen_zxid) and await session.register():
                    self._last_connection = connection
                    async with trio.open_nursery() as tasks:
                        tasks.start_soon(session.watch_cluster)
                        tasks.start_soon(self._monitor_outages, connection)
                        yield session
                        tasks.cancel_scope.cancel()
                    return
            await trio.sleep(_RETRY_BACKOFF_S)

    @property
    def _seen_zxid(self) -> int:
        return self._last_connection.last_zxid if self._last_connection else 0

    async def _monitor_outages(self, connection: ZooKeeperConnection) -> None:
        """Log outages, and check during one that ZooKeeper has not lost data.

        A server that has lost data drops any session that saw a later zxid, so this probes with a
        new session.
        """
        is_disconnected = Condition(
            lambda: connection.state is SessionState.SUSPENDED, [connection.changed]
        )
        while True:
            await wait(is_disconnected)
            logger.warning("Disconnected from ZooKeeper at %s; still serving", self._address)
            await wait(connection.is_connected_or_expired, _PROBE_INTERVAL_MS)
            while is_disconnected.is_met():
                seen_zxid = self._seen_zxid
                async with self._connected(_PROBE_INTERVAL_MS) as probe:
                    await self._verify_cluster(probe, seen_zxid)
                await wait(connection.is_connected_or_expired, _PROBE_INTERVAL_MS)
            if connection.state is SessionState.CONNECTED:
                logger.info("Reconnected to ZooKeeper")

    async def _verify_cluster(self, connection: ZooKeeperConnection, seen_zxid: int) -> bool:
        """Check that ZooKeeper still has this cluster's data. Returns False if it did not answer.

        `seen_zxid` must have been read before this connection was opened.
        """
        try:
            found = await read_cluster_id(connection)
        except ConnectionLost:
            return False
        if found != self.cluster_id:
            raise RegistrationRefused(
                f"ZooKeeper at {self._address} has lost cluster {self.cluster_id}, and now holds "
                f"{_describe_cluster(found)}; restore ZooKeeper's data, then start the broker again"
            )
        if connection.last_zxid < seen_zxid:
            raise RegistrationRefused(
                f"ZooKeeper at {self._address} has gone back from transaction {seen_zxid} to "
                f"{connection.last_zxid}; restore its latest data, or stop every broker and "
                "start them again on what it holds"
            )
        return True


def _describe_cluster(cluster_id: str | None) -> str:
    return f"cluster {cluster_id}" if cluster_id else "no cluster"
