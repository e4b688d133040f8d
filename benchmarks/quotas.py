"""A client that floods under a quota: how near it stays, and what it does to another's latency."""

import multiprocessing
import tempfile
import time
from itertools import repeat
from pathlib import Path
from statistics import median

from benchmarks import subjects
from benchmarks.loads import latency
from benchmarks.subjects import WIREBROKER, Figures, Subject
from benchmarks.wire import (
    PRODUCE_VERSION,
    RECORDS_IN_16_KB,
    Topic,
    Wire,
    batch_of,
    produce_request,
)
from wirebroker.protocol import frames
from wirebroker.protocol.messages import alter_client_quotas as alter

_QUOTA_BYTES = 2_000_000
_CLIENT_ID = "greedy"
_ROUNDS = 5


def _flood(host: str, port: int, frame: bytes) -> None:
    with Wire(host, port) as wire:
        wire.pump(repeat(frame))


def _beside_a_flood(subject: Subject, wire: Wire, topic: Topic) -> tuple[Figures, float]:
    """The other client's latency, and the flood's bytes a second."""
    request = produce_request(topic, {0: batch_of(RECORDS_IN_16_KB)})
    frame = frames.write_request(request, PRODUCE_VERSION, 0, _CLIENT_ID)
    flood = multiprocessing.Process(target=_flood, args=(subject.host, subject.port, frame))
    flood.start()
    try:
        time.sleep(2)  # For it to have used what it saved up while idle.
        (first,), began_s = wire.ends(topic), time.perf_counter()
        figures = latency.quiet(subject, 2)
        (last,), elapsed_s = wire.ends(topic), time.perf_counter() - began_s
    finally:
        flood.kill()
        flood.join()
    return figures, (last - first) / RECORDS_IN_16_KB * len(frame) / elapsed_s


def main() -> None:
    ratios: dict[str, list[float]] = {"rate over quota": [], "p50": [], "p99": []}
    with (
        tempfile.TemporaryDirectory() as directory,
        subjects.alone(WIREBROKER, Path(directory)) as subject,
        subject.topic() as (wire, topic),
    ):
        entity = [alter.EntityData("client-id", _CLIENT_ID)]
        limit = [alter.OpData("producer_byte_rate", _QUOTA_BYTES)]
        wire.call(alter.Request([alter.RequestedEntryData(entity, limit)]), 1)
        for _ in range(_ROUNDS):
            alone = latency.quiet(subject, 2)
            beside, rate = _beside_a_flood(subject, wire, topic)
            ratios["rate over quota"].append(rate / _QUOTA_BYTES)
            for name in ("p50", "p99"):
                ratios[name].append(beside[name] / alone[name])
    for name, each in ratios.items():
        print(f"{name}: {median(each):.2f} ({min(each):.2f}-{max(each):.2f})")


if __name__ == "__main__":
    main()
