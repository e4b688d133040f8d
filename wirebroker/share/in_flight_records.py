"""A share partition's in-flight records, with their acquisition locks and delivery counts.

They run from the share-partition start offset (SPSO) to the last offset delivered.

    AVAILABLE --acquire--> ACQUIRED --accept--> ACKNOWLEDGED
        ^                   |   |
        +--release, timeout-+   +--reject, or delivery limit--> [ARCHIVING -->] ARCHIVED

Acquisition is not persisted. Every transition out of ACQUIRED is, and takes effect only then.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wirebroker.config.share_views import ShareDeliverySettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.share.acknowledgements import (
    AcknowledgementBatch,
    AcknowledgeType,
    acknowledgements_in,
)
from wirebroker.share.in_flight_batches import InFlightBatch, InFlightBatches
from wirebroker.share.state_batches import RecordState, StateBatch

_MAX_DELIVERY_COUNT, _MAX_COMPLETE_COUNT = (
    2**15 - 1,
    2**31 - 1,
)  # The maximum values of their wire fields.


class StateUpdate(NamedTuple):
    """The state to write to the share coordinator."""

    start_offset: int
    complete_count: int
    state_batches: Sequence[StateBatch]


class InFlightRecords:
    def __init__(
        self, start: int, stored: Iterable[StateBatch], settings: ShareDeliverySettings
    ) -> None:
        self.start_offset = start  # All records below it are complete.
        self.settings = settings
        self.batches = InFlightBatches()
        self.next_deadline = math.inf  # No acquisition lock expires before this.
        self.dead_letters: list[InFlightBatch] = []  # Batches persisted as ARCHIVING.
        self._unsaved: list[InFlightBatch] = []
        self._complete_count = 0  # Complete records past the start offset, for computing lag.
        self._none_available_below = start
        for first, last, state, delivery_count in stored:
            batch = self.batches.add(InFlightBatch(first, last, RecordState(state), delivery_count))
            if batch.state is RecordState.ACQUIRED:
                batch.state = RecordState.AVAILABLE
            elif batch.state is RecordState.ARCHIVING:
                batch.was_rejected = delivery_count < settings.share_delivery_count_limit
                self.dead_letters.append(batch)
            elif batch.is_complete:
                self._complete_count += batch.size
        self._advance_past_complete()

    @property
    def end_offset(self) -> int:
        return self.batches.end or self.start_offset

    @property
    def remaining_capacity(self) -> int:
        """How many new records fit. One stuck at the start offset makes all later ones count."""
        return self.settings.share_partition_max_record_locks - (
            self.end_offset - self.start_offset
        )

    def next_fetch_offset(self) -> int | None:
        """The first offset that could be acquired, if the log has it. None at the lock limit."""
        offset = max(self._none_available_below, self.start_offset)
        for batch in self.batches.from_offset(offset):
            if batch.first > offset or batch.is_available:
                break
            offset = batch.last + 1
        self._none_available_below = offset
        return offset if offset < self.end_offset or self.remaining_capacity > 0 else None

    def acquire(self, batch: InFlightBatch, member_id: str, now_ms: int) -> InFlightBatch:
        """Take the acquisition lock for the member, and increment the delivery count."""
        batch.state, batch.member_id = RecordState.ACQUIRED, member_id
        batch.delivery_count = min(batch.delivery_count + 1, _MAX_DELIVERY_COUNT)
        self._set_lock_deadline(batch, now_ms)
        return batch

    def _set_lock_deadline(self, batch: InFlightBatch, now_ms: int) -> None:
        batch.lock_deadline_ms = now_ms + self.settings.share_record_lock_duration_ms
        self.next_deadline = min(self.next_deadline, batch.lock_deadline_ms)

    def acknowledge(
        self, member_id: str, ack_batches: Sequence[AcknowledgementBatch], now_ms: int
    ) -> None:
        """Apply all the batches or none. Those that the log start offset has passed are ignored."""
        ack_batches = [
            ack_batch for ack_batch in ack_batches if ack_batch.last_offset >= self.start_offset
        ]
        before = -1
        for ack_batch in ack_batches:
            self._check_acquired(member_id, ack_batch)
            if ack_batch.first_offset == before:
                raise _wrong_state(f"Offset {before} is acknowledged twice.")
            before = ack_batch.last_offset
        for first, last, ack_type in (
            each for ack_batch in ack_batches for each in acknowledgements_in(ack_batch)
        ):
            for batch in self.batches.overlapping(first, last):
                self._apply_acknowledgement(
                    self.batches.split_out(batch, first, last), ack_type, now_ms
                )

    def _check_acquired(self, member_id: str, ack_batch: AcknowledgementBatch) -> None:
        first, last = ack_batch.first_offset, ack_batch.last_offset
        if self.end_offset == self.start_offset:
            raise _wrong_state("No record of that partition is in flight.")
        overlapping = self.batches.overlapping(first, last)
        if not overlapping or overlapping[-1].last < last:
            raise ApiError(ErrorCode.INVALID_REQUEST, f"Offset {last} has not been delivered.")
        for batch in overlapping:
            if batch.member_id != member_id:
                offset = max(batch.first, first)
                raise _wrong_state(
                    f"This member has no acquisition lock on offset {offset}, or it has expired."
                )
        may_renew = self.settings.share_renew_acknowledge_enable
        if not may_renew and AcknowledgeType.RENEW in ack_batch.acknowledge_types:
            raise _wrong_state("The group has share.renew.acknowledge.enable=false.")

    def _apply_acknowledgement(
        self, batch: InFlightBatch, ack_type: AcknowledgeType, now_ms: int
    ) -> None:
        match ack_type:
            case AcknowledgeType.ACCEPT:
                self._change(batch, RecordState.ACKNOWLEDGED)
            case AcknowledgeType.RELEASE:
                self._release(batch)
            case AcknowledgeType.REJECT:
                batch.was_rejected = True
                self._archive(batch)
            case AcknowledgeType.GAP:
                self._change(batch, RecordState.ARCHIVED)
            case AcknowledgeType.RENEW:
                self._set_lock_deadline(batch, now_ms)

    def release_all(self, member_id: str) -> None:
        for batch in self.batches:
            if batch.member_id == member_id:
                self._release(batch)

    def expire_locks(self, now_ms: int) -> None:
        """Release the records whose acquisition lock has timed out."""
        if now_ms >= self.next_deadline:
            self.next_deadline = math.inf
            for batch in self.batches:
                if batch.member_id and batch.lock_deadline_ms <= now_ms:
                    self._release(batch)
                elif batch.member_id:
                    self.next_deadline = min(self.next_deadline, batch.lock_deadline_ms)

    def _release(self, batch: InFlightBatch) -> None:
        """Make the batch available again, or archive it at the delivery count limit."""
        if batch.delivery_count < self.settings.share_delivery_count_limit:
            self._change(batch, RecordState.AVAILABLE)
        else:
            self._archive(batch)

    def _archive(self, batch: InFlightBatch) -> None:
        has_topic = self.settings.errors_deadletterqueue_topic_name
        self._change(batch, RecordState.ARCHIVING if has_topic else RecordState.ARCHIVED)

    def archive_dead_letters(self, count: int) -> None:
        """Archive the first `count` dead-letter batches, which have been sent."""
        for batch in self.dead_letters[:count]:
            if batch.last >= self.start_offset:
                self._change(batch, RecordState.ARCHIVED)
        del self.dead_letters[:count]

    def _change(self, batch: InFlightBatch, state: RecordState) -> None:
        self._set_state(batch, state)
        batch.is_saved = False
        self._unsaved.append(batch)

    def _set_state(self, batch: InFlightBatch, state: RecordState) -> None:
        batch.state, batch.member_id = state, ""
        if batch.is_complete:
            self._complete_count += batch.size

    def archive_in_memory(self, batch: InFlightBatch) -> None:
        """Archive offsets with nothing to deliver. Not persisted, since the log shows it again."""
        self._set_state(batch, RecordState.ARCHIVED)
        self._advance_past_complete()

    @property
    def unsaved_count(self) -> int:
        return len(self._unsaved)

    def pending_update(self) -> StateUpdate:
        state_batches = [
            StateBatch(batch.first, batch.last, batch.state, batch.delivery_count)
            for batch in self._unsaved
        ]
        return StateUpdate(
            self.start_offset, min(self._complete_count, _MAX_COMPLETE_COUNT), state_batches
        )

    def mark_saved(self, update: StateUpdate) -> None:
        count = len(update.state_batches)
        for batch in self._unsaved[:count]:
            batch.is_saved = True
            if batch.state is RecordState.AVAILABLE:
                self._none_available_below = min(self._none_available_below, batch.first)
            elif batch.state is RecordState.ARCHIVING:
                self.dead_letters.append(batch)
        del self._unsaved[:count]
        self._advance_past_complete()

    def _advance_past_complete(self) -> None:
        start = self.start_offset
        for batch in self.batches:
            if batch.first > start or not (batch.is_complete and batch.is_saved):
                break
            start = batch.last + 1
        self.advance_start_offset(start)

    def advance_start_offset(self, offset: int) -> None:
        """Drop all batches below `offset`, even acquired ones."""
        if offset > self.start_offset:
            for batch in self.batches.overlapping(self.start_offset, offset - 1):
                if batch.is_complete:
                    self._complete_count -= min(batch.last + 1, offset) - batch.first
            self.batches.drop_below(offset)
            self.start_offset = offset
            self._advance_past_complete()


def _wrong_state(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_RECORD_STATE, message)
