"""Memory limits across all connections: queued.max.request.bytes and queued.max.response.bytes.

The first `UNTRACKED_BYTES` of a connection in each direction are not counted, so a small request
never waits for memory and needs no bookkeeping.
"""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from wirebroker.host.signal import Signal

HolderT = TypeVar("HolderT")

UNTRACKED_BYTES = 64 * 1024
MAX_HOLD_MS = 3000  # How long a connection may hold memory that others need.
_MIN_FETCH_BYTES = 1024 * 1024


class _Account:
    __slots__ = ("counted", "reserved", "since_ms")

    def __init__(self, now_ms: int) -> None:
        self.counted = 0
        self.reserved = 0  # Counted, but not read yet.
        self.since_ms = now_ms


class RequestMemory(Generic[HolderT]):
    """Request memory, counted as bytes arrive until only one maximum-size frame still fits.

    After that, a connection must reserve the rest of its frame before it reads on. So some frame
    can always be completed, and partly read requests cannot deadlock.
    """

    def __init__(self, limit: int, max_frame_bytes: int) -> None:
        self._limit = limit if limit > 0 else math.inf
        self._unreserved_limit = self._limit - max_frame_bytes
        self._used = 0
        self._accounts: dict[HolderT, _Account] = {}
        self._waiting: dict[HolderT, Signal] = {}
        self._queue: list[tuple[int, int, HolderT]] = []  # A heap, by missing bytes and ticket.
        self._tickets = count()

    def readable_bytes(self, holder: HolderT, held: int, wanted: int) -> int:
        """How many of `wanted` bytes a connection may read now. If none, it must `reserve`."""
        untracked = max(UNTRACKED_BYTES - held, 0)
        if wanted <= untracked:
            return wanted
        account = self._accounts.get(holder)
        if account and account.reserved:
            return min(wanted, account.reserved)
        return int(min(wanted, untracked + max(self._unreserved_limit - self._used, 0)))

    def hold(self, holder: HolderT, held: int, now_ms: int) -> None:
        """Update the holder's usage after a read."""
        account = self._accounts.get(holder) or self._open_account(holder, now_ms)
        arrived = max(held - UNTRACKED_BYTES, 0)
        counted = max(arrived, account.counted)
        self._used += counted - account.counted
        account.counted, account.reserved = counted, counted - arrived

    def release(self, holder: HolderT, now_ms: int) -> None:
        """Free the holder's memory once its request is processed or its connection is closed."""
        self._waiting.pop(holder, None)
        if account := self._accounts.pop(holder, None):
            self._used -= account.counted
        self._grant(now_ms)

    def reserve(self, holder: HolderT, missing: int, granted: Signal, now_ms: int) -> None:
        self._waiting[holder] = granted
        heappush(self._queue, (missing, next(self._tickets), holder))
        self._grant(now_ms)

    def is_waiting(self, holder: HolderT) -> bool:
        return holder in self._waiting

    def _open_account(self, holder: HolderT, now_ms: int) -> _Account:
        account = self._accounts[holder] = _Account(now_ms)
        return account

    def _grant(self, now_ms: int) -> None:
        """Grant reservations smallest first, so that normal batches do not wait for huge ones."""
        while self._queue and self._used + self._queue[0][0] <= self._limit:
            missing, _, holder = heappop(self._queue)
            if granted := self._waiting.pop(holder, None):
                account = self._accounts.get(holder) or self._open_account(holder, now_ms)
                account.counted += missing
                account.reserved, account.since_ms = missing, now_ms
                self._used += missing
                granted.fire()

    def overdue_holders(self, now_ms: int) -> Iterator[HolderT]:
        """While any connection waits, yield those that have held memory too long, largest first."""
        if not self._waiting:
            return
        for holder, account in sorted(self._accounts.items(), key=lambda each: -each[1].counted):
            is_overdue = now_ms - account.since_ms >= MAX_HOLD_MS
            if self._waiting and is_overdue and holder not in self._waiting:
                yield holder


class ResponseMemory(Generic[HolderT]):
    """The memory of responses that clients have not read yet. File regions are not counted.

    A response is built before its size is known, so it cannot wait for memory. Instead, fetch sizes
    shrink as usage nears half the limit, and above the limit the oldest responses are dropped.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._used = 0
        self._sending: dict[HolderT, tuple[int, int]] = {}  # Size and start time, oldest first.

    @property
    def fetch_budget_bytes(self) -> int:
        return max(self._limit // 2 - self._used, _MIN_FETCH_BYTES)

    def hold(self, holder: HolderT, size: int, now_ms: int) -> None:
        self._sending[holder] = size, now_ms
        self._used += size

    def release(self, holder: HolderT) -> None:
        self._used -= self._sending.pop(holder, (0, 0))[0]

    def holders_over_limit(self) -> Iterator[HolderT]:
        """Yield the holders to close while over the limit. The newest is kept, however large."""
        while self._used > self._limit and len(self._sending) > 1:
            yield next(iter(self._sending))

    def overdue_holders(self, now_ms: int) -> Iterator[HolderT]:
        """While fetch sizes are reduced, yield the holders that have not read for too long."""
        for holder, (_, since_ms) in list(self._sending.items()):
            is_scarce = self._used > self._limit // 2 and len(self._sending) > 1
            if is_scarce and now_ms - since_ms >= MAX_HOLD_MS:
                yield holder
