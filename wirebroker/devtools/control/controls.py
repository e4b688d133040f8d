"""All that a test or the HTTP API can do to a cluster. Every refusal is an `ApiError`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress

import trio

from wirebroker.api.dispatch import find_apis
from wirebroker.client.client import Client
from wirebroker.client.models import Record
from wirebroker.config.acl_views import AclSettings
from wirebroker.config.listeners import is_secured
from wirebroker.config.settings import Settings
from wirebroker.config.views import NodeSettings
from wirebroker.controller.backends.embedded.backend import EmbeddedBackend
from wirebroker.devtools.control import actions
from wirebroker.devtools.control.broker_control import BrokerControl, BrokerStatus
from wirebroker.devtools.control.controllable_host import ControllableHost
from wirebroker.devtools.control.faults import FaultSet
from wirebroker.devtools.control.interceptor import Interceptor
from wirebroker.devtools.control.request_log import RequestLog
from wirebroker.devtools.control.seeding import Seeder, seed_once, seeder_for
from wirebroker.devtools.control.waits import Waits
from wirebroker.devtools.seed import Seed
from wirebroker.metadata.image import NO_LEADER
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.server.cluster import open_supervisor
from wirebroker.server.supervisor import BrokerSupervisor

MAX_ADVANCE_MS = 100 * 366 * 24 * 3600 * 1000


class Controls:
    def __init__(
        self,
        supervisor: BrokerSupervisor,
        host: ControllableHost,
        interceptor: Interceptor,
        faults: FaultSet,
        request_log: RequestLog,
    ) -> None:
        self.faults = faults
        self.request_log = request_log
        self.brokers = BrokerControl(supervisor, host, interceptor)
        self.client = Client(self.brokers, wall_ms=host.wall_ms)
        self.waits = Waits(self.brokers, self.client)
        self._supervisor = supervisor
        self._host = host
        self._interceptor = interceptor
        self._resetting = trio.Lock()
        self._seeders: Sequence[Seeder] | None = None  # Until it has opened.

    async def open(self, seed: Seed | None = None, topics: Seeder | None = None) -> None:
        """Starts the brokers. Clients are served once the seed and those topics are there."""
        await self._supervisor.start(self._supervisor.premises)
        if seed:
            directory = next(iter(self._supervisor.premises.values())).directories[0]
            await seed_once(self.client, seed, directory)
        if topics:
            await topics(self.client)
        self._seeders = [each for each in (seed and seeder_for(seed), topics) if each]
        self._interceptor.admit_clients()

    def disable_interceptor(self) -> None:
        """No fault or trace will be asked for, so requests need not pay for them."""
        self._interceptor.is_on = False

    @property
    def has_opened(self) -> bool:
        return self._seeders is not None

    @property
    def is_ready(self) -> bool:
        return self.has_opened and bool(self.brokers.reachable)

    @property
    def is_secured(self) -> bool:
        """Whether Kafka clients must show who they are, or have the right to what they do."""
        settings = next(iter(self._supervisor.premises.values())).settings
        has_acls = bool(settings.view(AclSettings).authorizer_class_name)
        return has_acls or is_secured(settings.static)

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(broker.address for broker in self.broker_statuses())

    @property
    def clock_shift_ms(self) -> int:
        return self._host.wall_shift_ms

    def broker_statuses(self) -> list[BrokerStatus]:
        """Those of this process."""
        return self.brokers.statuses()

    async def read(
        self,
        topic: str,
        partition: int | None = None,
        committed: bool = True,
        count: int = 0,
        timeout_s: float = 10,
    ) -> list[Record]:
        self.brokers.any()  # With none running, there is nothing to wait for.
        return await self.waits.for_records(topic, partition, committed, count, timeout_s)

    def leader(self, topic: str, partition: int) -> int | None:
        leader = self.brokers.any().parts.metadata.image.partition(topic, partition).leader
        return None if leader == NO_LEADER else leader

    async def stop_broker(self, broker: int, hand_over: bool = True) -> None:
        await self.brokers.stop(broker, hand_over=hand_over)

    async def start_broker(self, broker: int) -> None:
        await self.brokers.start(broker)

    async def cut_off(self, broker: int, from_clients: bool = False) -> None:
        await self.brokers.cut_off(broker, from_clients=from_clients)

    async def reconnect(self, broker: int) -> None:
        await self.brokers.reconnect(broker)

    async def restart(self) -> None:
        await self.brokers.restart()

    async def move_leader(self, topic: str, partition: int, to: int | None = None) -> int:
        return await actions.move_leader(self.brokers, topic, partition, to)

    async def rebalance(self, group: str) -> None:
        await actions.rebalance(self.brokers, group)

    async def roll(self, topic: str) -> None:
        actions.roll(self.brokers, topic)

    async def compact(self, topic: str) -> None:
        await actions.compact(self.brokers, topic)

    async def advance_clock(self, ms: int) -> None:
        if type(ms) is not int or not 0 <= ms <= MAX_ADVANCE_MS - self.clock_shift_ms:
            message = f"The clock goes forward, by 100 years at most in all: not by {ms!r} ms."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        self._host.advance(ms)
        await actions.catch_up_with_clock(self.brokers)

    async def reset(self) -> None:
        """No fault, every broker up, and no topic or offset but those that it opened with."""
        if not isinstance(self._supervisor.registry, EmbeddedBackend):
            message = "A cluster on ZooKeeper is not this process's alone, so it is not reset."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        async with self._resetting:
            self.faults.clear()
            for broker in self.broker_statuses():
                if broker.state == "cut off":
                    await self.reconnect(broker.id)
                elif broker.state == "stopped":
                    await self.start_broker(broker.id)
            self._interceptor.hold_clients()
            try:
                await self._empty()
                for plant in self._seeders or ():
                    await plant(self.client)
            finally:
                self._interceptor.admit_clients()
            self.request_log.recent.clear()
            self.request_log.recent_failures.clear()

    async def _empty(self) -> None:
        self._host.wall_shift_ms = 0
        await actions.abort_transactions(self.brokers)
        # Clients ignore a lower epoch under a name that they know. A higher one makes a consumer
        # check its position, and so find out that the log is new.
        epochs = (
            state.leader_epoch for state in self.brokers.any().parts.metadata.image.partitions()
        )
        self.brokers.set_first_leader_epoch(max(epochs, default=-1) + 1)
        for topic in await self.client.topics():
            if not topic.is_internal:
                await self.client.delete_topic(topic.name)
        for group in await self.client.groups():
            with suppress(ApiError):  # One that has members stays, and has lost its offsets.
                await self.client.delete_group(group.id)


@asynccontextmanager
async def open_controls(
    settings: Sequence[Settings], *, is_durable: bool, logs_requests: bool = False
) -> AsyncIterator[Controls]:
    """Its brokers have their ports, and start with `Controls.open`."""
    broker_ids = [each.view(NodeSettings).node_id for each in settings]
    faults, request_log = FaultSet(find_apis(), broker_ids), RequestLog()
    interceptor = Interceptor(faults, request_log, logs_requests=logs_requests)
    with closing(ControllableHost(len(settings), is_durable=is_durable)) as host:
        async with open_supervisor(host, settings, interceptor) as supervisor:
            yield Controls(supervisor, host, interceptor, faults, request_log)
