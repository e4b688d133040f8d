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
from wirebroker.controller.backends.zookeeper.connect_string import ConnectString
from wirebroker.controller.backends.zookeeper.timeouts import TimeoutHandler
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait

# kazoo wakes its thread with one byte per request, on a blocking socket that buffers a few hundred.
# With more requests in flight, a stalled connection would stall the event loop too.
_MAX_IN_FLIGHT = 64
# kazoo's default backoff grows to an hour.
_RETRY = {"max_tries": -1, "delay": 0.05, "max_delay": 0.5}
_CLOSE_TIMEOUT_S = 1
_SESSION_STATES = {
    KazooState.CONNECTED: SessionState.CONNECTED,
    KazooState.SUSPENDED: SessionState.SUSPENDED,
    KazooState.LOST: SessionState.EXPIRED,
}
_CONNECTION_ERRORS = (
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
    """No response arrived. A write may have been applied, or may be applied later."""


class Znode(NamedTuple):
    data: bytes
    version: int
    created_zxid: int
    ephemeral_owner: int  # The session id of an ephemeral znode.


class OpType(Enum):
    CREATE = auto()
    CREATE_EPHEMERAL = auto()
    SET = auto()
    DELETE = auto()
    CHECK = auto()


class Op(NamedTuple):
    op_type: OpType
    path: str
    data: bytes = b""
    version: int = -1  # Matches any version.


class MultiConflict(Exception):
    """One operation of a multi found the tree in an unexpected state, so none was applied."""

    def __init__(self, operation: Op, cause: str) -> None:
        super().__init__(f"{operation.path}: {cause}")
        self.operation = operation


class ZooKeeperConnection:
    """One ZooKeeper session. Expiry is final, although kazoo would start a new session.

    Paths are relative to the chroot. Every call has a deadline, and fails at once while the
    connection is down.
    """

    def __init__(self, address: ConnectString, timeout_ms: int, connect_timeout_ms: int) -> None:
        self.address = address
        self.changed = Signal()  # The session state has changed.
        self.watch_fired = Signal()  # A watch has fired, or has been lost.
        self.session_id = 0
        self.last_zxid = 0
        self._state = SessionState.SUSPENDED
        self._overdue: list[Any] = []
        self._token = trio.lowlevel.current_trio_token()
        self._handler = TimeoutHandler(address.server_count, timeout_ms, connect_timeout_ms)
        # kazoo warns on every attempt, whereas the broker logs an outage once.
        muted = logging.Logger("kazoo")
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
        """The negotiated session timeout, which the server clamps to its own bounds."""
        return self._handler.session_timeout_ms

    @property
    def state(self) -> SessionState:
        is_silent = self._state is SessionState.CONNECTED and self._overdue
        return SessionState.SUSPENDED if is_silent else self._state

    @property
    def is_connected_or_expired(self) -> Condition:
        """The condition that the session is connected, or never will be."""
        return Condition(lambda: self.state is not SessionState.SUSPENDED, [self.changed])

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Start connecting. Exiting closes the session, if ZooKeeper can be reached in time."""
        self._client.add_listener(self._on_state)
        self._client.start_async()
        try:
            yield
        finally:
            self._set_state(SessionState.EXPIRED, 0)
            with trio.move_on_after(_CLOSE_TIMEOUT_S, shield=True):
                await trio.to_thread.run_sync(self._close, abandon_on_cancel=True)

    async def read(self, paths: Sequence[str]) -> list[Znode | None]:
        """The znodes in order, with None for a missing one."""
        replies = await self._pipeline(self._client.get_async, paths)
        return [
            reply
            and Znode(reply[0] or b"", reply[1].version, reply[1].czxid, reply[1].ephemeralOwner)
            for reply in replies
        ]

    async def children(self, paths: Sequence[str], *, watch: bool = False) -> list[list[str]]:
        """The sorted children of each path. A missing znode has none."""
        send = partial(self._client.get_children_async, watch=self._on_watch if watch else None)
        return [sorted(names or ()) for names in await self._pipeline(send, paths)]

    async def watch(self, path: str) -> None:
        """Watch for the znode's creation, change or deletion."""
        await self._pipeline(partial(self._client.exists_async, watch=self._on_watch), [path])

    async def make_chroot(self) -> None:
        path = ""
        for name in self.address.chroot.split("/")[1:]:
            path += f"/{name}"
            # Check first: under a parent without create permission, a create is denied even if the
            # znode exists.
            if not await self._call(partial(self._client.exists_async, path), path):
                with suppress(errors.NodeExistsError):
                    await self._call(partial(self._client.create_async, path), path)

    async def write(self, operations: Sequence[Op]) -> None:
        """Apply the operations atomically, as one multi."""
        multi = self._client.transaction()
        for op_type, path, data, version in operations:
            rooted = self._rooted(path)
            match op_type:
                case OpType.CREATE | OpType.CREATE_EPHEMERAL:
                    multi.create(rooted, data, ephemeral=op_type is OpType.CREATE_EPHEMERAL)
                case OpType.SET:
                    multi.set_data(rooted, data, version)
                case OpType.DELETE:
                    multi.delete(rooted, version)
                case OpType.CHECK:
                    multi.check(rooted, version)
        outcomes = await self._call(multi.commit_async, self._rooted(operations[0].path))
        # A failed multi does not raise. The operations before the failed one report a rollback.
        for operation, outcome in zip(operations, outcomes, strict=True):
            if isinstance(outcome, _CONFLICTS):
                raise MultiConflict(operation, type(outcome).__name__)
            if isinstance(outcome, Exception) and not isinstance(outcome, errors.RolledBackError):
                raise self._failure(outcome, self._rooted(operation.path))

    def _rooted(self, path: str) -> str:
        return (self.address.chroot + path).removesuffix("/") or "/"

    async def _pipeline(self, send: Callable[[str], Any], paths: Sequence[str]) -> list[Any]:
        replies = []
        for start in range(0, len(paths), _MAX_IN_FLIGHT):
            self._check_connected()
            rooted = [self._rooted(path) for path in paths[start : start + _MAX_IN_FLIGHT]]
            results = [send(path) for path in rooted]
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
        if self.state is not SessionState.CONNECTED:
            raise ConnectionLost(f"ZooKeeper at {self.address} is unreachable.")

    async def _await_result(self, result: Any) -> None:
        answered = Signal()

        def on_result() -> None:
            answered.fire()
            if result in self._overdue:
                self._overdue.remove(result)
                self.changed.fire()

        result.rawlink(lambda _: self._run_on_loop(on_result))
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
        if isinstance(error, _CONNECTION_ERRORS):
            return ConnectionLost(f"The connection to ZooKeeper at {self.address} was lost.")
        return RegistrationRefused(
            f"ZooKeeper at {self.address.servers} refuses {path} ({type(error).__name__}); "
            "check its ACLs and quotas, or choose another chroot in zookeeper.connect"
        )

    def _set_state(self, state: SessionState, session_id: int) -> None:
        if self._state is not SessionState.EXPIRED:
            self._state, self.session_id = state, self.session_id or session_id
            self.changed.fire()
            self.watch_fired.fire()

    # The methods below run on other threads.

    def _on_state(self, state: str) -> None:
        if state == KazooState.CONNECTED:
            self._handler.note_connected()
        session_id, _password = self._client.client_id or (0, b"")
        self._run_on_loop(partial(self._set_state, _SESSION_STATES[state], session_id))

    def _on_watch(self, _event: object) -> None:
        self._run_on_loop(self.watch_fired.fire)

    def _run_on_loop(self, work: Callable[[], None]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(work)

    def _close(self) -> None:
        self._client.stop()
        self._client.close()
