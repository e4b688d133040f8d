"""A transactional producer made of raw requests, and the faults that the tests put in its way."""

import resource
import uuid
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from compat_tests.harness.waiting import settled
from tests.support.batches import batch, batches_in, values_in
from tests.support.client import Client
from wirebroker.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    end_txn,
    find_coordinator,
    init_producer_id,
    write_txn_markers,
)

NOBODY = (-1, -1)
PROMPT_TIME_OUTS = {"transaction.abort.timed.out.transaction.cleanup.interval.ms": 10}
NO_TIME_OUTS = dict.fromkeys(PROMPT_TIME_OUTS, 2**31 - 1)
FILE_LIMIT_BYTES = 4_000_000
_PADDING = bytes(FILE_LIMIT_BYTES // 5)

both_protocols = pytest.mark.parametrize("bumps", [False, True], ids=["old", "kip890"])


class RawProducer:
    """Its methods return error codes. Each has a connection of its own, so restarts pass it by."""

    def __init__(self, broker, name=None, *, bumps=False, timeout_ms=60_000):
        self.broker = broker
        self.name = name or f"txn-{uuid.uuid4().hex[:12]}"
        self.bumps = bumps
        self.timeout_ms = timeout_ms
        self.identity = NOBODY
        self._sequences = Counter()
        self.call(find_coordinator.Request(key_type=1, coordinator_keys=[self.name]))

    def call(self, request, version=None):
        with Client(self.broker) as client:
            return client.call(request, version)

    def init(self, claimed=NOBODY):
        reply = self.call(init_producer_id.Request(self.name, self.timeout_ms, *claimed))
        if not reply.error_code:
            self.identity = reply.producer_id, reply.producer_epoch
        return reply.error_code

    def started(self):
        assert self.init() == 0
        return self

    def add(self, topic, *partitions):
        request = add_partitions_to_txn.Request(
            (),
            self.name,
            *self.identity,
            [add_partitions_to_txn.AddPartitionsToTxnTopic(topic, partitions or [0])],
        )
        (result,) = self.call(request, 3).results_by_topic_v3_and_below
        (code,) = {each.partition_error_code for each in result.results_by_partition}
        return code

    def add_offsets(self, group):
        return self.call(add_offsets_to_txn.Request(self.name, *self.identity, group)).error_code

    def produce(self, topic, value, *, identity=None, version=None):
        identity = identity or self.identity
        sequence = self._sequences[identity, topic]
        records = batch(value, producer=identity, sequence=sequence, transactional=True)
        version = version or (12 if self.bumps else 11)
        with Client(self.broker) as client:
            result = client.produce(topic, records, version=version, transactional_id=self.name)
        self._sequences[identity, topic] += not result.error_code
        return result.error_code

    def write(self, topic, value):
        assert self.bumps or self.add(topic) == 0
        assert self.produce(topic, value) == 0

    def end(self, committed, identity=None):
        request = end_txn.Request(self.name, *(identity or self.identity), committed)
        reply = self.call(request, 5 if self.bumps else 3)
        if self.bumps and not reply.error_code:
            self.identity = reply.producer_id, reply.producer_epoch
        return reply.error_code

    def send_marker(self, topic, *, committed, coordinator_epoch):
        topics = [write_txn_markers.WritableTxnMarkerTopic(topic, [0])]
        marker = write_txn_markers.WritableTxnMarker(
            *self.identity, committed, topics, coordinator_epoch
        )
        (result,) = self.call(write_txn_markers.Request([marker])).markers
        return result.topics[0].partitions[0].error_code


def new_topic(broker, **options):
    with Client(broker) as client:
        return client.create_topic(**options)


def restart(broker):
    broker.kill()
    broker.start()


def is_open(broker, topic):
    with Client(broker) as client:
        stable = client.list_offset(topic, isolation_level=1)
        assert stable.error_code == 0
        return stable.offset < client.list_offset(topic).offset


def story_of(broker, topic):
    """The values and markers in a partition, once it has no transaction open."""
    settled(lambda: not is_open(broker, topic))
    with Client(broker) as client:
        records = client.fetch(topic).records
    told = values_in(records)
    for each in batches_in(records):
        if each.is_control_batch:
            (marker,) = each
            told[marker.offset] = "commit" if marker.commit else "abort"
    return [value for _, value in sorted(told.items()) if value != _PADDING]


@contextmanager
def limited_file_size(pid):
    """Yields the limits as they were."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("limiting another process's file size needs Linux")
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (FILE_LIMIT_BYTES, before[1]))
    try:
        yield before
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


def disk_full_for(broker, topic):
    """Pads that topic's segment past a limit on file size which the broker's others stay under."""
    with Client(broker) as client:
        for _ in range(5):
            assert client.produce(topic, batch(_PADDING)).error_code == 0
    return limited_file_size(broker.pid)
