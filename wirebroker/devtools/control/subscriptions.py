"""The topics that a group's members subscribe to, or did when they left.

No Kafka API names those of a member that has left, so they are read from the offsets topic. That
costs requests nothing, and holds across a restart or a change of coordinator.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

import trio

from wirebroker.client.client import Client
from wirebroker.client.models import Record
from wirebroker.client.partition_reader import PartitionReader
from wirebroker.coordinator.groups.classic.subscriptions import CONSUMER_PROTOCOL_TYPE, read_topics
from wirebroker.coordinator.groups.consumer import records as consumer
from wirebroker.coordinator.groups.consumer.members import Subscription
from wirebroker.coordinator.groups.shard import SERDE
from wirebroker.coordinator.groups.streams import records as streams
from wirebroker.coordinator.routing import partition_for
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import group_records as classic
from wirebroker.protocol.messages import share_group_records as share
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.topics import OFFSETS_TOPIC, group_by_topic

_PAGE_RECORDS = 2000
_COMMIT_PREFIX = classic.OffsetCommitKey.KEY.to_bytes(2)
_TOPOLOGY = ""  # Stands for all members of a streams group, which subscribe as one.


class _Group:
    def __init__(self) -> None:
        self.members: dict[str, Subscription] = {}
        self.matches: dict[str, frozenset[str]] = {}  # The topics of each pattern.
        self.of_former_members: set[str] = set()

    @property
    def topics(self) -> set[str]:
        return self.of_former_members.union(*map(self._topics_of, self.members.values()))

    def subscribe(self, member_id: str, names: Iterable[str], pattern: str | None = None) -> None:
        subscription = Subscription(frozenset(names), pattern or "")
        if any(subscription):  # A client may unsubscribe as it closes.
            self.members[member_id] = subscription

    def leave(self, member_id: str) -> None:
        subscription = self.members.pop(member_id, Subscription())
        self.of_former_members |= self._topics_of(subscription)
        self.forget_if_unused(subscription.pattern)

    def forget_if_unused(self, pattern: str) -> None:
        if pattern and all(each.pattern != pattern for each in self.members.values()):
            self.matches.pop(pattern, None)

    def begin_generation(self, stored: classic.GroupMetadataValue) -> None:
        for member_id in self.members.keys() - {each.member_id for each in stored.members}:
            self.leave(member_id)
        for member in stored.members if stored.protocol_type == CONSUMER_PROTOCOL_TYPE else ():
            with suppress(MalformedMessage):  # The bytes are a client's, so they may be anything.
                self.subscribe(member.member_id, read_topics(member.subscription))

    def _topics_of(self, subscription: Subscription) -> frozenset[str]:
        return subscription.names | self.matches.get(subscription.pattern, frozenset())


class _Partition:
    """The groups of one partition of the offsets topic, as far as it has been read."""

    def __init__(self) -> None:
        self.groups = defaultdict[str, _Group](_Group)
        self._next_offset = 0
        self._reading = trio.Lock()

    async def catch_up(self, reader: PartitionReader) -> None:
        async with self._reading:
            end = None  # The first that it sees, or a busy group could keep this going.
            while end is None or self._next_offset < end:
                try:
                    page = await reader.read(self._next_offset, _PAGE_RECORDS)
                except ApiError as error:
                    if error.code != ErrorCode.OFFSET_OUT_OF_RANGE:
                        raise
                    self.groups.clear()  # An unclean election has cut the log.
                    self._next_offset, end = 0, None
                    continue
                for record in page.records:
                    if not _is_commit(record):
                        with suppress(MalformedMessage):  # The coordinator skips it too.
                            self._replay(SERDE.decode(record.key, record.value))
                if page.next_offset <= self._next_offset:
                    return
                self._next_offset, end = page.next_offset, end or page.end_offset

    def _replay(self, record: CoordinatorRecord) -> None:
        groups = self.groups
        match record.key, record.value:
            case classic.GroupMetadataKey() as key, classic.GroupMetadataValue() as value:
                groups[key.group].begin_generation(value)
            case (consumer.MemberMetadataKey() as key, consumer.MemberMetadataValue() as value):
                names, pattern = value.subscribed_topic_names, value.subscribed_topic_regex
                groups[key.group_id].subscribe(key.member_id, names, pattern)
            case consumer.PatternKey() as key, consumer.PatternValue() as value:
                groups[key.group_id].matches[key.regular_expression] = frozenset(value.topics)
            case (
                share.ShareGroupMemberMetadataKey() as key,
                share.ShareGroupMemberMetadataValue() as value,
            ):
                groups[key.group_id].subscribe(key.member_id, value.subscribed_topic_names)
            case streams.TopologyKey() as key, streams.TopologyValue() as value:
                groups[key.group_id].subscribe(_TOPOLOGY, _sources_of(value))
            case key, None:
                self._replay_tombstone(key)

    def _replay_tombstone(self, key: object) -> None:
        groups = self.groups
        match key:
            case classic.GroupMetadataKey():
                groups.pop(key.group, None)
            case consumer.EpochKey() | streams.EpochKey() | share.ShareGroupMetadataKey():
                groups.pop(key.group_id, None)
            case classic.OffsetCommitKey() if key.group in groups:
                groups[key.group].of_former_members.discard(key.topic)
            case consumer.PatternKey() if key.group_id in groups:
                groups[key.group_id].forget_if_unused(key.regular_expression)
            case consumer.MemberMetadataKey() | share.ShareGroupMemberMetadataKey():
                if key.group_id in groups:
                    groups[key.group_id].leave(key.member_id)


class SubscriptionTracker:
    """It reads a partition only when asked about one of its groups, and each record only once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._partitions = defaultdict[int, _Partition](_Partition)

    async def topics_of(self, group: str) -> set[str]:
        """Some may not exist."""
        return (await self.topics_of_each([group]))[group]

    async def topics_of_each(self, groups: Collection[str]) -> dict[str, set[str]]:
        if not groups:
            return {}
        # Not only committed records: an open transaction would hide all that follow it.
        readers = await self._client.readers(OFFSETS_TOPIC, committed=False)
        found: dict[str, set[str]] = {}
        for index, own in group_by_topic(
            (partition_for(g, len(readers)), g) for g in groups
        ).items():
            partition = self._partitions[index]
            await partition.catch_up(readers[index])
            known = partition.groups
            found |= {name: known[name].topics if name in known else set() for name in own}
        return found


def _is_commit(record: Record) -> bool:
    """Nearly all are, so they are not decoded."""
    return record.value is not None and (record.key or b"").startswith(_COMMIT_PREFIX)


def _sources_of(topology: streams.TopologyValue) -> Iterable[str]:
    for part in topology.subtopologies:
        yield from part.source_topics
        yield from (topic.name for topic in part.repartition_source_topics)
