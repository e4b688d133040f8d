"""Many partitions, and many clients."""

import selectors
import time
from contextlib import ExitStack

from benchmarks.subjects import Figures, Subject
from benchmarks.wire import (
    FETCH_VERSION,
    PRODUCE_VERSION,
    batch_of,
    fetch_request,
    framed,
    produce_request,
)
from wirebroker.protocol.errors import raise_for_code

_MAX_WAIT_MS = 500  # The clients' default.
_POLLS = 4


def new_partitions(subject: Subject, scale: int) -> Figures:
    """Topics of 2,000 partitions, and a record in each partition."""
    topics, record = [subject.new_name() for _ in range(scale)], batch_of(1)
    with subject.connect() as wire:
        start = subject.clock()
        for name in topics:
            topic = wire.create_topic(name, 2000)
            wire.ends(topic, range(2000))
            request = produce_request(topic, dict.fromkeys(range(2000), record))
            for result in wire.call(request, PRODUCE_VERSION).responses[0].partition_responses:
                raise_for_code(result.error_code, result.error_message)
        cost = subject.cost_since(start)
        for name in topics:
            wire.delete_topic(name)
    return {"time": cost.wall_s / scale, "cpu": cost.cpu_s / scale}


def idle_consumers(subject: Subject, scale: int) -> Figures:
    """Each asks again when its wait ends. They are spread out, as real ones come to be."""
    count = 1000 * scale
    with subject.topic() as (_, topic), ExitStack() as connected:
        selector = connected.enter_context(selectors.DefaultSelector())
        frame = framed(fetch_request(topic, 0, max_wait_ms=_MAX_WAIT_MS * scale), FETCH_VERSION)
        wires = [connected.enter_context(subject.connect()) for _ in range(count)]
        began = time.perf_counter()
        for number, wire in enumerate(wires):
            time.sleep(max(began + number * _MAX_WAIT_MS / 1e6 - time.perf_counter(), 0))
            wire.socket.sendall(frame)
            selector.register(wire.socket, selectors.EVENT_READ, wire)
        start, replies = subject.clock(), 0
        while replies < _POLLS * count:
            for ready, _events in selector.select():
                ready.data.receive()
                ready.data.socket.sendall(frame)
                replies += 1
        cost = subject.cost_since(start)
    return {"cpu": cost.cpu_s / cost.wall_s}
