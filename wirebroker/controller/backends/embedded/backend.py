"""The registry of brokers that share a process, and so need no outside arbiter."""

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


async def found_cluster(
    host: Host, store: MetadataStore, empty: MetadataImage, cluster_id: str | None
) -> MetadataImage:
    changes = [ClusterIdentity(cluster_id or id_to_text(new_id(host.random)))]
    image = empty.after(changes, empty.version + 1)
    await store.commit(image, changes)
    return image


class EmbeddedBackend:
    def __init__(self, store: MetadataStore, image: MetadataImage, founders: int) -> None:
        """No controller is elected until `founders` have joined, or it would fence the rest."""
        self.cluster_id = image.cluster_id
        self.members: dict[int, LiveBroker] = {}
        self.controller_id: int | None = None
        self.changed = Signal()
        self._store = store
        self._image = image
        self._awaited = founders
        self._last_epoch = max((node.epoch for node in image.nodes.values()), default=0)
        self._term: _Term | None = None
        self._writing = trio.Lock()
        self._sessions: dict[int, _Session] = {}

    def expect(self, founders: int) -> None:
        """They have all left, and are about to start again."""
        self._awaited = founders

    def cut_off(self, node_id: int) -> None:
        """As with ZooKeeper: the others see it leave, and it goes on with what it last knew."""
        self._sessions[node_id].suspend()
        self._drop(node_id)

    def reconnect(self, node_id: int) -> None:
        self._sessions[node_id].standing = SessionState.EXPIRED
        self.changed.fire()

    async def peek(self) -> MetadataImage:
        return self._image

    @asynccontextmanager
    async def join(self, member: LiveBroker) -> AsyncIterator["_Session"]:
        node_id = member.node.id
        if node_id in self.members:
            raise RegistrationRefused(
                f"broker {node_id} is running already; give each broker its own id"
            )
        self._last_epoch += 1
        self._awaited -= 1
        self.members[node_id] = member._replace(node=member.node._replace(epoch=self._last_epoch))
        self.changed.fire()
        session = self._sessions[node_id] = _Session(self, node_id, self._last_epoch)
        try:
            yield session
        finally:
            del self._sessions[node_id]
            self._drop(node_id)

    def _drop(self, node_id: int) -> None:
        self.members.pop(node_id, None)
        if self.controller_id == node_id:
            self.controller_id = self._term = None
        self.changed.fire()

    async def seat(self, node_id: int) -> MetadataStore | None:
        await wait(Condition(lambda: self._awaited <= 0, [self.changed]))
        async with self._writing:  # The last controller's last commit has ended.
            if self.controller_id not in (None, node_id) or node_id not in self.members:
                return None
            self.controller_id, self._term = node_id, _Term(self)
        self.changed.fire()
        return self._term

    async def commit(
        self, term: "_Term", image: MetadataImage, changes: Sequence[MetadataRecord]
    ) -> None:
        async with self._writing:
            if term is not self._term:
                raise ControllerFenced("Another broker has become the controller.")
            await self._store.commit(image, changes)
            self._image = image


class _Term:
    def __init__(self, registry: EmbeddedBackend) -> None:
        self._registry = registry

    async def load(self) -> MetadataImage:
        return await self._registry.peek()

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        await self._registry.commit(self, image, changes)


class _Session:
    standing = SessionState.CONNECTED

    def __init__(self, registry: EmbeddedBackend, node_id: int, epoch: int) -> None:
        self.epoch = epoch
        self.changed = registry.changed
        self.members: Mapping[int, LiveBroker] = registry.members
        self._registry = registry
        self._node_id = node_id
        self._last_controller_id: int | None = None

    @property
    def controller_id(self) -> int | None:
        is_in_touch = self.standing is SessionState.CONNECTED
        return self._registry.controller_id if is_in_touch else self._last_controller_id

    def suspend(self) -> None:
        self.members, self._last_controller_id = dict(self.members), self.controller_id
        self.standing = SessionState.SUSPENDED

    async def campaign(self) -> MetadataStore | None:
        return await self._registry.seat(self._node_id)
