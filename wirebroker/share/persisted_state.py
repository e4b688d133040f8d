"""A share partition's state in the share state topic: a snapshot and the updates since."""

from collections.abc import Sequence
from typing import NamedTuple

from wirebroker.coordinator.serde import RecordSerde
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.messages.share_state_records import (
    ShareSnapshotKey,
    ShareSnapshotValue,
    ShareUpdateKey,
    ShareUpdateValue,
)
from wirebroker.protocol.messages.share_state_records import StateBatch as StoredStateBatch
from wirebroker.share.keys import NO_OFFSET, SharePartitionKey
from wirebroker.share.state_batches import StateBatch, combine, combine_into, read_state_batches

SERDE = RecordSerde({ShareSnapshotKey: ShareSnapshotValue, ShareUpdateKey: ShareUpdateValue})

UNKNOWN_COUNT = -1


class PersistedState(NamedTuple):
    state_epoch: int = 0  # Bumped when the group's offsets are reset, to fence older writes.
    leader_epoch: int = 0  # Of the last leader to read the state, to fence earlier leaders.
    start_offset: int = NO_OFFSET
    complete_count: int = UNKNOWN_COUNT
    state_batches: Sequence[StateBatch] = ()  # Sorted and merged by `combine`.
    snapshot_epoch: int = -1
    created_ms: int = 0
    written_ms: int = 0
    snapshot_offset: int = 0  # This share partition needs no earlier record in the log.
    update_count: int = 0

    @staticmethod
    def of(value: ShareSnapshotValue, offset: int) -> "PersistedState":
        return PersistedState(
            value.state_epoch,
            value.leader_epoch,
            value.start_offset,
            value.delivery_complete_count,
            read_state_batches(value.state_batches),
            value.snapshot_epoch,
            value.create_timestamp,
            value.write_timestamp,
            offset,
        )

    @property
    def is_unread(self) -> bool:
        """Whether it is newly initialized, and no partition leader has read it."""
        return self.snapshot_epoch == 0 and not self.update_count

    def with_update(self, update: ShareUpdateValue) -> "PersistedState":
        start_offset = max(self.start_offset, update.start_offset)
        return self._replace(
            leader_epoch=max(self.leader_epoch, update.leader_epoch),
            start_offset=start_offset,
            complete_count=update.delivery_complete_count,
            state_batches=combine_into(
                self.state_batches, read_state_batches(update.state_batches), start_offset
            ),
            update_count=self.update_count + 1,
        )

    def snapshot(self, key: SharePartitionKey, now_ms: int) -> CoordinatorRecord:
        value = ShareSnapshotValue(
            (self.snapshot_epoch + 1) % 2**31,
            self.state_epoch,
            self.leader_epoch,
            self.start_offset,
            self.complete_count,
            self.created_ms,
            now_ms,
            [StoredStateBatch(*batch) for batch in self.state_batches],
        )
        return CoordinatorRecord(ShareSnapshotKey(*key), value)

    def cold_snapshot(self, key: SharePartitionKey, now_ms: int) -> CoordinatorRecord:
        """A snapshot that changes nothing, so that unread state stays unread."""
        return (self._replace(snapshot_epoch=-1) if self.is_unread else self).snapshot(key, now_ms)

    def build_update(
        self,
        leader_epoch: int,
        start_offset: int,
        complete_count: int,
        batches: Sequence[StateBatch],
    ) -> ShareUpdateValue:
        """Writes may be reordered, so the start offset and complete count never move back."""
        start_offset, complete_count = max(
            (start_offset, complete_count), (self.start_offset, self.complete_count)
        )
        stored = [StoredStateBatch(*batch) for batch in combine(batches, start_offset)]
        return ShareUpdateValue(
            self.snapshot_epoch, leader_epoch, start_offset, complete_count, stored
        )


def tombstone(key: SharePartitionKey) -> CoordinatorRecord:
    return CoordinatorRecord(ShareSnapshotKey(*key), None)
