"""Stops, starts and cuts off brokers. Each call returns once the metadata shows the change."""

from collections.abc import Awaitable, Callable, Collection
from typing import Literal, NamedTuple, TypeVar

import trio

from wirebroker.api.dispatch import LocalCaller, dispatch_local
from wirebroker.controller.backends.embedded.backend import EmbeddedBackend
from wirebroker.devtools.control.change_watcher import END, ChangeWatcher
from wirebroker.devtools.control.controllable_host import ControllableHost
from wirebroker.devtools.control.interceptor import Interceptor
from wirebroker.host.signal import Condition
from wirebroker.host.waits import cancel_when
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol import codec
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.server.broker import Broker
from wirebroker.server.failure import BrokerFailure, first_cause
from wirebroker.server.listeners import format_address, local_endpoint
from wirebroker.server.supervisor import BrokerSupervisor

T = TypeVar("T")

_STABLE_TIMEOUT_S = 5


class BrokerStatus(NamedTuple):
    id: int
    address: str
    state: Literal["running", "stopped", "cut off"]
    is_controller: bool


class BrokerControl:
    def __init__(
        self, supervisor: BrokerSupervisor, host: ControllableHost, interceptor: Interceptor
    ) -> None:
        self._supervisor = supervisor
        self._host = host
        self._interceptor = interceptor
        self._first_leader_epoch = 0
        self._lock = trio.StrictFIFOLock()

    @property
    def running(self) -> list[Broker]:
        return [self._supervisor.running[node_id] for node_id in sorted(self._supervisor.running)]

    @property
    def running_view(self) -> Collection[Broker]:
        """A live view, which changes with each stop and start."""
        return self._supervisor.running.values()

    @property
    def reachable(self) -> list[Broker]:
        return [
            each
            for each in self.running
            if not self._interceptor.is_cut_off(each.services.metadata.node_id)
        ]

    @property
    def image(self) -> MetadataImage:
        return self.any().services.metadata.image

    def any(self) -> Broker:
        if not (brokers := self.reachable or self.running):
            raise ApiError(ErrorCode.BROKER_NOT_AVAILABLE, "No broker is running.")
        return brokers[0]

    def broker(self, node_id: int) -> Broker:
        self._check_known(node_id)
        if node_id not in self._supervisor.running:
            raise ApiError(ErrorCode.BROKER_NOT_AVAILABLE, f"Broker {node_id} is stopped.")
        return self._supervisor.running[node_id]

    def statuses(self) -> list[BrokerStatus]:
        return [self._status_of(node_id) for node_id in self._supervisor.resources]

    def _status_of(self, node_id: int) -> BrokerStatus:
        address = format_address(
            local_endpoint(self._supervisor.resources[node_id].bound_listeners[0].endpoint)
        )
        broker = self._supervisor.running.get(node_id)
        if broker is None:
            return BrokerStatus(node_id, address, "stopped", False)
        is_controller = broker.services.controller.is_active
        if self._interceptor.is_cut_off(node_id):
            return BrokerStatus(node_id, address, "cut off", is_controller)
        return BrokerStatus(node_id, address, "running", is_controller)

    async def call(self, node_id: int | None, request: ApiRequest[ResponseT]) -> ResponseT:
        """The `Transport` of the tooling's client. It bypasses sockets, faults, SASL and ACLs."""
        if node_id is not None and node_id not in self._supervisor.resources:
            return await self.any().services.peers.call(node_id, request)  # In another process.
        await trio.lowlevel.checkpoint()
        broker = self.any() if node_id is None else self.broker(node_id)
        version = request.VERSIONS[-1]
        as_sent = codec.decode(type(request), version, codec.encode(request, version))
        caller = LocalCaller(broker.endpoints[0].listener)
        return await self.run_on(broker, lambda: dispatch_local(broker.services, caller, as_sent))

    async def run_on(self, broker: Broker, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work`, and cancel it if that broker stops, like the broker's own tasks."""
        with cancel_when(Condition(lambda: broker not in self.running, [self._supervisor.changed])):
            await trio.lowlevel.checkpoint_if_cancelled()
            return await work()
        raise ApiError(ErrorCode.NETWORK_EXCEPTION, "The broker has stopped.")

    def log_range(self, place: tuple[str, int, bytes]) -> range | None:
        """The offsets of a topic's partition, if its leader is in this process."""
        for broker in self._supervisor.running.values():
            replica = broker.services.replicas.get(*place[:2])
            if replica and replica.is_leader and not replica.log.is_closed:
                return range(replica.log.start_offset, replica.log.end_offset)
        return None

    def watch(self) -> ChangeWatcher:
        return ChangeWatcher(self._supervisor)

    async def wait_until(
        self, is_true: Callable[[], bool], timeout_s: float, topic: str | None = None
    ) -> bool:
        """`is_true` may depend only on metadata, running brokers and appends to `topic`."""
        deadline = trio.current_time() + timeout_s
        while not is_true() and trio.current_time() < deadline:
            with self.watch() as watch:
                if topic:
                    watch.add_topic(topic, END)
                await watch.wait(deadline)
        return is_true()

    async def stop(self, node_id: int, *, hand_over: bool) -> None:
        async with self._lock:
            broker = self.broker(node_id)
            with trio.CancelScope(shield=True):
                if hand_over and not self._interceptor.is_cut_off(node_id):
                    await broker.controlled_shutdown()
                await self._stop([node_id])
            await self.wait_until_stable()

    async def start(self, node_id: int) -> None:
        async with self._lock:
            self._check_known(node_id)
            if node_id in self._supervisor.running:
                raise ApiError(ErrorCode.INVALID_REQUEST, f"Broker {node_id} is running already.")
            await self._start([node_id])

    async def restart(self) -> None:
        async with self._lock:
            with trio.CancelScope(shield=True):
                await self._stop(list(self._supervisor.running))
            await self._start(self._supervisor.resources)

    async def cut_off(self, node_id: int, *, from_clients: bool) -> None:
        async with self._lock:
            self.broker(node_id)
            backend, was_cut_off = self._embedded_backend(), self._interceptor.is_cut_off(node_id)
            self._interceptor.cut_off(node_id, from_clients=from_clients)
            if not was_cut_off:
                backend.disconnect(node_id)
            await self.wait_until_stable()

    async def reconnect(self, node_id: int) -> None:
        async with self._lock:
            self.broker(node_id)
            if not self._interceptor.is_cut_off(node_id):
                raise ApiError(ErrorCode.INVALID_REQUEST, f"Broker {node_id} is not cut off.")
            self._interceptor.reconnect(node_id)
            self._embedded_backend().reconnect(node_id)
            await self.wait_until_stable()

    def set_first_leader_epoch(self, leader_epoch: int) -> None:
        """For partitions created from now on, whichever broker is then the controller."""
        self._first_leader_epoch = max(leader_epoch, self._first_leader_epoch)
        for broker in self.running:
            broker.services.controller.first_leader_epoch = self._first_leader_epoch

    async def wait_until_stable(self) -> None:
        await self.wait_until(self._is_stable, _STABLE_TIMEOUT_S)

    def _is_stable(self) -> bool:
        """Whether the reachable brokers share an image with them in the ISR, the rest fenced."""
        caches = {each.services.metadata.node_id: each.services.metadata for each in self.reachable}
        if not caches:
            return True
        image = next(iter(caches.values())).image
        live = {node.id for node in image.nodes.values() if not node.is_fenced}
        return (
            live & self._supervisor.resources.keys() == caches.keys()
            and all(metadata.image.version == image.version for metadata in caches.values())
            and all(
                each in state.isr or not state.isr or each in state.adding
                for state in image.partitions()
                for each in state.replicas
                if each in caches
            )
        )

    async def _stop(self, node_ids: Collection[int]) -> None:
        await self._supervisor.stop(node_ids)
        for node_id in node_ids:
            if self._interceptor.is_cut_off(node_id):
                self._interceptor.reconnect(node_id)
            for bound in self._supervisor.resources[node_id].bound_listeners:
                self._host.hold_port(bound.endpoint)

    async def _start(self, node_ids: Collection[int]) -> None:
        try:
            await self._supervisor.start(node_ids)
        except* BrokerFailure as failures:
            raise ApiError(ErrorCode.BROKER_NOT_AVAILABLE, str(first_cause(failures))) from None
        self.set_first_leader_epoch(self._first_leader_epoch)
        await self.wait_until_stable()

    def _check_known(self, node_id: int) -> None:
        if node_id not in self._supervisor.resources:
            listed = ", ".join(map(str, self._supervisor.resources))
            message = f"There is no broker {node_id!r} in this process: choose from {listed}."
            raise ApiError(ErrorCode.BROKER_ID_NOT_REGISTERED, message)

    def _embedded_backend(self) -> EmbeddedBackend:
        if not isinstance(self._supervisor.backend, EmbeddedBackend):
            message = "A broker on ZooKeeper cannot be cut off from here: stop its process."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        return self._supervisor.backend
