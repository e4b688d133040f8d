"""A fetcher's partitions that have nothing to report, and cost nothing until they change."""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from wirebroker.host.signal import Signal
from wirebroker.replica.delayed_fetch import FetchCursor

PartitionKey = tuple[str | bytes, int]  # The topic's name, or from Fetch v13 its id.
Cursors = dict[PartitionKey, FetchCursor]
StateT = TypeVar("StateT")


class Idle(NamedTuple, Generic[StateT]):
    cursor: FetchCursor
    listener: Callable[[], None]  # Connected to its replica.
    state: StateT  # What its session keeps for it.

    def disconnect(self) -> None:
        self.cursor.replica.changed.disconnect(self.listener)


class IdlePartitions(Generic[StateT]):
    def __init__(self, on_activate: Callable[[PartitionKey, StateT], None] | None = None) -> None:
        self.by_key: dict[PartitionKey, Idle[StateT]] = {}
        self.woken = Signal()  # A partition that was idle when this fetch began has changed.
        self.waiting: Cursors | None = None  # Those of the current fetch.
        self._on_activate = on_activate
        self._fetcher: object = None
        self._woken: list[Idle[StateT]] = []  # During the wait. Their listeners stay until it ends.

    def begin_fetch(self, fetcher: object, cursors: Cursors) -> None:
        """Until `end_wait`, an idle partition that changes is added to `cursors`.

        `fetcher` holds everything other than the replica that opening a cursor depends on.
        """
        if self.waiting is not None:
            self.end_wait(self.waiting)
        if fetcher != self._fetcher:
            self._fetcher = fetcher
            self._activate_all()
        self.waiting = cursors

    def add(self, key: PartitionKey, cursor: FetchCursor, state: StateT) -> None:
        listener = partial(self._on_change, key)
        cursor.replica.changed.connect(listener)
        self.by_key[key] = Idle(cursor, listener, state)

    def has_any_for(self, cursors: Cursors) -> bool:
        return bool(self.by_key) and cursors is self.waiting

    def end_wait(self, cursors: Cursors | None) -> None:
        if cursors is self.waiting:
            self.waiting = None
            while self._woken:
                self._woken.pop().disconnect()

    def activate(self, key: PartitionKey) -> None:
        if idle := self._take(key):
            idle.disconnect()

    def close(self) -> None:
        self.end_wait(self.waiting)
        self._activate_all()

    def _activate_all(self) -> None:
        for key in list(self.by_key):
            self.activate(key)

    def _on_change(self, key: PartitionKey) -> None:
        if self.waiting is None:
            self.activate(key)
            return
        if idle := self._take(key):
            self.waiting[key] = idle.cursor
            self._woken.append(idle)  # This change may not complete the fetch, and the next may.
        self.woken.fire()

    def _take(self, key: PartitionKey) -> Idle[StateT] | None:
        idle = self.by_key.pop(key, None)
        if idle and self._on_activate:
            self._on_activate(key, idle.state)
        return idle
