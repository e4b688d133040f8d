"""A plain list of what was appended, and a check that a log says what the list implies.

Batches are built and read by kafka-python. Nothing here asks the log what it ought to hold.
"""

from typing import NamedTuple

from tests.support.batches import batch, batches_in
from tests.support.fake_log import as_batch, first_found, stored_bytes
from wirebroker.log.timestamps import batches_at_or_after
from wirebroker.records.markers import EndTransactionMarker, build_marker
from wirebroker.records.record import ProducerIdAndEpoch

PLAIN, IDEMPOTENT, TRANSACTIONAL, COMMIT, ABORT = KINDS = (
    "plain",
    "idempotent",
    "transactional",
    "commit",
    "abort",
)


class Entry(NamedTuple):
    kind: str
    offset: int
    values: tuple  # A marker has one, which is None.
    timestamp: int
    producer_id: int
    sequence: int
    epoch: int

    @property
    def end(self):
        return self.offset + len(self.values)

    @property
    def is_marker(self):
        return self.kind in (COMMIT, ABORT)

    def build(self):
        producer = None if self.kind == PLAIN else ProducerIdAndEpoch(self.producer_id, 0)
        if self.is_marker:
            return build_marker(
                EndTransactionMarker(producer, self.kind == COMMIT, 0), self.timestamp
            )
        data = batch(
            *self.values,
            keys=[key_of(value) for value in self.values],
            timestamps=[self.timestamp] * len(self.values),
            producer=producer,
            sequence=self.sequence,
            transactional=self.kind == TRANSACTIONAL,
        )
        return as_batch(data)


def key_of(value):
    return b"%d" % (int(value.split()[0]) % 3)


class Model:
    def __init__(self):
        self.entries = []  # Deleted ones too: producer state outlives them.
        self.start = 0
        self.greatest_start = 0  # A move that was cut short may have happened.
        self.synced = 0
        self.epoch = 0
        self.compacted = set()  # Offsets.
        self.was_cleaned = False
        self._serial = 0

    @property
    def end(self):
        return self.entries[-1].end if self.entries else 0

    def append(self, log, kind=PLAIN, *, producer=0, count=1, timestamp=1000, padding=None):
        """An append that raises stays in the list: it may have happened. See `forget_last`."""
        producer_id = {PLAIN: -1, IDEMPOTENT: producer}.get(kind, 100 + producer)
        values = [None] if kind in (COMMIT, ABORT) else [self._value(padding) for _ in range(count)]
        sequence = sum(len(entry.values) for entry in self._data_of(producer_id))
        entry = Entry(kind, self.end, tuple(values), timestamp, producer_id, sequence, self.epoch)
        self.entries.append(entry)
        assert log.append(entry.build(), self.epoch, timestamp) == entry.offset

    def forget_last(self):
        self.entries.pop()

    def _value(self, padding):
        self._serial += 1
        return b"%d " % self._serial + b"x" * (padding or self._serial * 7 % 40)

    def _data_of(self, producer_id):
        return [e for e in self.entries if e.producer_id == producer_id and not e.is_marker]

    def follow_crash(self, log):
        """The log must be a prefix that holds all that was synced. The list becomes that prefix."""
        assert log.directory.failure is None
        assert self.synced <= log.end_offset <= self.end
        assert self.start <= log.start_offset <= self.greatest_start
        self.entries = [entry for entry in self.entries if entry.end <= log.end_offset]
        self.start = self.greatest_start = log.start_offset
        self.check(log)

    def check(self, log):
        assert (log.start_offset, log.end_offset) == (self.start, self.end)
        records = self.records()
        assert records_from_start(log) == records
        self.check_producers(log)
        self.check_aborted(log)
        for offset, _, _ in records:
            entry = self._entry_at(offset)
            assert log.epochs.epoch_at(offset) == entry.epoch
            assert first_batch_at(log, offset).base_offset == entry.offset
        assert log.epochs.epoch_at(self.end) <= (self.entries[-1].epoch if self.entries else -1)
        for timestamp in {time for _, time, _ in records} | {0, 2**40}:
            found = first_found(batches_at_or_after(log, timestamp))
            expected = next((offset for offset, time, _ in records if time >= timestamp), None)
            assert (found and found.offset) == expected

    def check_aborted(self, log):
        listed = list(log.collect_aborted_transactions(self.start, self.end))
        aborted = [each for each in self.transactions()[0] if each[2] >= self.start]
        if self.was_cleaned:  # Those whose records have all gone need no mention.
            left = {offset for offset, _, _ in self.records()}
            needed = [each for each in aborted if not left.isdisjoint(self._offsets_of(*each))]
            assert {each[:2] for each in needed} <= set(listed)
            assert all(self._is_inside(aborted, *each) for each in listed)
        else:
            assert listed == [each[:2] for each in aborted]

    @staticmethod
    def _is_inside(transactions, producer_id, offset):
        return any(p == producer_id and first <= offset < end for p, first, end in transactions)

    def check_producers(self, log):
        _, still_open = self.transactions()
        states = log.producers.states
        assert states.keys() == {entry.producer_id for entry in self.entries} - {-1}
        for producer_id, state in states.items():
            assert state.transaction_first_offset == still_open.get(producer_id)
            kept = -1 if self.was_cleaned else -5  # Compaction may leave only the last batch.
            assert [(each.base_offset, each.last_sequence) for each in state.batches[kept:]] == [
                (entry.offset, entry.sequence + len(entry.values) - 1)
                for entry in self._data_of(producer_id)[kept:]
            ]
        stable = min(still_open.values(), default=self.end)
        assert log.producers.last_stable_offset(self.end) == stable

    def records(self):
        """Offset, time and value, from the start."""
        return [
            (offset, entry.timestamp, value)
            for entry in self.entries
            for offset, value in enumerate(entry.values, entry.offset)
            if offset >= self.start and offset not in self.compacted
        ]

    def compact(self, end):
        """Below `end`, each key keeps its last value that was not aborted."""
        aborted = {offset for each in self.transactions()[0] for offset in self._offsets_of(*each)}
        data = {offset: value for offset, _, value in self.records() if value and offset < end}
        latest = {key_of(value): offset for offset, value in data.items() if offset not in aborted}
        self.compacted |= data.keys() - latest.values()
        self.was_cleaned = True

    def _offsets_of(self, producer_id, first, marker):
        entries = (each for each in self._data_of(producer_id) if first <= each.offset < marker)
        return [offset for entry in entries for offset in range(entry.offset, entry.end)]

    def _entry_at(self, offset):
        return next(entry for entry in self.entries if offset < entry.end)

    def transactions(self):
        """The aborted ones as producer, first offset and marker; the open ones' first offsets."""
        aborted, still_open = [], {}
        for entry in self.entries:
            if entry.kind == TRANSACTIONAL:
                still_open.setdefault(entry.producer_id, entry.offset)
            elif entry.is_marker and entry.producer_id in still_open:
                first = still_open.pop(entry.producer_id)
                if entry.kind == ABORT:
                    aborted.append((entry.producer_id, first, entry.offset))
        return aborted, still_open


def records_from_start(log):
    return [
        (record.offset, record.timestamp, None if each.is_control_batch else record.value)
        for each in batches_in(stored_bytes(log))
        for record in each
        if record.offset >= log.start_offset
    ]


def first_batch_at(log, offset):
    """As a fetch finds it."""
    segment, position, _, size = log.find_slice(offset, log.end_offset)
    (found,) = batches_in(segment.file.read_at(position, size))
    return found
