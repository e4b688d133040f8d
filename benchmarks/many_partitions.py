"""Many partitions under a small descriptor limit: written, read, killed, stopped and read again."""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.usage import open_descriptors, peak_resident_mb
from benchmarks.wire import Topic, Wire, batch_of, produce_frame
from compat_tests.harness.brokers import Wirebroker

TOPIC = "wide"


@contextmanager
def timed(label: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{label:<32}{time.perf_counter() - start:6.1f} s")


def read_all(broker: Wirebroker, topic: Topic, partitions: int, batch_bytes: int) -> None:
    with timed("read them all in one fetch"), Wire(broker.host, broker.port) as wire:
        sizes = [len(each.records or b"") for each in wire.read(topic, 0, range(partitions))]
    if sizes != [batch_bytes] * partitions:
        raise SystemExit("some partition did not give back its batch")
    resident, descriptors = peak_resident_mb(broker.pid), open_descriptors(broker.pid)
    print(f"  at most {resident:.0f} MB resident; {descriptors} descriptors open")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=10_000)
    parser.add_argument("--descriptors", type=int, default=1024)
    options = parser.parse_args()
    # The hard limit too, as `ulimit -n` does, so that the broker cannot raise it.
    resource.setrlimit(resource.RLIMIT_NOFILE, (options.descriptors, options.descriptors))
    batch = batch_of(10)
    with tempfile.TemporaryDirectory() as directory, Wirebroker(Path(directory)) as broker:
        with Wire(broker.host, broker.port) as wire:
            with timed(f"create {options.partitions} partitions"):
                topic = wire.create_topic(TOPIC, options.partitions)
            with timed("write to each"):
                wire.pump(produce_frame(topic, each, batch) for each in range(options.partitions))
        read_all(broker, topic, options.partitions, len(batch.data))
        broker.kill()
        with timed("start after kill -9"):
            broker.start()
        read_all(broker, topic, options.partitions, len(batch.data))
        with timed("stop cleanly"):
            broker.stop()
        with timed("start after that"):
            broker.start()
        read_all(broker, topic, options.partitions, len(batch.data))


if __name__ == "__main__":
    main()
