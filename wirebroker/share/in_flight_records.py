"""One share partition's records in flight: those from its start offset to the last one delivered.

    AVAILABLE --acquire--> ACQUIRED --accept--> ACKNOWLEDGED
        ^                   |   |
        +--release, lapse---+   +--reject, or out of deliveries--> [ARCHIVING -->] ARCHIVED

Taking a lock is not stored. Every way out of one is, and takes effect only once it has been.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wirebroker.config.share_views import ShareDeliverySettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.share.acknowledgements import AcknowledgementBatch, AcknowledgeType, verdicts_in
from wirebroker.share.in_flight_batches import InFlightBatch, InFlightBatches
from wirebroker.share.state_batches import RecordState, StateBatch

_MOST_DELIVERIES, _MOST_COMPLETE = 2**15 - 1, 2**31 - 1  # What their fields can hold.


class StateUpdate(NamedTuple):
    """What to write to the share coordinator."""

    start_offset: int
    complete_count: int
    runs: Sequence[StateBatch]


class InFlightRecords:
    def __init__(
        self, start: int, stored: Iterable[StateBatch], settings: ShareDeliverySettings
    ) -> None:
        self.start = start  # The group is done with everything below.
        self.settings = settings
        self.spans = InFlightBatches()
        self.next_deadline = math.inf  # No lock lapses sooner.
        self.dead_letters: list[InFlightBatch] = []  # Durably ARCHIVING.
        self._unsaved: list[InFlightBatch] = []
        self._complete_count = 0  # Within the window. With the start, it gives the group's lag.
        self._none_free_below = start
        for first, last, state, deliveries in stored:
            span = self.spans.add(InFlightBatch(first, last, RecordState(state), deliveries))
            if span.state is RecordState.ACQUIRED:
                span.state = RecordState.AVAILABLE
            elif span.state is RecordState.ARCHIVING:
                span.was_rejected = deliveries < settings.share_delivery_count_limit
                self.dead_letters.append(span)
            elif span.is_complete:
                self._complete_count += span.size
        self._slide()

    @property
    def end(self) -> int:
        return self.spans.end or self.start

    @property
    def room(self) -> int:
        """For new records. One that is stuck at the start counts all that follow against it."""
        return self.settings.share_partition_max_record_locks - (self.end - self.start)

    def next_offset(self) -> int | None:
        """The first that could be acquired, if the log has it. None while the window is full."""
        offset = max(self._none_free_below, self.start)
        for span in self.spans.reaching(offset):
            if span.first > offset or span.is_free:
                break
            offset = span.last + 1
        self._none_free_below = offset
        return offset if offset < self.end or self.room > 0 else None

    def lock(self, span: InFlightBatch, member_id: str, now_ms: int) -> InFlightBatch:
        span.state, span.holder = RecordState.ACQUIRED, member_id
        span.deliveries = min(span.deliveries + 1, _MOST_DELIVERIES)
        self._set_deadline(span, now_ms)
        return span

    def _set_deadline(self, span: InFlightBatch, now_ms: int) -> None:
        span.deadline_ms = now_ms + self.settings.share_record_lock_duration_ms
        self.next_deadline = min(self.next_deadline, span.deadline_ms)

    def acknowledge(
        self, member_id: str, batches: Sequence[AcknowledgementBatch], now_ms: int
    ) -> None:
        """All of them or none. The log start may have passed some, which then need no verdict."""
        batches = [batch for batch in batches if batch.last_offset >= self.start]
        before = -1
        for batch in batches:
            self._check_held(member_id, batch)
            if batch.first_offset == before:
                raise _wrong_state(f"Offset {before} is acknowledged twice.")
            before = batch.last_offset
        for first, last, verdict in (each for batch in batches for each in verdicts_in(batch)):
            for span in self.spans.overlapping(first, last):
                self._judge(self.spans.part(span, first, last), verdict, now_ms)

    def _check_held(self, member_id: str, batch: AcknowledgementBatch) -> None:
        first, last = batch.first_offset, batch.last_offset
        if self.end == self.start:
            raise _wrong_state("No record of that partition is in flight.")
        spans = self.spans.overlapping(first, last)
        if not spans or spans[-1].last < last:
            raise ApiError(ErrorCode.INVALID_REQUEST, f"Offset {last} has not been delivered.")
        for span in spans:
            if span.holder != member_id:
                offset = max(span.first, first)
                raise _wrong_state(f"This member has no lock on offset {offset}, or it has lapsed.")
        may_renew = self.settings.share_renew_acknowledge_enable
        if not may_renew and AcknowledgeType.RENEW in batch.acknowledge_types:
            raise _wrong_state("The group has share.renew.acknowledge.enable=false.")

    def _judge(self, span: InFlightBatch, verdict: AcknowledgeType, now_ms: int) -> None:
        match verdict:
            case AcknowledgeType.ACCEPT:
                self._change(span, RecordState.ACKNOWLEDGED)
            case AcknowledgeType.RELEASE:
                self._release(span)
            case AcknowledgeType.REJECT:
                span.was_rejected = True
                self._give_up(span)
            case AcknowledgeType.GAP:
                self._change(span, RecordState.ARCHIVED)
            case AcknowledgeType.RENEW:
                self._set_deadline(span, now_ms)

    def release_all(self, member_id: str) -> None:
        for span in self.spans:
            if span.holder == member_id:
                self._release(span)

    def expire(self, now_ms: int) -> None:
        if now_ms >= self.next_deadline:
            self.next_deadline = math.inf
            for span in self.spans:
                if span.holder and span.deadline_ms <= now_ms:
                    self._release(span)
                elif span.holder:
                    self.next_deadline = min(self.next_deadline, span.deadline_ms)

    def _release(self, span: InFlightBatch) -> None:
        if span.deliveries < self.settings.share_delivery_count_limit:
            self._change(span, RecordState.AVAILABLE)
        else:
            self._give_up(span)

    def _give_up(self, span: InFlightBatch) -> None:
        has_topic = self.settings.errors_deadletterqueue_topic_name
        self._change(span, RecordState.ARCHIVING if has_topic else RecordState.ARCHIVED)

    def archive_dead_letters(self, count: int) -> None:
        """The first so many have been sent."""
        for span in self.dead_letters[:count]:
            if span.last >= self.start:
                self._change(span, RecordState.ARCHIVED)
        del self.dead_letters[:count]

    def _change(self, span: InFlightBatch, state: RecordState) -> None:
        self._enter(span, state)
        span.is_saved = False
        self._unsaved.append(span)

    def _enter(self, span: InFlightBatch, state: RecordState) -> None:
        span.state, span.holder = state, ""
        if span.is_complete:
            self._complete_count += span.size

    def pass_over(self, span: InFlightBatch) -> None:
        """It holds nothing to deliver. That needs no write, since the log will show it again."""
        self._enter(span, RecordState.ARCHIVED)
        self._slide()

    @property
    def unsaved_count(self) -> int:
        return len(self._unsaved)

    def update(self) -> StateUpdate:
        runs = [
            StateBatch(span.first, span.last, span.state, span.deliveries) for span in self._unsaved
        ]
        return StateUpdate(self.start, min(self._complete_count, _MOST_COMPLETE), runs)

    def note_saved(self, update: StateUpdate) -> None:
        count = len(update.runs)
        for span in self._unsaved[:count]:
            span.is_saved = True
            if span.state is RecordState.AVAILABLE:
                self._none_free_below = min(self._none_free_below, span.first)
            elif span.state is RecordState.ARCHIVING:
                self.dead_letters.append(span)
        del self._unsaved[:count]
        self._slide()

    def _slide(self) -> None:
        start = self.start
        for span in self.spans:
            if span.first > start or not (span.is_complete and span.is_saved):
                break
            start = span.last + 1
        self.skip_to(start)

    def skip_to(self, offset: int) -> None:
        """Whatever lies below is forgotten, even if a member holds it."""
        if offset > self.start:
            for span in self.spans.overlapping(self.start, offset - 1):
                if span.is_complete:
                    self._complete_count -= min(span.last + 1, offset) - span.first
            self.spans.drop_below(offset)
            self.start = offset
            self._slide()


def _wrong_state(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_RECORD_STATE, message)
