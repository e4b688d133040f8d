"""A shard's timers: Kafka's CoordinatorTimer."""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from typing import Generic, TypeVar

KeyT = TypeVar("KeyT", bound=Hashable)


class Timers(Generic[KeyT]):
    """At most one deadline per key. Postponing one, as each heartbeat does, only updates a dict."""

    def __init__(self) -> None:
        self._due_ms: dict[KeyT, int] = {}
        # Each key has an entry at or before its deadline. The counter breaks ties.
        self._heap: list[tuple[int, int, KeyT]] = []
        self._order = count()

    def __contains__(self, key: KeyT) -> bool:
        return key in self._due_ms

    def set(self, key: KeyT, due_ms: int) -> None:
        before = self._due_ms.get(key)
        self._due_ms[key] = due_ms
        if before is None or due_ms < before:
            heapq.heappush(self._heap, (due_ms, next(self._order), key))
        if len(self._heap) > 2 * len(self._due_ms) + 64:
            self._heap = [(due, next(self._order), each) for each, due in self._due_ms.items()]
            heapq.heapify(self._heap)

    def __iter__(self) -> Iterator[KeyT]:
        return iter(list(self._due_ms))

    def postpone(self, key: KeyT, by_ms: int) -> None:
        self._due_ms[key] += by_ms

    def cancel(self, key: KeyT) -> None:
        self._due_ms.pop(key, None)

    @property
    def earliest(self) -> int | None:
        heap = self._heap
        while heap:
            queued_ms, _, key = heap[0]
            due_ms = self._due_ms.get(key)
            if due_ms == queued_ms:
                return due_ms
            heapq.heappop(heap)
            if due_ms is not None:
                heapq.heappush(heap, (due_ms, next(self._order), key))
        return None

    def pop_due(self, now_ms: int) -> KeyT | None:
        earliest = self.earliest
        if earliest is None or earliest > now_ms:
            return None
        key = heapq.heappop(self._heap)[2]
        del self._due_ms[key]
        return key
