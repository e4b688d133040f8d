"""A share partition in service at its leader: a task loads its window, times its locks, saves it.

It lives for one leader epoch. Whatever ends it, the next fetch loads the durable state anew.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

import trio

from wirebroker.config.share_views import ShareDeliverySettings
from wirebroker.host.bugs import contained
from wirebroker.host.disk import FileRegion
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
from wirebroker.share.state_batches import runs_in

logger = logging.getLogger("wirebroker.share")

ResultT = TypeVar("ResultT")

_RETRY_S = 0.1
_PASSING = (ErrorCode.COORDINATOR_NOT_AVAILABLE, ErrorCode.OFFSET_NOT_AVAILABLE)
# A consumer knows nothing of the share coordinator, and throws on a code that it does not expect.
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


class Delivery(NamedTuple):
    records: bytes | FileRegion = b""
    acquired: Sequence[AcquiredRecords] = ()


class SharePartition:
    def __init__(
        self,
        key: SharePartitionKey,
        replica: Partition,
        settings: ShareDeliverySettings,
        services: SharePartitionContext,
    ) -> None:
        self.key = key
        self.name: TopicPartition = replica.log.partition
        self.window: InFlightRecords | None = None  # Until it has been loaded.
        self.failure: ApiError | None = None  # Why it has ended.
        self.changed = Signal()
        self.is_wanted = True  # Its group has a session here.
        self._leader_epoch = replica.state.leader_epoch
        self._state_epoch = 0
        self._doubts = 0  # Calls for a check that the window is current, which have yet to be met.
        self._saved_count = 0  # Of changes to the window, ever.
        self._settings = settings
        self._services = services
        self._scope = trio.CancelScope()

    def replica(self) -> Partition:
        """Raises unless this is still the share partition to use."""
        if self.failure:
            raise ApiError(self.failure.code, self.failure.message)
        replica = self._services.replicas.leader(*self.name)
        if replica.log.topic_id != self.key.topic_id:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_ID, "The topic has been deleted.")
        if replica.state.leader_epoch != self._leader_epoch:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"{self.name} has changed leader.")
        return replica

    def follow(self, settings: ShareDeliverySettings) -> None:
        """The metadata has changed."""
        self._settings = settings
        if self.window:
            self.window.settings = settings
        try:
            self.replica()
            self.changed.fire()
        except ApiError as error:
            self._end(error)

    def want_anew(self) -> None:
        """For a new session. An old one may have kept the window through a reset of offsets."""
        self.is_wanted = True
        self._doubts += 1
        self.changed.fire()

    @property
    def is_in_doubt(self) -> bool:
        return self._doubts > 0 and self.failure is None

    def let_go(self) -> None:
        """It ends once it has nothing left to write, so that a reset of offsets is seen."""
        self.is_wanted = False
        if not (self.window and (self.window.unsaved_count or self.window.dead_letters)):
            self._end(ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "The group's sessions closed."))

    def _end(self, cause: ApiError) -> None:
        if self.failure is None:
            self.failure = ApiError(_CONSUMER_CODES.get(cause.code, cause.code), cause.message)
            self._scope.cancel()
            self.changed.fire()

    def stretch(self) -> SegmentSlice | None:
        """Of the log, from the first record that could be acquired now."""
        replica, window = self.replica(), self.window
        offset = window.next_offset() if window else None
        if window is None or offset is None:
            return None
        if offset < replica.log.start_offset:
            window.skip_to(replica.log.start_offset)
            return self.stretch()
        isolation = (
            FetchIsolation.LAST_STABLE if self._hides_aborted else FetchIsolation.HIGH_WATERMARK
        )
        limit = replica.limit(isolation)
        return replica.log.stretch(offset, limit) if offset < limit else None

    @property
    def _hides_aborted(self) -> bool:
        return self._settings.share_isolation_level == "read_committed"

    def deliver(self, stretch: SegmentSlice, max_bytes: int, appetite: FetchLimits) -> Delivery:
        """`stretch` is the present one, and `max_bytes` holds its first batch."""
        log, window = self.replica().log, self.window
        assert window is not None
        deadline_ms = window.next_deadline
        try:
            shelf = BatchReader(log, stretch, max_bytes, hides_aborted=self._hides_aborted)
            acquired = acquire(window, shelf, appetite, self._services.clock.monotonic_ms())
        except OSError as error:
            raise log.directory.refusal(error) from None
        if window.next_deadline < deadline_ms or not acquired:
            self.changed.fire()
        if not acquired:
            return Delivery()
        return Delivery(shelf.records(acquired[0].first, acquired[-1].last), acquired)

    def acknowledge(
        self, member_id: str, batches: Sequence[AcknowledgementBatch]
    ) -> "PendingStateWrite":
        self.replica()
        if self.window is None:
            raise ApiError(ErrorCode.INVALID_RECORD_STATE, "No record of it is in flight.")
        self.window.acknowledge(member_id, batches, self._services.clock.monotonic_ms())
        return self._saving(self.window)

    def release_all(self, member_id: str) -> "PendingStateWrite | None":
        if self.window is None:
            return None
        self.window.release_all(member_id)
        return self._saving(self.window)

    def _saving(self, window: InFlightRecords) -> "PendingStateWrite":
        self.changed.fire()
        return PendingStateWrite(self, self._saved_count + window.unsaved_count)

    def has_saved(self, change_count: int) -> bool:
        return self._saved_count >= change_count

    async def run(self) -> None:
        with contained("delivery", self.name), self._scope:
            try:
                window = self.window = await _persistently(self._read_window)
                self.changed.fire()
                async with trio.open_nursery() as tasks:
                    await self._keep(window, tasks)
            except* ApiError as refusals:
                (cause, *_) = refusals.exceptions
                assert isinstance(cause, ApiError)
                self._end(cause)
        self._end(ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "Its state is to be loaded again."))

    async def _read_window(self) -> InFlightRecords:
        clock, metadata, peers, *_ = self._services
        stored = await self._services.persister.read(self.key, self._leader_epoch)
        start, runs = stored.start_offset, runs_in(stored.state_batches)
        self._state_epoch = stored.state_epoch
        if start == NO_OFFSET:
            self.replica()
            strategy = self._settings.share_auto_offset_reset
            start = await offset_lookup.first_offset(
                peers, metadata.image, self.name, strategy, clock.wall_ms()
            )
            # At once, or after a restart `latest` would skip what has arrived since.
            await self._write(StateUpdate(start, 0, ()))
        return InFlightRecords(start, (run for run in runs if run.first >= start), self._settings)

    async def _write(self, update: StateUpdate) -> None:
        """It does not give up on an absent coordinator, which may have taken the write."""
        while True:
            try:
                persister = self._services.persister
                await persister.write(self.key, self._state_epoch, self._leader_epoch, update)
                return
            except ApiError as error:
                if error.code not in _PASSING:
                    raise
                logger.warning("Still trying to save the share state of %s. %s", self.name, error)

    async def _keep(self, window: InFlightRecords, tasks: trio.Nursery) -> None:
        """One write at a time, which takes all the changes that came during the last."""
        clock = self._services.clock
        while True:
            window.expire(clock.monotonic_ms())
            # Even an empty write is fenced if the group's offsets have been reset.
            if window.unsaved_count or self._doubts:
                update, doubts = window.update(), self._doubts
                await self._write(update)
                self._doubts -= doubts
                window.note_saved(update)
                self._saved_count += len(update.runs)
                self.changed.fire()
                if not self.is_wanted:
                    self.let_go()
            if window.dead_letters and not tasks.child_tasks:
                tasks.start_soon(self._send_dead_letters, window)
            await self._rest(window)

    async def _rest(self, window: InFlightRecords) -> None:
        deadline_ms = window.next_deadline
        has_work = Condition(
            lambda: (
                bool(window.unsaved_count or self._doubts)
                or window.next_deadline < deadline_ms
                or deadline_ms <= self._services.clock.monotonic_ms()
            ),
            [self.changed],
        )
        await trio.lowlevel.checkpoint_if_cancelled()
        await wait(has_work, deadline_ms - self._services.clock.monotonic_ms())

    async def _send_dead_letters(self, window: InFlightRecords) -> None:
        while spans := list(window.dead_letters):
            log = self.replica().log
            await self._services.dead_letters.send(self.key.group_id, self._settings, log, spans)
            window.archive_dead_letters(len(spans))
            self.changed.fire()
        if not self.is_wanted:
            self.let_go()


async def _persistently(attempt: Callable[[], Awaitable[ResultT]]) -> ResultT:
    while True:
        try:
            return await attempt()
        except ApiError as error:
            if error.code not in _PASSING:
                raise
        await trio.sleep(_RETRY_S)


class PendingStateWrite(NamedTuple):
    """A change on its way to the share coordinator."""

    partition: SharePartition
    change_count: int

    def is_decided(self) -> bool:
        return self.partition.has_saved(self.change_count) or self.partition.failure is not None

    def refusal(self) -> ApiError | None:
        if self.partition.has_saved(self.change_count):
            return None
        message = "The share coordinator has not answered. The acknowledgement may yet be stored."
        return self.partition.failure or ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE, message)
