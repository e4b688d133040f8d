"""Offset expiration: deletes expired offsets, offsets of deleted topics, and unused groups."""

from collections.abc import Callable, Iterator, Sequence

from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.offsets import NO_EXPIRY, offset_record
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.topics import TopicPartition

_STEPS_PER_BATCH = 64
_GROUP_ID_CHARACTERS_PER_BATCH = 16 * 1024  # Every key repeats the id, which may be long.
_RETRY_MS = 10_000
_MS_PER_MINUTE = 60_000

# A group id and the tombstones to write for it. None ends the batch.
DeletionStep = tuple[str, Sequence[CoordinatorRecord]] | None


def next_batch(steps: Iterator[DeletionStep]) -> tuple[list[CoordinatorRecord], bool]:
    """The records of one small batch, and whether the steps are exhausted."""
    records: list[CoordinatorRecord] = []
    characters = 0
    for count, step in enumerate(steps, 1):
        if step is None:
            return records, False
        group_id, tombstones = step
        records += tombstones
        characters += len(group_id) * len(tombstones)
        if count == _STEPS_PER_BATCH or characters >= _GROUP_ID_CHARACTERS_PER_BATCH:
            return records, False
    return records, True


class _Cleanup:
    """Deletes in batches. Requests run between batches, so each step checks the current state."""

    def __init__(
        self,
        context: GroupContext,
        plan: Callable[[], Iterator[DeletionStep]],
        interval_ms: int | None = None,
    ) -> None:
        self._context = context
        self._plan = plan
        self._interval_ms = interval_ms
        self._steps: Iterator[DeletionStep] = iter(())

    def owns(self, timer: object) -> bool:
        return timer in (self.begin, self._advance)

    def begin(self) -> None:
        self._context.timers.cancel(self.begin)
        self._steps = self._plan()
        self._advance()

    def _advance(self) -> None:
        records, is_done = next_batch(self._steps)
        if records:
            self._context.result_builder.add_records(*records, undo=self._retry_later)
        if not is_done:
            self._context.schedule(0, self._advance)
        elif self._interval_ms is not None:
            self._context.schedule(self._interval_ms, self.begin)

    def _retry_later(self) -> None:
        self._context.timers.cancel(self._advance)
        self._context.schedule(min(self._interval_ms or _RETRY_MS, _RETRY_MS), self.begin)


class OffsetExpiration:
    def __init__(self, context: GroupContext) -> None:
        self._context = context
        self._groups = context.groups
        self._offsets = context.offsets
        self._interval_ms = context.settings.offsets_retention_check_interval_ms
        self._expiry = _Cleanup(context, self._expiry_steps, self._interval_ms)
        self._purge = _Cleanup(context, lambda: self._offset_steps(self._is_of_deleted_topic))

    def start(self) -> None:
        """Wait one interval first, so that consumers can rejoin after a long outage."""
        self._context.schedule(self._interval_ms, self._expiry.begin)

    def owns(self, timer: object) -> bool:
        return self._expiry.owns(timer) or self._purge.owns(timer)

    def purge_deleted_topics(self) -> None:
        if self._offsets.has_deleted_topics:
            self._purge.begin()

    def _expiry_steps(self) -> Iterator[DeletionStep]:
        yield from self._offset_steps(self._is_expired)
        yield None  # End the batch: its replay shows which groups have no offsets left.
        for group_id in list(self._groups):
            group = self._groups.get(group_id)
            if group and group.is_removable and not self._offsets.has_any(group_id):
                yield group_id, group.tombstones()
            else:
                yield group_id, ()

    def _offset_steps(
        self, is_due: Callable[[str, TopicPartition], bool]
    ) -> Iterator[DeletionStep]:
        offsets = self._offsets
        for group_id in list(self._groups):
            yield group_id, ()
            for partition in list(offsets.partitions(group_id)):
                # A tombstone would also delete a transaction's pending offset.
                should_delete = (
                    offsets.has(group_id, partition)
                    and not offsets.is_pending(group_id, partition)
                    and is_due(group_id, partition)
                )
                yield group_id, [offset_record(group_id, partition, None)] if should_delete else ()

    def _is_of_deleted_topic(self, group_id: str, partition: TopicPartition) -> bool:
        return self._offsets.committed(group_id, partition) is None

    def _is_expired(self, group_id: str, partition: TopicPartition) -> bool:
        offset = self._offsets.committed(group_id, partition)
        if offset is None:
            return True
        since_ms = self._groups[group_id].retention_start_ms(
            partition.topic, offset.commit_timestamp
        )
        if since_ms is None:
            return False
        now_ms = self._context.clock.wall_ms()
        if offset.expire_timestamp != NO_EXPIRY:
            return now_ms >= offset.expire_timestamp
        return (
            now_ms - since_ms >= self._context.settings.offsets_retention_minutes * _MS_PER_MINUTE
        )
