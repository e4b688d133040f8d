"""A partition hosted on this broker: its leader or follower role, appends and high watermark."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from wirebroker.config.views import TopicSettings
from wirebroker.controller.alter_isr import ANY_EPOCH
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Signal
from wirebroker.log.log import Log
from wirebroker.log.producer_state import CONDITIONAL_IDS, VerificationGuard
from wirebroker.log.purge_offset import reset_purge_offset
from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import NO_LEADER_EPOCH, NO_TIMESTAMP, Batch, Codec
from wirebroker.records.markers import EndTransactionMarker, build_marker
from wirebroker.records.validation import Compression, ValidationPolicy
from wirebroker.replica.leader_state import LeaderState
from wirebroker.replica.replication_quota import is_throttled_replica


class FetchIsolation(Enum):
    """The offset up to which a fetch may read."""

    LOG_END = auto()
    HIGH_WATERMARK = auto()
    LAST_STABLE = auto()

    @staticmethod
    def for_consumer(isolation_level: int) -> "FetchIsolation":
        if isolation_level not in (0, 1):
            message = f"An isolation level is 0 or 1, not {isolation_level}."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        return LAST_STABLE if isolation_level else HIGH_WATERMARK


# Before Python 3.12, an enum's attributes are slow to read.
LOG_END = FetchIsolation.LOG_END
HIGH_WATERMARK = FetchIsolation.HIGH_WATERMARK
LAST_STABLE = FetchIsolation.LAST_STABLE


@dataclass(slots=True)
class LogAppendInfo:
    base_offset: int
    end_offset: int
    log_append_time: int
    leader_epoch: int


def _compression(settings: TopicSettings) -> Compression | None:
    # Kafka maps lz4's default level, 9, to the fast compressor, which is level 0 in this library.
    lz4_level = settings.compression_lz4_level
    return {
        "uncompressed": Compression(Codec.NONE),
        "gzip": Compression(Codec.GZIP, settings.compression_gzip_level),
        "snappy": Compression(Codec.SNAPPY),
        "lz4": Compression(Codec.LZ4, 0 if lz4_level == 9 else lz4_level),
        "zstd": Compression(Codec.ZSTD, settings.compression_zstd_level),
    }.get(settings.compression_type)


class PartitionContext:
    """Broker-wide state that every partition needs: node id, clock and metadata image."""

    def __init__(self, node_id: int, clock: Clock, max_lag_ms: int) -> None:
        self.node_id = node_id
        self.clock = clock
        self.max_lag_ms = max_lag_ms
        self.image = MetadataImage()
        self.unsaved: dict[Partition, None] = {}  # Changed since the high watermark checkpoint.
        # The leaders whose followers may be behind. Only these can need a smaller ISR.
        self.replicating: dict[Partition, None] = {}
        self.compacted: dict[Partition, None] = {}  # The replicas that the cleaner must visit.
        # Callbacks, set once the components that handle them exist.
        self.request_sync: Callable[[Partition], None]
        self.submit_isr_change: Callable[[Partition], None]
        self.on_role_change: Callable[[Partition], None]


class Partition:
    """This broker's replica of a partition. Variables of this type are usually named `replica`."""

    def __init__(
        self,
        context: PartitionContext,
        log: Log,
        state: PartitionState,
        high_watermark: int = 0,
        leader_state: LeaderState | None = None,
    ) -> None:
        self.log = log
        self.changed = Signal()  # Fires when the log, the high watermark or the role changes.
        self.high_watermark = max(min(high_watermark, log.end_offset), log.start_offset)
        self.last_stable_offset = log.start_offset
        self.leader_state = leader_state
        # The leader epoch and purge count at which this log began copying a purged log.
        self.copy_source: tuple[int, int] | None = None
        self._context = context
        self.update(state, log.settings)

    def update(self, state: PartitionState, settings: TopicSettings) -> None:
        self.state, self.log.settings = state, settings
        self.validation_policy = ValidationPolicy(
            max_batch_bytes=settings.max_message_bytes,
            max_decompressed_record_bytes=settings.max_decompressed_message_bytes,
            requires_keys="compact" in settings.cleanup_policy,
            uses_log_append_time=settings.message_timestamp_type == "LogAppendTime",
            max_past_ms=settings.message_timestamp_before_max_ms,
            max_future_ms=settings.message_timestamp_after_max_ms,
            compression=_compression(settings),
            requires_schema_ids=settings.confluent_key_schema_validation
            or settings.confluent_value_schema_validation,
        )
        context, log = self._context, self.log
        if "compact" in settings.cleanup_policy:
            context.compacted[self] = None
        else:
            context.compacted.pop(self, None)
        self.is_leader = state.leader == context.node_id
        if not self.is_leader:
            self.leader_state = None
            throttled = settings.follower_replication_throttled_replicas
        else:
            log.epochs.assign(state.leader_epoch, log.end_offset)
            if log.purge_offset > log.end_offset and not log.is_closed:
                # Elected with a partial copy. Followers must not conclude that they missed a purge.
                with suppress(ApiError):  # `LogDirectory` has logged the error.
                    reset_purge_offset(log, log.end_offset, context.clock.wall_ms())
            if not self.leader_state or self.leader_state.state.leader_epoch != state.leader_epoch:
                self.leader_state = LeaderState(
                    state, log.epochs.entries[-1].offset, context.max_lag_ms
                )
            self.leader_state.update(context.image, state, context.clock.monotonic_ms())
            throttled = settings.leader_replication_throttled_replicas
        self.is_throttled = is_throttled_replica(throttled, state.partition, context.node_id)
        # Eligible leader replicas (ELR) must hold every committed record, so the high watermark
        # cannot advance while there are any.
        has_elr = bool(state.elr or state.last_known_elr)
        self._has_min_isr = len(state.isr) >= state.min_isr(settings) and not has_elr
        self.update_high_watermark()

    def close(self) -> None:
        self.log.close()
        self._context.replicating.pop(self, None)
        self._context.unsaved[self] = None
        self.changed.fire()

    def stop(self) -> None:
        """Stop this replica, because the partition was removed here or its log was replaced."""
        self.leader_state, self.is_leader = None, False
        self.close()
        self._context.compacted.pop(self, None)
        self._context.on_role_change(self)

    def reopen(self) -> None:
        """Reopen the log after a failed or cancelled move between log directories."""
        self.log.is_closed = False
        self.update_high_watermark()

    def check_leader(self, leader_epoch: int = NO_LEADER_EPOCH) -> None:
        """Raise unless this replica is leader. `leader_epoch` is the client's, if it sent one."""
        log = self.log
        if (
            log.is_closed
            or log.directory.failure
            or NO_LEADER_EPOCH != leader_epoch != self.state.leader_epoch
        ):
            self.check_readable(leader_epoch)
        if not self.is_leader:
            raise self._not_leader_error()

    def check_readable(self, leader_epoch: int) -> None:
        log, state = self.log, self.state
        if log.directory.failure:
            log.directory.check_online()
        if NO_LEADER_EPOCH != leader_epoch != state.leader_epoch:
            stale = leader_epoch < state.leader_epoch
            raise ApiError(
                ErrorCode.FENCED_LEADER_EPOCH if stale else ErrorCode.UNKNOWN_LEADER_EPOCH,
                f"{log.partition} is at leader epoch {state.leader_epoch}, not {leader_epoch}.",
            )
        if log.is_closed:
            raise self._not_leader_error()

    def _not_leader_error(self) -> ApiError:
        message = f"This broker is not the leader of {self.log.partition}."
        return ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message)

    def check_follower(self, node_id: int, broker_epoch: int, leader_epoch: int) -> None:
        self.check_leader(max(leader_epoch, NO_LEADER_EPOCH))
        assert self.leader_state is not None
        if node_id not in self.leader_state.followers:
            # A fetcher with the current epoch may know of a reassignment before this broker does.
            code = (
                ErrorCode.UNKNOWN_LEADER_EPOCH
                if leader_epoch >= 0
                else ErrorCode.NOT_LEADER_OR_FOLLOWER
            )
            raise ApiError(code, f"That broker is not a follower of {self.log.partition}.")
        node = self._context.image.nodes.get(node_id)  # None if it was unregistered.
        if node and ANY_EPOCH != broker_epoch < node.epoch:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "That broker's epoch is stale.")

    def update_follower_fetch_state(
        self, node_id: int, broker_epoch: int, offset: int, start_offset: int
    ) -> None:
        """Record the fetch of a follower whose log matches the leader's up to `offset`.

        This may expand the ISR and advance the high watermark.
        """
        context, leader_state = self._context, self.leader_state
        assert leader_state is not None
        follower = leader_state.followers[node_id]
        has_new_end, has_new_start = (
            offset != follower.end_offset,
            start_offset != follower.start_offset,
        )
        follower.broker_epoch, follower.start_offset = broker_epoch, start_offset
        follower.update_fetch_state(offset, self.log.end_offset, context.clock.monotonic_ms())
        if leader_state.maybe_expand_isr(context.image, node_id, self.high_watermark):
            context.submit_isr_change(self)
        if (has_new_end or has_new_start) and (self._advance_high_watermark() or has_new_start):
            self._notify()

    def maybe_shrink_isr(self) -> bool:
        """Ask the controller to shrink the ISR if a follower lags. Returns whether it asked."""
        context, leader_state = self._context, self.leader_state
        if not leader_state or self.log.is_closed or leader_state.is_idle_at(self.log.end_offset):
            context.replicating.pop(self, None)
            return False
        if self.high_watermark < self.log.end_offset:
            self.update_high_watermark()  # A follower that was about to join may have held it back.
        now_ms = context.clock.monotonic_ms()
        is_proposed = leader_state.maybe_shrink_isr(context.image, self.log.end_offset, now_ms)
        if is_proposed:
            context.submit_isr_change(self)
        return is_proposed

    @property
    def pending_isr(self) -> Mapping[int, int] | None:
        return self.leader_state.pending_isr if self.leader_state else None

    @property
    def low_watermark(self) -> int:
        """The minimum log start offset among live replicas."""
        followers = self.leader_state.followers if self.leader_state else {}
        image, state = self._context.image, self.state
        starts = (f.start_offset for each, f in followers.items() if image.is_online(state, each))
        return min([self.log.start_offset, *starts])

    @property
    def is_high_watermark_current(self) -> bool:
        """After an election the high watermark can lag the previous leader's (KIP-207)."""
        return (
            self.leader_state is not None
            and self.high_watermark >= self.leader_state.epoch_start_offset
        )

    def check_min_isr(self) -> None:
        if not self._has_min_isr:
            message = f"{self.log.partition} has fewer in-sync replicas than min.insync.replicas."
            raise ApiError(ErrorCode.NOT_ENOUGH_REPLICAS, message)

    def append(self, batch: Batch, guard: VerificationGuard | None, now_ms: int) -> LogAppendInfo:
        """Append as leader. A duplicate batch is not written, and gets its original offsets."""
        header, log = batch.header, self.log
        if header.size > log.segment_bytes:
            message = f"The batch has {header.size} bytes; segment.bytes is {log.segment_bytes}."
            raise ApiError(ErrorCode.RECORD_LIST_TOO_LARGE, message)
        if header.has_producer:
            if original := log.producers.find_duplicate_batch(header):
                base_offset, end_offset = original.base_offset, original.last_offset + 1
                return LogAppendInfo(
                    base_offset, end_offset, original.timestamp, self.state.leader_epoch
                )
            log.producers.check_batch(header, guard)
            if header.producer_id >= CONDITIONAL_IDS.start:
                _check_expected_offset(header.producer_id, log.end_offset)
        return self._write(batch, now_ms)

    def append_marker(
        self, marker: EndTransactionMarker, now_ms: int, *, bumps_epoch: bool
    ) -> LogAppendInfo:
        self.check_min_isr()
        self.log.producers.check_marker(marker, bumps_epoch=bumps_epoch)
        return self._write(build_marker(marker, now_ms), now_ms)

    def _write(self, batch: Batch, now_ms: int) -> LogAppendInfo:
        header, leader_epoch = batch.header, self.state.leader_epoch
        base_offset = self.log.append(batch, leader_epoch, now_ms)
        self.update_high_watermark()
        time = header.max_timestamp if header.has_log_append_time else NO_TIMESTAMP
        return LogAppendInfo(base_offset, self.log.end_offset, time, leader_epoch)

    def update_high_watermark(self) -> None:
        """Advance the high watermark and last stable offset, and notify delayed operations.

        Call it after any change to the log. A record is committed once every in-sync replica has
        it, and has flushed it if flush.messages requires that.
        """
        self._advance_high_watermark()
        self._notify()

    def _advance_high_watermark(self) -> bool:
        log, context, leader_state = self.log, self._context, self.leader_state
        if not leader_state:
            return False
        committed = log.synced_offset if log.is_sync_due else log.end_offset
        if leader_state.followers:
            context.replicating[self] = None
            committed = leader_state.min_replicated_offset(
                context.image, committed, context.clock.monotonic_ms()
            )
        if not self._has_min_isr or committed <= self.high_watermark:
            return False
        self.high_watermark = committed
        return True

    def _notify(self) -> None:
        log, context = self.log, self._context
        if log.has_pending_sync:
            context.request_sync(self)
        stable = log.producers.last_stable_offset(self.high_watermark)
        self.last_stable_offset = stable if stable > log.start_offset else log.start_offset
        context.unsaved[self] = None
        self.changed.fire()

    def has_committed(self, append_info: LogAppendInfo) -> bool:
        """Whether the append is committed. Raises after a leader change, which may truncate it."""
        self.check_leader()
        if self.state.leader_epoch != append_info.leader_epoch:
            raise ApiError(
                ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{self.log.partition} changed leader."
            )
        return self.high_watermark >= append_info.end_offset

    def max_readable_offset(self, isolation: FetchIsolation) -> int:
        if isolation is HIGH_WATERMARK:
            return self.high_watermark
        return self.last_stable_offset if isolation is LAST_STABLE else self.log.end_offset


def _check_expected_offset(producer_id: int, end_offset: int) -> None:
    if producer_id in CONDITIONAL_IDS and CONDITIONAL_IDS.index(producer_id) != end_offset:
        message = f"The batch is for another offset than the log's end, {end_offset}."
        raise ApiError(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, message)
