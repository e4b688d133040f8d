"""One partition in service on this broker: who may write and read it, and how far."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from wirebroker.config.views import TopicSettings
from wirebroker.controller.alter_isr import ANY_EPOCH
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Signal
from wirebroker.log.log import Log
from wirebroker.log.producer_state import VerificationGuard
from wirebroker.log.purge_offset import reset_purge_offset
from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import NO_LEADER_EPOCH, NO_TIMESTAMP, Batch, Codec
from wirebroker.records.markers import EndTransactionMarker, build_marker
from wirebroker.records.validation import Compression, ValidationPolicy
from wirebroker.replica.leader_state import LeaderState
from wirebroker.replica.replication_quota import is_listed


class FetchIsolation(Enum):
    """How far a reader may see."""

    LOG_END = auto()
    HIGH_WATERMARK = auto()
    LAST_STABLE = auto()

    @staticmethod
    def of_consumer(isolation_level: int) -> "FetchIsolation":
        if isolation_level not in (0, 1):
            message = f"An isolation level is 0 or 1, not {isolation_level}."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        return FetchIsolation.LAST_STABLE if isolation_level else FetchIsolation.HIGH_WATERMARK


class LogAppendInfo(NamedTuple):
    base_offset: int
    end_offset: int
    log_append_time: int
    leader_epoch: int


def _packing(settings: TopicSettings) -> Compression | None:
    # Kafka takes lz4's default level, 9, to mean the fast compressor, which the library calls 0.
    lz4_level = settings.compression_lz4_level
    return {
        "uncompressed": Compression(Codec.NONE),
        "gzip": Compression(Codec.GZIP, settings.compression_gzip_level),
        "snappy": Compression(Codec.SNAPPY),
        "lz4": Compression(Codec.LZ4, 0 if lz4_level == 9 else lz4_level),
        "zstd": Compression(Codec.ZSTD, settings.compression_zstd_level),
    }.get(settings.compression_type)


class PartitionContext:
    """What all of a broker's replicas share."""

    def __init__(self, node_id: int, clock: Clock, max_lag_ms: int) -> None:
        self.node_id = node_id
        self.clock = clock
        self.max_lag_ms = max_lag_ms
        self.image = MetadataImage()
        # These are set once the drivers exist.
        self.request_sync: Callable[[Partition], None]
        self.note_proposal: Callable[[Partition], None]
        self.note_role: Callable[[Partition], None]


