"""One ZooKeeper session, for trio. Only this module and `timeouts` touch kazoo or its threads."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import trio
from kazoo import exceptions as errors
from kazoo.client import KazooClient
from kazoo.protocol.states import KazooState

from wirebroker.controller.backends.backend import RegistrationRefused, SessionState
from wirebroker.controller.backends.zookeeper.address import ConnectString
from wirebroker.controller.backends.zookeeper.timeouts import TimeoutHandler
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait

# kazoo wakes its thread with a byte for each request, on a blocking socket that holds a few
# hundred. More in flight than that, and a stalled link would stall the event loop too.
_WINDOW = 64
_RETRY = {"max_tries": -1, "delay": 0.05, "max_delay": 0.5}  # Its own pauses grow to an hour.
_CLOSE_PATIENCE_S = 1
_STANDINGS = {
    KazooState.CONNECTED: SessionState.CONNECTED,
    KazooState.SUSPENDED: SessionState.SUSPENDED,
    KazooState.LOST: SessionState.EXPIRED,
}
_LINK_ERRORS = (
    errors.ConnectionLoss,
    errors.OperationTimeoutError,
    errors.SessionExpiredError,
    errors.SessionMovedError,
)
_CONFLICTS = (
    errors.BadVersionError,
    errors.NodeExistsError,
    errors.NoNodeError,
    errors.NotEmptyError,
)


class ConnectionLost(Exception):
    """No answer came. A write may have been kept, or may yet be."""


class Znode(NamedTuple):
    data: bytes
    version: int
    created_zxid: int
    owner: int  # The session of an ephemeral node.


class OpType(Enum):
    CREATE = auto()
    CREATE_EPHEMERAL = auto()
    SET = auto()
    DELETE = auto()
    CHECK = auto()


class Op(NamedTuple):
    action: OpType
    path: str
    data: bytes = b""
    version: int = -1  # Any.


class MultiConflict(Exception):
    """The tree is not as one operation of a multi expected, so none of them was kept."""

    def __init__(self, operation: Op, cause: str) -> None:
        super().__init__(f"{operation.path}: {cause}")
        self.operation = operation


class ZooKeeperConnection:
    """Once expired it stays so, though kazoo would go on with a new session.

    Paths are below the chroot. Every call has a deadline, and fails at once while out of touch.
    """

    def __init__(self, address: ConnectString, timeout_ms: int, connect_timeout_ms: int) -> None:
        self.address = address
        self.changed = Signal()  # Its standing.
        self.stirred = Signal()  # A watch has fired, or has been lost.
        self.session_id = 0
        self.last_zxid = 0
        self._standing = SessionState.SUSPENDED
        self._overdue: list[Any] = []
        self._token = trio.lowlevel.current_trio_token()
        self._handler = TimeoutHandler(address.server_count, timeout_ms, connect_timeout_ms)
        muted = logging.Logger(
            "kazoo"
        )  # It warns of every attempt; the broker logs an outage once.
        muted.disabled = True
        self._client = KazooClient(
            address.servers,
            timeout_ms / 1000,
            connection_retry=_RETRY,
            command_retry=_RETRY,
            handler=self._handler,
            logger=muted,
        )

    @property
    def timeout_ms(self) -> int:
        """The session's, which the server keeps within bounds of its own."""
        return self._handler.session_timeout_ms

    @property
    def standing(self) -> SessionState:
        is_silent = self._standing is SessionState.CONNECTED and self._overdue
        return SessionState.SUSPENDED if is_silent else self._standing

    @property
    def is_settled(self) -> Condition:
        """That it is connected, or never will be."""
        return Condition(lambda: self.standing is not SessionState.SUSPENDED, [self.changed])

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Starts to connect. Leaving ends the session, if ZooKeeper can be told in time."""
        self._client.add_listener(self._on_state)
        self._client.start_async()
        try:
            yield
        finally:
            self._note_standing(SessionState.EXPIRED, 0)
            with trio.move_on_after(_CLOSE_PATIENCE_S, shield=True):
                await trio.to_thread.run_sync(self._close, abandon_on_cancel=True)

    async def read(self, paths: Sequence[str]) -> list[Znode | None]:
        """In order, and None for a node that is missing."""
        replies = await self._pipeline(self._client.get_async, paths)
        return [
            reply
            and Znode(reply[0] or b"", reply[1].version, reply[1].czxid, reply[1].ephemeralOwner)
            for reply in replies
        ]

    async def children(self, paths: Sequence[str], *, watch: bool = False) -> list[list[str]]:
        """A node that is missing has none."""
        ask = partial(self._client.get_children_async, watch=self._on_watch if watch else None)
        return [sorted(names or ()) for names in await self._pipeline(ask, paths)]

    async def watch(self, path: str) -> None:
        """For its creation, change or deletion."""
        await self._pipeline(partial(self._client.exists_async, watch=self._on_watch), [path])

    async def make_chroot(self) -> None:
        path = ""
        for name in self.address.chroot.split("/")[1:]:
            path += f"/{name}"
            # Asked first, since a parent that is closed to us refuses before it looks.
            if not await self._call(partial(self._client.exists_async, path), path):
                with suppress(errors.NodeExistsError):
                    await self._call(partial(self._client.create_async, path), path)

    async def write(self, operations: Sequence[Op]) -> None:
        """All or none, as one multi."""
        multi = self._client.transaction()
        for action, path, data, version in operations:
            rooted = self._rooted(path)
            match action:
                case OpType.CREATE | OpType.CREATE_EPHEMERAL:
                    multi.create(rooted, data, ephemeral=action is OpType.CREATE_EPHEMERAL)
                case OpType.SET:
                    multi.set_data(rooted, data, version)
                case OpType.DELETE:
                    multi.delete(rooted, version)
                case OpType.CHECK:
                    multi.check(rooted, version)
        outcomes = await self._call(multi.commit_async, self._rooted(operations[0].path))
        # A multi that fails raises nothing. Those before the culprit say that they were undone.
        for operation, outcome in zip(operations, outcomes, strict=True):
            if isinstance(outcome, _CONFLICTS):
                raise MultiConflict(operation, type(outcome).__name__)
            if isinstance(outcome, Exception) and not isinstance(outcome, errors.RolledBackError):
                raise self._failure(outcome, self._rooted(operation.path))

    def _rooted(self, path: str) -> str:
        return (self.address.chroot + path).removesuffix("/") or "/"

    async def _pipeline(self, ask: Callable[[str], Any], paths: Sequence[str]) -> list[Any]:
        replies = []
        for start in range(0, len(paths), _WINDOW):
            self._check_connected()
            rooted = [self._rooted(path) for path in paths[start : start + _WINDOW]]
            results = [ask(path) for path in rooted]
            await self._await_result(results[-1])  # Replies come in order.
            for path, result in zip(rooted, results, strict=True):
                is_missing = isinstance(result.exception, errors.NoNodeError)
                replies.append(None if is_missing else self._value(result, path))
        return replies

    async def _call(self, send: Callable[[], Any], path: str) -> Any:
        self._check_connected()
        result = send()
        await self._await_result(result)
        if isinstance(result.exception, errors.NodeExistsError):
            raise result.exception
        return self._value(result, path)

    def _check_connected(self) -> None:
        if self.standing is not SessionState.CONNECTED:
            raise ConnectionLost(f"ZooKeeper at {self.address} is out of reach.")

    async def _await_result(self, result: Any) -> None:
        answered = Signal()

        def note_answer() -> None:
            answered.fire()
            if result in self._overdue:
                self._overdue.remove(result)
                self.changed.fire()

        result.rawlink(lambda _: self._hand_over(note_answer))
        await wait(Condition(result.ready, [answered]), self.timeout_ms * 2 / 3)
        self.last_zxid = max(self.last_zxid, self._client.last_zxid)
        if not result.ready():
            # More requests would only queue behind this one.
            self._overdue.append(result)
            self.changed.fire()

    def _value(self, result: Any, path: str) -> Any:
        if not result.ready():
            raise ConnectionLost(f"ZooKeeper at {self.address} did not answer in time.")
        if result.exception:
            raise self._failure(result.exception, path)
        return result.value

    def _failure(self, error: Exception, path: str) -> Exception:
        if isinstance(error, _LINK_ERRORS):
            return ConnectionLost(f"The connection to ZooKeeper at {self.address} was lost.")
        return RegistrationRefused(
            f"ZooKeeper at {self.address.servers} refuses {path} ({type(error).__name__}); "
            "check its ACLs and quotas, or choose another chroot in zookeeper.connect"
        )

    def _note_standing(self, standing: SessionState, session_id: int) -> None:
        if self._standing is not SessionState.EXPIRED:
            self._standing, self.session_id = standing, self.session_id or session_id
            self.changed.fire()
            self.stirred.fire()

    # The rest runs on other threads.

    def _on_state(self, state: str) -> None:
        if state == KazooState.CONNECTED:
            self._handler.note_connected()
        session_id, _password = self._client.client_id or (0, b"")
        self._hand_over(partial(self._note_standing, _STANDINGS[state], session_id))

    def _on_watch(self, _event: object) -> None:
        self._hand_over(self.stirred.fire)

    def _hand_over(self, work: Callable[[], None]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(work)

    def _close(self) -> None:
        self._client.stop()
        self._client.close()
