"""`Client`: the everyday operations on a cluster."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from wirebroker.client import (
    group_offsets,
    groups,
    log_positions,
    partition_reader,
    topic_changes,
    topics,
    transactions,
)
from wirebroker.client.log_positions import LogPosition
from wirebroker.client.models import (
    Broker,
    Group,
    NewRecord,
    OffsetReset,
    Page,
    Position,
    Setting,
    Topic,
    Transaction,
)
from wirebroker.client.partitioner import Partitioner
from wirebroker.client.producer import Producer
from wirebroker.client.requester import Requester
from wirebroker.client.transport import Transport
from wirebroker.log.producer_state import CONDITIONAL_IDS
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition, id_to_text

_NOT_FIRST = (
    ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)


def _system_ms() -> int:
    return time.time_ns() // 1_000_000


class Client:
    """Each step is tried again for up to `timeout_s`. Every failure is an `ApiError`.

    Several tasks may use one client at once. `wall_ms` dates the records that bring no timestamp.
    """

    def __init__(
        self, transport: Transport, timeout_s: float = 10, wall_ms: Callable[[], int] = _system_ms
    ) -> None:
        self._requester = Requester(transport, timeout_s)
        self.wall_ms = wall_ms
        self._producer = Producer(self._requester, wall_ms)

    async def brokers(self) -> list[Broker]:
        cluster = await self._requester.with_retries(self._requester.metadata)
        return sorted(
            Broker(b.node_id, b.host, b.port, b.rack, b.node_id == cluster.controller_id)
            for b in cluster.brokers
        )

    async def cluster_id(self) -> str | None:
        return (await self._requester.with_retries(self._requester.metadata)).cluster_id

    async def is_wirebroker(self) -> bool:
        """By a setting that no other broker has."""
        return await topics.broker_setting(self._requester, "lenient.replication") is not None

    async def topics(self, names: Sequence[str] | None = None) -> list[Topic]:
        """Sorted by name. A name that no topic has is UNKNOWN_TOPIC_OR_PARTITION."""
        return await topics.describe(self._requester, names)

    async def topic_config(self, name: str) -> dict[str, Setting]:
        return await topics.configs(self._requester, name)

    async def create_topic(
        self,
        name: str,
        partitions: int = -1,
        replication_factor: int = -1,
        config: Mapping[str, str] | None = None,
    ) -> None:
        """-1 is the broker's default."""
        await topics.create(self._requester, name, partitions, replication_factor, config or {})

    async def check_new_topic(
        self, name: str, partitions: int, replication_factor: int, config: Mapping[str, str]
    ) -> dict[str, str | None]:
        """Raises what `create_topic` would, or returns the settings that the topic would have."""
        return await topics.create(
            self._requester, name, partitions, replication_factor, config, check_only=True
        )

    async def delete_topic(self, name: str) -> None:
        await topics.delete(self._requester, name)

    async def alter_topic(
        self, name: str, config: Mapping[str, str | None], partitions: int | None = None
    ) -> None:
        """A config of None goes back to its default. `partitions` is the new total."""
        await topic_changes.alter(self._requester, name, config, partitions)

    async def delete_records(
        self, topic: str, partition: int | None = None, before: LogPosition = "latest"
    ) -> dict[int, int]:
        """Returns each partition's new start offset."""
        only = None if partition is None else [partition]
        if isinstance(before, int):
            ranges = await self.offset_ranges(topic, only, committed=False)
            if not 0 <= before <= (end := max(each.stop for each in ranges.values())):
                message = f"Topic {topic!r} has no offset {before}: it ends at {end}."
                raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
        offsets = await self.offsets_at(topic, before, only, committed=False)
        return await topic_changes.truncate(self._requester, topic, offsets)

    async def offsets_at(
        self,
        topic: str,
        position: LogPosition,
        partitions: Sequence[int] | None = None,
        *,
        committed: bool = True,
    ) -> dict[int, int]:
        return await log_positions.resolve(
            self._requester, topic, partitions, position, committed=committed
        )

    async def produce(
        self, topic: str, records: Sequence[NewRecord], partitioner: Partitioner = "murmur2"
    ) -> list[Position]:
        """Returns each record's position, once all in-sync replicas have it."""
        return await self._producer.produce(topic, records, partitioner)

    async def produce_at(
        self, topic: str, topic_id: str | None, offset: int, records: Sequence[NewRecord]
    ) -> bool:
        """Append one batch to partition 0, if its log ends at `offset`. Only wirebroker can.

        Returns False if it ends elsewhere, or the topic was replaced.
        """
        try:
            found = await self._requester.with_retries(
                partial(self._requester.topic_metadata, topic)
            )
            if id_to_text(found.topic_id) != topic_id:
                return False
            await self._producer.produce_once(found, CONDITIONAL_IDS[offset], records)
            # Another writer's batch for that offset makes this one look like a retry.
            page = await self.read(topic, 0, offset, limit=len(records), committed=False)
        except ApiError as error:
            if error.code not in _NOT_FIRST:
                raise
            return False
        return [(r.key, r.value) for r in page.records] == [(r.key, r.value) for r in records]

    async def read(
        self,
        topic: str,
        partition: int,
        offset: int,
        *,
        limit: int,
        committed: bool = True,
        wait_ms: int = 0,
    ) -> Page:
        """Up to `limit` records or about 16 MB. An offset before the start means the start.

        Unless `committed`, it includes the records of aborted and of open transactions.
        """
        reader = partition_reader.PartitionReader(
            self._requester, TopicPartition(topic, partition), committed=committed
        )
        return await reader.read(offset, limit, wait_ms)

    async def readers(
        self, topic: str, *, committed: bool = True
    ) -> list[partition_reader.PartitionReader]:
        """One for each partition. Unlike `read`, they do not look the topic up for every page."""
        topic_metadata = await self._requester.with_retries(
            partial(self._requester.topic_metadata, topic)
        )
        partitions = (
            TopicPartition(topic, index) for index in range(len(topic_metadata.partitions))
        )
        return [
            partition_reader.PartitionReader(
                self._requester, each, topic_metadata, committed=committed
            )
            for each in partitions
        ]

    async def offset_ranges(
        self, topic: str, partitions: Sequence[int] | None = None, *, committed: bool = True
    ) -> dict[int, range]:
        """The offsets that can be read in each partition. It needs every leader."""
        return await self._requester.with_retries(
            partial(partition_reader.offset_ranges, self._requester, topic, partitions, committed)
        )

    async def committed_ranges(self, topic: str, warn: Callable[[str], None]) -> dict[int, range]:
        """`offset_ranges`, with a warning of the records that an open transaction holds back."""
        written = await self.offset_ranges(topic, committed=False)
        ranges = await self.offset_ranges(topic, list(written))
        for index, offsets in ranges.items():
            if offsets.stop < (end := written[index].stop):
                warn(
                    f"Offsets {offsets.stop} to {end - 1} of {topic}-{index} are left out, since "
                    "an open transaction begins there. `wirebroker transactions list` shows it."
                )
        return ranges

    async def readable(
        self, topic: str, offsets: Mapping[int, int], *, committed: bool = True, wait_ms: int = 0
    ) -> list[int]:
        """The partitions worth reading from their offsets. It waits up to `wait_ms` for one."""
        return await partition_reader.readable(self._requester, topic, offsets, committed, wait_ms)

    async def groups(self, names: Sequence[str] | None = None) -> list[Group]:
        """Sorted by id. A name that no group has is GROUP_ID_NOT_FOUND."""
        return await groups.describe(self._requester, names)

    async def all_groups(self) -> list[Group]:
        """Unlike `groups`, it refuses to leave out those whose coordinator is offline."""
        await self._requester.check_coordinators("group")
        found = await self.groups()
        await self._requester.check_coordinators("group")
        return found

    async def find_group(self, id: str) -> Group | None:
        return await groups.find(self._requester, id)

    async def idle_group(self, id: str) -> Group:
        """A group whose offsets may be set: it has no members, or does not exist yet."""
        group = await group_offsets.find(self._requester, id)
        group_offsets.check_has_no_members(group)
        return group

    async def commit(
        self, group: str, offsets: Mapping[TopicPartition, int], *, is_share_group: bool = False
    ) -> None:
        await group_offsets.commit(self._requester, group, offsets, is_share_group=is_share_group)

    async def reset_offsets(
        self,
        group: str,
        topic: str | None,
        partition: int | None = None,
        *,
        to: LogPosition | None = None,
        shift_by: int | None = None,
        dry_run: bool = False,
    ) -> list[OffsetReset]:
        only = None if partition is None else [partition]
        return await group_offsets.reset(self._requester, group, topic, only, to, shift_by, dry_run)

    async def abort_transaction(self, transactional_id: str) -> None:
        await transactions.abort(self._requester, transactional_id)

    async def delete_group(self, id: str) -> None:
        await groups.delete(self._requester, id)

    async def transactions(self) -> list[Transaction]:
        return await self._requester.with_retries(
            partial(transactions.open_transactions, self._requester)
        )
