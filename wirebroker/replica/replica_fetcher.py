"""Copies from one leader all that this broker follows of it, as a consumer would."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import trio

from wirebroker.config.views import ReplicationSettings
from wirebroker.host.bugs import contained
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import unless, wait
from wirebroker.log.leader_epoch_cache import EpochEndOffset
from wirebroker.log.truncation import truncate
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.messages import fetch as wire
from wirebroker.replica import follower_log
from wirebroker.replica.delayed_fetch import NO_WATERMARK
from wirebroker.replica.fetch_session_handler import FetchPosition, FetchSessionHandler, Key
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuota

logger = logging.getLogger("wirebroker.replica")

# Most refusals mean only that the leader's image is a moment behind ours, or ahead of it.
_FIRST_PAUSE_MS = 5
_NOTHING_SHARED = "has nothing left that its leader has"


class FetcherContext(NamedTuple):
    """What all of a broker's fetchers share."""

    clock: Clock
    settings: ReplicationSettings
    metadata: MetadataCache
    peers: Peers
    replicas: ReplicaManager
    keeper: LogManager
    throttle: ReplicationQuota
    follow_start: Callable[[Partition, int], None]


class _Rest(NamedTuple):
    until_ms: int
    length_ms: int


class ReplicaFetcher:
    def __init__(self, leader_id: int, equipment: FetcherContext) -> None:
        self._leader_id = leader_id
        self._with = equipment
        self._plan = FetchSessionHandler(equipment.settings.replica_fetch_max_bytes)
        self._followed: dict[Key, Partition] = {}
        self._rests: dict[Key, _Rest] = {}
        self._has_newcomer = False
        self._obstacle: str | None = f"Broker {leader_id} refuses."
        self._assigned = Signal()

    def add(self, key: Key, replica: Partition) -> None:
        """Also for one that it has already, under a new leader epoch."""
        self._followed[key] = replica
        self._rests.pop(key, None)
        self._has_newcomer = True
        self._assigned.fire()

    def remove(self, key: Key) -> None:
        self._followed.pop(key, None)
        self._rests.pop(key, None)

    async def run(self) -> None:
        pause_ms = _FIRST_PAUSE_MS
        newcomer = Condition(lambda: self._has_newcomer, [self._assigned])
        while True:
            with contained("copying", f"broker {self._leader_id}"):
                if await self._fetch(newcomer):
                    pause_ms = _FIRST_PAUSE_MS
                    continue
            await wait(newcomer, pause_ms)
            last_ms, pause_ms = pause_ms, self._longer(pause_ms)
            if last_ms < pause_ms == self._longer(pause_ms):
                logger.warning("Cannot copy from a leader for now. %s", self._obstacle)

    def _longer(self, pause_ms: int) -> int:
        return max(min(2 * pause_ms, self._with.settings.replica_fetch_backoff_ms), 1)

    async def _fetch(self, newcomer: Condition) -> bool:
        """False if the leader could not be asked."""
        if self._has_newcomer:
            self._has_newcomer = False
            self._plan.start_over()
        positions, idle_ms = self._positions()
        if not positions:
            await wait(newcomer, idle_ms)
            return True
        # If that reply were given up, the leader would keep a session that nobody can close.
        is_opening = self._plan.is_about_to_open
        request = self._request(0 if is_opening else idle_ms)
        self._plan.fill(request, positions)
        timeout_ms = self._with.settings.replica_socket_timeout_ms + request.max_wait_ms
        # A new partition's first write must not wait for this long poll to end.
        with trio.CancelScope() if is_opening else unless(newcomer) as call:
            try:
                reply = await self._with.peers.call(self._leader_id, request, timeout_ms)
            except ApiError as error:
                self._obstacle = error.message
                return False
        if call.cancelled_caught:
            return True
        self._plan.note_reply(request, positions, reply)
        await self._take_in(reply, positions)
        return not reply.error_code

    def _positions(self) -> tuple[dict[Key, FetchPosition], float]:
        """Of those that are to be asked for, and how soon one of the others may be."""
        now_ms, settings = self._with.clock.monotonic_ms(), self._with.settings
        throttled_ms, node_id = self._with.throttle.delay_ms(), self._with.metadata.node_id
        positions, idle_ms = {}, math.inf
        for key, replica in self._followed.items():
            log, rest = replica.log, self._rests.get(key)
            if rest and rest.until_ms > now_ms:
                idle_ms = min(idle_ms, rest.until_ms - now_ms)
            elif log.is_closed:
                idle_ms = min(idle_ms, max(settings.replica_fetch_backoff_ms, _FIRST_PAUSE_MS))
            elif log.is_sync_due:  # To ask for what follows is to say that we hold it safely.
                idle_ms = min(idle_ms, _FIRST_PAUSE_MS)
            elif throttled_ms and replica.is_throttled and node_id not in replica.state.isr:
                idle_ms = min(idle_ms, throttled_ms, max(settings.replica_fetch_wait_max_ms, 1))
            else:
                positions[key] = FetchPosition(
                    replica.state.leader_epoch,
                    log.end_offset,
                    follower_log.last_epoch(log),
                    log.start_offset,
                    # Only a follower that has readers must hear of each move at once (KIP-1166).
                    replica.high_watermark if settings.replica_selector_class else NO_WATERMARK,
                )
        return positions, idle_ms

    def _request(self, idle_ms: float) -> wire.Request:
        metadata, settings = self._with.metadata, self._with.settings
        return wire.Request(
            replica_state=wire.ReplicaState(metadata.node_id, metadata.broker_epoch),
            max_wait_ms=int(min(settings.replica_fetch_wait_max_ms, idle_ms)),
            min_bytes=settings.replica_fetch_min_bytes,
            max_bytes=settings.replica_fetch_response_max_bytes,
        )

    async def _take_in(self, reply: wire.Response, positions: Mapping[Key, FetchPosition]) -> None:
        unsynced = []
        for topic in reply.responses:
            for data in topic.partitions:
                key = topic.topic_id, data.partition_index
                replica, asked = self._followed.get(key), positions.get(key)
                if replica is None or asked is None:
                    continue
                last_rest = self._rests.get(key)  # Emptying its log makes it a newcomer.
                try:
                    await self._take_in_one(replica, asked, data)
                except ApiError as error:
                    self._rest(key, asked.leader_epoch, last_rest, error)
                else:
                    self._rests.pop(key, None)
                if replica.log.is_sync_due:
                    unsynced.append(replica)
        synced = Condition(
            lambda: all(each.log.is_closed or not each.log.is_sync_due for each in unsynced),
            [each.changed for each in unsynced],
        )
        await wait(synced, self._with.settings.replica_fetch_wait_max_ms)

    async def _take_in_one(
        self, replica: Partition, asked: FetchPosition, data: wire.PartitionData
    ) -> None:
        log = replica.log

        def check_still_wanted() -> None:
            is_same_role = replica.state.leader_epoch == asked.leader_epoch and not log.is_closed
            if not is_same_role or log.end_offset != asked.end_offset:
                raise ApiError(ErrorCode.FENCED_LEADER_EPOCH)

        check_still_wanted()
        is_left_behind = (
            data.log_start_offset >= log.end_offset or log.start_offset == log.end_offset
        )
        if data.error_code == ErrorCode.OFFSET_OUT_OF_RANGE and is_left_behind:
            self._begin_anew(replica, data.log_start_offset, _NOTHING_SHARED)
            return
        raise_for_code(data.error_code, "Its leader refused.")
        if diverged := data.diverging_epoch:
            end = follower_log.agreed_end(log, EpochEndOffset(diverged.epoch, diverged.end_offset))
            await self._truncate(replica, end, check_still_wanted)
        elif follower_log.may_miss_purged(replica, data) and not follower_log.is_blank(log):
            cause = f"ends before offset {data.purge_offset}, below which tombstones have gone"
            self._begin_anew(replica, data.log_start_offset, cause)
        else:
            self._copy(replica, data)
            if data.records:
                await trio.lowlevel.checkpoint()

    def _copy(self, replica: Partition, data: wire.PartitionData) -> None:
        records = data.records if isinstance(data.records, memoryview) else memoryview(b"")
        if (start := follower_log.earlier_start(replica.log, records)) is not None:
            replica = self._begin_anew(replica, start, _NOTHING_SHARED)
        now_ms = self._with.clock.wall_ms()
        follower_log.follow_purge_offset(replica, data, now_ms)
        if replica.is_throttled:
            is_in_sync = self._with.metadata.node_id in replica.state.isr
            self._with.throttle.count(len(records), is_in_sync=is_in_sync)
        follower_log.copy_records(replica, records, data.high_watermark, now_ms)
        if data.log_start_offset > replica.log.start_offset:
            self._with.follow_start(replica, data.log_start_offset)

    async def _truncate(self, replica: Partition, end: int, check: Callable[[], None]) -> None:
        log, before = replica.log, replica.log.end_offset
        if end < replica.high_watermark:
            logger.error(
                "%s is cut at offset %d, below its high watermark: its leader lacks committed "
                "records, as after an unclean election or a power cut on every replica",
                *(log.partition, end),
            )
        if end <= log.start_offset:
            self._begin_anew(replica, end, _NOTHING_SHARED)
            return
        if follower_log.was_compacted_beyond(replica, end):
            self._begin_anew(replica, 0, "was compacted by records that its leader lacks")
            return

        def check_unmoved() -> None:
            check()
            if end <= log.start_offset:
                raise ApiError(ErrorCode.FENCED_LEADER_EPOCH)

        steps = truncate(log, end, replica.high_watermark, self._with.clock.wall_ms())
        await self._with.keeper.work_on(log, steps, check_unmoved)
        logger.info(
            "%s is cut from offset %d to %d, where it parts from its leader's log",
            *(log.partition, before, log.end_offset),
        )
        replica.high_watermark = min(replica.high_watermark, log.end_offset)
        replica.update_high_watermark()

    def _begin_anew(self, replica: Partition, offset: int, cause: str) -> Partition:
        log = replica.log
        if log.start_offset < log.end_offset:
            logger.info("%s %s; it is emptied and copied again", log.partition, cause)
        return self._with.replicas.begin_anew(replica, offset)

    def _rest(self, key: Key, leader_epoch: int, last: _Rest | None, error: ApiError) -> None:
        now = self._followed.get(key)
        if now and now.state.leader_epoch == leader_epoch:
            length_ms = self._longer(last.length_ms) if last else _FIRST_PAUSE_MS
            self._rests[key] = _Rest(self._with.clock.monotonic_ms() + length_ms, length_ms)
            if last and last.length_ms < length_ms == self._longer(length_ms):
                logger.warning("Cannot copy %s for now. %s", now.log.partition, error)
