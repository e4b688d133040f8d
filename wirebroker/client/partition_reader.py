"""Fetches a partition, and marks each record as committed, aborted or open."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import trio

from wirebroker.client.models import Page, Record, RecordState
from wirebroker.client.offsets import END, START, list_offsets
from wirebroker.client.requester import (
    Requester,
    TopicMetadata,
    check_error_code,
    check_partition,
    leader_of,
)
from wirebroker.client.transport import NonRetriableError
from wirebroker.host.disk import FileRegion
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import fetch
from wirebroker.protocol.topics import TopicPartition, group_by_topic
from wirebroker.records.batch import HEADER_BYTES, MAGIC, Batch, read_header
from wirebroker.records.decoder import decode_records
from wirebroker.records.markers import read_marker
from wirebroker.records.walk import MalformedRecord

_FETCH_BYTES = 1024 * 1024
_MIN_FETCH_BYTES = 16 * 1024
_USUAL_RECORD_BYTES = 128
_ITEMS_PER_YIELD = 200  # Records or batches. A broker may be waiting on the same loop.
_PAGE_BYTES = 16 * 1024 * 1024
_MAGIC_AT = 16
_SHARED_WAIT_MS = 100


class _Fetched(NamedTuple):
    batches: list[Batch]
    start_offset: int
    stable_offset: int
    high_watermark: int
    aborted: list[fetch.AbortedTransaction]


class PartitionReader:
    """Reads a partition, one page at a time."""

    def __init__(
        self,
        requester: Requester,
        topic_partition: TopicPartition,
        topic_metadata: TopicMetadata | None = None,
        *,
        committed: bool,
    ) -> None:
        self._requester = requester
        self._topic_partition = topic_partition
        self._committed = committed
        self._topic_metadata = topic_metadata
        self._fetch_bytes = _FETCH_BYTES

    async def read(self, offset: int, limit: int, wait_ms: int = 0) -> Page:
        offset = min(max(offset, 0), 2**63 - 1)
        records: list[Record] = []
        size, goal = 0, None
        self._fetch_bytes = min(max(limit * _USUAL_RECORD_BYTES, _MIN_FETCH_BYTES), _FETCH_BYTES)
        while True:
            fetched, states = await self._fetch_with_states(offset, wait_ms)
            offset, wait_ms = max(offset, fetched.start_offset), 0
            end = fetched.stable_offset if self._committed else fetched.high_watermark
            goal = end if goal is None else goal  # Or a fast producer could keep this going.
            for batch, state in zip(fetched.batches, states, strict=True):
                is_shown = not batch.header.is_control and not (
                    self._committed and state == "aborted"
                )
                for record in self._records(batch, state, offset) if is_shown else ():
                    if len(records) >= limit or size >= _PAGE_BYTES:
                        return Page(records, record.offset, fetched.start_offset, end)
                    records.append(record)
                    size += record.size
                    if len(records) % _ITEMS_PER_YIELD == 0:
                        await trio.lowlevel.checkpoint()
                offset = max(offset, batch.header.last_offset + 1)
            if not fetched.batches or offset >= goal or len(records) >= limit:
                return Page(records, offset, fetched.start_offset, end)

    async def committed_batches(self, offset: int) -> tuple[list[Batch], range]:
        """One fetch's batches, less markers and aborted ones, and the offsets that it covers."""
        fetched = await self._fetch(offset, 0, stable=True)
        kept = [
            batch
            for batch, state in zip(fetched.batches, _states_by_list(fetched), strict=True)
            if state == "committed" and not batch.header.is_control
        ]
        last = fetched.batches[-1].header.last_offset if fetched.batches else None
        stop = fetched.stable_offset if last is None else last + 1
        return kept, range(max(offset, fetched.start_offset), stop)

    async def _fetch_with_states(
        self, offset: int, wait_ms: int
    ) -> tuple[_Fetched, list[RecordState]]:
        """Brokers list aborted transactions only up to the last stable offset."""
        fetched = await self._fetch(offset, wait_ms if self._committed else 0, stable=True)
        is_all = self._committed or (offset >= fetched.high_watermark and not wait_ms)
        if fetched.batches or is_all:
            return fetched, list(_states_by_list(fetched))
        fetched = await self._fetch(offset, wait_ms, stable=False)
        return fetched, await self._states_by_markers(fetched)

    async def _states_by_markers(self, fetched: _Fetched) -> list[RecordState]:
        states: list[RecordState] = []
        undecided: dict[int, list[int]] = {}

        def decide(batch: Batch) -> None:
            if marker := read_marker(batch):
                for number in undecided.pop(marker.producer.id, ()):
                    states[number] = "committed" if marker.committed else "aborted"

        for batch in fetched.batches:
            decide(batch)
            if is_open := batch.header.is_transactional and not batch.header.is_control:
                undecided.setdefault(batch.header.producer_id, []).append(len(states))
            states.append("open" if is_open else "committed")
        later = fetched.batches
        while undecided and later and later[-1].header.last_offset + 1 < fetched.high_watermark:
            later = (await self._fetch(later[-1].header.last_offset + 1, 0, stable=False)).batches
            for batch in later:
                decide(batch)
        return states

    async def _fetch(self, offset: int, wait_ms: int, *, stable: bool) -> _Fetched:
        topic, index = self._topic_partition

        async def attempt() -> _Fetched:
            nonlocal offset
            topic_metadata, self._topic_metadata = (
                self._topic_metadata or await self._requester.topic_metadata(topic),
                None,
            )
            leader = leader_of(topic_metadata, index)
            ask = partial(
                _fetch, self._requester, leader, topic_metadata, wait_ms, stable, self._fetch_bytes
            )
            [data] = await ask({index: offset})
            if data.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
                offset = await self._clamp_to_log(leader, offset)
                [data] = await ask({index: offset})
            check_error_code(data.error_code, f"read {self._topic_partition}")
            self._topic_metadata = topic_metadata
            self._fetch_bytes = min(2 * self._fetch_bytes, _FETCH_BYTES)
            batches = []
            for batch in self._complete_batches(data):
                batches.append(batch)
                if len(batches) % _ITEMS_PER_YIELD == 0:
                    await trio.lowlevel.checkpoint()
            return _Fetched(
                batches,
                data.log_start_offset,
                data.last_stable_offset,
                data.high_watermark,
                list(data.aborted_transactions or ()),
            )

        return await self._requester.with_retries(attempt, extra_s=wait_ms / 1000)

    async def _clamp_to_log(self, leader: int, offset: int) -> int:
        found: dict[TopicPartition, int] = {}
        await list_offsets(self._requester, leader, [self._topic_partition], END, found)
        if offset > (end := found[self._topic_partition]):
            message = f"{self._topic_partition} has no offset {offset}: it ends at {end}."
            raise NonRetriableError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        await list_offsets(self._requester, leader, [self._topic_partition], START, found)
        return max(offset, found[self._topic_partition])

    def _complete_batches(self, data: fetch.PartitionData) -> Iterator[Batch]:
        """A reply may end in the middle of one."""
        records = data.records or b""
        rest = memoryview(records.read() if isinstance(records, FileRegion) else records)
        while len(rest) > _MAGIC_AT:
            if rest[_MAGIC_AT] != MAGIC:
                message = (
                    f"{self._topic_partition} holds records in a format from before Kafka 0.11."
                )
                raise ApiError(ErrorCode.UNSUPPORTED_FOR_MESSAGE_FORMAT, message)
            if len(rest) < HEADER_BYTES or (header := read_header(rest)).size > len(rest):
                return
            batch = Batch(header, rest[: header.size])
            if header.size < HEADER_BYTES or not batch.has_valid_crc():
                raise self._corrupt(batch, "it does not match its CRC")
            yield batch
            rest = rest[header.size :]

    def _records(self, batch: Batch, state: RecordState, first: int) -> Iterator[Record]:
        try:
            yield from records_of(self._topic_partition, batch, state, first)
        except MalformedRecord as error:
            raise self._corrupt(batch, str(error)) from None

    def _corrupt(self, batch: Batch, cause: str) -> ApiError:
        where = f"offset {batch.header.base_offset} of {self._topic_partition}"
        return ApiError(ErrorCode.CORRUPT_MESSAGE, f"The batch at {where} is damaged: {cause}.")


