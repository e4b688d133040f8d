"""Transactions and offset commits."""

from dataclasses import replace

from benchmarks.subjects import Figures, Subject
from benchmarks.wire import PRODUCE_VERSION, Wire, batch_of, framed, produce_request, until
from wirebroker.protocol.errors import ErrorCode, raise_for_code
from wirebroker.protocol.messages import end_txn, find_coordinator, init_producer_id, offset_commit
from wirebroker.records.batch import TRANSACTIONAL, assemble_batch

_GROUP, _TRANSACTION = 0, 1


def _await_coordinator(wire: Wire, key: str, kind: int) -> None:
    until(lambda: not wire.call(find_coordinator.Request(key, kind), 3).error_code)


def transactions(subject: Subject, scale: int) -> Figures:
    """One record each, under transaction version 2. A refusal to wait is retried at once."""
    count = 200 * scale
    with subject.topic() as (wire, topic):
        _await_coordinator(wire, topic, _TRANSACTION)
        begin, record = init_producer_id.Request(topic, 60_000), batch_of(1)
        until(lambda: not wire.call(begin, 5).error_code)
        given = wire.call(begin, 5)
        header = replace(record.header, attributes=TRANSACTIONAL, base_sequence=0)
        producer_id, epoch = given.producer_id, given.producer_epoch
        start = subject.clock()
        for _ in range(count):
            header = replace(header, producer_id=producer_id, producer_epoch=epoch)
            request = produce_request(topic, {0: assemble_batch(header, record.body)})
            request.transactional_id, code = topic, int(ErrorCode.CONCURRENT_TRANSACTIONS)
            while code == ErrorCode.CONCURRENT_TRANSACTIONS:
                (written,) = wire.call(request, PRODUCE_VERSION).responses
                code = written.partition_responses[0].error_code
            ended = wire.call(end_txn.Request(topic, producer_id, epoch, True), 5)
            raise_for_code(code or ended.error_code, f"{subject.name} refused a transaction")
            producer_id, epoch = ended.producer_id, ended.producer_epoch
        cost = subject.cost_since(start)
    return {"cpu": cost.cpu_s / count, "rate": count / cost.wall_s}


def offset_commits(subject: Subject, scale: int) -> Figures:
    """Of one partition, five in flight."""
    count = 4000 * scale
    with subject.topic() as (wire, topic):
        _await_coordinator(wire, topic, _GROUP)
        offsets = [offset_commit.OffsetCommitRequestPartition(0, 1)]
        topics = [offset_commit.OffsetCommitRequestTopic(topic, partitions=offsets)]
        request = offset_commit.Request(topic, topics=topics)
        until(lambda: not wire.call(request, 9).topics[0].partitions[0].error_code)
        start = subject.clock()
        wire.pump([framed(request, 9)] * count)
        cost = subject.cost_since(start)
    return {"cpu": cost.cpu_s / count, "rate": count / cost.wall_s}
