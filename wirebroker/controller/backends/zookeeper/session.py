"""A broker's ZooKeeper session: its ephemeral znode, the live brokers, and controller election."""

import logging
from collections.abc import Mapping
from contextlib import suppress

import trio

from wirebroker.controller.backends.backend import (
    LiveBroker,
    MetadataStore,
    RegistrationRefused,
    SessionState,
)
from wirebroker.controller.backends.zookeeper import znodes as layout
from wirebroker.controller.backends.zookeeper.connection import (
    ConnectionLost,
    MultiConflict,
    Op,
    OpType,
    Znode,
    ZooKeeperConnection,
)
from wirebroker.controller.backends.zookeeper.store import ZooKeeperStore
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait

logger = logging.getLogger("wirebroker.zookeeper")

_POLL_S = 0.05
_FOREIGN_CONTROLLER = -1  # /controller is held by something that is not a wirebroker.


class ZooKeeperSession:
    def __init__(self, connection: ZooKeeperConnection, clock: Clock, broker: LiveBroker) -> None:
        self.epoch = -1  # Until it has registered.
        self.live_brokers: Mapping[int, LiveBroker] = {}
        self.controller_id: int | None = None
        self.changed = Signal()
        self._connection = connection
        self._clock = clock
        self._broker = broker
        self._node_id = broker.node.id
        self._path = f"{layout.BROKER_IDS}/{self._node_id}"
        self._is_evicted = False
        self._is_stale = True
        self._foreign_paths: list[str] = []
        self._read_lock = trio.Lock()  # Or an older read could overwrite a newer one.
        connection.changed.connect(self.changed.fire)
        connection.watch_fired.connect(self._mark_stale)

    @property
    def state(self) -> SessionState:
        return SessionState.EXPIRED if self._is_evicted else self._connection.state

    async def register(self) -> bool:
        """Register the broker. Returns False if the session expired first."""
        while self.state is not SessionState.EXPIRED:
            try:
                self.epoch = (await self._claim_id()).created_zxid
                await self._refresh()
                return not self._is_evicted
            except ConnectionLost:
                await self._await_reconnection()
        return False

    async def _claim_id(self) -> Znode:
        """Reads first, since an earlier attempt may have succeeded without a response."""
        while not (own := await await_broker_id(self._connection, self._clock, self._node_id)):
            await self._create_node()
        return own

    async def _create_node(self) -> None:
        data = layout.encode_broker(self._broker, self._clock.wall_ms())
        parent_check = Op(OpType.CHECK, layout.BROKER_IDS)
        try:
            await self._connection.write(
                [parent_check, Op(OpType.CREATE_EPHEMERAL, self._path, data)]
            )
        except MultiConflict as conflict:
            if conflict.operation == parent_check:
                raise self._unreadable_error(layout.BROKER_IDS) from None

    async def watch_cluster(self) -> None:
        is_stale = Condition(lambda: self._is_stale, [self._connection.watch_fired])
        while self.state is not SessionState.EXPIRED:
            await wait(is_stale)
            try:
                await self._refresh()
            except ConnectionLost:
                await self._await_reconnection()

    async def try_become_controller(self) -> MetadataStore | None:
        connection = self._connection
        with suppress(ConnectionLost, MultiConflict):
            # Read the controller epoch first: any election after this read changes its version.
            epoch, controller = await connection.read([layout.CONTROLLER_EPOCH, layout.CONTROLLER])
            if epoch is None or not epoch.data.isdigit():
                raise self._unreadable_error(layout.CONTROLLER_EPOCH)
            if controller is None:
                data = layout.encode_controller(self._node_id, self._clock.wall_ms())
                claim = Op(OpType.CREATE_EPHEMERAL, layout.CONTROLLER, data)
            elif controller.ephemeral_owner == connection.session_id:
                claim = Op(OpType.CHECK, layout.CONTROLLER)
            else:
                return None
            controller_epoch = int(epoch.data) + 1
            fence = Op(OpType.SET, layout.CONTROLLER_EPOCH, b"%d" % controller_epoch, epoch.version)
            await connection.write([claim, fence])
            await self._refresh()
            return ZooKeeperStore(connection, controller_epoch, epoch.version + 1)
        return None

    def _mark_stale(self) -> None:
        self._is_stale = True

    async def _await_reconnection(self) -> None:
        await trio.sleep(_POLL_S)  # A call can fail just before the state changes.
        await wait(self._connection.is_connected_or_expired)

    async def _refresh(self) -> None:
        """Read the brokers and the controller, and set the watches again.

        A watch fires only once, and does not survive a lost connection.
        """
        connection = self._connection
        async with self._read_lock:
            self._is_stale = False
            try:
                await connection.watch(layout.CONTROLLER)
                (names,) = await connection.children([layout.BROKER_IDS], watch=True)
                paths = [f"{layout.BROKER_IDS}/{name}" for name in names]
                controller, *znodes = await connection.read([layout.CONTROLLER, *paths])
            except ConnectionLost:
                connection.watch_fired.fire()
                raise
            brokers = self._decode_brokers(dict(zip(paths, znodes, strict=True)))
            own = brokers.get(self._node_id)
            if own and own.node.epoch == self.epoch:
                self.live_brokers, self.controller_id = brokers, _controller_id_in(controller)
            else:
                self._is_evicted = True
            self.changed.fire()

    def _decode_brokers(self, znodes: Mapping[str, Znode | None]) -> dict[int, LiveBroker]:
        brokers, foreign_paths = [], []
        for path, znode in znodes.items():
            try:
                if znode:
                    brokers.append(layout.decode_broker(znode.data, znode.created_zxid))
            except layout.DECODE_ERRORS:
                foreign_paths.append(path)
                if path not in self._foreign_paths:
                    logger.warning("Ignoring %r in ZooKeeper, which wirebroker did not write", path)
        self._foreign_paths = foreign_paths
        return {each.node.id: each for each in sorted(brokers, key=lambda each: each.node.id)}

    def _unreadable_error(self, path: str) -> RegistrationRefused:
        return RegistrationRefused(
            f"{path} in ZooKeeper at {self._connection.address} is missing or unreadable; "
            "restore ZooKeeper's data from a backup"
        )


async def await_broker_id(
    connection: ZooKeeperConnection, clock: Clock, node_id: int
) -> Znode | None:
    """Wait until no other session holds this broker id. Returns its znode if this session does."""
    timeout_ms = 2 * connection.timeout_ms
    deadline_ms, has_logged = clock.monotonic_ms() + timeout_ms, False
    while True:
        (holder,) = await connection.read([f"{layout.BROKER_IDS}/{node_id}"])
        if holder is None or holder.ephemeral_owner == connection.session_id:
            return holder
        if clock.monotonic_ms() > deadline_ms:
            raise RegistrationRefused(
                f"broker {node_id} is registered in ZooKeeper at {connection.address} "
                f"by another process, and still was after {timeout_ms} ms; "
                "stop that process, or give each broker its own broker.id"
            )
        if not has_logged:
            has_logged = True
            logger.info("Waiting for an earlier session of broker %d to end", node_id)
        await trio.sleep(_POLL_S)


def _controller_id_in(controller: Znode | None) -> int | None:
    try:
        return layout.decode_controller(controller.data) if controller else None
    except layout.DECODE_ERRORS:
        return _FOREIGN_CONTROLLER