def records_of(
    partition: TopicPartition, batch: Batch, state: RecordState = "committed", first: int = 0
) -> Iterator[Record]:
    for offset, timestamp, key, value, headers in decode_records(batch, first):
        named = tuple(((n or b"").decode(errors="replace"), v) for n, v in headers)
        yield Record(*partition, offset, timestamp, key, value, named, state)


def _states_by_list(fetched: _Fetched) -> Iterator[RecordState]:
    coming = sorted(fetched.aborted, key=lambda each: -each.first_offset)
    aborting: set[int] = set()
    for batch in fetched.batches:
        header = batch.header
        while coming and coming[-1].first_offset <= header.last_offset:
            aborting.add(coming.pop().producer_id)
        if (marker := read_marker(batch)) and not marker.committed:
            aborting.discard(header.producer_id)
        is_aborted = header.is_transactional and header.producer_id in aborting
        yield "aborted" if is_aborted else "committed"


async def _fetch(
    requester: Requester,
    leader: int,
    topic_metadata: TopicMetadata,
    wait_ms: int,
    stable: bool,
    max_bytes: int,
    offsets: Mapping[int, int],
) -> list[fetch.PartitionData]:
    asked = [
        fetch.FetchPartition(index, fetch_offset=offset, partition_max_bytes=max_bytes)
        for index, offset in offsets.items()
    ]
    request = fetch.Request(
        max_wait_ms=wait_ms,
        min_bytes=1,
        max_bytes=max_bytes,
        isolation_level=int(stable),
        topics=[fetch.FetchTopic(topic_metadata.name or "", topic_metadata.topic_id, asked)],
    )
    response = await requester.call(leader, request)
    check_error_code(response.error_code, f"read topic {topic_metadata.name!r}")
    if not response.responses:  # How a broker answers a client that is over its quota.
        raise ApiError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, "This client is over its quota.")
    return list(response.responses[0].partitions)


