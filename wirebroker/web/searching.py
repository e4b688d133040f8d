"""A page of a topic, in either direction, found in small steps between the brokers' own work."""

import heapq
import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple

from wirebroker.client.client import Client
from wirebroker.client.values import Partition, Record
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.web.inputs import refuse
from wirebroker.web.shapes import Between

Cursor = Annotated[str, Between(0, 1024 * 1024)]

MAX_SCANNED_RECORDS = 20_000
_MAX_SCANNED_BYTES = 64 * 1024 * 1024
_PAGE_BYTES = 4 * 1024 * 1024
_FIRST_STEP_RECORDS = 32  # Shared among the partitions. Only those that are drawn on read more.
_LARGEST_STEP_RECORDS = 1024
_PLACE = re.compile(r"([0-9]{1,10}):([0-9]{1,19})")


class Query(NamedTuple):
    text: str
    partition: int | None
    is_backward: bool
    committed: bool
    start: str | None
    stop: str | None
    limit: int


class Findings(NamedTuple):
    records: list[Record]
    is_full: bool
    scanned: int
    next: str | None
    ends: str
    unavailable: list[int]


class _Walk:
    """Through one partition. `left` holds the offsets that it has yet to fetch."""

    def __init__(
        self, client: Client, topic: str, partition: int, query: Query, left: range, step: int
    ) -> None:
        self.ahead: deque[Record] = deque()
        self._client, self._topic, self._partition, self._query = client, topic, partition, query
        self._left = left
        self._step = step

    @property
    def place(self) -> int:
        if self._query.is_backward:
            return self.ahead[0].offset + 1 if self.ahead else self._left.stop
        return self.ahead[0].offset if self.ahead else self._left.start

    async def has_more(self) -> bool:
        if not self.ahead and self._left:
            await (self._fetch_backward() if self._query.is_backward else self._fetch_forward())
            self._step = min(2 * self._step, _LARGEST_STEP_RECORDS)
        return bool(self.ahead)

    async def _fetch_forward(self) -> None:
        records, reached = await self._read(self._left.start)
        self.ahead.extend(records)
        self._left = range(reached, self._left.stop)

    async def _fetch_backward(self) -> None:
        """Logs are read forward only: it seeks the stretch before its place that one read spans."""
        width = self._step
        while self._left and not self.ahead:
            first = max(self._left.stop - width, self._left.start)
            records, reached = await self._read(first)
            if reached < self._left.stop:
                width = max((self._left.stop - first) // 2, 1)
            else:
                self.ahead.extend(reversed(records))
                self._left = range(self._left.start, first)
                width *= 2  # For the gaps that compaction leaves.

    async def _read(self, offset: int) -> tuple[list[Record], int]:
        page = await self._client.read(
            self._topic, self._partition, offset, limit=self._step, committed=self._query.committed
        )
        stop = self._left.stop
        reached = min(page.next_offset, stop) if page.records else stop
        return [record for record in page.records if record.offset < stop], reached


async def search_topic(client: Client, topic: str, query: Query) -> Findings:
    (described,) = await client.topics([topic])
    starts, stops = _places("start", query.start), _places("stop", query.stop)
    picked = () if query.partition is None else (query.partition,)
    for index in (*picked, *starts, *stops):
        if not 0 <= index < len(described.partitions):
            message = f"Topic {topic!r} has no partition {index}."
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    partitions = [
        each
        for each in described.partitions
        if query.partition in (None, each.index) and (not starts or each.index in starts)
    ]
    step = max(_FIRST_STEP_RECORDS // max(len(partitions), 1), 1)
    walks, ends = {}, {}
    for each in partitions:
        if (held := await _held(client, topic, each, query.committed)) is not None:
            low, high = (stops, starts) if query.is_backward else (starts, stops)
            first, last = low.get(each.index, held.start), high.get(each.index, held.stop)
            left = range(max(first, held.start), min(last, held.stop))
            walks[each.index] = _Walk(client, topic, each.index, query, left, step)
            ends[each.index] = held.stop
    records, is_full, scanned = await _merge(walks, query)
    places = starts | {index: walk.place for index, walk in walks.items()}
    onward = _cursor(places) if any(walk.ahead for walk in walks.values()) else None
    unavailable = [each.index for each in partitions if each.index not in walks]
    return Findings(records, is_full, scanned, onward, _cursor(ends), unavailable)


async def _held(client: Client, topic: str, partition: Partition, committed: bool) -> range | None:
    start, end = partition.start_offset, partition.end_offset
    if start is None or end is None:
        return None
    if committed and start < end:  # Then it ends at the last stable offset.
        end = min(end, (await client.read(topic, partition.index, end, limit=1)).end_offset)
    return range(start, end)


async def _merge(walks: Mapping[int, _Walk], query: Query) -> tuple[list[Record], bool, int]:
    heads: list[tuple[int, int]] = []

    async def line_up(index: int) -> None:
        if await walks[index].has_more():
            timestamp = walks[index].ahead[0].timestamp
            heapq.heappush(heads, (-timestamp if query.is_backward else timestamp, index))

    for index in walks:
        await line_up(index)
    wanted = query.text.casefold()
    found: list[Record] = []
    is_full = False
    scanned = scanned_bytes = found_bytes = 0
    while heads and scanned < MAX_SCANNED_RECORDS and scanned_bytes < _MAX_SCANNED_BYTES:
        _, index = heapq.heappop(heads)
        record = walks[index].ahead.popleft()
        await line_up(index)
        parts = list(_parts(record))
        size = sum(map(len, parts))
        scanned, scanned_bytes = scanned + 1, scanned_bytes + size
        if not wanted or any(wanted in each.decode(errors="replace").casefold() for each in parts):
            found.append(record)
            found_bytes += size
            if is_full := len(found) == query.limit or found_bytes >= _PAGE_BYTES:
                break
    return found, is_full, scanned


def _parts(record: Record) -> Iterator[bytes]:
    yield record.value or b""
    yield record.key or b""
    for name, value in record.headers:
        yield name.encode()
        yield value or b""


def _places(field: str, cursor: str | None) -> dict[int, int]:
    places = {}
    for text in cursor.split(",") if cursor else ():
        if not (place := _PLACE.fullmatch(text)):
            refuse(f'"{field}" must be a cursor such as "0:15,1:7", but it has {text[:60]!r}.')
        places[int(place[1])] = int(place[2])
    return places


def _cursor(places: Mapping[int, int]) -> str:
    return ",".join(f"{index}:{offset}" for index, offset in sorted(places.items()))
