"""A place in a log as people name it: earliest, latest, an offset or a time."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal, NamedTuple

from wirebroker.client.offsets import list_offsets
from wirebroker.client.partition_reader import offset_ranges
from wirebroker.client.requester import Requester, leader_of
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition, group_by_topic

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_AGE = re.compile(r"([0-9]{1,15}) *(ms|s|m|h|d)(?: +ago)?", re.IGNORECASE)
_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_LIKELY_TIMES_MS = range(10**12, 10**13)
_TIMES = "a time with its zone such as 2030-01-31T12:00:00Z, or an age such as 15m"


class Time(NamedTuple):
    ms: int  # Since 1970.


LogPosition = Literal["earliest", "latest"] | int | Time


def parse_position(text: str, now_ms: int) -> LogPosition:
    """A bare number is an offset."""
    word = text.strip().lower()
    if word in ("earliest", "latest"):
        return "earliest" if word == "earliest" else "latest"
    if word.isascii() and word.isdecimal() and len(word) < 19:
        return int(word)
    return Time(_parse_time(text, now_ms, f"earliest, latest, an offset, {_TIMES}"))


def parse_time(text: str, now_ms: int) -> int:
    """A bare number is milliseconds since 1970."""
    word = text.strip()
    if word.isascii() and word.isdecimal() and len(word) < 19:
        if len(word) == 10 or 1971 <= int(word) <= 2999:  # Seconds, or a year.
            message = f"{word} as milliseconds since 1970 is in that year: give those, {_TIMES}."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        return int(word)
    return _parse_time(text, now_ms, f"milliseconds since 1970, {_TIMES}")


def _parse_time(text: str, now_ms: int, expected: str) -> int:
    if age := _AGE.fullmatch(text.strip()):
        return max(now_ms - int(age[1]) * _UNIT_MS[age[2].lower()], 0)
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"{text!r:.100} is not {expected}.") from None
    if moment.tzinfo is None:
        message = (
            f"The time {text!r} has no zone: write {moment.isoformat()}Z for UTC, or add +01:00."
        )
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    return max((moment - _EPOCH) // _MILLISECOND, 0)


async def resolve(
    requester: Requester,
    topic: str,
    partitions: Sequence[int] | None,
    position: LogPosition,
    *,
    committed: bool,
) -> dict[int, int]:
    """The offset in each partition, kept between its start and its end.

    A time stands for the first record at or after it, or for the end if there is none.
    """
    ranges = await requester.with_retries(
        partial(offset_ranges, requester, topic, partitions, committed)
    )
    if isinstance(position, Time):
        found = await requester.with_retries(
            partial(_at_time, requester, topic, [*ranges], position)
        )
        wanted = {i: ranges[i].stop if found[i] < 0 else found[i] for i in ranges}
    elif isinstance(position, int):
        if position in _LIKELY_TIMES_MS and all(position > each.stop for each in ranges.values()):
            moment = (_EPOCH + position * _MILLISECOND).isoformat(timespec="milliseconds")
            message = f"Topic {topic!r} has no offset {position}. For a time, write {moment}."
            raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        wanted = dict.fromkeys(ranges, position)
    else:
        wanted = {
            i: each.start if position == "earliest" else each.stop for i, each in ranges.items()
        }
    return {index: clamp(offset, ranges[index]) for index, offset in wanted.items()}


def clamp(offset: int, offsets: range) -> int:
    return min(max(offset, offsets.start), offsets.stop)


async def _at_time(
    requester: Requester, topic: str, partitions: Sequence[int], time: Time
) -> dict[int, int]:
    metadata, found = await requester.topic_metadata(topic), dict[TopicPartition, int]()
    led = ((leader_of(metadata, index), TopicPartition(topic, index)) for index in partitions)
    for leader, listed in group_by_topic(led).items():
        await list_offsets(requester, leader, listed, time.ms, found)
    return {each.partition: offset for each, offset in found.items()}
