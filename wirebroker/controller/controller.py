"""The controller, the only writer of cluster metadata: decide, commit, apply, publish.

Every broker has a `Controller`. All but the active controller's answer NOT_CONTROLLER.
"""

from collections import deque
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple, TypeVar

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.views import NodeSettings
from wirebroker.controller import change_logging
from wirebroker.controller.backends.backend import ControllerFenced, MetadataStore, StoreFailed
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import MetadataImage, MetadataRecord
from wirebroker.protocol.errors import ApiError, ErrorCode

T = TypeVar("T")

_MAX_RECENT_COMMITS = 32  # A broker that is further behind gets a snapshot.
_PROPAGATION_TIMEOUT_MS = 500


class MetadataUpdate(NamedTuple):
    version: int
    is_snapshot: bool
    changes: Sequence[MetadataRecord]


class Controller:
    """Runs decisions one at a time against the image (Kafka's QuorumController, without Raft)."""

    def __init__(self, settings: Settings, random: Random) -> None:
        self.image = MetadataImage()
        self.changed = Signal()  # The image or `is_active` has changed.
        self.failure: StoreFailed | None = None
        self.first_leader_epoch = 0  # For new partitions.
        self._settings = settings
        self._random = random
        self._store: MetadataStore | None = None
        self._decision_lock = trio.StrictFIFOLock()
        self._recent: deque[Sequence[MetadataRecord]] = deque(maxlen=_MAX_RECENT_COMMITS)
        self._broker_versions: dict[int, int] = {}
        self._broker_version_changed = Signal()

    @property
    def is_active(self) -> bool:
        return self._store is not None

    def check_active(self) -> MetadataStore:
        if self._store is None:
            cause = self.failure or "No active controller: it is being elected, or is unreachable."
            raise ApiError(ErrorCode.NOT_CONTROLLER, str(cause))
        return self._store

    async def activate(self, store: MetadataStore) -> None:
        async with self._decision_lock:
            self.image = await store.load()
            self._recent.clear()
            self._store = store
            self.changed.fire()

    def resign(self) -> None:
        self._store = None
        self.changed.fire()

    async def decide(self, decision: Callable[[MetadataDelta], T], *, dry_run: bool = False) -> T:
        """Run a decision, and return its result once its records are durable and published."""
        async with self._decision_lock:
            store, before = self.check_active(), self.image
            delta = MetadataDelta(before, self._settings, self._random, self.first_leader_epoch)
            result = decision(delta)
            if delta.changes and not dry_run:
                # A cancelled commit would leave the store ahead of the image.
                with trio.CancelScope(shield=True):
                    await self._commit(store, delta.changes)
            return result

    async def _commit(self, store: MetadataStore, changes: Sequence[MetadataRecord]) -> None:
        image = self.image.apply(changes, self.image.version + 1)
        try:
            await store.commit(image, changes)
        except (ControllerFenced, StoreFailed) as failure:
            if isinstance(failure, StoreFailed):
                self.failure = failure
            self.resign()
            raise ApiError(ErrorCode.NOT_CONTROLLER, str(failure)) from None
        change_logging.log_changes(self.image, changes)
        self.image = image
        self._recent.append(changes)
        self.changed.fire()

    async def await_version_after(self, version: int) -> None:
        await wait(Condition(lambda: self.image.version > version, [self.changed]))

    def update_since(self, version: int) -> MetadataUpdate:
        behind = self.image.version - version
        if behind > len(self._recent):
            return MetadataUpdate(self.image.version, True, list(self.image.snapshot()))
        missed = list(self._recent)[len(self._recent) - behind :]
        return MetadataUpdate(
            self.image.version, False, [each for commit in missed for each in commit]
        )

    def record_broker_version(self, node_id: int, version: int) -> None:
        self._broker_versions[node_id] = version
        self._broker_version_changed.fire()

    def broker_version(self, node_id: int) -> int:
        """The image version that a broker has, or -1 until it has fetched from this controller."""
        return self._broker_versions.get(node_id, -1)

    async def await_propagation(self) -> None:
        """Wait until the other brokers have this image, so that a client can ask any of them."""
        image, own_id = self.image, self._settings.view(NodeSettings).node_id
        others = [n.id for n in image.nodes.values() if n.id != own_id and not n.is_fenced]

        def has_propagated() -> bool:
            return all(self._broker_versions.get(each, 0) >= image.version for each in others)

        await wait(
            Condition(has_propagated, [self._broker_version_changed]), _PROPAGATION_TIMEOUT_MS
        )
