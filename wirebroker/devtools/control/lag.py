"""Computes a group's lag by partition, and describes it for a timeout message."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from wirebroker.client.client import Client
from wirebroker.client.models import Group, GroupOffset, Topic
from wirebroker.client.partition_reader import PartitionReader
from wirebroker.devtools.control.subscriptions import SubscriptionTracker
from wirebroker.protocol.errors import ApiError, ErrorCode

ABSENT = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.INVALID_TOPIC_EXCEPTION)
_MAX_LISTED = 20


class PartitionLag(NamedTuple):
    topic: str
    partition: int
    committed: int | None
    end: int
    offsets: int

    def __str__(self) -> str:
        place = f"{self.topic}-{self.partition}"
        if self.committed is None:
            return f"it has committed no offset of {place} (lag {self.offsets})"
        return (
            f"it is at {self.committed} in {place}, which ends at {self.end} (lag {self.offsets})"
        )


class _TopicLag:
    """A topic's offsets at one moment, against which any number of groups are measured."""

    def __init__(self, readers: Sequence[PartitionReader], ranges: Mapping[int, range]) -> None:
        self.ranges = ranges
        self._readers = readers
        self._has_record_at: dict[int, int] = {}

    @classmethod
    async def read(cls, client: Client, topic: str, partitions: list[int] | None = None) -> Self:
        ranges = await client.offset_ranges(topic, partitions)
        return cls(await client.readers(topic), ranges)

    async def behind(self, known: GroupOffset) -> int:
        index, readable = known.partition, self.ranges[known.partition]
        offset = max(known.committed or 0, readable.start)
        if known.lag == 0 or offset >= readable.stop:
            return 0
        # Markers and aborted records take offsets too, and no consumer commits past those.
        if offset > self._has_record_at.get(index, -1):
            if not (records := (await self._readers[index].read(offset, 1)).records):
                return 0
            self._has_record_at[index] = records[0].offset
        # A share group's own lag leaves out what it has acknowledged past its offset.
        return min(readable.stop - offset, known.lag or readable.stop)


def _offset_in(
    commits: Mapping[tuple[str, int], GroupOffset], topic: str, index: int
) -> GroupOffset:
    return commits.get((topic, index)) or GroupOffset(topic, index, None, None, None)


async def lags_in(
    client: Client, topic: str, commits: Mapping[tuple[str, int], GroupOffset], *, first_only: bool
) -> list[PartitionLag]:
    """Of the partitions that have a record past the group's offset."""
    lags, measure = [], await _TopicLag.read(client, topic)
    for index, readable in sorted(measure.ranges.items()):
        known = _offset_in(commits, topic, index)
        if behind := await measure.behind(known):
            lags.append(PartitionLag(topic, index, known.committed, readable.stop, behind))
            if first_only:
                break
    return lags


async def groups_with_lag(client: Client, subscriptions: SubscriptionTracker) -> list[Group]:
    """With every partition of their topics. The lag of one that has no leader is None."""
    groups = await client.groups()
    read_by = await subscriptions.topics_of_each([group.id for group in groups])
    for group in groups:
        read_by[group.id] |= {each.topic for each in group.offsets}
    topics: dict[str, tuple[Topic, _TopicLag]] = {}
    for name in set[str]().union(*read_by.values()):
        try:
            (topic,) = await client.topics([name])
            online = [each.index for each in topic.partitions if each.end_offset is not None]
            measure = await _TopicLag.read(client, name, online) if online else _TopicLag((), {})
            topics[name] = topic, measure
        except ApiError as error:
            if error.code not in ABSENT:  # A group may subscribe to what does not exist.
                raise

    async def with_lag(group: Group) -> Group:
        commits, offsets = {(each.topic, each.partition): each for each in group.offsets}, []
        for topic, measure in (topics[name] for name in sorted(read_by[group.id] & topics.keys())):
            for partition in topic.partitions:
                known = _offset_in(commits, topic.name, partition.index)
                lag = await measure.behind(known) if partition.index in measure.ranges else None
                offsets.append(known._replace(end=partition.end_offset, lag=lag))
        return group._replace(offsets=tuple(offsets), lag=sum(each.lag or 0 for each in offsets))

    return [await with_lag(group) for group in groups]


def describe(lags: Sequence[PartitionLag]) -> str:
    """Past the first few partitions, it gives a sum for each topic."""
    partitions, offsets = Counter[str](), Counter[str]()
    for lag in lags[_MAX_LISTED:]:
        partitions[lag.topic] += 1
        offsets[lag.topic] += lag.offsets
    sums = (
        f"it is behind in {count} more of the partitions of {topic} (lag {offsets[topic]})"
        for topic, count in partitions.items()
    )
    return "; ".join([*map(str, lags[:_MAX_LISTED]), *sums])
