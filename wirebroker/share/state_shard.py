"""The share coordinator shard: the share partitions of one partition of __share_group_state.

That topic is not compacted, since an update depends on the records before it. Instead it is pruned:
its log start offset advances to the oldest snapshot in use, and cold share partitions get a new
snapshot.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from wirebroker.config.share_views import ShareStateSettings
from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult
from wirebroker.coordinator.timers import Timers
from wirebroker.host.machine import Clock
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import write_share_group_state
from wirebroker.protocol.messages.share_state_records import (
    ShareSnapshotKey,
    ShareSnapshotValue,
    ShareUpdateKey,
    ShareUpdateValue,
)
from wirebroker.share.keys import NO_OFFSET, SharePartitionKey
from wirebroker.share.persisted_state import UNKNOWN_COUNT, PersistedState, tombstone
from wirebroker.share.state_batches import RecordState, read_state_batches

_CHARACTERS_PER_KEY = 256  # A share partition of a group with a longer id counts as several.
_OFFSETS = range(2**62)
_MAX_BATCH_WEIGHT = 64  # The size of one background write, in keys plus state batches.


class ShareStateLimits(NamedTuple):
    """Limits per partition of the share state topic. Kafka has no such limits."""

    keys: int = 20_000
    batches: int = 500_000
    batches_per_key: int = 50_000  # A snapshot this large fits the default max.message.bytes.


class ShareCoordinatorShard:
    def __init__(
        self,
        settings: ShareStateSettings,
        limits: ShareStateLimits,
        clock: Clock,
        prune: Callable[[int], None],
    ) -> None:
        """`prune` is called with the offset below which the log is no longer needed."""
        self._settings = settings
        self._limits = limits
        self._clock = clock
        self._prune = prune
        self._image = MetadataImage()
        self._stored: dict[SharePartitionKey, PersistedState] = {}
        self._key_weight = self._batch_count = 0
        self._end_offset = 0
        self._timers: Timers[Callable[[], CoordinatorResult[None]]] = Timers()
        self._orphans: list[SharePartitionKey] = []  # Share partitions of deleted topics.
        self._cold: list[SharePartitionKey] = []

    def initialize(
        self, key: SharePartitionKey, state_epoch: int, start_offset: int
    ) -> CoordinatorResult[None]:
        _check_not_negative(key, state_epoch)
        before = self._stored.get(key)
        if before and state_epoch < before.state_epoch:
            raise _fenced_by(before)
        self._check_exists(key)
        if before is None:
            self._check_capacity(keys=_weight(key))
        elif before.state_epoch == state_epoch:
            return CoordinatorResult(None)  # A retry, which must not reset later progress.
        now_ms = self._clock.wall_ms()
        fresh = PersistedState(
            state_epoch,
            start_offset=start_offset,
            complete_count=UNKNOWN_COUNT if start_offset == NO_OFFSET else 0,
            created_ms=now_ms,
        )
        return CoordinatorResult(None, [fresh.snapshot(key, now_ms)])

    def read(self, key: SharePartitionKey, leader_epoch: int) -> CoordinatorResult[PersistedState]:
        """Return the state, and record the leader epoch to fence earlier leaders."""
        _check_not_negative(key, leader_epoch)
        stored = self._state_for_leader(key, leader_epoch)
        self._check_exists(key)
        if leader_epoch == stored.leader_epoch and not stored.is_unread:
            return CoordinatorResult(stored)
        update = stored.build_update(leader_epoch, stored.start_offset, stored.complete_count, ())
        return CoordinatorResult(stored, [self._record(key, stored, update)])

    def write(
        self, key: SharePartitionKey, request: write_share_group_state.PartitionData
    ) -> CoordinatorResult[None]:
        _check_not_negative(key, request.leader_epoch, request.state_epoch)
        stored = self._state_for_leader(key, request.leader_epoch)
        # A deleted group with the same id may have had this state epoch or a higher one.
        if request.state_epoch != stored.state_epoch or stored.is_unread:
            raise _fenced_by(stored)
        self._check_exists(key)
        batches = read_state_batches(request.state_batches)
        for first, last, state, delivery_count in batches:
            is_range = first <= last and first in _OFFSETS and last in _OFFSETS
            if not (
                is_range
                and RecordState.AVAILABLE <= state <= RecordState.ARCHIVED
                and delivery_count >= 0
            ):
                message = (
                    f"Offsets {first} to {last} cannot have state {state} after {delivery_count}"
                )
                raise ApiError(ErrorCode.INVALID_REQUEST, f"{message} deliveries.")
        # Each new batch may split an existing one.
        limits, max_added = self._limits, 2 * len(batches)
        if len(batches) > limits.batches_per_key:
            raise _limit_error(f"{limits.batches_per_key} state batches for one share partition")
        count = request.delivery_complete_count
        update = stored.build_update(stored.leader_epoch, request.start_offset, count, batches)
        if max_added > min(
            limits.batches_per_key - len(stored.state_batches), limits.batches - self._batch_count
        ):
            batch_count = len(stored.with_update(update).state_batches)
            if batch_count > limits.batches_per_key:
                raise _limit_error(
                    f"{limits.batches_per_key} state batches for one share partition"
                )
            self._check_capacity(batches=batch_count - len(stored.state_batches))
        return CoordinatorResult(None, [self._record(key, stored, update)])

    def summarize(self, key: SharePartitionKey) -> CoordinatorResult[PersistedState]:
        _check_not_negative(key)
        self._check_exists(key)
        return CoordinatorResult(self._stored.get(key) or PersistedState())

    def delete(self, key: SharePartitionKey) -> CoordinatorResult[None]:
        _check_not_negative(key)
        self._check_exists(key)
        return CoordinatorResult(None, [tombstone(key)] if key in self._stored else ())

    def _record(
        self, key: SharePartitionKey, stored: PersistedState, update: ShareUpdateValue
    ) -> CoordinatorRecord:
        max_updates = self._settings.share_coordinator_snapshot_update_records_per_snapshot
        if stored.update_count < max_updates:
            return CoordinatorRecord(ShareUpdateKey(*key), update)
        now_ms = self._clock.wall_ms()
        return stored.with_update(update)._replace(created_ms=now_ms).snapshot(key, now_ms)

    def _state_for_leader(self, key: SharePartitionKey, leader_epoch: int) -> PersistedState:
        stored = self._stored.get(key)
        if stored is None:
            raise ApiError(ErrorCode.INVALID_REQUEST, "The group has no state for that partition.")
        if leader_epoch < stored.leader_epoch:
            message = f"The leader epoch is older than the stored one, {stored.leader_epoch}."
            raise ApiError(ErrorCode.FENCED_LEADER_EPOCH, message)
        return stored

    def _check_exists(self, key: SharePartitionKey) -> None:
        name = self._image.topic_names.get(key.topic_id)
        if name is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "No topic has that id.")
        self._image.partition(name, key.partition)

    def _check_capacity(self, keys: int = 0, batches: int = 0) -> None:
        if keys and self._key_weight + keys > self._limits.keys:
            raise _limit_error(f"{self._limits.keys} share partitions")
        if batches > 0 and self._batch_count + batches > self._limits.batches:
            raise _limit_error(f"{self._limits.batches} state batches")

    def replay(self, record: CoordinatorRecord, offset: int, producer_id: int) -> None:
        record_key, value, _ = record
        assert isinstance(record_key, ShareSnapshotKey | ShareUpdateKey)
        key = SharePartitionKey(record_key.group_id, record_key.topic_id, record_key.partition)
        if before := self._stored.pop(key, None):
            self._key_weight -= _weight(key)
            self._batch_count -= len(before.state_batches)
        after = None
        if isinstance(value, ShareSnapshotValue):
            after = PersistedState.of(value, offset)
        elif isinstance(value, ShareUpdateValue) and before:  # Else a later record replaces it.
            after = before.with_update(value)
        if after:
            self._stored[key] = after
            self._key_weight += _weight(key)
            self._batch_count += len(after.state_batches)
        self._end_offset = offset + 1
        if self._clean_up not in self._timers:
            self._schedule(
                self._settings.share_coordinator_state_topic_prune_interval_ms, self._clean_up
            )

    def replay_end_transaction_marker(self, producer_id: int, committed: bool) -> None:
        """The share state topic has no transactional writes."""

    def on_loaded(self) -> CoordinatorResult[None]:
        return CoordinatorResult(None)

    def on_metadata_update(self, image: MetadataImage) -> CoordinatorResult[None]:
        before, self._image = self._image, image
        changed = (before.topics.get(name) for name in image.topics_changed_since(before))
        if self._stored and (
            not before.version or any(old and old.id not in image.topic_names for old in changed)
        ):
            self._find_orphans()
        return CoordinatorResult(None)

    def on_unloaded(self) -> None:
        """Nothing to do: requests wait only in the runtime."""

    @property
    def next_deadline(self) -> int | None:
        return self._timers.earliest

    def run_due_timer(self, now_ms: int) -> CoordinatorResult[None]:
        task = self._timers.pop_due(now_ms)
        return task() if task else CoordinatorResult(None)

    def _schedule(self, delay_ms: int, task: Callable[[], CoordinatorResult[None]]) -> None:
        self._timers.set(task, self._clock.monotonic_ms() + delay_ms)

    def _find_orphans(self) -> None:
        self._orphans = [key for key in self._stored if key.topic_id not in self._image.topic_names]
        if self._orphans:
            self._schedule(0, self._drop_orphans)

    def _drop_orphans(self) -> CoordinatorResult[None]:
        records = [tombstone(key) for key in self._next_batch(self._orphans)]
        if self._orphans:
            self._schedule(0, self._drop_orphans)
        return CoordinatorResult(None, records, on_failure=lambda _error: self._find_orphans())

    def _clean_up(self) -> CoordinatorResult[None]:
        """Snapshot cold partitions if that frees more records than it adds, then prune the log."""
        settings = self._settings
        age_ms = settings.share_coordinator_cold_partition_snapshot_interval_ms
        if self._end_offset - self._oldest_needed_offset() > 2 * len(self._stored):
            cold_ms = self._clock.wall_ms() - age_ms
            self._cold = [key for key, each in self._stored.items() if each.written_ms <= cold_ms]
            self._schedule(settings.share_coordinator_state_topic_prune_interval_ms, self._clean_up)
        return self._snapshot_cold()

    def _snapshot_cold(self) -> CoordinatorResult[None]:
        if keys := self._next_batch(self._cold):
            self._schedule(0, self._snapshot_cold)
            now_ms = self._clock.wall_ms()
            return CoordinatorResult(
                None, [self._stored[key].cold_snapshot(key, now_ms) for key in keys]
            )
        return CoordinatorResult(None, effects=[partial(self._prune, self._oldest_needed_offset())])

    def _oldest_needed_offset(self) -> int:
        offsets = (each.snapshot_offset for each in self._stored.values())
        return min(offsets, default=self._end_offset)

    def _next_batch(self, keys: list[SharePartitionKey]) -> Sequence[SharePartitionKey]:
        """Pop one batch of keys from the list, skipping any that have since been deleted."""
        batch: list[SharePartitionKey] = []
        weight = 0
        while keys:
            if stored := self._stored.get(keys[-1]):
                weight += _weight(keys[-1]) + len(stored.state_batches)
                if batch and weight > _MAX_BATCH_WEIGHT:
                    break
                batch.append(keys[-1])
            keys.pop()
        return batch


def _weight(key: SharePartitionKey) -> int:
    return len(key.group_id) // _CHARACTERS_PER_KEY + 1


def _limit_error(limit: str) -> ApiError:
    message = f"A partition of __share_group_state holds at most {limit}."
    return ApiError(ErrorCode.POLICY_VIOLATION, message)


def _check_not_negative(key: SharePartitionKey, *epochs: int) -> None:
    if any(number < 0 for number in (key.partition, *epochs)):
        raise ApiError(ErrorCode.INVALID_REQUEST, "A partition or an epoch cannot be negative.")


def _fenced_by(stored: PersistedState) -> ApiError:
    message = f"The group's offsets were reset, at state epoch {stored.state_epoch}."
    return ApiError(ErrorCode.FENCED_STATE_EPOCH, message)
