"""A broker's client connections: connection limits, and idle and authentication timeouts."""

import logging
from collections import Counter
from collections.abc import Mapping

import trio

from wirebroker.api.request_context import BrokerServices
from wirebroker.config.security_views import AuthenticationSettings, listener_prefix
from wirebroker.config.views import ConnectionSettings, NetworkSettings
from wirebroker.host.network import Channel
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.security.listener_security import ListenerSecurity
from wirebroker.security.quotas import CONNECTION_CREATION_RATE
from wirebroker.server.address_limits import AddressLimits
from wirebroker.server.advertised_address_check import AdvertisedAddressCheck
from wirebroker.server.connection import Connection, WaitingFor
from wirebroker.server.memory import RequestMemory, ResponseMemory
from wirebroker.server.storage import reserved_descriptors

logger = logging.getLogger("wirebroker.clients")

_MAX_SWEEP_MS, _MIN_SWEEP_MS = 1000, 10
_CHECKS_PER_YIELD = 1000


class _Activity:
    """A connection's last activity, as seen by the periodic sweep."""

    __slots__ = ("last_active_ms", "opened_ms", "transferred_bytes")

    def __init__(self, now_ms: int) -> None:
        self.transferred_bytes = 0
        self.opened_ms = self.last_active_ms = now_ms


