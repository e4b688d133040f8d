"""From a produce to the consumer that waits for it, alone and beside other work."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import confluent_kafka

from benchmarks.subjects import FLOOR, Figures, Subject
from benchmarks.wire import (
    FETCH_VERSION,
    RECORDS_IN_16_KB,
    Consumer,
    Topic,
    Wire,
    batch_of,
    fetch_request,
    framed,
    produce_frame,
    until,
)
from wirebroker.protocol.messages import incremental_alter_configs as alter

_PAUSE_S = 0.0005  # For the fetch to have begun its wait.
_FEWEST_SAMPLES = 300
_TOPIC_RESOURCE, _SET = 2, 0


def _measure(
    subject: Subject, begin: Callable[[], None], goes_on: Callable[[int], bool]
) -> Figures:
    with subject.topic() as (producer, topic), subject.connect() as wire:
        record, samples = produce_frame(topic, 0, batch_of(1)), list[float]()
        consumer = Consumer(wire, topic)

        def sample(offset: int) -> float:
            consumer.ask(offset)
            time.sleep(_PAUSE_S)
            start = time.perf_counter()
            producer.socket.sendall(record)
            size, elapsed = len(wire.receive()), time.perf_counter() - start
            producer.receive()
            if size < 200:
                raise SystemExit(f"a fetch from {subject.name} came back without its record")
            return elapsed

        sample(0)  # The first makes the files.
        begin()
        while len(samples) < _FEWEST_SAMPLES or goes_on(len(samples)):
            samples.append(sample(len(samples) + 1))
    return _percentiles(samples)


def _percentiles(samples: list[float]) -> Figures:
    percentiles = statistics.quantiles(samples, n=100)
    return {"p50": percentiles[49], "p99": percentiles[98]}


def quiet(subject: Subject, scale: int) -> Figures:
    return _measure(subject, lambda: None, lambda count: count < 1500 * scale)


def acks_all(subject: Subject, scale: int) -> Figures:
    """From a one-record produce to its acknowledgement, with three replicas."""
    if subject.name == FLOOR:
        with subject.topic() as (wire, topic):
            return _acknowledgements(wire, topic, 1500 * scale)
    with subject.connect() as admin:
        topic = admin.create_topic(subject.new_name(), 1, {"min.insync.replicas": 2}, replicas=3)
        until(lambda: admin.describe(topic).topics[0].partitions)
        described = admin.describe(topic)
        leader_id = described.topics[0].partitions[0].leader_id
        (leader,) = (each for each in described.brokers if each.node_id == leader_id)
        with Wire(leader.host, leader.port) as wire:
            wire.ends(topic)
            figures = _acknowledgements(wire, topic, 1500 * scale)
            if wire.ends(topic) != [1500 * scale + 1]:
                raise SystemExit(f"{subject.name} refused some records")
        admin.delete_topic(topic)
    return figures


def _acknowledgements(wire: Wire, topic: Topic, count: int) -> Figures:
    record, samples = produce_frame(topic, 0, batch_of(1)), []
    wire.pump([record])  # Both followers have begun to copy.
    for _ in range(count):
        time.sleep(_PAUSE_S)
        start = time.perf_counter()
        wire.pump([record])
        samples.append(time.perf_counter() - start)
    return _percentiles(samples)


def librdkafka(subject: Subject, scale: int) -> Figures:
    """The same as `quiet`, between a real producer and a real consumer."""
    with subject.topic() as (_, topic):
        settings = {"bootstrap.servers": f"{subject.host}:{subject.port}"}
        producer = confluent_kafka.Producer(
            {**settings, "enable.idempotence": True, "linger.ms": 0}
        )
        consumer = confluent_kafka.Consumer(
            {**settings, "group.id": topic, "enable.auto.commit": False}
        )
        consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])

        def sample() -> float:
            time.sleep(_PAUSE_S)
            start = time.perf_counter()
            producer.produce(topic, bytes(100))
            message, elapsed = consumer.poll(30), time.perf_counter() - start
            if message is None or message.error() or producer.flush(30):
                raise SystemExit(f"a record did not get through {subject.name}")
            return elapsed

        sample()
        start = subject.clock()
        samples = [sample() for _ in range(1500 * scale)]
        cost = subject.cost_since(start)
        consumer.close()
    return {**_percentiles(samples), "cpu": cost.cpu_s / len(samples)}


def during_compaction(subject: Subject, scale: int) -> Figures:
    """From when a topic of 50 MB, with 14,800 keys, is first cleaned until it has been."""
    with subject.topic(configs={"segment.bytes": 8 * 2**20}) as (wire, topic):
        keys = (b"%08d" % number for number in range(100 * RECORDS_IN_16_KB))
        frames = [
            produce_frame(topic, 0, batch_of(RECORDS_IN_16_KB, keys=keys)) for _ in range(100)
        ]
        wire.pump(frames * 30 * scale)
        directory = subject.log_dir / f"{topic}-0"
        dirty_bytes, deadline = _size_of(directory), time.monotonic() + 60 * scale

        def begin() -> None:
            subject.settle()
            compact = [alter.AlterableConfig("cleanup.policy", _SET, "compact")]
            wire.call(
                alter.Request([alter.AlterConfigsResource(_TOPIC_RESOURCE, topic, compact)]), 1
            )
            start = subject.clock()
            until(lambda: subject.cost_since(start).cpu_s > 0.02)

        def is_dirty(count: int) -> bool:
            if time.monotonic() > deadline:
                raise SystemExit(f"{subject.name} did not compact {topic}")
            return count % 20 > 0 or _size_of(directory) > dirty_bytes / 3

        return _measure(subject, begin, is_dirty)


def _size_of(directory: Path) -> int:
    size = 0
    for path in directory.glob("*.log"):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def during_cold_read(subject: Subject, scale: int) -> Figures:
    """Another process reads 200 MB that is not in the page cache, again and again."""
    with subject.topic() as (wire, topic):
        batches = 12_000 * scale
        wire.pump([produce_frame(topic, 0, batch_of(RECORDS_IN_16_KB))] * batches)
        offsets = range(0, batches * RECORDS_IN_16_KB, 64 * RECORDS_IN_16_KB)
        frames = [framed(fetch_request(topic, offset), FETCH_VERSION) for offset in offsets]
        paths = list(subject.log_dir.glob(f"{topic}-0/*.log"))
        _evict(paths)
        reader = multiprocessing.Process(
            target=_read_cold, args=(subject.host, subject.port, paths, frames)
        )
        try:
            return _measure(subject, reader.start, lambda count: count < 1000)
        finally:
            reader.kill()
            reader.join()


def _read_cold(host: str, port: int, paths: list[Path], frames: list[bytes]) -> None:
    with Wire(host, port) as wire:
        while True:
            for frame in frames:  # One at a time, as a consumer does.
                wire.pump([frame])
            _evict(paths)


def _evict(paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb") as segment:
            os.fsync(segment.fileno())
            os.posix_fadvise(segment.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
