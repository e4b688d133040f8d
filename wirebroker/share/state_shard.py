"""The share coordinator: the share partitions that one partition of the state topic holds.

That topic is not compacted, since an update means nothing without those before it. Instead its
start is moved up to the oldest snapshot still in use, and idle share partitions get a new one.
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
from wirebroker.share.state_batches import RecordState, runs_in

_CHARACTERS_PER_KEY = 256  # A share partition of a group with a longer id counts as several.
_OFFSETS = range(2**62)
_CHORE_WEIGHT = 64  # Of one batch of a chore, in keys and runs.


class ShareStateLimits(NamedTuple):
    """For one partition of the state topic. Kafka has no such bounds."""

    keys: int = 20_000
    runs: int = 500_000
    runs_of_one: int = 50_000  # A snapshot of so many still fits the default max.message.bytes.


class ShareCoordinatorShard:
    def __init__(
        self,
        settings: ShareStateSettings,
        limits: ShareStateLimits,
        clock: Clock,
        prune: Callable[[int], None],
    ) -> None:
        """`prune` is given an offset, below which the log is no longer needed."""
        self._settings = settings
        self._limits = limits
        self._clock = clock
        self._prune = prune
        self._image = MetadataImage()
        self._stored: dict[SharePartitionKey, PersistedState] = {}
        self._key_weight = self._run_count = 0
        self._end_offset = 0
        self._chores: Timers[Callable[[], CoordinatorResult[None]]] = Timers()
        self._orphans: list[SharePartitionKey] = []  # Of deleted topics.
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
            self._check_room(keys=_weight(key))
        elif before.state_epoch == state_epoch:
            return CoordinatorResult(None)  # A repeat, which must not undo what was consumed since.
        now_ms = self._clock.wall_ms()
        fresh = PersistedState(
            state_epoch,
            start_offset=start_offset,
            complete_count=UNKNOWN_COUNT if start_offset == NO_OFFSET else 0,
            created_ms=now_ms,
        )
        return CoordinatorResult(None, [fresh.snapshot(key, now_ms)])

    def read(self, key: SharePartitionKey, leader_epoch: int) -> CoordinatorResult[PersistedState]:
        """From now on, no earlier leader can write."""
        _check_not_negative(key, leader_epoch)
        stored = self._led_at(key, leader_epoch)
        self._check_exists(key)
        if leader_epoch == stored.leader_epoch and not stored.is_unread:
            return CoordinatorResult(stored)
        claim = stored.update(leader_epoch, stored.start_offset, stored.complete_count, ())
        return CoordinatorResult(stored, [self._record(key, stored, claim)])

    def write(
        self, key: SharePartitionKey, asked: write_share_group_state.PartitionData
    ) -> CoordinatorResult[None]:
        _check_not_negative(key, asked.leader_epoch, asked.state_epoch)
        stored = self._led_at(key, asked.leader_epoch)
        # A deleted group of the same name may have had a higher epoch, or this very one.
        if asked.state_epoch != stored.state_epoch or stored.is_unread:
            raise _fenced_by(stored)
        self._check_exists(key)
        runs = runs_in(asked.state_batches)
        for first, last, state, deliveries in runs:
            is_range = first <= last and first in _OFFSETS and last in _OFFSETS
            if not (
                is_range
                and RecordState.AVAILABLE <= state <= RecordState.ARCHIVED
                and deliveries >= 0
            ):
                message = f"Offsets {first} to {last} cannot have state {state} after {deliveries}"
                raise ApiError(ErrorCode.INVALID_REQUEST, f"{message} deliveries.")
        limits, most_added = self._limits, 2 * len(runs)  # Each may cut another in two.
        if len(runs) > limits.runs_of_one:
            raise _past(f"{limits.runs_of_one} runs of offsets for one share partition")
        count = asked.delivery_complete_count
        update = stored.update(stored.leader_epoch, asked.start_offset, count, runs)
        if most_added > min(limits.runs_of_one - len(stored.runs), limits.runs - self._run_count):
            run_count = len(stored.after(update).runs)
            if run_count > limits.runs_of_one:
                raise _past(f"{limits.runs_of_one} runs of offsets for one share partition")
            self._check_room(runs=run_count - len(stored.runs))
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
        most = self._settings.share_coordinator_snapshot_update_records_per_snapshot
        if stored.update_count < most:
            return CoordinatorRecord(ShareUpdateKey(*key), update)
        now_ms = self._clock.wall_ms()
        return stored.after(update)._replace(created_ms=now_ms).snapshot(key, now_ms)

    def _led_at(self, key: SharePartitionKey, leader_epoch: int) -> PersistedState:
        stored = self._stored.get(key)
        if stored is None:
            raise ApiError(ErrorCode.INVALID_REQUEST, "The group has no state for that partition.")
        if leader_epoch < stored.leader_epoch:
            message = f"The partition has had a leader of epoch {stored.leader_epoch}."
            raise ApiError(ErrorCode.FENCED_LEADER_EPOCH, message)
        return stored

    def _check_exists(self, key: SharePartitionKey) -> None:
        name = self._image.topic_names.get(key.topic_id)
        if name is None:
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "No topic has that id.")
        self._image.partition(name, key.partition)

    def _check_room(self, keys: int = 0, runs: int = 0) -> None:
        if keys and self._key_weight + keys > self._limits.keys:
            raise _past(f"{self._limits.keys} share partitions")
        if runs > 0 and self._run_count + runs > self._limits.runs:
            raise _past(f"{self._limits.runs} runs of offsets")

    def replay(self, record: CoordinatorRecord, offset: int, producer_id: int) -> None:
        named, value, _ = record
        assert isinstance(named, ShareSnapshotKey | ShareUpdateKey)
        key = SharePartitionKey(named.group_id, named.topic_id, named.partition)
        if before := self._stored.pop(key, None):
            self._key_weight -= _weight(key)
            self._run_count -= len(before.runs)
        after = None
        if isinstance(value, ShareSnapshotValue):
            after = PersistedState.of(value, offset)
        elif isinstance(value, ShareUpdateValue) and before:  # Or a later record replaces it.
            after = before.after(value)
        if after:
            self._stored[key] = after
            self._key_weight += _weight(key)
            self._run_count += len(after.runs)
        self._end_offset = offset + 1
        if self._tidy not in self._chores:
            self._do_in(self._settings.share_coordinator_state_topic_prune_interval_ms, self._tidy)

    def end_transaction(self, producer_id: int, committed: bool) -> None:
        """No transaction writes here."""

    def start(self) -> CoordinatorResult[None]:
        return CoordinatorResult(None)

    def observe(self, image: MetadataImage) -> CoordinatorResult[None]:
        before, self._image = self._image, image
        changed = (before.topics.get(name) for name in image.topics_changed_since(before))
        if self._stored and (
            not before.version or any(old and old.id not in image.topic_names for old in changed)
        ):
            self._find_orphans()
        return CoordinatorResult(None)

    def stop(self) -> None:
        """Nobody waits on this shard but through the runtime."""

    @property
    def next_deadline(self) -> int | None:
        return self._chores.earliest

    def expire(self, now_ms: int) -> CoordinatorResult[None]:
        chore = self._chores.pop_due(now_ms)
        return chore() if chore else CoordinatorResult(None)

    def _do_in(self, delay_ms: int, chore: Callable[[], CoordinatorResult[None]]) -> None:
        self._chores.set(chore, self._clock.monotonic_ms() + delay_ms)

    def _find_orphans(self) -> None:
        self._orphans = [key for key in self._stored if key.topic_id not in self._image.topic_names]
        if self._orphans:
            self._do_in(0, self._drop_orphans)

    def _drop_orphans(self) -> CoordinatorResult[None]:
        records = [tombstone(key) for key in self._next_batch(self._orphans)]
        if self._orphans:
            self._do_in(0, self._drop_orphans)
        return CoordinatorResult(None, records, on_failure=lambda _error: self._find_orphans())

    def _tidy(self) -> CoordinatorResult[None]:
        """New snapshots are worth writing only if they free more records than they add."""
        settings = self._settings
        age_ms = settings.share_coordinator_cold_partition_snapshot_interval_ms
        if self._end_offset - self._floor() > 2 * len(self._stored):
            cold_ms = self._clock.wall_ms() - age_ms
            self._cold = [key for key, each in self._stored.items() if each.written_ms <= cold_ms]
            self._do_in(settings.share_coordinator_state_topic_prune_interval_ms, self._tidy)
        return self._renew_cold()

    def _renew_cold(self) -> CoordinatorResult[None]:
        if keys := self._next_batch(self._cold):
            self._do_in(0, self._renew_cold)
            now_ms = self._clock.wall_ms()
            return CoordinatorResult(None, [self._stored[key].renewal(key, now_ms) for key in keys])
        return CoordinatorResult(None, effects=[partial(self._prune, self._floor())])

    def _floor(self) -> int:
        offsets = (each.snapshot_offset for each in self._stored.values())
        return min(offsets, default=self._end_offset)

    def _next_batch(self, keys: list[SharePartitionKey]) -> Sequence[SharePartitionKey]:
        """Takes some off the list, leaving out any that have gone meanwhile."""
        batch: list[SharePartitionKey] = []
        weight = 0
        while keys:
            if stored := self._stored.get(keys[-1]):
                weight += _weight(keys[-1]) + len(stored.runs)
                if batch and weight > _CHORE_WEIGHT:
                    break
                batch.append(keys[-1])
            keys.pop()
        return batch


def _weight(key: SharePartitionKey) -> int:
    return len(key.group_id) // _CHARACTERS_PER_KEY + 1


def _past(limit: str) -> ApiError:
    message = f"A partition of __share_group_state holds at most {limit}."
    return ApiError(ErrorCode.POLICY_VIOLATION, message)


def _check_not_negative(key: SharePartitionKey, *epochs: int) -> None:
    if any(number < 0 for number in (key.partition, *epochs)):
        raise ApiError(ErrorCode.INVALID_REQUEST, "A partition or an epoch cannot be negative.")


def _fenced_by(stored: PersistedState) -> ApiError:
    message = f"The group's offsets were reset, at state epoch {stored.state_epoch}."
    return ApiError(ErrorCode.FENCED_STATE_EPOCH, message)