class ConnectionManager:
    """One periodic sweep checks all connections, so reads and requests need no timers."""

    def __init__(
        self,
        broker: BrokerServices,
        listener_security: Mapping[str, ListenerSecurity],
        address_check: AdvertisedAddressCheck,
        tasks: trio.Nursery,
    ) -> None:
        self._broker = broker
        self._listener_security = listener_security
        self._address_check = address_check
        self._tasks = tasks
        self._settings = settings = broker.settings.view(ConnectionSettings)
        self._authentication_timeout_ms = broker.settings.view(
            AuthenticationSettings
        ).connection_authentication_timeout_ms
        self._request_memory: RequestMemory[Connection] = RequestMemory(
            settings.queued_max_request_bytes,
            broker.settings.view(NetworkSettings).socket_request_max_bytes,
        )
        self._response_memory: ResponseMemory[Connection] = ResponseMemory(
            settings.queued_max_response_bytes
        )
        # As in Kafka, a dedicated inter-broker listener is exempt from max.connections.
        network = broker.settings.view(NetworkSettings)
        self._inter_broker_listener = (
            network.inter_broker_listener_name if len(network.listeners) > 1 else None
        )
        descriptors = broker.host.descriptor_limit
        self._max_sockets = max(descriptors - reserved_descriptors(descriptors), 1)
        self.address_limits = AddressLimits(broker.host, broker.settings, broker.metadata.changed)
        self._open: dict[Connection, _Activity] = {}
        self._by_address: Counter[str] = Counter()
        self._by_listener: Counter[str] = Counter()
        self._opened = Signal()

    def accept(self, channel: Channel, listener: str) -> None:
        address = channel.remote_address
        if limit := self._limit_reached(address, listener):
            logger.warning("Refusing a connection from %s: %s", address, limit)
            channel.close()
            return
        connection = Connection(
            self._broker, channel, listener, self._request_memory, self._response_memory
        )
        self._open[connection] = _Activity(self._broker.host.monotonic_ms())
        self._by_address[address] += 1
        self._by_listener[listener] += 1
        self._tasks.start_soon(self._serve, connection)
        self._opened.fire()

    def _limit_reached(self, address: str, listener: str) -> str | None:
        settings, count = self._settings, len(self._open)
        per_address = self.address_limits.limit_for(address)
        if self._by_address[address] >= per_address:
            return f"max.connections.per.ip allows it {per_address}"
        listener_config = f"{listener_prefix(listener)}max.connections"
        if self._by_listener[listener] >= int(
            self._broker.settings.current.originals.get(listener_config, count + 1)
        ):
            return f"{listener_config} is {self._by_listener[listener]}"
        is_inter_broker = listener == self._inter_broker_listener
        if count >= settings.max_connections and not is_inter_broker:
            return f"max.connections is {settings.max_connections}"
        reserved = (
            self._max_sockets // 16 if self._inter_broker_listener and not is_inter_broker else 0
        )
        if count >= self._max_sockets - reserved:
            return f"the descriptor limit leaves room for {count}; raise `ulimit -n`"
        return None

    async def _serve(self, connection: Connection) -> None:
        try:
            if pause_ms := self._rate_limit_delay_ms(connection):
                # Delay the close, or the client would reconnect at once.
                await trio.sleep(pause_ms / 1000)
            else:
                await connection.run(self._listener_security[connection.listener])
        finally:
            connection.close()
            self._check_advertised_address(connection, is_open=False)
            del self._open[connection]
            self._by_listener[connection.listener] -= 1
            self._by_address[connection.address] -= 1
            if not self._by_address[connection.address]:
                del self._by_address[connection.address]

    def _rate_limit_delay_ms(self, connection: Connection) -> int:
        """The delay before closing a connection over its IP's creation rate. Zero accepts it."""
        bucket = self._broker.quotas.ip_bucket(connection.address)
        if not (bucket and (pause_ms := bucket.consume(1))):
            return 0
        bucket.consume(-1)
        logger.warning(
            "Refusing a connection from %s: it is over %s",
            connection.address,
            CONNECTION_CREATION_RATE,
        )
        return min(pause_ms, _MAX_SWEEP_MS)

    async def sweep_forever(self) -> None:
        idle_ms = self._settings.connections_max_idle_ms
        pause_ms = _MAX_SWEEP_MS if idle_ms < 0 else min(idle_ms // 4, _MAX_SWEEP_MS)
        while True:
            await wait(Condition(lambda: bool(self._open), [self._opened]))
            await trio.sleep(max(pause_ms, _MIN_SWEEP_MS) / 1000)
            now_ms = self._broker.host.monotonic_ms()
            self._close_overdue_holders(now_ms)
            for number, (connection, activity) in enumerate(list(self._open.items()), 1):
                self._check_connection(connection, activity, now_ms)
                if not number % _CHECKS_PER_YIELD:
                    await trio.lowlevel.checkpoint()

    def _check_connection(self, connection: Connection, activity: _Activity, now_ms: int) -> None:
        if (
            not connection.is_authenticated
            and now_ms - activity.opened_ms >= self._authentication_timeout_ms
        ):
            logger.warning(
                "Closing the connection from %s: it did not authenticate within "
                "connection.authentication.timeout.ms",
                connection.address,
            )
            connection.close()
        self._check_advertised_address(connection, is_open=True)
        transferred_bytes = connection.channel.transferred_bytes
        if connection.waiting_for is WaitingFor.EVENT:
            connection.wake_if_disconnected()
        if (
            connection.waiting_for is not WaitingFor.CLIENT
            or transferred_bytes != activity.transferred_bytes
        ):
            activity.transferred_bytes, activity.last_active_ms = transferred_bytes, now_ms
        elif 0 <= self._settings.connections_max_idle_ms <= now_ms - activity.last_active_ms:
            message = "Closing the connection from %s: it was idle for connections.max.idle.ms"
            logger.info(message, connection.address)
            connection.close()

    def _check_advertised_address(self, connection: Connection, *, is_open: bool) -> None:
        if not connection.usage.is_done:
            self._address_check.check_connection(
                connection.address, connection.listener, connection.usage, is_open
            )

    def _close_overdue_holders(self, now_ms: int) -> None:
        for connection in self._request_memory.overdue_holders(now_ms):
            if connection.waiting_for is not WaitingFor.BROKER:
                logger.warning(
                    "Closing the connection from %s: it holds a large request for too long, "
                    "and others wait for queued.max.request.bytes",
                    connection.address,
                )
                connection.close()
        for connection in self._response_memory.overdue_holders(now_ms):
            connection.close_slow_reader()
