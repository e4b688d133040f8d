"""A transactional producer and a group's member, made of raw requests to a simulated cluster."""

from collections import Counter

from tests.support.simulator.ledger import COMMIT
from tests.support.simulator.scene import MIN_ISR_2, TOPIC, records
from wirebroker.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    end_txn,
    init_producer_id,
    offset_commit,
    offset_fetch,
    txn_offset_commit,
)
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC

NAME, GROUP = "billing", "readers"
NOBODY = (-1, -1)


class Transactor:
    """Its methods return error codes. With `bumps` it speaks transaction version 2 (KIP-890)."""

    def __init__(self, scene, *, bumps=False, timeout_ms=600_000):
        self.identity = NOBODY
        self._scene = scene
        self._bumps = bumps
        self._timeout_ms = timeout_ms
        self._sequences = Counter()

    @classmethod
    async def coordinated_on(cls, scene, replicas, **options):
        await scene.create(replicas, MIN_ISR_2, TRANSACTIONS_TOPIC)
        producer = cls(scene, **options)
        assert await producer.init() == 0
        return producer

    async def _call(self, request, version=None):
        coordinator = self._scene.state(TRANSACTIONS_TOPIC).leader
        return await self._scene.client.call(coordinator, request, version)

    async def init(self, claimed=NOBODY):
        reply = await self._call(init_producer_id.Request(NAME, self._timeout_ms, *claimed))
        if not reply.error_code:
            self.identity = reply.producer_id, reply.producer_epoch
        return reply.error_code

    async def add(self, topic=TOPIC):
        topics = [add_partitions_to_txn.AddPartitionsToTxnTopic(topic, [0])]
        reply = await self._call(add_partitions_to_txn.Request((), NAME, *self.identity, topics), 3)
        return reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code

    async def produce(self, value, *, topic=TOPIC, key=None):
        stream = self.identity, topic
        data = records(
            value,
            key=key,
            producer=self.identity,
            sequence=self._sequences[stream],
            transactional=True,
        )
        version = 12 if self._bumps else 11
        result = await self._scene.send(data, topic=topic, transactional_id=NAME, version=version)
        self._sequences[stream] += not result.error_code
        return result.error_code

    async def write(self, value, *, topic=TOPIC, key=None):
        assert self._bumps or await self.add(topic) == 0
        assert await self.produce(value, topic=topic, key=key) == 0

    async def write_offset(self, offset):
        scene = self._scene
        if not self._bumps:
            added = await self._call(add_offsets_to_txn.Request(NAME, *self.identity, GROUP))
            assert added.error_code == 0
        partitions = [txn_offset_commit.TxnOffsetCommitRequestPartition(0, offset)]
        topics = [txn_offset_commit.TxnOffsetCommitRequestTopic(TOPIC, partitions=partitions)]
        request = txn_offset_commit.Request(NAME, GROUP, *self.identity, topics=topics)
        reply = await call_group_coordinator(scene, request, 5 if self._bumps else 4)
        assert reply.topics[0].partitions[0].error_code == 0

    async def end(self, outcome):
        request = end_txn.Request(NAME, *self.identity, outcome == COMMIT)
        reply = await self._call(request, 5 if self._bumps else 3)
        if self._bumps and not reply.error_code:
            self.identity = reply.producer_id, reply.producer_epoch
        return reply.error_code


async def call_group_coordinator(scene, request, version=None, to=None):
    return await scene.client.call(to or scene.state(OFFSETS_TOPIC).leader, request, version)


async def commit_offset(scene, offset, generation=-1, member_id="", to=None):
    partitions = [offset_commit.OffsetCommitRequestPartition(0, offset)]
    topics = [offset_commit.OffsetCommitRequestTopic(TOPIC, partitions=partitions)]
    request = offset_commit.Request(GROUP, generation, member_id, topics=topics)
    return (await call_group_coordinator(scene, request, 9, to)).topics[0].partitions[0].error_code


async def stable_offset(scene, to=None):
    """The error code, and the group's offset."""
    topics = [offset_fetch.OffsetFetchRequestTopic(TOPIC, [0])]
    request = offset_fetch.Request(GROUP, topics, require_stable=True)
    reply = await call_group_coordinator(scene, request, 7, to)
    if reply.error_code:
        return reply.error_code, -1
    (partition,) = reply.topics[0].partitions
    return partition.error_code, partition.committed_offset
