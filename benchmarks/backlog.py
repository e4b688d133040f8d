"""Does a long log cost more to append to and to fetch from than a short one?

Two brokers hold one log each, and take the same loads in alternating rounds.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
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


class Subject:
    def __init__(self, broker: Wirebroker, wire: Wire, size_bytes: int) -> None:
        self.broker = broker
        self._wire = wire
        self._random = Random(0)
        batch = batch_of(RECORDS_A_BATCH)
        self._append = produce_frame(TOPIC, 0, batch)
        self._end_offset = 0
        wire.create_topic(TOPIC)
        self.append(size_bytes // len(batch))
        if wire.read(TOPIC, 0, [0])[0].high_watermark != self._end_offset:
            raise SystemExit(f"the broker refused some batches:\n{broker.output()}")

    def append(self, batches: int = APPENDS_A_ROUND) -> None:
        self._wire.pump(repeat(self._append, batches))
        self._end_offset += batches * RECORDS_A_BATCH

    def fetch_anywhere(self) -> None:
        self._fetch_from(range(self._end_offset - 10_000))

    def fetch_near_the_end(self) -> None:
        self._fetch_from(range(self._end_offset - 500_000, self._end_offset - 10_000))

    def _fetch_from(self, offsets: range) -> None:
        chosen = self._random.choices(offsets, k=FETCHES_A_ROUND)
        received = self._wire.pump([framed(fetch_request(TOPIC, o), FETCH_VERSION) for o in chosen])
        if received < FETCHES_A_ROUND * 10**6:
            raise SystemExit("the fetches came back short")

    def cost_of(self, load: "Callable[[Subject], None]") -> float:
        before = cpu_seconds(self.broker.pid)
        load(self)
        return cpu_seconds(self.broker.pid) - before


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
        for load in (Subject.fetch_near_the_end, Subject.fetch_anywhere, Subject.append):
            ratios = [long.cost_of(load) / short.cost_of(load) for _ in range(options.rounds)]
            low, median, high = statistics.quantiles(ratios)
            print(f"  {load.__name__.replace('_', ' '):<20}{median:.2f} ({low:.2f}-{high:.2f})")
        peaks = [peak_resident_mb(subject.broker.pid) for subject in subjects]
        print("peak resident: long {:.0f} MB, short {:.0f} MB".format(*peaks))


if __name__ == "__main__":
    main()
