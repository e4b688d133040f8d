"""A cluster in this process with the tooling attached: faults, a request log, a client, a clock."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

import trio

from wirebroker.api.dispatch import find_apis
from wirebroker.api.request_context import Hooks
from wirebroker.client.client import Client
from wirebroker.config.acl_views import AclSettings
from wirebroker.config.listeners import is_secured
from wirebroker.config.override_checks import NO_REGISTRY
from wirebroker.config.settings import SettingError, Settings
from wirebroker.config.views import NodeSettings, TopicSettings
from wirebroker.controller.backends.embedded.backend import EmbeddedBackend
from wirebroker.devtools.control import coordinators
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.controllable_host import ControllableHost
from wirebroker.devtools.control.fault_actions import FaultActions
from wirebroker.devtools.control.fault_spec import FaultChecks
from wirebroker.devtools.control.faults import FaultSet
from wirebroker.devtools.control.interceptor import Interceptor
from wirebroker.devtools.control.rate_history import RateHistory
from wirebroker.devtools.control.request_log import RequestLog
from wirebroker.devtools.control.seeding import Seeder, seed_once, seeder_for
from wirebroker.devtools.control.waits import Waits
from wirebroker.devtools.seed import Seed
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import Batch
from wirebroker.server.cluster import open_supervisor
from wirebroker.server.supervisor import BrokerSupervisor

if TYPE_CHECKING:
    from wirebroker.devtools.control.chaos.engine import Chaos
    from wirebroker.devtools.control.diagnostics.recorder import Recorder
    from wirebroker.devtools.control.registry import Registry


class Controls:
    def __init__(
        self,
        supervisor: BrokerSupervisor,
        host: ControllableHost,
        interceptor: Interceptor,
        faults: FaultSet,
        request_log: RequestLog,
        recorder: "Recorder | None",
        tasks: trio.Nursery,
    ) -> None:
        self.recorder = recorder  # None if history and findings are off.
        self.registry: Registry | None = None
        self.faults = faults
        self.request_log = request_log
        self.rate_history = RateHistory(request_log)  # The HTTP server runs it.
        self.brokers = BrokerControl(supervisor, host, interceptor)
        self.client = Client(self.brokers, wall_ms=host.wall_ms)
        self.waits = Waits(self.brokers, self.client)
        self.actions = FaultActions(self.brokers, self.client, tasks)
        interceptor.run_action = self.actions.run
        self._tasks = tasks
        self._has_used_chaos = False
        self._supervisor = supervisor
        self.host = host
        self._interceptor = interceptor
        self._resetting = trio.Lock()
        self._seeders: Sequence[Seeder] | None = None  # Until it has opened.

    async def open(
        self, seed: Seed | None = None, topics: Seeder | None = None, snapshot: str | None = None
    ) -> None:
        """Starts the brokers. Clients are served once the snapshot, seed and topics are there."""
        if seed and seed.needs_registry and not self.registry:
            raise SettingError(f"The seed has schemas, and {NO_REGISTRY}")
        await self._supervisor.start(self._supervisor.resources)
        directory = next(iter(self._supervisor.resources.values())).directories[0]
        loader: Seeder | None = None
        if snapshot:
            from wirebroker.devtools.control.snapshot_loading import load_again, load_once

            await load_once(self.brokers, self.client, snapshot, directory)
            loader = partial(load_again, self.brokers, path=snapshot)
        seeder = seed and seeder_for(seed, self.host.run_in_thread)
        if seeder:
            await seed_once(self.client, seeder, directory)
        if topics:
            await topics(self.client)
        self._seeders = [each for each in (loader, seeder, topics) if each]
        self._interceptor.admit_clients()

    @cached_property
    def chaos(self) -> "Chaos":
        from wirebroker.devtools.control.chaos.engine import Chaos

        self._has_used_chaos = True
        return Chaos(self.brokers, self.faults, self._interceptor, self.host, self._tasks)

    async def wait_until_recovered(self) -> None:
        """Chaos is for clients, so a test's own calls wait for the cluster to recover."""
        if self.actions.has_acted:
            await self.actions.wait_until_idle()
        if self._has_used_chaos and self.chaos.is_on:
            await self.chaos.wait_for_replicas()

    def require_registry(self) -> "Registry":
        if self.registry is None:
            raise ApiError(ErrorCode.INVALID_REQUEST, NO_REGISTRY[0].upper() + NO_REGISTRY[1:])
        return self.registry

    async def wait_until_serving(self) -> None:
        await wait(self._interceptor.admits_clients)

    def disable_interceptor(self) -> None:
        """For a start that needs no faults and no request log, so that requests skip both."""
        self._interceptor.is_enabled = False

    @property
    def has_opened(self) -> bool:
        return self._seeders is not None

    @property
    def is_ready(self) -> bool:
        return self.has_opened and bool(self.brokers.reachable)

    @property
    def is_secured(self) -> bool:
        """Whether Kafka clients must authenticate or be authorized."""
        settings = next(iter(self._supervisor.resources.values())).settings
        has_acls = bool(settings.view(AclSettings).authorizer_class_name)
        return has_acls or is_secured(settings.static)

    @property
    def is_on_zookeeper(self) -> bool:
        return not isinstance(self._supervisor.backend, EmbeddedBackend)

    async def reset(self, abandoned: Condition) -> None:
        """Remove faults, start every broker, and keep only the topics that it opened with.

        It can be `abandoned` until it begins to delete.
        """
        if self.is_on_zookeeper:
            message = "A cluster on ZooKeeper is not this process's alone, so it is not reset."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        async with self._resetting:
            await self.actions.wait_until_idle()
            for broker in () if abandoned.is_met() else self.brokers.statuses():
                if broker.state == "cut off":
                    await self.brokers.reconnect(broker.id)
                elif broker.state == "stopped":
                    await self.brokers.start(broker.id)
            if abandoned.is_met():
                raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "The client has closed its connection.")
            self._interceptor.hold_clients()
            self.faults.clear()
            if self._has_used_chaos:
                self.chaos.on_reset()
            try:
                await self._delete_everything()
                if self.registry:
                    self.registry.store.forget()
                for seeder in self._seeders or ():
                    await seeder(self.client)
            finally:
                self._interceptor.admit_clients()
            self.request_log.forget_recent()
            if self.recorder:
                self.recorder.clear()

    async def _delete_everything(self) -> None:
        self.host.wall_shift_ms = 0
        await coordinators.abort_transactions(self.brokers)
        # Clients ignore a lower epoch under a name that they know. A higher one makes a consumer
        # check its position, and so find out that the log is new.
        epochs = (state.leader_epoch for state in self.brokers.image.partitions())
        self.brokers.set_first_leader_epoch(max(epochs, default=-1) + 1)
        for topic in await self.client.topics():
            if not topic.is_internal:
                await self.client.delete_topic(topic.name)
        for group in await self.client.groups():
            with suppress(ApiError):  # One that has members stays, and has lost its offsets.
                await self.client.delete_group(group.id)


