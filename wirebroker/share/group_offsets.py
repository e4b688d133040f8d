"""Keeps a group's list of share partitions and their state in step, across two coordinators.

The group first notes what it is about to do, then the share coordinators do it, then the group
notes that it is done. So after a failure between any two steps, asking again completes it.
"""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import trio

from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.groups.share.partition_metadata import InitializationPlan
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.host.bugs import contained
from wirebroker.host.signal import Condition, Signal
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition, TopicPartition
from wirebroker.share import offset_lookup
from wirebroker.share.keys import NO_OFFSET
from wirebroker.share.persister import Persister

logger = logging.getLogger("wirebroker.share")

_PAUSE_AFTER_REFUSAL_S = 1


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
        self._turns: dict[str, trio.Lock] = {}
        self._initializing: dict[str, Signal] = {}
        self._last_complaint = ""

    @asynccontextmanager
    async def _turn(self, group_id: str) -> AsyncIterator[None]:
        """One change at a time to each group, so that a deletion cannot overtake a creation."""
        lock = self._turns.setdefault(group_id, trio.Lock())
        await lock.acquire()
        try:
            yield
        finally:
            lock.release()
            if not lock.locked():
                del self._turns[group_id]

    def initialize_soon(self, group_id: str) -> Condition:
        """Gives state to the partitions that members have subscribed to. Met when that is over."""
        if group_id in self._initializing:
            return Condition(lambda: True, ())
        ended = self._initializing[group_id] = Signal()
        self._tasks.start_soon(self._initialize_subscribed, group_id)
        return Condition(lambda: self._initializing.get(group_id) is not ended, [ended])

    async def _initialize_subscribed(self, group_id: str) -> None:
        with contained("initializing", "share state"):
            try:
                async with self._turn(group_id):
                    plan = await self._groups.run(group_id, lambda s: s.shares.plan_new(group_id))
                    refusals = await self._initialize(group_id, plan)
                for refusal in refusals.values():
                    raise refusal
            except ApiError as error:
                complaint = f"Share group {group_id[:300]!r} cannot take on a partition. {error}"
                if complaint != self._last_complaint:
                    self._last_complaint = complaint
                    logger.warning("%s", complaint)
                await trio.sleep(_PAUSE_AFTER_REFUSAL_S)  # Then the next heartbeat tries again.
        self._initializing.pop(group_id).fire()

    async def _initialize(
        self, group_id: str, plan: InitializationPlan
    ) -> dict[TopicIdPartition, ApiError]:
        if not plan.offsets:
            return {}
        refusals = await self._persister.initialize(group_id, plan.state_epoch, plan.offsets)
        done = [place for place in plan.offsets if place not in refusals]
        is_fenced = any(each.code == ErrorCode.FENCED_STATE_EPOCH for each in refusals.values())
        await self._groups.run(
            group_id, lambda s: s.shares.note_initialized(group_id, done, is_fenced=is_fenced)
        )
        return refusals

    async def reset(
        self, group_id: str, offsets: Mapping[TopicIdPartition, int]
    ) -> dict[TopicIdPartition, ApiError]:
        """Gives the refusals of single partitions."""
        async with self._turn(group_id):
            plan = await self._groups.run(
                group_id, lambda s: s.shares.plan_reset(group_id, offsets)
            )
            return await self._initialize(group_id, plan)

    async def delete(
        self, group_id: str, topic_ids: Sequence[bytes] | None = None
    ) -> dict[bytes, ApiError | None]:
        """Those topics, or all. Gives the outcome for each that the group had."""
        async with self._turn(group_id):
            doomed = await self._groups.run(
                group_id, lambda shard: shard.shares.plan_deletion(group_id, topic_ids)
            )
            outcomes: dict[bytes, ApiError | None] = {topic_id: None for topic_id, _ in doomed}
            for (topic_id, _), refusal in (await self._persister.delete(group_id, doomed)).items():
                if topic_id in self._metadata.image.topic_names:  # Or its state goes with it.
                    outcomes[topic_id] = refusal
            done = [topic_id for topic_id, refusal in outcomes.items() if refusal is None]
            await self._groups.run(group_id, lambda s: s.shares.note_deleted(group_id, done))
            return outcomes

    async def describe(
        self, group_id: str, places: Sequence[TopicIdPartition]
    ) -> dict[TopicIdPartition, SharePartitionOffset | ApiError]:
        summaries = await self._persister.summarize(group_id, places)
        image = self._metadata.image
        outcomes: dict[TopicIdPartition, SharePartitionOffset | ApiError] = dict.fromkeys(
            places, SharePartitionOffset()
        )
        begun: dict[TopicPartition, tuple[TopicIdPartition, SharePartitionOffset, int]] = {}
        for place, summary in summaries.items():
            name = TopicPartition(image.topic_names.get(place[0], ""), place[1])
            if not image.has_partition(*name):
                continue
            if isinstance(summary, ApiError):
                outcomes[place] = summary
                continue
            progress = outcomes[place] = SharePartitionOffset(
                summary.start_offset, summary.leader_epoch
            )
            if summary.start_offset != NO_OFFSET and summary.delivery_complete_count >= 0:
                begun[name] = place, progress, summary.delivery_complete_count
        ends = await offset_lookup.look_up(self._peers, image, begun, offset_lookup.LATEST)
        for name, (place, progress, complete_count) in begun.items():
            if isinstance(end := ends[name], ApiError):
                outcomes[place] = end
            else:
                lag = end - max(progress.start_offset, 0) - complete_count
                outcomes[place] = progress._replace(lag=lag)
        return outcomes
