"""Does a long log cost more to append to and to fetch from than a short one?

Two brokers hold one log each, and take the same loads in alternating rounds.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path
from random import Random

from benchmarks.usage import cpu_seconds, peak_resident_mb
from benchmarks.wire import FETCH_VERSION, Wire, batch_of, fetch_request, framed, produce_frame
from compat_tests.harness.brokers import Wirebroker

TOPIC = "backlog"
RECORDS_A_BATCH = 148  # 16 KB of 100-byte records.
SHORT_BYTES = 100 * 10**6
APPENDS_A_ROUND = 300  # Few, so that the short log stays short.
FETCHES_A_ROUND = 300
COLD_FETCHES_A_ROUND = 8


class Subject:
    def __init__(self, broker: Wirebroker, wire: Wire, size_bytes: int) -> None:
        self.broker = broker
        self._wire = wire
        self._random = Random(0)
        batch = batch_of(RECORDS_A_BATCH)
        self._topic = wire.create_topic(TOPIC)
        self._append = produce_frame(self._topic, 0, batch)
        self._end_offset = 0
        self.append(size_bytes // len(batch.data))
        if wire.read(self._topic, 0, [0])[0].high_watermark != self._end_offset:
            raise SystemExit(f"the broker refused some batches:\n{broker.output()}")

    def append(self, batches: int = APPENDS_A_ROUND) -> float:
        self._end_offset += batches * RECORDS_A_BATCH
        return self._cost_of(repeat(self._append, batches))

    def fetch_near_the_end(self) -> float:
        return self._fetch_cached(range(self._end_offset - 500_000, self._end_offset))

    def fetch_anywhere_cached(self) -> float:
        return self._fetch_cached(range(self._end_offset))

    def fetch_anywhere_from_disk(self) -> float:
        for path in self.broker.log_dir.glob(f"{TOPIC}-0/*.log"):
            with path.open("rb") as segment:
                os.posix_fadvise(segment.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        # Far enough apart, also in the short log, that none is read ahead for another.
        places = range(0, self._end_offset, self._end_offset // COLD_FETCHES_A_ROUND)
        return self._cost_of(self._fetches(places[:COLD_FETCHES_A_ROUND]))

    def fetch_anywhere_as_it_lies(self) -> float:
        """Mostly a measure of how much of the long log the machine keeps in its page cache."""
        return self._cost_of(self._random_fetches(range(self._end_offset)))

    def _fetch_cached(self, offsets: range) -> float:
        requests = self._random_fetches(offsets)
        if self._wire.pump(requests) < FETCHES_A_ROUND * 10**6:
            raise SystemExit("the fetches came back short")
        return self._cost_of(requests)

    def _random_fetches(self, offsets: range) -> list[bytes]:
        return self._fetches(self._random.choices(offsets[:-10_000], k=FETCHES_A_ROUND))

    def _cost_of(self, requests: Iterable[bytes]) -> float:
        before = cpu_seconds(self.broker.pid)
        self._wire.pump(requests)
        return cpu_seconds(self.broker.pid) - before

    def _fetches(self, offsets: Iterable[int]) -> list[bytes]:
        return [framed(fetch_request(self._topic, offset), FETCH_VERSION) for offset in offsets]


LOADS: tuple[Callable[[Subject], float], ...] = (
    Subject.fetch_anywhere_as_it_lies,
    Subject.fetch_near_the_end,
    Subject.fetch_anywhere_cached,
    Subject.fetch_anywhere_from_disk,
    Subject.append,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with ExitStack() as running:
        directory = Path(running.enter_context(tempfile.TemporaryDirectory()))
        subjects = []
        for name, size in (("long", int(options.gigabytes * 10**9)), ("short", SHORT_BYTES)):
            broker = running.enter_context(Wirebroker(directory / name))
            wire = running.enter_context(Wire(broker.host, broker.port))
            subjects.append(Subject(broker, wire, size))
        os.sync()  # Or the first rounds would compete with the writing back of the backlog.
        long, short = subjects
        print("broker CPU, long log over short: median (quartiles)")
        for load in LOADS:
            ratios = [load(long) / load(short) for _ in range(options.rounds)]
            low, median, high = statistics.quantiles(ratios)
            print(f"  {load.__name__.replace('_', ' '):<28}{median:.2f} ({low:.2f}-{high:.2f})")
        peaks = [peak_resident_mb(subject.broker.pid) for subject in subjects]
        print("peak resident: long {:.0f} MB, short {:.0f} MB".format(*peaks))


if __name__ == "__main__":
    main()
