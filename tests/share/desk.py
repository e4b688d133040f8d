"""A window on a real log, without a broker around it."""

from tests.support.batches import batch, values_in
from tests.support.fake_disk import FakeDisk
from tests.support.fake_log import as_batch, open_log
from wirebroker.config.settings import Settings
from wirebroker.config.share_views import ShareDeliverySettings
from wirebroker.protocol.messages.share_acknowledge import AcknowledgementBatch
from wirebroker.share.acquisition import FetchLimits, acquire
from wirebroker.share.batch_reader import BatchReader
from wirebroker.share.in_flight_records import InFlightRecords
from wirebroker.share.state_batches import combine

LOCK_MS = 30_000
_BROKER = Settings({"group.share.max.partition.max.record.locks": "10000"})


class Desk:
    def __init__(self, *batch_sizes, limit=5, locks=2000):
        own = {"share.delivery.count.limit": limit, "share.partition.max.record.locks": locks}
        texts = {name: str(value) for name, value in own.items()}
        self._settings = _BROKER.for_group(ShareDeliverySettings, texts)
        self.log = open_log(FakeDisk())
        self.now_ms = 0
        self.stored_start, self.stored_runs = 0, []
        self.reload()
        for size in batch_sizes:
            self.append(size)

    def reload(self):
        self.window = InFlightRecords(self.stored_start, self.stored_runs, self._settings)

    def append(self, size, *, after_gap=0):
        """The gap is one that compaction might leave."""
        first = self.log.end_offset + after_gap
        data = first.to_bytes(8) + batch(*(b"%d" % n for n in range(first, first + size)))[8:]
        self.log.append_as_follower(as_batch(data), self.now_ms)

    def take(self, member="a", most=500, *, lot=500, exact=False, max_bytes=1 << 20):
        offset = self.window.next_fetch_offset()
        stretch = None if offset is None else self.log.find_slice(offset, self.log.end_offset)
        if stretch is None:
            return []
        size = max(max_bytes, stretch.first_batch_size)
        shelf = BatchReader(self.log, stretch, size, hides_aborted=False)
        acquired = acquire(self.window, shelf, FetchLimits(member, most, lot, exact), self.now_ms)
        if acquired:
            records = shelf.records(acquired[0].first, acquired[-1].last)
            self.sent = values_in(records if isinstance(records, bytes) else records.read())
        return acquired

    def say(self, verdict, first, last, member="a", *, save=True):
        self.window.acknowledge(member, [AcknowledgementBatch(first, last, [verdict])], self.now_ms)
        if save:
            self.save()

    def save(self):
        update = self.window.pending_update()
        self.stored_start = update.start_offset
        self.stored_runs = combine([*self.stored_runs, *update.state_batches], update.start_offset)
        self.window.mark_saved(update)

    def pass_time(self, duration_ms):
        self.now_ms += duration_ms
        self.window.expire_locks(self.now_ms)
        self.save()
