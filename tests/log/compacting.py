"""A compacted log on a fake disk, written and read through kafka-python's record classes."""

from typing import NamedTuple

from kafka.record.default_records import DefaultRecordBatchBuilder

from tests.support.batches import batches_in
from tests.support.fake_disk import FakeDisk
from tests.support.fake_log import LOG_PATH, as_batch, open_log, stored_bytes
from wirebroker.log.checkpoint import CHECKPOINT_FILE
from wirebroker.log.compaction.cleaner import clean
from wirebroker.log.compaction.cleaner_checkpoint import find_dirty_range, read_cleaner_checkpoint
from wirebroker.log.steps import run_blocking
from wirebroker.records.markers import EndTransactionMarker, build_marker
from wirebroker.records.record import ProducerIdAndEpoch

NOW_MS = 1_000_000
RETENTION_MS = 5_000
CONFIGS = {
    "cleanup.policy": "compact",
    "min.cleanable.dirty.ratio": 0,
    "delete.retention.ms": RETENTION_MS,
}


class Read(NamedTuple):
    key: bytes | None
    value: bytes | None
    timestamp: int
    headers: list


def build(pairs, *, codec=0, producer=-1, sequence=0, transactional=False, timestamp=1000):
    """Each record has a time and a header of its own."""
    epoch, sequence = (0, sequence) if producer >= 0 else (-1, -1)
    builder = DefaultRecordBatchBuilder(2, codec, transactional, producer, epoch, sequence, 2**31)
    for number, (key, value) in enumerate(pairs):
        builder.append(number, timestamp + number, key, value, [("n", b"%d" % number)])
    return as_batch(bytes(builder.build()))


class Compacted:
    def __init__(self, configs=None, seed=0):
        self.disk = FakeDisk(seed)
        self.configs = CONFIGS | (configs or {})
        self.now_ms = NOW_MS
        self.log = open_log(self.disk, self.configs)

    def append(self, batch):
        return self.log.append(batch, 0, self.now_ms)

    def write(self, text, **options):
        """One batch. In "a=1 b", a is set and b is deleted."""
        words = (word.encode().partition(b"=") for word in text.split())
        return self.append(build([(key, value or None) for key, _, value in words], **options))

    def write_in_transaction(self, text, producer):
        return self.write(text, producer=producer, transactional=True)

    def end(self, producer, *, commit, epoch=0):
        return self.append(
            build_marker(EndTransactionMarker(ProducerIdAndEpoch(producer, epoch), commit, 7), 1000)
        )

    def roll(self):
        if self.log.segments[-1].size:
            self.log.roll(self.now_ms)

    def forget_producers(self):
        self.log.producers.remove_expired(2**62)

    def due(self):
        log = self.log
        stable = log.producers.last_stable_offset(log.end_offset)
        due = find_dirty_range(log, read_cleaner_checkpoint(log), stable, self.now_ms)
        return due and due.offsets

    def turns(self, buffer_bytes=2**20):
        dirty = self.due()
        return clean(self.log, dirty, buffer_bytes, self.now_ms) if dirty else iter(())

    def clean(self, buffer_bytes=2**20):
        """Closes the active segment first."""
        self.roll()
        for turn in self.turns(buffer_bytes):
            run_blocking(turn)

    def clean_later(self, after_ms=0):
        """With a new record, since only a dirty log is cleaned."""
        self.now_ms += after_ms
        self.write("other=x")
        self.clean()

    def restart(self, *, power_cut=False, without_checkpoint=False):
        if without_checkpoint and self.disk.exists(f"{LOG_PATH}/{CHECKPOINT_FILE}"):
            self.disk.remove(f"{LOG_PATH}/{CHECKPOINT_FILE}")
        self.disk.restart(power_cut=power_cut)
        self.log = open_log(self.disk, self.configs)
        assert self.log.directory.failure is None

    def batches(self):
        return list(batches_in(stored_bytes(self.log)))

    def headers(self):
        return {batch.header.base_offset: batch.header for batch in self.log.batches(0)}

    def markers(self):
        return [offset for offset, header in self.headers().items() if header.is_control]

    def records(self, *, committed=False):
        """By offset. With `committed`, as a consumer filters them: by the index and the markers."""
        log, found, aborting = self.log, {}, set()
        aborted = (
            list(log.collect_aborted_transactions(log.start_offset, log.end_offset))
            if committed
            else []
        )
        for batch in self.batches():
            aborting |= {pid for pid, first in aborted if first <= batch.last_offset}
            aborted = [each for each in aborted if each.first_offset > batch.last_offset]
            if batch.is_control_batch:
                if next(iter(batch)).abort:
                    aborting.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in aborting):
                found |= {r.offset: Read(r.key, r.value, r.timestamp, r.headers) for r in batch}
        return found

    def text(self, **options):
        """Like "3:a=1 4:b", without the records that `clean_later` adds."""
        return " ".join(
            f"{offset}:{read.key.decode()}" + (f"={read.value.decode()}" if read.value else "")
            for offset, read in self.records(**options).items()
            if read.key != b"other"
        )

    def latest(self):
        """Each live key's committed value, with its offset."""
        last = {read.key: (offset, read) for offset, read in self.records(committed=True).items()}
        return {key: found for key, found in last.items() if found[1].value is not None}

    def names(self):
        return [path.rpartition("/")[2] for path in self.disk.contents(LOG_PATH)]

    def check_files(self):
        """No segment is missing or left over, and each ends where the next begins."""
        names, segments = self.names(), self.log.segments
        assert not [name for name in names if name.endswith((".cleaned", ".swap"))]
        bases = [segment.base_offset for segment in segments]
        assert [int(name[:20]) for name in names if name.endswith(".log")] == bases
        for segment, next_base in zip(segments, bases[1:], strict=False):
            *_, last = batches_in(self.disk.contents(segment.path)[segment.path])
            assert last.last_offset + 1 == next_base