@asynccontextmanager
async def open_controls(
    settings: Sequence[Settings],
    *,
    is_durable: bool,
    logs_requests: bool = False,
    has_registry: bool = False,
    has_diagnostics: bool = False,
) -> AsyncIterator[Controls]:
    """Bind the brokers' ports. The brokers start with `Controls.open`."""

    async def validate_ids(partition: TopicPartition, topic: TopicSettings, batch: Batch) -> None:
        await controls.require_registry().validate_ids(partition, topic, batch)

    broker_ids = [each.view(NodeSettings).node_id for each in settings]
    faults = FaultSet(FaultChecks(find_apis(), broker_ids, has_registry=has_registry))
    request_log = RequestLog(logs_requests=logs_requests)
    interceptor = Interceptor(faults, request_log)
    with closing(ControllableHost(len(settings), is_durable=is_durable)) as host:
        recorder = None
        if has_diagnostics:
            from wirebroker.devtools.control.diagnostics.recorder import Recorder

            recorder = Recorder(host, lambda place: controls.brokers.log_range(place))
            interceptor.observers.append(recorder)
        hooks = Hooks(interceptor, validate_ids if has_registry else None, recorder, recorder)
        async with (
            open_supervisor(host, settings, hooks) as supervisor,
            trio.open_nursery() as tasks,
        ):
            controls = Controls(supervisor, host, interceptor, faults, request_log, recorder, tasks)
            if has_registry:
                from wirebroker.devtools.control.registry import Registry

                controls.registry = Registry(controls.client, host.run_in_thread)
            yield controls
            tasks.cancel_scope.cancel()