class Partition:
    def __init__(
        self,
        around: PartitionContext,
        log: Log,
        state: PartitionState,
        high_watermark: int = 0,
        leadership: LeaderState | None = None,
    ) -> None:
        self.log = log
        self.changed = Signal()  # Its log, its high watermark or its role.
        self.high_watermark = max(min(high_watermark, log.end_offset), log.start_offset)
        self.last_stable_offset = log.start_offset
        self.leadership = leadership
        # The leader's epoch and purge count, when this log began as a copy of a purged one.
        self.copy_source: tuple[int, int] | None = None
        self._around = around
        self.update(state, log.settings)

    def update(self, state: PartitionState, settings: TopicSettings) -> None:
        self.state, self.log.settings = state, settings
        self.policy = ValidationPolicy(
            max_batch_bytes=settings.max_message_bytes,
            max_unpacked_record_bytes=settings.max_decompressed_message_bytes,
            requires_keys="compact" in settings.cleanup_policy,
            uses_log_append_time=settings.message_timestamp_type == "LogAppendTime",
            max_past_ms=settings.message_timestamp_before_max_ms,
            max_future_ms=settings.message_timestamp_after_max_ms,
            packing=_packing(settings),
        )
        around, log = self._around, self.log
        self.is_leader = state.leader == around.node_id
        if not self.is_leader:
            self.leadership = None
            throttled = settings.follower_replication_throttled_replicas
        else:
            log.epochs.begin(state.leader_epoch, log.end_offset)
            if log.purge_offset > log.end_offset and not log.is_closed:
                # Elected with half a copy. Its followers must not take themselves for behind.
                with suppress(ApiError):  # The directory has logged it.
                    reset_purge_offset(log, log.end_offset, around.clock.wall_ms())
            if not self.leadership or self.leadership.state.leader_epoch != state.leader_epoch:
                self.leadership = LeaderState(
                    state, log.epochs.starts[-1].offset, around.max_lag_ms
                )
            self.leadership.follow(around.image, state, around.clock.monotonic_ms())
            throttled = settings.leader_replication_throttled_replicas
        self.is_throttled = is_listed(throttled, state.partition, around.node_id)
        # While the controller counts on an eligible replica having everything, it must stay true.
        is_counted_on = bool(state.elr or state.last_known_elr)
        self._has_enough_replicas = len(state.isr) >= state.min_isr(settings) and not is_counted_on
        self.update_high_watermark()

    def close(self) -> None:
        self.log.close()
        self.changed.fire()

    def retire(self) -> None:
        """This broker no longer holds the partition, or holds it in another log."""
        self.leadership, self.is_leader = None, False
        self.close()
        self._around.note_role(self)

    def reopen(self) -> None:
        """After a move that came to nothing."""
        self.log.is_closed = False
        self.update_high_watermark()

    def check_leader(self, leader_epoch: int = NO_LEADER_EPOCH) -> None:
        """`leader_epoch` is the one that the client believes in, if it says."""
        log = self.log
        if leader_epoch != NO_LEADER_EPOCH or log.is_closed or log.directory.failure:
            self.check_readable(leader_epoch)
        if not self.is_leader:
            raise self._not_led()

    def check_readable(self, leader_epoch: int) -> None:
        log, state = self.log, self.state
        log.directory.check_online()
        if leader_epoch not in (state.leader_epoch, NO_LEADER_EPOCH):
            stale = leader_epoch < state.leader_epoch
            raise ApiError(
                ErrorCode.FENCED_LEADER_EPOCH if stale else ErrorCode.UNKNOWN_LEADER_EPOCH,
                f"{log.partition} is at leader epoch {state.leader_epoch}, not {leader_epoch}.",
            )
        if log.is_closed:
            raise self._not_led()

    def _not_led(self) -> ApiError:
        return ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{self.log.partition} is not led here.")

    def check_follower(self, node_id: int, broker_epoch: int, leader_epoch: int) -> None:
        self.check_leader(max(leader_epoch, NO_LEADER_EPOCH))
        assert self.leadership is not None
        if node_id not in self.leadership.followers:
            # One that names our epoch may know of a reassignment that we have yet to hear of.
            code = (
                ErrorCode.UNKNOWN_LEADER_EPOCH
                if leader_epoch >= 0
                else ErrorCode.NOT_LEADER_OR_FOLLOWER
            )
            raise ApiError(code, f"That broker is not a follower of {self.log.partition}.")
        node = self._around.image.nodes.get(node_id)  # None if it was unregistered.
        if node and ANY_EPOCH != broker_epoch < node.epoch:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "That broker has registered again.")

    def note_fetch(self, node_id: int, broker_epoch: int, offset: int, start_offset: int) -> None:
        """From a follower whose log is known to agree with ours up to `offset`."""
        around, leadership = self._around, self.leadership
        assert leadership is not None
        follower = leadership.followers[node_id]
        has_moved = offset != follower.end_offset or start_offset != follower.start_offset
        follower.broker_epoch, follower.start_offset = broker_epoch, start_offset
        follower.note_fetch(offset, self.log.end_offset, around.clock.monotonic_ms())
        if leadership.propose_adding(around.image, node_id, self.high_watermark):
            around.note_proposal(self)
        if has_moved:
            self.update_high_watermark()

    def drop_laggards(self) -> bool:
        around, leadership = self._around, self.leadership
        if not (leadership and leadership.followers) or self.log.is_closed:
            return False
        if self.high_watermark < self.log.end_offset:
            self.update_high_watermark()  # It may have been waiting for one that was about to join.
        now_ms = around.clock.monotonic_ms()
        is_proposed = leadership.propose_dropping_laggards(
            around.image, self.log.end_offset, now_ms
        )
        if is_proposed:
            around.note_proposal(self)
        return is_proposed

    @property
    def proposal(self) -> Mapping[int, int] | None:
        return self.leadership.proposal if self.leadership else None

    @property
    def low_watermark(self) -> int:
        """No live replica has a record below it."""
        followers = self.leadership.followers if self.leadership else {}
        image, state = self._around.image, self.state
        starts = (f.start_offset for each, f in followers.items() if image.is_online(state, each))
        return min([self.log.start_offset, *starts])

    @property
    def knows_committed_end(self) -> bool:
        """A new leader's watermark may at first be short of what its forerunner told clients."""
        return self.leadership is not None and self.high_watermark >= self.leadership.start_offset

    def check_enough_replicas(self) -> None:
        if not self._has_enough_replicas:
            message = f"{self.log.partition} has fewer replicas in sync than min.insync.replicas."
            raise ApiError(ErrorCode.NOT_ENOUGH_REPLICAS, message)

    def append(self, batch: Batch, guard: VerificationGuard | None, now_ms: int) -> LogAppendInfo:
        """A retry is not written again, and gets the answer that it got before."""
        header, log = batch.header, self.log
        if header.size > log.segment_bytes:
            message = f"The batch has {header.size} bytes, and a segment {log.segment_bytes}."
            raise ApiError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        if header.has_producer:
            if first := log.producers.duplicate_of(header):
                base_offset, end_offset = first.base_offset, first.last_offset + 1
                return LogAppendInfo(
                    base_offset, end_offset, first.timestamp, self.state.leader_epoch
                )
            log.producers.check_data(header, guard)
        return self._write(batch, now_ms)

    def append_marker(
        self, marker: EndTransactionMarker, now_ms: int, *, bumps_epoch: bool
    ) -> LogAppendInfo:
        self.check_enough_replicas()
        self.log.producers.check_marker(marker, bumps_epoch=bumps_epoch)
        return self._write(build_marker(marker, now_ms), now_ms)

    def _write(self, batch: Batch, now_ms: int) -> LogAppendInfo:
        header, leader_epoch = batch.header, self.state.leader_epoch
        base_offset = self.log.append(batch, leader_epoch, now_ms)
        self.update_high_watermark()
        time = header.max_timestamp if header.has_log_append_time else NO_TIMESTAMP
        return LogAppendInfo(base_offset, self.log.end_offset, time, leader_epoch)

    def update_high_watermark(self) -> None:
        """Move the marks after any change to the log, and wake those who wait on them.

        A record is committed once every replica in sync has it, and has synced it if the topic's
        flush.messages says so.
        """
        log, around, leadership = self.log, self._around, self.leadership
        awaits_sync = log.awaits_sync
        if leadership and self._has_enough_replicas:
            held = log.synced_offset if awaits_sync and log.is_sync_due else log.end_offset
            if leadership.followers:
                held = leadership.held_by_all(around.image, held, around.clock.monotonic_ms())
            if held > self.high_watermark:
                self.high_watermark = held
        if awaits_sync:
            around.request_sync(self)
        stable = log.producers.last_stable_offset(self.high_watermark)
        self.last_stable_offset = stable if stable > log.start_offset else log.start_offset
        self.changed.fire()

    def has_committed(self, appended: LogAppendInfo) -> bool:
        """Raises once the lead has been lost, since that offset may now be another record's."""
        self.check_leader()
        if self.state.leader_epoch != appended.leader_epoch:
            raise ApiError(
                ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{self.log.partition} changed leader."
            )
        return self.high_watermark >= appended.end_offset

    def limit(self, isolation: FetchIsolation) -> int:
        if isolation is FetchIsolation.HIGH_WATERMARK:
            return self.high_watermark
        return (
            self.last_stable_offset
            if isolation is FetchIsolation.LAST_STABLE
            else self.log.end_offset
        )
