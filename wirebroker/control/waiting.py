"""What a test waits for: a topic's records, and a group that has caught up."""

import sys
from typing import NamedTuple

import trio

from wirebroker.client.client import Client
from wirebroker.client.values import Record
from wirebroker.protocol.errors import ApiError, ErrorCode

MAX_RECORDS = 1_000_000
_PAGE_RECORDS = 2000
_POLL_S = 0.01


class Allowance(NamedTuple):
    """The most that one read of a whole topic may hold, and what to do about a larger one."""

    records: int
    size_bytes: int
    remedy: str


_IN_TESTS = Allowance(MAX_RECORDS, sys.maxsize, "use a consumer")


async def read_topic(
    client: Client,
    topic: str,
    partition: int | None,
    committed: bool,
    count: int,
    timeout_s: float,
    most: Allowance = _IN_TESTS,
) -> list[Record]:
    """All that it holds, once that is at least `count`. By partition, then by offset."""
    deadline, offsets = trio.current_time() + timeout_s, dict[int, int]()
    records: list[Record] = []
    size = 0
    while True:
        try:
            bounds = await client.bounds(topic, committed=committed)
        except ApiError as error:  # What is awaited may make the topic too.
            is_absent = error.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            if not (is_absent and count and trio.current_time() < deadline):
                raise
            bounds = {}
        if bounds and partition is not None:
            if partition not in bounds:
                message = f"Topic {topic!r} has no partition {partition}."
                raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
            bounds = {partition: bounds[partition]}
        for index, held in bounds.items():
            while (offset := max(offsets.get(index, 0), held.start)) < held.stop:
                page = await client.read(
                    topic, index, offset, limit=_PAGE_RECORDS, committed=committed
                )
                records += page.records
                offsets[index] = page.next_offset
                size += sum(record.size for record in page.records)
                if len(records) > most.records or size > most.size_bytes:
                    limits = f"{most.records} records", f"{most.size_bytes} bytes"
                    passed = limits[size > most.size_bytes]
                    message = f"Topic {topic!r} has over {passed}: {most.remedy}."
                    raise ApiError(ErrorCode.INVALID_REQUEST, message)
                if page.next_offset <= offset:
                    break
        if len(records) >= count:
            return sorted(records, key=lambda record: (record.partition, record.offset))
        if trio.current_time() >= deadline:
            message = f"After {timeout_s:g} s, {topic!r} has {len(records)} of {count} records."
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)
        await trio.sleep(_POLL_S)


async def wait_for_group(client: Client, group: str, topic: str | None, timeout_s: float) -> None:
    deadline = trio.current_time() + timeout_s
    while lack := await _what_is_lacking(client, group, topic):
        if trio.current_time() >= deadline:
            message = f"After {timeout_s:g} s, group {group!r} has not caught up: {lack}."
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)
        await trio.sleep(_POLL_S)


async def _what_is_lacking(client: Client, name: str, topic: str | None) -> str | None:
    try:
        (group,) = await client.groups([name])
    except ApiError as error:
        if error.code != ErrorCode.GROUP_ID_NOT_FOUND:
            raise
        return "no member has joined it"
    commits = {(each.topic, each.partition): each for each in group.offsets}
    topics = sorted({each.topic for each in group.offsets}) if topic is None else [topic]
    if not topics:
        return "it has no partitions and no offsets"
    for each in topics:
        for index, held in (await client.bounds(each)).items():
            known = commits.get((each, index))
            if known and known.lag == 0:
                continue
            offset = held.start if known is None or known.committed is None else known.committed
            # Markers and aborted records take offsets too, and no consumer commits past those.
            if offset < held.stop and (await client.read(each, index, offset, limit=1)).records:
                if known is None or known.committed is None:
                    return f"it has committed no offset of {each}-{index}"
                return f"it is at {offset} in {each}-{index}, which ends at {held.stop}"
    return None
