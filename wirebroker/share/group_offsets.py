"""Share group offsets: initializes, resets, deletes and describes a group's share partitions.

A change spans two coordinators. The group coordinator records the intent, the share coordinators
apply it, then the group coordinator records its completion. A retry therefore completes a change
that failed between any two steps.
"""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import trio

from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.groups.share.partition_metadata import InitializationPlan
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.signal import Condition, Signal
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition, TopicPartition
from wirebroker.share import offset_lookup
from wirebroker.share.keys import NO_OFFSET
from wirebroker.share.persister import Persister

logger = logging.getLogger("wirebroker.share")

_RETRY_BACKOFF_S = 1


class SharePartitionOffset(NamedTuple):
    start_offset: int = NO_OFFSET
    leader_epoch: int = 0
    lag: int = -1


class ShareGroupOffsets:
    def __init__(
        self,
        groups: CoordinatorRuntime[GroupShard],
        metadata: MetadataCache,
        peers: Peers,
        persister: Persister,
        tasks: trio.Nursery,
    ) -> None:
        self._groups = groups
        self._metadata = metadata
        self._peers = peers
        self._persister = persister
        self._tasks = tasks
        self._locks: dict[str, trio.Lock] = {}
        self._initializing: dict[str, Signal] = {}
        self._last_warning = ""

    @asynccontextmanager
    async def _group_lock(self, group_id: str) -> AsyncIterator[None]:
        """Serialize changes per group, so that a deletion cannot overtake an initialization."""
        lock = self._locks.setdefault(group_id, trio.Lock())
        await lock.acquire()
        try:
            yield
        finally:
            lock.release()
            if not lock.locked():
                del self._locks[group_id]

    def initialize_soon(self, group_id: str) -> Condition:
        """Start initializing the subscribed partitions. The condition is met when that ends."""
        if group_id in self._initializing:
            return Condition(lambda: True, ())
        ended = self._initializing[group_id] = Signal()
        self._tasks.start_soon(self._initialize_subscribed, group_id)
        return Condition(lambda: self._initializing.get(group_id) is not ended, [ended])

    async def _initialize_subscribed(self, group_id: str) -> None:
        with isolate_errors("initializing", "share state"):
            try:
                async with self._group_lock(group_id):
                    plan = await self._groups.run(
                        group_id, lambda s: s.shares.plan_initialization(group_id)
                    )
                    errors = await self._initialize(group_id, plan)
                for failure in errors.values():
                    raise failure
            except ApiError as error:
                warning = f"Share group {group_id[:300]!r} cannot initialize a partition. {error}"
                if warning != self._last_warning:
                    self._last_warning = warning
                    logger.warning("%s", warning)
                await trio.sleep(_RETRY_BACKOFF_S)  # The next heartbeat then retries.
        self._initializing.pop(group_id).fire()

    async def _initialize(
        self, group_id: str, plan: InitializationPlan
    ) -> dict[TopicIdPartition, ApiError]:
        if not plan.offsets:
            return {}
        errors = await self._persister.initialize(group_id, plan.state_epoch, plan.offsets)
        done = [partition_id for partition_id in plan.offsets if partition_id not in errors]
        is_fenced = any(each.code == ErrorCode.FENCED_STATE_EPOCH for each in errors.values())
        await self._groups.run(
            group_id,
            lambda s: s.shares.complete_initialization(group_id, done, is_fenced=is_fenced),
        )
        return errors

    async def reset(
        self, group_id: str, offsets: Mapping[TopicIdPartition, int]
    ) -> dict[TopicIdPartition, ApiError]:
        """Set new start offsets. Returns the per-partition errors."""
        async with self._group_lock(group_id):
            plan = await self._groups.run(
                group_id, lambda s: s.shares.plan_reset(group_id, offsets)
            )
            return await self._initialize(group_id, plan)

    async def delete(
        self, group_id: str, topic_ids: Sequence[bytes] | None = None
    ) -> dict[bytes, ApiError | None]:
        """Delete the state of those topics, or all. Returns a result for each that had state."""
        async with self._group_lock(group_id):
            to_delete = await self._groups.run(
                group_id, lambda shard: shard.shares.plan_deletion(group_id, topic_ids)
            )
            outcomes: dict[bytes, ApiError | None] = {topic_id: None for topic_id, _ in to_delete}
            for (topic_id, _), failure in (
                await self._persister.delete(group_id, to_delete)
            ).items():
                # A deleted topic's state is deleted anyway.
                if topic_id in self._metadata.image.topic_names:
                    outcomes[topic_id] = failure
            done = [topic_id for topic_id, failure in outcomes.items() if failure is None]
            await self._groups.run(group_id, lambda s: s.shares.complete_deletion(group_id, done))
            return outcomes

    async def describe(
        self, group_id: str, partition_ids: Sequence[TopicIdPartition]
    ) -> dict[TopicIdPartition, SharePartitionOffset | ApiError]:
        summaries = await self._persister.summarize(group_id, partition_ids)
        image = self._metadata.image
        outcomes: dict[TopicIdPartition, SharePartitionOffset | ApiError] = dict.fromkeys(
            partition_ids, SharePartitionOffset()
        )
        started: dict[TopicPartition, tuple[TopicIdPartition, SharePartitionOffset, int]] = {}
        for partition_id, summary in summaries.items():
            name = TopicPartition(image.topic_names.get(partition_id[0], ""), partition_id[1])
            if not image.has_partition(*name):
                continue
            if isinstance(summary, ApiError):
                outcomes[partition_id] = summary
                continue
            offset = outcomes[partition_id] = SharePartitionOffset(
                summary.start_offset, summary.leader_epoch
            )
            if summary.start_offset != NO_OFFSET and summary.delivery_complete_count >= 0:
                started[name] = partition_id, offset, summary.delivery_complete_count
        ends = await offset_lookup.look_up(self._peers, image, started, offset_lookup.LATEST)
        for name, (partition_id, offset, complete_count) in started.items():
            if isinstance(end := ends[name], ApiError):
                outcomes[partition_id] = end
            else:
                lag = end - max(offset.start_offset, 0) - complete_count
                outcomes[partition_id] = offset._replace(lag=lag)
        return outcomes
