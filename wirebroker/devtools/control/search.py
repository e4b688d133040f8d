"""Searches a topic a page at a time, in either direction, yielding to the brokers often."""

import heapq
import math
import re
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Annotated, NamedTuple

import trio

from wirebroker.client.client import Client
from wirebroker.client.log_positions import Time, clamp
from wirebroker.client.models import Partition, Record
from wirebroker.client.partition_reader import PartitionReader
from wirebroker.devtools.control.operation import Between
from wirebroker.devtools.control.record_filter import RecordFilter
from wirebroker.protocol.errors import ApiError, ErrorCode

if TYPE_CHECKING:
    from wirebroker.schema_registry.serde.decoder import Decoder

Cursor = Annotated[str, Between(0, 1024 * 1024)]

MAX_SCANNED_RECORDS = 20_000
_MAX_SCANNED_BYTES = 64 * 1024 * 1024
_MAX_DECODING_S = 2  # Each record could name another schema to compile.
_PAGE_BYTES = 4 * 1024 * 1024
_FIRST_STEP_RECORDS = 32  # Shared among the partitions. Only those that are drawn on read more.
_LARGEST_STEP_RECORDS = 1024
_RECORDS_PER_YIELD, _BYTES_PER_YIELD = 200, 128 * 1024
_POSITION = re.compile(r"([0-9]{1,10}):([0-9]{1,19})")


class Query(NamedTuple):
    filter: RecordFilter
    partition: int | None
    is_backward: bool
    committed: bool
    start: str | None
    start_ms: int | None
    stop: str | None
    limit: int


class SearchedRange(NamedTuple):
    """What a partition holds, and the part that one call has read. Neither includes its end."""

    partition: int
    start_offset: int
    end_offset: int
    from_offset: int
    to_offset: int


class Findings(NamedTuple):
    records: list[Record]
    is_full: bool
    scanned: int
    next: str | None
    ends: str
    unavailable: list[int]
    topic_id: str
    ranges: list[SearchedRange]


