"""The replica fetcher (Kafka's ReplicaFetcherThread): replicates partitions from one leader."""

import logging
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import trio

from wirebroker.config.views import ReplicationSettings
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.log.leader_epoch_cache import EpochEndOffset
from wirebroker.log.truncation import truncate
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.leader_connection import LeaderConnection
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.messages import fetch as wire
from wirebroker.replica import follower_log
from wirebroker.replica.delayed_fetch import NO_WATERMARK
from wirebroker.replica.fetch_session_handler import FetchKey, FetchPosition, FetchSessionHandler
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuota

logger = logging.getLogger("wirebroker.replica")

# Most errors mean only that the leader's metadata is briefly behind or ahead of ours.
_INITIAL_BACKOFF_MS = 5
_NO_COMMON_RECORDS = "has no records in common with its leader"


class FetcherContext(NamedTuple):
    """Broker-wide services that every replica fetcher needs."""

    clock: Clock
    settings: ReplicationSettings
    metadata: MetadataCache
    replicas: ReplicaManager
    log_manager: LogManager
    quota: ReplicationQuota
    update_start_offset: Callable[[Partition, int], None]


class _Backoff(NamedTuple):
    until_ms: int
    delay_ms: int


class ReplicaFetcher:
    def __init__(self, leader_id: int, leader: LeaderConnection, context: FetcherContext) -> None:
        self._leader_id = leader_id
        self._leader = leader
        self._context = context
        self._session = FetchSessionHandler(context.settings.replica_fetch_max_bytes)
        self._partitions: dict[FetchKey, Partition] = {}
        self._backoffs: dict[FetchKey, _Backoff] = {}
        # Only these are examined before a fetch, so that an idle partition costs nothing.
        self._changed: dict[FetchKey, None] = {}
        self._listeners: dict[FetchKey, Callable[[], None]] = {}
        self._has_new_partition = self._needs_new_session = self._is_idle = False
        self._last_error: str | None = f"Broker {leader_id} returned an error."
        self._added = Signal()

    def add(self, key: FetchKey, replica: Partition) -> None:
        """Start fetching a partition, or restart it with a new leader epoch or a new log."""
        # The leader may count as sent what was discarded with a replaced log. After a new
        # epoch it sends that again by itself.
        position = self._session.positions.get(key)
        self._needs_new_session |= bool(
            position and position.leader_epoch == replica.state.leader_epoch
        )
        self.remove(key)
        self._partitions[key] = replica
        self._listeners[key] = partial(self._changed.setdefault, key)
        replica.changed.connect(self._listeners[key])
        self._has_new_partition = True
        self._added.fire()
        # So that its first write is not delayed. The session goes on, since a new one would cost
        # as much as all the partitions in it.
        self._leader.hurry()

    def remove(self, key: FetchKey) -> None:
        if replica := self._partitions.pop(key, None):
            replica.changed.disconnect(self._listeners.pop(key))
        self._changed[key] = None
        self._backoffs.pop(key, None)

    async def run(self) -> None:
        backoff_ms = _INITIAL_BACKOFF_MS
        partition_added = Condition(lambda: self._has_new_partition, [self._added])
        while True:
            with isolate_errors("replication", f"broker {self._leader_id}"):
                while await self._fetch(partition_added):
                    backoff_ms = _INITIAL_BACKOFF_MS
            await wait(partition_added, backoff_ms)
            last_ms, backoff_ms = backoff_ms, self._next_backoff_ms(backoff_ms)
            if last_ms < backoff_ms == self._next_backoff_ms(backoff_ms):
                logger.warning("Cannot fetch from a leader; retrying. %s", self._last_error)

    def _next_backoff_ms(self, backoff_ms: int) -> int:
        return max(min(2 * backoff_ms, self._context.settings.replica_fetch_backoff_ms), 1)

    async def _fetch(self, partition_added: Condition) -> bool:
        """Send one Fetch request and process the response. Returns False if the request failed."""
        if self._needs_new_session:
            self._session.reset()
        self._has_new_partition = self._needs_new_session = False
        idle_ms, positions = self._update_positions(), self._session.positions
        if not positions:
            await wait(partition_added, idle_ms)
            return True
        request = self._request(0 if self._session.expects_new_session else idle_ms)
        self._session.fill_request(request)
        timeout_ms = self._context.settings.replica_socket_timeout_ms + request.max_wait_ms
        try:
            response = await self._leader.fetch(request, timeout_ms)
        except ApiError as error:
            self._last_error = error.message
            return False
        self._session.handle_response(request, response)
        self._is_idle = not response.responses
        await self._process_response(response, positions)
        return not response.error_code

    def _update_positions(self) -> float:
        """Tell the session what to fetch now. Returns the delay until a skipped one is ready."""
        context, settings, idle_ms = self._context, self._context.settings, math.inf
        for key in list(self._changed):
            position, replica = None, self._partitions.get(key)
            if replica is None:
                self._session.set_position(key, None)
                del self._changed[key]
                continue
            may_be_throttled = (
                replica.is_throttled and context.metadata.node_id not in replica.state.isr
            )
            log, backoff = replica.log, self._backoffs.get(key)
            if backoff and (left_ms := backoff.until_ms - context.clock.monotonic_ms()) > 0:
                idle_ms = min(idle_ms, left_ms)
            elif log.is_closed:
                idle_ms = min(idle_ms, max(settings.replica_fetch_backoff_ms, _INITIAL_BACKOFF_MS))
            elif log.is_sync_due:  # The next fetch acknowledges these records, so flush them first.
                idle_ms = min(idle_ms, _INITIAL_BACKOFF_MS)
            elif may_be_throttled and (throttled_ms := context.quota.delay_ms()):
                idle_ms = min(idle_ms, throttled_ms, max(settings.replica_fetch_wait_max_ms, 1))
            else:
                position = FetchPosition(
                    replica.state.leader_epoch,
                    log.end_offset,
                    follower_log.last_fetched_epoch(log),
                    log.start_offset,
                    # Only a follower that serves consumers needs prompt updates (KIP-1166).
                    replica.high_watermark if settings.replica_selector_class else NO_WATERMARK,
                )
            self._session.set_position(key, position)
            if position and not may_be_throttled:  # Otherwise time alone can change it.
                del self._changed[key]
        return idle_ms

    def _request(self, idle_ms: float) -> wire.Request:
        metadata, settings = self._context.metadata, self._context.settings
        wait_ms = settings.replica_fetch_wait_max_ms
        if self._is_idle and wait_ms > 0:
            # Idle fetches end together, since waking the process costs more than a fetch does.
            wait_ms -= self._context.clock.monotonic_ms() % wait_ms
        return wire.Request(
            replica_state=wire.ReplicaState(metadata.node_id, metadata.broker_epoch),
            max_wait_ms=int(min(wait_ms, idle_ms)),
            min_bytes=settings.replica_fetch_min_bytes,
            max_bytes=settings.replica_fetch_response_max_bytes,
        )

    async def _process_response(
        self, response: wire.Response, positions: Mapping[FetchKey, FetchPosition]
    ) -> None:
        unsynced, has_appended = [], False
        for topic in response.responses:
            for data in topic.partitions:
                if has_appended:  # Not after the last: the next fetch acknowledges the records.
                    await trio.lowlevel.checkpoint()
                key, has_appended = (topic.topic_id, data.partition_index), bool(data.records)
                replica, position = self._partitions.get(key), positions.get(key)
                if replica is None or position is None:
                    continue
                self._changed[key] = None
                last_backoff = self._backoffs.get(key)  # Read first: a full truncation calls `add`.
                try:
                    await self._process_partition(replica, position, data)
                except ApiError as error:
                    self._back_off(key, position.leader_epoch, last_backoff, error)
                else:
                    self._backoffs.pop(key, None)
                if replica.log.is_sync_due:
                    unsynced.append(replica)
        if not unsynced:
            return
        synced = Condition(
            lambda: all(each.log.is_closed or not each.log.is_sync_due for each in unsynced),
            [each.changed for each in unsynced],
        )
        await wait(synced, self._context.settings.replica_fetch_wait_max_ms)

    async def _process_partition(
        self, replica: Partition, position: FetchPosition, data: wire.PartitionData
    ) -> None:
        log = replica.log

        def check_position_current() -> None:
            is_same_role = replica.state.leader_epoch == position.leader_epoch and not log.is_closed
            if not is_same_role or log.end_offset != position.end_offset:
                raise ApiError(ErrorCode.FENCED_LEADER_EPOCH)

        check_position_current()
        must_restart = data.log_start_offset >= log.end_offset or log.start_offset == log.end_offset
        if data.error_code == ErrorCode.OFFSET_OUT_OF_RANGE and must_restart:
            self._truncate_fully(replica, data.log_start_offset, _NO_COMMON_RECORDS)
            return
        raise_for_code(data.error_code, "The leader returned an error.")
        if diverging_epoch := data.diverging_epoch:
            end = follower_log.truncation_offset(
                log, EpochEndOffset(diverging_epoch.epoch, diverging_epoch.end_offset)
            )
            await self._truncate(replica, end, check_position_current)
        elif follower_log.may_have_missed_purge(replica, data) and not follower_log.is_empty(log):
            cause = f"ends before offset {data.purge_offset}, below which tombstones were removed"
            self._truncate_fully(replica, data.log_start_offset, cause)
        else:
            self._append(replica, data)

    def _append(self, replica: Partition, data: wire.PartitionData) -> None:
        records = data.records if isinstance(data.records, memoryview) else memoryview(b"")
        if (start := follower_log.earlier_start_offset(replica.log, records)) is not None:
            replica = self._truncate_fully(replica, start, _NO_COMMON_RECORDS)
        now_ms = self._context.clock.wall_ms()
        follower_log.update_purge_offset(replica, data, now_ms)
        if replica.is_throttled:
            is_in_sync = self._context.metadata.node_id in replica.state.isr
            self._context.quota.record(len(records), is_in_sync=is_in_sync)
        follower_log.append_records(replica, records, data.high_watermark, now_ms)
        if data.log_start_offset > replica.log.start_offset:
            self._context.update_start_offset(replica, data.log_start_offset)

    async def _truncate(self, replica: Partition, end: int, check: Callable[[], None]) -> None:
        """Truncate the follower's log to `end`, where it diverges from the leader's."""
        log, old_end_offset = replica.log, replica.log.end_offset
        if end < replica.high_watermark:
            logger.error(
                "%s is truncated to offset %d, below its high watermark: its leader lacks "
                "committed records, as after an unclean election or a power failure on every "
                "replica",
                *(log.partition, end),
            )
        if end <= log.start_offset:
            self._truncate_fully(replica, end, _NO_COMMON_RECORDS)
            return
        if follower_log.was_compacted_beyond(replica, end):
            self._truncate_fully(replica, 0, "was compacted by records that its leader lacks")
            return

        def check_start_offset() -> None:
            check()
            if end <= log.start_offset:
                raise ApiError(ErrorCode.FENCED_LEADER_EPOCH)

        steps = truncate(log, end, replica.high_watermark, self._context.clock.wall_ms())
        await self._context.log_manager.run_locked(log, steps, check_start_offset)
        logger.info(
            "%s is truncated from offset %d to %d, where it diverges from its leader's log",
            *(log.partition, old_end_offset, log.end_offset),
        )
        replica.high_watermark = min(replica.high_watermark, log.end_offset)
        replica.update_high_watermark()

    def _truncate_fully(self, replica: Partition, offset: int, cause: str) -> Partition:
        log = replica.log
        if log.start_offset < log.end_offset:
            logger.info("%s %s; it is fully truncated and fetched again", log.partition, cause)
        return self._context.replicas.truncate_fully_and_start_at(replica, offset)

    def _back_off(
        self, key: FetchKey, leader_epoch: int, last: _Backoff | None, error: ApiError
    ) -> None:
        replica = self._partitions.get(key)
        if replica and replica.state.leader_epoch == leader_epoch:
            delay_ms = self._next_backoff_ms(last.delay_ms) if last else _INITIAL_BACKOFF_MS
            self._backoffs[key] = _Backoff(self._context.clock.monotonic_ms() + delay_ms, delay_ms)
            if last and last.delay_ms < delay_ms == self._next_backoff_ms(delay_ms):
                logger.warning("Cannot replicate %s; retrying. %s", replica.log.partition, error)
