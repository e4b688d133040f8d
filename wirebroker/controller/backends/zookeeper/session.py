"""One registration of one broker: its ephemeral node, what it sees of the others, and elections."""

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
_STRANGER = -1  # Holds the seat, and is no broker of ours.


class ZooKeeperSession:
    def __init__(self, connection: ZooKeeperConnection, clock: Clock, member: LiveBroker) -> None:
        self.epoch = -1  # Until it has registered.
        self.members: Mapping[int, LiveBroker] = {}
        self.controller_id: int | None = None
        self.changed = Signal()
        self._connection = connection
        self._clock = clock
        self._member = member
        self._node_id = member.node.id
        self._path = f"{layout.MEMBERS}/{self._node_id}"
        self._is_evicted = False
        self._is_stale = True
        self._strangers: list[str] = []
        self._reading = trio.Lock()  # Or an older reading might replace a newer.
        connection.changed.connect(self.changed.fire)
        connection.stirred.connect(self._note_stale)

    @property
    def standing(self) -> SessionState:
        return SessionState.EXPIRED if self._is_evicted else self._connection.standing

    async def register(self) -> bool:
        """False if the session expired first."""
        while self.standing is not SessionState.EXPIRED:
            try:
                self.epoch = (await self._claim_id()).created_zxid
                await self._refresh()
                return not self._is_evicted
            except ConnectionLost:
                await self._await_touch()
        return False

    async def _claim_id(self) -> Znode:
        """Looks before it writes, since an earlier try may have landed without its reply."""
        while not (own := await await_turn(self._connection, self._clock, self._node_id)):
            await self._create_node()
        return own

    async def _create_node(self) -> None:
        data = layout.encode_member(self._member, self._clock.wall_ms())
        folder = Op(OpType.CHECK, layout.MEMBERS)
        try:
            await self._connection.write([folder, Op(OpType.CREATE_EPHEMERAL, self._path, data)])
        except MultiConflict as conflict:
            if conflict.operation == folder:
                raise self._damaged(layout.MEMBERS) from None

    async def follow(self) -> None:
        has_news = Condition(lambda: self._is_stale, [self._connection.stirred])
        while self.standing is not SessionState.EXPIRED:
            await wait(has_news)
            try:
                await self._refresh()
            except ConnectionLost:
                await self._await_touch()

    async def campaign(self) -> MetadataStore | None:
        connection = self._connection
        with suppress(ConnectionLost, MultiConflict):
            # The epoch first: whoever takes the seat after this reading changes its version.
            epoch, seat = await connection.read([layout.CONTROLLER_EPOCH, layout.CONTROLLER])
            if epoch is None or not epoch.data.isdigit():
                raise self._damaged(layout.CONTROLLER_EPOCH)
            if seat is None:
                data = layout.encode_controller(self._node_id, self._clock.wall_ms())
                sit = Op(OpType.CREATE_EPHEMERAL, layout.CONTROLLER, data)
            elif seat.owner == connection.session_id:
                sit = Op(OpType.CHECK, layout.CONTROLLER)
            else:
                return None
            term = int(epoch.data) + 1
            fence = Op(OpType.SET, layout.CONTROLLER_EPOCH, b"%d" % term, epoch.version)
            await connection.write([sit, fence])
            await self._refresh()
            return ZooKeeperStore(connection, term, epoch.version + 1)
        return None

    def _note_stale(self) -> None:
        self._is_stale = True

    async def _await_touch(self) -> None:
        await trio.sleep(_POLL_S)  # A call can fail a moment before the standing says why.
        await wait(self._connection.is_settled)

    async def _refresh(self) -> None:
        """Sets the watches anew each time: they fire once, and none outlives a connection."""
        connection = self._connection
        async with self._reading:
            self._is_stale = False
            try:
                await connection.watch(layout.CONTROLLER)
                (names,) = await connection.children([layout.MEMBERS], watch=True)
                paths = [f"{layout.MEMBERS}/{name}" for name in names]
                seat, *znodes = await connection.read([layout.CONTROLLER, *paths])
            except ConnectionLost:
                connection.stirred.fire()
                raise
            members = self._members_among(dict(zip(paths, znodes, strict=True)))
            own = members.get(self._node_id)
            if own and own.node.epoch == self.epoch:
                self.members, self.controller_id = members, _holder_of(seat)
            else:
                self._is_evicted = True
            self.changed.fire()

    def _members_among(self, znodes: Mapping[str, Znode | None]) -> dict[int, LiveBroker]:
        members, strangers = [], []
        for path, znode in znodes.items():
            try:
                if znode:
                    members.append(layout.decode_member(znode.data, znode.created_zxid))
            except layout.MALFORMED:
                strangers.append(path)
                if path not in self._strangers:
                    logger.warning("Ignoring %r in ZooKeeper, which is not a wirebroker's", path)
        self._strangers = strangers
        return {each.node.id: each for each in sorted(members, key=lambda each: each.node.id)}

    def _damaged(self, path: str) -> RegistrationRefused:
        return RegistrationRefused(
            f"{path} in ZooKeeper at {self._connection.address} is missing or unreadable; "
            "restore ZooKeeper's data from a backup"
        )


async def await_turn(connection: ZooKeeperConnection, clock: Clock, node_id: int) -> Znode | None:
    """Until no other session has this id. Returns the id's node if this session has it."""
    patience_ms = 2 * connection.timeout_ms
    deadline_ms, has_said = clock.monotonic_ms() + patience_ms, False
    while True:
        (holder,) = await connection.read([f"{layout.MEMBERS}/{node_id}"])
        if holder is None or holder.owner == connection.session_id:
            return holder
        if clock.monotonic_ms() > deadline_ms:
            raise RegistrationRefused(
                f"broker {node_id} is registered in ZooKeeper at {connection.address} "
                f"by another process, and still was after {patience_ms} ms; "
                "stop that one, or give each broker its own broker.id"
            )
        if not has_said:
            has_said = True
            logger.info("Waiting for an earlier session of broker %d to end", node_id)
        await trio.sleep(_POLL_S)


def _holder_of(seat: Znode | None) -> int | None:
    try:
        return layout.decode_controller(seat.data) if seat else None
    except layout.MALFORMED:
        return _STRANGER
