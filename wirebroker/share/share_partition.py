"""A share partition on its leader: a task loads its state, expires locks and persists changes.

It lasts for one leader epoch. However it ends, the next fetch reloads the persisted state.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

import trio

from wirebroker.config.share_views import ShareDeliverySettings
from wirebroker.host.disk import FileRegion
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.log.log import SegmentSlice
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.replica.partition import FetchIsolation, Partition
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.share import offset_lookup
from wirebroker.share.acknowledgements import AcknowledgementBatch
from wirebroker.share.acquisition import AcquiredRecords, FetchLimits, acquire
from wirebroker.share.batch_reader import BatchReader
from wirebroker.share.dead_letters import DeadLetterQueue
from wirebroker.share.in_flight_records import InFlightRecords, StateUpdate
from wirebroker.share.keys import NO_OFFSET, SharePartitionKey
from wirebroker.share.persister import Persister
from wirebroker.share.state_batches import read_state_batches

logger = logging.getLogger("wirebroker.share")

ResultT = TypeVar("ResultT")

_RETRY_S = 0.1
_RETRIABLE = (ErrorCode.COORDINATOR_NOT_AVAILABLE, ErrorCode.OFFSET_NOT_AVAILABLE)
# Consumers throw on unexpected error codes, so share coordinator errors are mapped to these.
_CONSUMER_CODES = {
    ErrorCode.FENCED_LEADER_EPOCH: ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.FENCED_STATE_EPOCH: ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.LEADER_NOT_AVAILABLE: ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.INVALID_REQUEST: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
}


class SharePartitionContext(NamedTuple):
    clock: Clock
    metadata: MetadataCache
    peers: Peers
    replicas: ReplicaManager
    persister: Persister
    dead_letters: DeadLetterQueue


class ShareFetchResult(NamedTuple):
    records: bytes | FileRegion = b""
    acquired: Sequence[AcquiredRecords] = ()


class SharePartition:
    def __init__(
        self,
        key: SharePartitionKey,
        replica: Partition,
        settings: ShareDeliverySettings,
        context: SharePartitionContext,
    ) -> None:
        self.key = key
        self.name: TopicPartition = replica.log.partition
        self.in_flight: InFlightRecords | None = None  # None until loaded.
        self.failure: ApiError | None = None  # Why it was closed.
        self.changed = Signal()
        self.has_sessions = True  # Whether its group has a share session on this broker.
        self._leader_epoch = replica.state.leader_epoch
        self._state_epoch = 0
        self._pending_validations = 0  # Requested checks that the state has not been fenced.
        self._saved_count = 0  # The total number of changes persisted.
        self._settings = settings
        self._context = context
        self._scope = trio.CancelScope()

    def replica(self) -> Partition:
        """The underlying partition. Raises if this share partition is closed or stale."""
        if self.failure:
            raise ApiError(self.failure.code, self.failure.message)
        replica = self._context.replicas.leader(*self.name)
        if replica.log.topic_id != self.key.topic_id:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID, "The topic has been deleted.")
        if replica.state.leader_epoch != self._leader_epoch:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{self.name} has changed leader.")
        return replica

    def on_metadata_update(self, settings: ShareDeliverySettings) -> None:
        """Apply new group configs, and close if the topic or its leader has changed."""
        self._settings = settings
        if self.in_flight:
            self.in_flight.settings = settings
        try:
            self.replica()
            self.changed.fire()
        except ApiError as error:
            self._close(error)

    def on_session_opened(self) -> None:
        """Request a state epoch check: an old session may have kept it loaded across a reset."""
        self.has_sessions = True
        self._pending_validations += 1
        self.changed.fire()

    @property
    def needs_validation(self) -> bool:
        return self._pending_validations > 0 and self.failure is None

    def close_when_saved(self) -> None:
        """Close once nothing is left to write, so that the next load sees any offset reset."""
        self.has_sessions = False
        if not (self.in_flight and (self.in_flight.unsaved_count or self.in_flight.dead_letters)):
            self._close(ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The group's sessions closed."))

    def _close(self, cause: ApiError) -> None:
        if self.failure is None:
            self.failure = ApiError(_CONSUMER_CODES.get(cause.code, cause.code), cause.message)
            self._scope.cancel()
            self.changed.fire()

    def next_slice(self) -> SegmentSlice | None:
        """The slice of the log that starts at the next fetch offset."""
        replica, in_flight = self.replica(), self.in_flight
        offset = in_flight.next_fetch_offset() if in_flight else None
        if in_flight is None or offset is None:
            return None
        if offset < replica.log.start_offset:
            in_flight.advance_start_offset(replica.log.start_offset)
            return self.next_slice()
        isolation = (
            FetchIsolation.LAST_STABLE if self._hides_aborted else FetchIsolation.HIGH_WATERMARK
        )
        limit = replica.max_readable_offset(isolation)
        return replica.log.find_slice(offset, limit) if offset < limit else None

    @property
    def _hides_aborted(self) -> bool:
        return self._settings.share_isolation_level == "read_committed"

    def acquire(
        self, log_slice: SegmentSlice, max_bytes: int, limits: FetchLimits
    ) -> ShareFetchResult:
        """`log_slice` is the current `next_slice()`, and its first batch must fit `max_bytes`."""
        log, in_flight = self.replica().log, self.in_flight
        assert in_flight is not None
        deadline_ms = in_flight.next_deadline
        try:
            reader = BatchReader(log, log_slice, max_bytes, hides_aborted=self._hides_aborted)
            acquired = acquire(in_flight, reader, limits, self._context.clock.monotonic_ms())
        except OSError as error:
            raise log.directory.storage_error(error) from None
        if in_flight.next_deadline < deadline_ms or not acquired:
            self.changed.fire()
        if not acquired:
            return ShareFetchResult()
        return ShareFetchResult(reader.records(acquired[0].first, acquired[-1].last), acquired)

    def acknowledge(
        self, member_id: str, batches: Sequence[AcknowledgementBatch]
    ) -> "PendingStateWrite":
        self.replica()
        if self.in_flight is None:
            raise ApiError(
                ErrorCode.INVALID_RECORD_STATE, "No record of that partition is in flight."
            )
        self.in_flight.acknowledge(member_id, batches, self._context.clock.monotonic_ms())
        return self._pending_write(self.in_flight)

    def release_all(self, member_id: str) -> "PendingStateWrite | None":
        if self.in_flight is None:
            return None
        self.in_flight.release_all(member_id)
        return self._pending_write(self.in_flight)

    def _pending_write(self, in_flight: InFlightRecords) -> "PendingStateWrite":
        self.changed.fire()
        return PendingStateWrite(self, self._saved_count + in_flight.unsaved_count)

    def has_saved(self, change_count: int) -> bool:
        return self._saved_count >= change_count

    async def run(self) -> None:
        with isolate_errors("delivery", self.name), self._scope:
            try:
                in_flight = self.in_flight = await _with_retries(self._load)
                self.changed.fire()
                async with trio.open_nursery() as tasks:
                    await self._maintain(in_flight, tasks)
            except* ApiError as errors:
                (cause, *_) = errors.exceptions
                assert isinstance(cause, ApiError)
                self._close(cause)
        self._close(
            ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The share partition must be reloaded.")
        )

    async def _load(self) -> InFlightRecords:
        clock, metadata, peers, *_ = self._context
        stored = await self._context.persister.read(self.key, self._leader_epoch)
        start, batches = stored.start_offset, read_state_batches(stored.state_batches)
        self._state_epoch = stored.state_epoch
        if start == NO_OFFSET:
            self.replica()
            strategy = self._settings.share_auto_offset_reset
            start = await offset_lookup.first_offset(
                peers, metadata.image, self.name, strategy, clock.wall_ms()
            )
            # Persist it now, or after a restart `latest` would skip records produced meanwhile.
            await self._write(StateUpdate(start, 0, ()))
        return InFlightRecords(
            start, (batch for batch in batches if batch.first >= start), self._settings
        )

    async def _write(self, update: StateUpdate) -> None:
        """Retries while the coordinator is unavailable, since it may have accepted the write."""
        while True:
            try:
                persister = self._context.persister
                await persister.write(self.key, self._state_epoch, self._leader_epoch, update)
                return
            except ApiError as error:
                if error.code not in _RETRIABLE:
                    raise
                logger.warning("Still trying to save the share state of %s. %s", self.name, error)

    async def _maintain(self, in_flight: InFlightRecords, tasks: trio.Nursery) -> None:
        """Expire acquisition locks and persist changes, batched into one write at a time."""
        clock = self._context.clock
        while True:
            in_flight.expire_locks(clock.monotonic_ms())
            # Even an empty write is fenced if the group's offsets have been reset.
            if in_flight.unsaved_count or self._pending_validations:
                update, validations = in_flight.pending_update(), self._pending_validations
                await self._write(update)
                self._pending_validations -= validations
                in_flight.mark_saved(update)
                self._saved_count += len(update.state_batches)
                self.changed.fire()
                if not self.has_sessions:
                    self.close_when_saved()
            if in_flight.dead_letters and not tasks.child_tasks:
                tasks.start_soon(self._send_dead_letters, in_flight)
            await self._wait_for_work(in_flight)

    async def _wait_for_work(self, in_flight: InFlightRecords) -> None:
        deadline_ms = in_flight.next_deadline
        has_work = Condition(
            lambda: (
                bool(in_flight.unsaved_count or self._pending_validations)
                or in_flight.next_deadline < deadline_ms
                or deadline_ms <= self._context.clock.monotonic_ms()
            ),
            [self.changed],
        )
        await trio.lowlevel.checkpoint_if_cancelled()
        await wait(has_work, deadline_ms - self._context.clock.monotonic_ms())

    async def _send_dead_letters(self, in_flight: InFlightRecords) -> None:
        while batches := list(in_flight.dead_letters):
            log = self.replica().log
            await self._context.dead_letters.send(self.key.group_id, self._settings, log, batches)
            in_flight.archive_dead_letters(len(batches))
            self.changed.fire()
        if not self.has_sessions:
            self.close_when_saved()


async def _with_retries(attempt: Callable[[], Awaitable[ResultT]]) -> ResultT:
    while True:
        try:
            return await attempt()
        except ApiError as error:
            if error.code not in _RETRIABLE:
                raise
        await trio.sleep(_RETRY_S)


class PendingStateWrite(NamedTuple):
    """A state change that is being written to the share coordinator."""

    partition: SharePartition
    change_count: int

    def is_done(self) -> bool:
        return self.partition.has_saved(self.change_count) or self.partition.failure is not None

    def error(self) -> ApiError | None:
        if self.partition.has_saved(self.change_count):
            return None
        message = "The share coordinator has not answered. The acknowledgement may yet be stored."
        return self.partition.failure or ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)
