"""Records in and out, as fast as they go."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from benchmarks.subjects import FLOOR, Figures, Subject
from benchmarks.wire import (
    FETCH_VERSION,
    PRODUCE_VERSION,
    RECORDS_IN_1_MB,
    RECORDS_IN_16_KB,
    Wire,
    batch_of,
    fetch_request,
    framed,
    produce_frame,
    produce_request,
    until,
)
from wirebroker.protocol.messages import init_producer_id
from wirebroker.records.batch import Codec, assemble_batch

_BATCHES = 6000  # About 100 MB.


def _produce(
    subject: Subject, wire: Wire, topic: str, frames: Sequence[bytes], records: int, width: int = 1
) -> Figures:
    start = subject.clock()
    wire.pump(frames)
    cost = subject.cost_since(start)
    if subject.name != FLOOR and sum(wire.ends(topic, range(width))) != records:
        raise SystemExit(f"{subject.name} refused some batches")
    return {"cpu": cost.cpu_s / records, "rate": records / cost.wall_s}


def _repeated(subject: Subject, records: int, batches: int, codec: Codec = Codec.NONE) -> Figures:
    with subject.topic() as (wire, topic):
        frames = [produce_frame(topic, 0, batch_of(records, codec))] * batches
        return _produce(subject, wire, topic, frames, records * batches)


def batches_of_16_kb(subject: Subject, scale: int) -> Figures:
    return _repeated(subject, RECORDS_IN_16_KB, _BATCHES * scale)


def batches_of_1_mb(subject: Subject, scale: int) -> Figures:
    return _repeated(subject, RECORDS_IN_1_MB, 100 * scale)


def lz4(subject: Subject, scale: int) -> Figures:
    return _repeated(subject, RECORDS_IN_16_KB, _BATCHES * scale, Codec.LZ4)


def zstd(subject: Subject, scale: int) -> Figures:
    return _repeated(subject, RECORDS_IN_16_KB, _BATCHES * scale, Codec.ZSTD)


def single_records(subject: Subject, scale: int) -> Figures:
    return _repeated(subject, 1, 10_000 * scale)


def idempotent(subject: Subject, scale: int) -> Figures:
    with subject.topic() as (wire, topic):
        request, batch = init_producer_id.Request(None), batch_of(RECORDS_IN_16_KB)
        until(lambda: not wire.call(request, 4).error_code)
        header = replace(
            batch.header, producer_id=wire.call(request, 4).producer_id, producer_epoch=0
        )
        records = _BATCHES * scale * RECORDS_IN_16_KB
        frames = [
            produce_frame(
                topic, 0, assemble_batch(replace(header, base_sequence=sequence), batch.body)
            )
            for sequence in range(0, records, RECORDS_IN_16_KB)
        ]
        return _produce(subject, wire, topic, frames, records)


def hundred_partitions(subject: Subject, scale: int) -> Figures:
    """A request holds what a producer's 1 MB does: batches for half of the partitions."""
    with subject.topic(100) as (wire, topic):
        batch = batch_of(RECORDS_IN_16_KB)
        halves = [produce_request(topic, dict.fromkeys(range(n, n + 50), batch)) for n in (0, 50)]
        frames = [framed(each, PRODUCE_VERSION) for each in halves] * (_BATCHES * scale // 100)
        return _produce(subject, wire, topic, frames, _BATCHES * scale * RECORDS_IN_16_KB, 100)


def backlog(subject: Subject, scale: int) -> Figures:
    """From the page cache, five times over, 1 MB a fetch."""
    with subject.topic() as (wire, topic):
        batch = batch_of(RECORDS_IN_16_KB)
        wire.pump([produce_frame(topic, 0, batch)] * _BATCHES * scale)
        offsets = range(0, (_BATCHES * scale - 64) * RECORDS_IN_16_KB, 64 * RECORDS_IN_16_KB)
        frames = [framed(fetch_request(topic, offset), FETCH_VERSION) for offset in offsets]
        subject.settle()
        start = subject.clock()
        received = wire.pump(frames * 5)
        cost = subject.cost_since(start)
    if received < 5 * len(frames) * 10**6:
        raise SystemExit(f"the fetches from {subject.name} came back short")
    return {"cpu": cost.cpu_s / (received / len(batch.data) * RECORDS_IN_16_KB)}


def replicated(subject: Subject, scale: int) -> Figures:
    """Three partitions, each led by another broker and fed by a connection of its own."""
    batches = _BATCHES * scale // 3
    with ExitStack() as connected:
        admin = connected.enter_context(subject.connect())
        topic = admin.create_topic(subject.new_name(), 3, {"min.insync.replicas": 2}, replicas=3)
        until(lambda: admin.describe(topic).topics[0].partitions)
        described = admin.describe(topic)
        places = {each.node_id: (each.host, each.port) for each in described.brokers}
        wires = {
            each.partition_index: connected.enter_context(Wire(*places[each.leader_id]))
            for each in described.topics[0].partitions
        }

        def feed(partition: int, count: int) -> int:
            wires[partition].ends(topic, [partition])
            frame = produce_frame(topic, partition, batch_of(RECORDS_IN_16_KB))
            wires[partition].pump([frame] * count)
            return wires[partition].ends(topic, [partition])[0]

        with ThreadPoolExecutor(3) as threads:
            before = sum(threads.map(feed, wires, [1] * 3))  # Every follower has begun to copy.
            start = subject.clock()
            records = sum(threads.map(feed, wires, [batches] * 3)) - before
            cost = subject.cost_since(start)
        admin.delete_topic(topic)
    if records != 3 * batches * RECORDS_IN_16_KB:
        raise SystemExit(f"{subject.name} refused some batches")
    return {"cpu": cost.cpu_s / records, "rate": records / cost.wall_s}