async def readable(
    requester: Requester, topic: str, offsets: Mapping[int, int], committed: bool, wait_ms: int
) -> list[int]:
    topic_metadata = await requester.with_retries(partial(requester.topic_metadata, topic))
    for index in offsets:
        check_partition(topic_metadata, index)
    led = group_by_topic(
        (each.leader_id, each.partition_index)
        for each in topic_metadata.partitions
        if each.partition_index in offsets
    )
    # All leaders are awaited, so a quiet one may not hold up the others for long.
    wait_ms = wait_ms if len(led) == 1 else min(wait_ms, _SHARED_WAIT_MS)
    quiet: set[int] = set()

    async def watch(leader: int, indexes: list[int]) -> None:
        asked = {index: offsets[index] for index in indexes}
        try:
            answers = await _fetch(requester, leader, topic_metadata, wait_ms, committed, 1, asked)
        except ApiError:
            return  # Reading them will try again, or say what is wrong.
        for each in answers:
            end = each.last_stable_offset if committed else each.high_watermark
            if not each.error_code and end <= offsets[each.partition_index]:
                quiet.add(each.partition_index)

    with trio.move_on_after(requester.timeout_s + wait_ms / 1000):
        async with trio.open_nursery() as nursery:
            for leader, indexes in led.items():
                if leader >= 0:
                    nursery.start_soon(watch, leader, indexes)
    return [index for index in offsets if index not in quiet]


async def offset_ranges(
    requester: Requester, topic: str, partitions: Sequence[int] | None, committed: bool
) -> dict[int, range]:
    topic_metadata = await requester.topic_metadata(topic)
    topic_partitions = [
        TopicPartition(topic, i) for i in partitions or range(len(topic_metadata.partitions))
    ]
    starts: dict[TopicPartition, int] = {}
    ends: dict[TopicPartition, int] = {}
    for leader, led in group_by_topic(
        (leader_of(topic_metadata, p.partition), p) for p in topic_partitions
    ).items():
        await list_offsets(requester, leader, led, START, starts)
        await list_offsets(requester, leader, led, END, ends, committed=committed)
    return {
        topic_partition.partition: range(starts[topic_partition], ends[topic_partition])
        for topic_partition in topic_partitions
    }
