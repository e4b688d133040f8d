"""All of a broker's connections: who is let in, and who has stayed too long."""

import logging
from collections import Counter
from collections.abc import Mapping

import trio

from wirebroker.api.request_context import BrokerServices
from wirebroker.config.security_views import LoginSettings, prefix_of
from wirebroker.config.views import ConnectionSettings, NetworkSettings
from wirebroker.host.network import Channel
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.security.listener_security import ListenerSecurity
from wirebroker.security.quotas import CONNECTIONS
from wirebroker.server.address_limits import AddressLimits
from wirebroker.server.advertised_address_check import AdvertisedAddressCheck
from wirebroker.server.connection import Connection, WaitingFor
from wirebroker.server.memory import ReplyMemory, RequestMemory
from wirebroker.server.storage import descriptors_needed

logger = logging.getLogger("wirebroker.clients")

_LONGEST_SWEEP_MS, _SHORTEST_SWEEP_MS = 1000, 10
_LOOKS_PER_TURN = 1000


class _Quiet:
    """When the sweeper last saw a connection do something."""

    __slots__ = ("moved_bytes", "opened_ms", "since_ms")

    def __init__(self, now_ms: int) -> None:
        self.moved_bytes = 0
        self.opened_ms = self.since_ms = now_ms


class ConnectionManager:
    """One sweeper looks at them all, so that no read or request needs a timer of its own."""

    def __init__(
        self,
        broker: BrokerServices,
        gates: Mapping[str, ListenerSecurity],
        strays: AdvertisedAddressCheck,
        tasks: trio.Nursery,
    ) -> None:
        self._broker = broker
        self._gates = gates
        self._strays = strays
        self._tasks = tasks
        self._settings = settings = broker.settings.view(ConnectionSettings)
        self._login_ms = broker.settings.view(LoginSettings).connection_authentication_timeout_ms
        self._requests: RequestMemory[Connection] = RequestMemory(
            settings.queued_max_request_bytes,
            broker.settings.view(NetworkSettings).socket_request_max_bytes,
        )
        self._replies: ReplyMemory[Connection] = ReplyMemory(settings.queued_max_response_bytes)
        # As in Kafka, clients cannot crowd out brokers that have a listener to themselves.
        network = broker.settings.view(NetworkSettings)
        self._brokers_listener = (
            network.inter_broker_listener_name if len(network.listeners) > 1 else None
        )
        descriptors = broker.host.descriptor_limit
        self._room_for_sockets = max(descriptors - descriptors_needed(descriptors), 1)
        self.address_limits = AddressLimits(broker.host, broker.settings, broker.metadata.changed)
        self._open: dict[Connection, _Quiet] = {}
        self._by_address: Counter[str] = Counter()
        self._by_listener: Counter[str] = Counter()
        self._opened = Signal()

    def admit(self, channel: Channel, listener: str) -> None:
        address = channel.remote_address
        if limit := self._limit_reached(address, listener):
            logger.warning("Refusing a connection from %s: %s", address, limit)
            channel.close()
            return
        connection = Connection(self._broker, channel, listener, self._requests, self._replies)
        self._open[connection] = _Quiet(self._broker.host.monotonic_ms())
        self._by_address[address] += 1
        self._by_listener[listener] += 1
        self._tasks.start_soon(self._serve, connection)
        self._opened.fire()

    def _limit_reached(self, address: str, listener: str) -> str | None:
        settings, count = self._settings, len(self._open)
        per_address = self.address_limits.of(address)
        if self._by_address[address] >= per_address:
            return f"max.connections.per.ip allows it {per_address}"
        own_limit = f"{prefix_of(listener)}max.connections"
        if self._by_listener[listener] >= int(
            self._broker.settings.current.given.get(own_limit, count + 1)
        ):
            return f"{own_limit} is {self._by_listener[listener]}"
        is_for_brokers = listener == self._brokers_listener
        if count >= settings.max_connections and not is_for_brokers:
            return f"max.connections is {settings.max_connections}"
        kept = self._room_for_sockets // 16 if self._brokers_listener and not is_for_brokers else 0
        if count >= self._room_for_sockets - kept:
            return f"the descriptor limit leaves room for {count}; raise `ulimit -n`"
        return None

    async def _serve(self, connection: Connection) -> None:
        try:
            if pause_ms := self._pause_for_rate(connection):
                await trio.sleep(pause_ms / 1000)  # Or it would be back at once.
            else:
                await connection.run(self._gates[connection.listener])
        finally:
            connection.close()
            self._look_for_stray(connection, is_open=False)
            del self._open[connection]
            self._by_listener[connection.listener] -= 1
            self._by_address[connection.address] -= 1
            if not self._by_address[connection.address]:
                del self._by_address[connection.address]

    def _pause_for_rate(self, connection: Connection) -> int:
        """Before it is closed, if its address has opened too many. Zero: it may stay."""
        bucket = self._broker.quotas.of_address(connection.address)
        if not (bucket and (pause_ms := bucket.spend(1))):
            return 0
        bucket.spend(-1)
        logger.warning(
            "Refusing a connection from %s: it is over %s", connection.address, CONNECTIONS
        )
        return min(pause_ms, _LONGEST_SWEEP_MS)

    async def sweep_forever(self) -> None:
        idle_ms = self._settings.connections_max_idle_ms
        pause_ms = _LONGEST_SWEEP_MS if idle_ms < 0 else min(idle_ms // 4, _LONGEST_SWEEP_MS)
        while True:
            await wait(Condition(lambda: bool(self._open), [self._opened]))
            await trio.sleep(max(pause_ms, _SHORTEST_SWEEP_MS) / 1000)
            now_ms = self._broker.host.monotonic_ms()
            self._close_hoarders(now_ms)
            for number, (connection, quiet) in enumerate(list(self._open.items()), 1):
                self._look_at(connection, quiet, now_ms)
                if not number % _LOOKS_PER_TURN:
                    await trio.lowlevel.checkpoint()

    def _look_at(self, connection: Connection, quiet: _Quiet, now_ms: int) -> None:
        if not connection.is_admitted and now_ms - quiet.opened_ms >= self._login_ms:
            logger.warning(
                "Closing the connection from %s: it did not prove who it is within "
                "connection.authentication.timeout.ms",
                connection.address,
            )
            connection.close()
        self._look_for_stray(connection, is_open=True)
        moved_bytes = connection.channel.moved_bytes
        if connection.awaiting is WaitingFor.EVENT:
            connection.end_wait_if_client_left()
        if connection.awaiting is not WaitingFor.CLIENT or moved_bytes != quiet.moved_bytes:
            quiet.moved_bytes, quiet.since_ms = moved_bytes, now_ms
        elif 0 <= self._settings.connections_max_idle_ms <= now_ms - quiet.since_ms:
            message = "Closing the connection from %s: it was idle for connections.max.idle.ms"
            logger.info(message, connection.address)
            connection.close()

    def _look_for_stray(self, connection: Connection, *, is_open: bool) -> None:
        if not connection.errand.is_settled:
            self._strays.look(connection.address, connection.listener, connection.errand, is_open)

    def _close_hoarders(self, now_ms: int) -> None:
        for connection in self._requests.hoarders(now_ms):
            if connection.awaiting is not WaitingFor.BROKER:
                logger.warning(
                    "Closing the connection from %s: it sits on a large request, "
                    "and others wait for queued.max.request.bytes",
                    connection.address,
                )
                connection.close()
        for connection in self._replies.hoarders(now_ms):
            connection.close_for_not_reading()