class _PartitionScan:
    """Scans one partition. `left` holds the offsets that it has yet to fetch."""

    def __init__(
        self, reader: PartitionReader, held: range, left: range, step: int, *, is_backward: bool
    ) -> None:
        self.held = held
        self.buffered: deque[Record] = deque()
        self._reader = reader
        self._is_backward = is_backward
        self._left = left
        self._step = step
        self._began_at = self.position
        self._decoded: deque[Record] = deque()  # The first of `buffered`.

    @property
    def position(self) -> int:
        if self._is_backward:
            return self.buffered[0].offset + 1 if self.buffered else self._left.stop
        return self.buffered[0].offset if self.buffered else self._left.start

    @property
    def searched(self) -> list[int]:
        return sorted(clamp(each, self.held) for each in (self._began_at, self.position))

    async def has_more(self) -> bool:
        if not self.buffered and self._left:
            await (self._fetch_backward() if self._is_backward else self._fetch_forward())
            self._step = min(2 * self._step, _LARGEST_STEP_RECORDS)
        return bool(self.buffered)

    async def take(self, decoder: "Decoder | None") -> Record:
        if decoder and not self._decoded:
            self._decoded += await decoder.decode_some([*islice(self.buffered, _RECORDS_PER_YIELD)])
        record = self.buffered.popleft()
        return self._decoded.popleft() if decoder else record

    async def _fetch_forward(self) -> None:
        records, reached = await self._read(self._left.start)
        self.buffered.extend(records)
        self._left = range(reached, self._left.stop)

    async def _fetch_backward(self) -> None:
        """Logs are read forward only: find the range before the position that one read covers."""
        width = self._step
        while self._left and not self.buffered:
            first = max(self._left.stop - width, self._left.start)
            records, reached = await self._read(first)
            if reached < self._left.stop:
                width = max((self._left.stop - first) // 2, 1)
            else:
                self.buffered.extend(reversed(records))
                self._left = range(self._left.start, first)
                width *= 2  # For the gaps that compaction leaves.

    async def _read(self, offset: int) -> tuple[list[Record], int]:
        page = await self._reader.read(offset, self._step)
        stop = self._left.stop
        reached = min(page.next_offset, stop) if page.records else stop
        return [record for record in page.records if record.offset < stop], reached


async def search_topic(
    client: Client, topic: str, query: Query, decoder: "Decoder | None" = None
) -> Findings:
    readers = await client.readers(topic, committed=query.committed)
    (described,) = await client.topics([topic])
    known = described.partitions[: len(readers)]  # It may have grown in between.
    starts, stops = _parse_cursor("start", query.start), _parse_cursor("stop", query.stop)
    picked = () if query.partition is None else (query.partition,)
    for index in (*picked, *starts, *stops):
        if not 0 <= index < len(known):
            message = f"Topic {topic!r} has no partition {index}."
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    partitions = [
        each
        for each in known
        if query.partition in (None, each.index) and (not starts or each.index in starts)
    ]
    step = max(_FIRST_STEP_RECORDS // max(len(partitions), 1), 1)
    held = {
        each.index: offsets
        for each in partitions
        if (offsets := await _readable_offsets(readers[each.index], each, query.committed))
        is not None
    }
    if query.start_ms is not None and held:
        starts = await client.offsets_at(
            topic, Time(query.start_ms), list(held), committed=query.committed
        )
    low, high = (stops, starts) if query.is_backward else (starts, stops)
    scans = {}
    for index, offsets in held.items():
        first, last = low.get(index, offsets.start), high.get(index, offsets.stop)
        left = range(max(first, offsets.start), min(last, offsets.stop))
        scans[index] = _PartitionScan(
            readers[index], offsets, left, step, is_backward=query.is_backward
        )
    records, is_full, scanned = await _merge(scans, query, decoder)
    positions = starts | {index: scan.position for index, scan in scans.items()}
    has_more = any(scan.buffered for scan in scans.values())
    return Findings(
        records,
        is_full,
        scanned,
        next=_format_cursor(positions) if has_more else None,
        ends=_format_cursor({index: offsets.stop for index, offsets in held.items()}),
        unavailable=[each.index for each in partitions if each.index not in scans],
        topic_id=described.id,
        ranges=[
            SearchedRange(index, scan.held.start, scan.held.stop, *scan.searched)
            for index, scan in scans.items()
        ],
    )


async def _readable_offsets(
    reader: PartitionReader, partition: Partition, committed: bool
) -> range | None:
    start, end = partition.start_offset, partition.end_offset
    if start is None or end is None:
        return None
    if committed and start < end:  # Then it ends at the last stable offset.
        end = min(end, (await reader.read(end, 1)).end_offset)
    return range(start, end)


async def _merge(
    scans: Mapping[int, _PartitionScan], query: Query, decoder: "Decoder | None"
) -> tuple[list[Record], bool, int]:
    heads: list[tuple[int, int]] = []

    async def push_head(index: int) -> None:
        if await scans[index].has_more():
            timestamp = scans[index].buffered[0].timestamp
            heapq.heappush(heads, (-timestamp if query.is_backward else timestamp, index))

    for index in scans:
        await push_head(index)
    found: list[Record] = []
    is_full = False
    scanned = scanned_bytes = found_bytes = yielded_at = 0
    deadline = trio.current_time() + _MAX_DECODING_S if decoder else math.inf
    while heads and scanned < MAX_SCANNED_RECORDS and scanned_bytes < _MAX_SCANNED_BYTES:
        if scanned and trio.current_time() > deadline:
            break
        _, index = heapq.heappop(heads)
        record = await scans[index].take(decoder)
        await push_head(index)
        size = record.size
        scanned, scanned_bytes = scanned + 1, scanned_bytes + size
        if scanned % _RECORDS_PER_YIELD == 0 or scanned_bytes - yielded_at > _BYTES_PER_YIELD:
            yielded_at = scanned_bytes
            await trio.lowlevel.checkpoint()
        if query.filter.matches(record):
            found.append(record)
            found_bytes += size
            if is_full := len(found) == query.limit or found_bytes >= _PAGE_BYTES:
                break
    return found, is_full, scanned


def _parse_cursor(field: str, cursor: str | None) -> dict[int, int]:
    positions = {}
    for text in cursor.split(",") if cursor else ():
        if not (position := _POSITION.fullmatch(text)):
            message = f'"{field}" must be a cursor such as "0:15,1:7", but it has {text[:60]!r}.'
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        positions[int(position[1])] = int(position[2])
    return positions


def _format_cursor(positions: Mapping[int, int]) -> str:
    return ",".join(f"{index}:{offset}" for index, offset in sorted(positions.items()))
