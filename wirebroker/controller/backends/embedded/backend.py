"""The metadata backend for brokers that share a process, which need no external coordination."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import trio

from wirebroker.controller.backends.backend import (
    ControllerFenced,
    LiveBroker,
    MetadataStore,
    RegistrationRefused,
    SessionState,
)
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.metadata.image import ClusterIdentity, MetadataImage, MetadataRecord
from wirebroker.protocol.topics import id_to_text, new_id


async def bootstrap_cluster(
    host: Host, store: MetadataStore, empty: MetadataImage, cluster_id: str | None
) -> MetadataImage:
    changes = [ClusterIdentity(cluster_id or id_to_text(new_id(host.random)))]
    image = empty.apply(changes, empty.version + 1)
    await store.commit(image, changes)
    return image


class EmbeddedBackend:
    def __init__(self, store: MetadataStore, image: MetadataImage, initial_brokers: int) -> None:
        """The election waits for `initial_brokers` to register, or it would fence the late ones."""
        self.cluster_id = image.cluster_id
        self.live_brokers: dict[int, LiveBroker] = {}
        self.controller_id: int | None = None
        self.changed = Signal()
        self._store = store
        self._image = image
        self._awaited_brokers = initial_brokers
        self._last_epoch = max((node.epoch for node in image.nodes.values()), default=0)
        self._active_store: _FencedStore | None = None
        self._write_lock = trio.Lock()
        self._sessions: dict[int, _Session] = {}

    def expect_brokers(self, initial_brokers: int) -> None:
        """Delay the next election again, after every broker has stopped and before they restart."""
        self._awaited_brokers = initial_brokers

    def disconnect(self, node_id: int) -> None:
        """As with ZooKeeper: the others see the broker leave, and it keeps its last state."""
        self._sessions[node_id].suspend()
        self._drop(node_id)

    def reconnect(self, node_id: int) -> None:
        self._sessions[node_id].state = SessionState.EXPIRED
        self.changed.fire()

    async def read_image(self) -> MetadataImage:
        return self._image

    @asynccontextmanager
    async def register(self, broker: LiveBroker) -> AsyncIterator["_Session"]:
        node_id = broker.node.id
        if node_id in self.live_brokers:
            raise RegistrationRefused(
                f"broker {node_id} is running already; give each broker its own id"
            )
        self._last_epoch += 1
        self._awaited_brokers -= 1
        self.live_brokers[node_id] = broker._replace(
            node=broker.node._replace(epoch=self._last_epoch)
        )
        self.changed.fire()
        session = self._sessions[node_id] = _Session(self, node_id, self._last_epoch)
        try:
            yield session
        finally:
            del self._sessions[node_id]
            self._drop(node_id)

    def _drop(self, node_id: int) -> None:
        self.live_brokers.pop(node_id, None)
        if self.controller_id == node_id:
            self.controller_id = self._active_store = None
        self.changed.fire()

    async def elect_controller(self, node_id: int) -> MetadataStore | None:
        await wait(Condition(lambda: self._awaited_brokers <= 0, [self.changed]))
        async with self._write_lock:  # Waits out the previous controller's last commit.
            if self.controller_id not in (None, node_id) or node_id not in self.live_brokers:
                return None
            self.controller_id, self._active_store = node_id, _FencedStore(self)
        self.changed.fire()
        return self._active_store

    async def commit(
        self, store: "_FencedStore", image: MetadataImage, changes: Sequence[MetadataRecord]
    ) -> None:
        async with self._write_lock:
            if store is not self._active_store:
                raise ControllerFenced("Another broker has become the controller.")
            await self._store.commit(image, changes)
            self._image = image


class _FencedStore:
    """One controller's handle on the store. It is fenced once that controller is replaced."""

    def __init__(self, backend: EmbeddedBackend) -> None:
        self._backend = backend

    async def load(self) -> MetadataImage:
        return await self._backend.read_image()

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        await self._backend.commit(self, image, changes)


class _Session:
    state = SessionState.CONNECTED

    def __init__(self, backend: EmbeddedBackend, node_id: int, epoch: int) -> None:
        self.epoch = epoch
        self.changed = backend.changed
        self.live_brokers: Mapping[int, LiveBroker] = backend.live_brokers
        self._backend = backend
        self._node_id = node_id
        self._last_controller_id: int | None = None

    @property
    def controller_id(self) -> int | None:
        is_connected = self.state is SessionState.CONNECTED
        return self._backend.controller_id if is_connected else self._last_controller_id

    def suspend(self) -> None:
        self.live_brokers, self._last_controller_id = dict(self.live_brokers), self.controller_id
        self.state = SessionState.SUSPENDED

    async def try_become_controller(self) -> MetadataStore | None:
        return await self._backend.elect_controller(self._node_id)
