"""The bytes that all connections hold together: requests coming in, and replies going out.

Each connection has `OWN_BYTES` in either direction that nobody counts, so a small request never
waits for memory and costs no bookkeeping.
"""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from wirebroker.host.signal import Signal

HolderT = TypeVar("HolderT")

OWN_BYTES = 64 * 1024
PATIENCE_MS = 3000  # How long a connection may sit on memory that others are short of.
_LEAST_FETCH_BYTES = 1024 * 1024


class _Account:
    __slots__ = ("counted", "promised", "since_ms")

    def __init__(self, now_ms: int) -> None:
        self.counted = 0
        self.promised = 0  # Counted, and yet to be read.
        self.since_ms = now_ms


class RequestMemory(Generic[HolderT]):
    """Bytes count as they arrive, until only room for the largest frame is left.

    From there a connection reads on only once all the rest of its frame is promised to it. So some
    frame can always be finished, and half-read ones cannot wait for each other for ever.
    """

    def __init__(self, limit: int, max_frame_bytes: int) -> None:
        self._limit = limit if limit > 0 else math.inf
        self._unpromised_limit = self._limit - max_frame_bytes
        self._used = 0
        self._accounts: dict[HolderT, _Account] = {}
        self._asking: dict[HolderT, Signal] = {}
        self._line: list[tuple[int, int, HolderT]] = []  # A heap, by missing bytes and ticket.
        self._tickets = count()

    def room(self, holder: HolderT, held: int, wanted: int) -> int:
        """How much of `wanted` a connection may read now. If none, it must `ask`."""
        own = max(OWN_BYTES - held, 0)
        if wanted <= own:
            return wanted
        account = self._accounts.get(holder)
        if account and account.promised:
            return min(wanted, account.promised)
        return int(min(wanted, own + max(self._unpromised_limit - self._used, 0)))

    def hold(self, holder: HolderT, held: int, now_ms: int) -> None:
        """After a read."""
        account = self._accounts.get(holder) or self._open(holder, now_ms)
        arrived = max(held - OWN_BYTES, 0)
        counted = max(arrived, account.counted)
        self._used += counted - account.counted
        account.counted, account.promised = counted, counted - arrived

    def release(self, holder: HolderT, now_ms: int) -> None:
        """After a request has been served, or its connection closed."""
        self._asking.pop(holder, None)
        if account := self._accounts.pop(holder, None):
            self._used -= account.counted
        self._grant(now_ms)

    def ask(self, holder: HolderT, missing: int, granted: Signal, now_ms: int) -> None:
        self._asking[holder] = granted
        heappush(self._line, (missing, next(self._tickets), holder))
        self._grant(now_ms)

    def is_asking(self, holder: HolderT) -> bool:
        return holder in self._asking

    def _open(self, holder: HolderT, now_ms: int) -> _Account:
        account = self._accounts[holder] = _Account(now_ms)
        return account

    def _grant(self, now_ms: int) -> None:
        """The least first, so that an ordinary batch is not kept behind a line of huge ones."""
        while self._line and self._used + self._line[0][0] <= self._limit:
            missing, _, holder = heappop(self._line)
            if granted := self._asking.pop(holder, None):
                account = self._accounts.get(holder) or self._open(holder, now_ms)
                account.counted += missing
                account.promised, account.since_ms = missing, now_ms
                self._used += missing
                granted.fire()

    def hoarders(self, now_ms: int) -> Iterator[HolderT]:
        """Those who have kept others waiting too long, the largest first, while any still wait."""
        if not self._asking:
            return
        for holder, account in sorted(self._accounts.items(), key=lambda each: -each[1].counted):
            is_overdue = now_ms - account.since_ms >= PATIENCE_MS
            if self._asking and is_overdue and holder not in self._asking:
                yield holder


class ReplyMemory(Generic[HolderT]):
    """Replies that have been copied into memory, and that their clients are yet to take.

    A reply is made before its size is known, so it cannot wait for room. Instead fetches shrink as
    the first half of the limit fills, and past the limit the oldest replies are given up.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._used = 0
        self._sending: dict[HolderT, tuple[int, int]] = {}  # Size and start, the oldest first.

    @property
    def room_for_records(self) -> int:
        return max(self._limit // 2 - self._used, _LEAST_FETCH_BYTES)

    def hold(self, holder: HolderT, size: int, now_ms: int) -> None:
        self._sending[holder] = size, now_ms
        self._used += size

    def release(self, holder: HolderT) -> None:
        self._used -= self._sending.pop(holder, (0, 0))[0]

    def excess(self) -> Iterator[HolderT]:
        """Those to be released at once. The newest stays, however large its reply."""
        while self._used > self._limit and len(self._sending) > 1:
            yield next(iter(self._sending))

    def hoarders(self, now_ms: int) -> Iterator[HolderT]:
        """Those who have kept others' fetches small too long, while that lasts."""
        for holder, (_, since_ms) in list(self._sending.items()):
            is_short = self._used > self._limit // 2 and len(self._sending) > 1
            if is_short and now_ms - since_ms >= PATIENCE_MS:
                yield holder
