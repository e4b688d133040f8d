"""Workloads that write: without retries, idempotently, and in transactions."""

import itertools

import trio

from tests.support.batches import batch
from tests.support.simulator.client import GROUP, TRANSACTION
from tests.support.simulator.history import Invariant, Outcome, Transaction, Violation, Write
from tests.support.simulator.host import true_time_ms
from tests.support.simulator.plan import PASSING_TOPIC, TOPIC, TRANSACTION_TIMEOUT_MS, Cleanup
from tests.support.simulator.routing import REQUEST_TIMEOUT_MS, Router
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    end_txn,
    init_producer_id,
    offset_fetch,
    produce,
    txn_offset_commit,
)

_KEYS = [b"a", b"b", b"c", b"d", b"e", b"f"]
_BY_NAME, _BY_ID = 11, 13  # Produce's versions. The second also means transaction version 2.
_NOT_APPENDED = (
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
)
_RETRIABLE = (
    None,
    *_NOT_APPENDED,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.KAFKA_STORAGE_ERROR,  # From a broker that is back with a wiped disk.
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.CONCURRENT_TRANSACTIONS,
)


class Writer:
    def __init__(self, cluster, name, plan, history, lanes):
        self.router = Router(cluster, name)
        self.random = self.router.random
        self.plan = plan
        self.history = history
        self.lanes = lanes
        self.producer = None
        self.transactional_id = None
        self.version = _BY_ID
        self._sequences = {}
        self._numbers = itertools.count()

    def become(self, response):
        self.producer, self._sequences = (response.producer_id, response.producer_epoch), {}

    def new_batch(self, lane):
        first, writes = self._sequences.get(lane, 0), []
        for sequence in range(first, first + self.random.choice([1, 1, 2, 3])):
            value = f"{self.router.name}.{next(self._numbers)}".encode()
            key, order = self.random.choice(_KEYS), self.producer and (self.producer, sequence)
            writes.append(Write(lane, key, value, true_time_ms(), order))
        self._sequences[lane] = first + len(writes)
        self.history.writes += writes
        return writes

    async def send(self, writes, acks=-1):
        """One try. Returns the code, or None if nobody answered."""
        lane = writes[0].lane
        if (leader := await self.router.leader(lane)) is None:
            return None
        records = batch(
            *(each.value for each in writes),
            keys=[each.key for each in writes],
            timestamps=[each.timestamp for each in writes],
            producer=self.producer,
            sequence=writes[0].order[1] if self.producer else 0,
            transactional=self.transactional_id is not None,
        )
        data = [produce.PartitionProduceData(lane.partition, records)]
        topics = [produce.TopicProduceData(lane.topic, lane.topic_id, data)]
        request = produce.Request(self.transactional_id, acks, REQUEST_TIMEOUT_MS, topics)
        response = await self.router.call(leader[1], request, self.version)
        result = response and response.responses[0].partition_responses[0]
        if result is None or result.error_code:
            self.router.doubt(lane)
        elif acks == -1:
            for offset, write in enumerate(writes, result.base_offset):
                write.outcome, write.offset = Outcome.DONE, offset
        return result and ErrorCode(result.error_code)

    async def rest_sometimes(self):
        """For long enough that brokers may forget this producer."""
        if self.plan.is_long and self.random.random() < 0.1:
            await trio.sleep(
                self.random.uniform(0.5, 1.5) * self.plan.producer_expiration_ms / 1000
            )

    async def send_until_answered(self, writes):
        while (code := await self.send(writes)) in _RETRIABLE:
            await self.router.pause()
        return code


class PlainProducer(Writer):
    """It never retries. It also writes the tombstones, and to the topic that comes and goes."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._living_keys = {}

    async def run(self):
        while True:
            await self.router.pause(0.2)
            passing = await self.router.look_up(PASSING_TOPIC) if self.random.random() < 0.2 else []
            writes = self.new_batch(self.random.choice(passing or self.lanes))
            if Cleanup.COMPACTION in self.plan.cleanup:
                self._rekey(writes)
            if await self.send(writes, self.random.choice([1, -1])) in _NOT_APPENDED:
                for write in writes:
                    write.outcome = Outcome.REFUSED

    def _rekey(self, writes):
        """Each key is written once and deleted once, so that nothing hides a missed tombstone."""
        living = self._living_keys.setdefault(writes[0].lane, [])
        for write in writes:
            if len(living) > 2 and self.random.random() < 0.6:
                write.key, write.value = living.pop(0), None
            else:
                write.key = write.value
                living.append(write.key)


class IdempotentProducer(Writer):
    async def run(self):
        while True:
            await self.router.pause(0.15)
            await self.rest_sometimes()
            if self.producer is None:
                response = await self.router.call_any(init_producer_id.Request(None))
                if response and not response.error_code:
                    self.become(response)
            elif code := await self.send_until_answered(
                self.new_batch(self.random.choice(self.lanes))
            ):
                # A replica that was copied after a cleanup may not know the last sequence.
                if self.plan.cleanup is Cleanup.NONE:
                    raise Violation(Invariant.NO_LOSS, f"a batch in sequence got {code.name}")
                self.producer = None


class TransactionalProducer(Writer):
    """Each transaction may commit its own number as an offset, for a group of the same name."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.transactional_id = self.router.name
        self._bumps_epoch = self.random.random() < 0.6
        self.version = _BY_ID if self._bumps_epoch else _BY_NAME

    async def run(self):
        while True:
            await self.initialise()
            unanswered = self.router.unanswered
            # In the old protocol a late request would pass for part of the next transaction.
            while await self.transact() and (
                self._bumps_epoch or unanswered == self.router.unanswered
            ):
                await self.router.pause(0.25)
                await self.rest_sometimes()

    async def initialise(self):
        request = init_producer_id.Request(self.transactional_id, TRANSACTION_TIMEOUT_MS)
        code, response = await self._ask(request, 4)
        if code:
            raise Violation(Invariant.PROGRESS, f"InitProducerId got {ErrorCode(code).name}")
        self.become(response)

    async def transact(self, *, must_commit=False):
        """False if it could not be ended, or was abandoned."""
        earlier = self.history.transactions[self.transactional_id]
        earlier.append(transaction := Transaction(len(earlier)))
        for lane in self.random.sample(self.lanes, self.random.randint(1, len(self.lanes))):
            if not self._bumps_epoch and await self._add_partition(lane):
                return False
            transaction.writes += (writes := self.new_batch(lane))
            if await self.send_until_answered(writes):
                return False
        if self.random.random() < 0.5 and await self._send_offset(transaction):
            return False
        if not must_commit:
            await self.router.pause(0.05)
            if self.random.random() < 0.08:
                return False
        return await self._end(transaction, must_commit or self.random.random() < 0.75)

    async def read_stable_offset(self):
        name = self.transactional_id
        offset = await fetch_offset(self.router, name, 0)
        self.history.stable_offsets.append((name, offset))
        return offset

    async def _ask(self, request, version, code_of=None, key_type=TRANSACTION):
        key = self.transactional_id
        return await self.router.ask_coordinator(key, key_type, request, version, code_of)

    async def _add_partition(self, lane):
        def code_of(response):
            (topic,) = response.results_by_topic_v3_and_below
            return topic.results_by_partition[0].partition_error_code

        topics = [add_partitions_to_txn.AddPartitionsToTxnTopic(lane.topic, [lane.partition])]
        request = add_partitions_to_txn.Request((), self.transactional_id, *self.producer, topics)
        return (await self._ask(request, 3, code_of))[0]

    async def _send_offset(self, transaction):
        name = self.transactional_id
        if self.random.random() < 0.3:
            await self.read_stable_offset()
        if not self._bumps_epoch:
            code, _ = await self._ask(add_offsets_to_txn.Request(name, *self.producer, name), 3)
            if code:
                return code
        transaction.has_offsets = True
        offset = txn_offset_commit.TxnOffsetCommitRequestPartition(0, transaction.number)
        topics = [txn_offset_commit.TxnOffsetCommitRequestTopic(TOPIC, partitions=[offset])]
        request = txn_offset_commit.Request(name, name, *self.producer, topics=topics)
        version = 5 if self._bumps_epoch else 3
        return (await self._ask(request, version, first_code, GROUP))[0]

    async def _end(self, transaction, commits):
        if commits:
            transaction.commit = Outcome.UNKNOWN
        request = end_txn.Request(self.transactional_id, *self.producer, commits)
        code, response = await self._ask(request, 5 if self._bumps_epoch else 3)
        if commits and not code:
            transaction.commit = Outcome.DONE
            outcome = self.producer[0], self.producer[1] + self._bumps_epoch, True
            self.history.revealed_at.setdefault(outcome, trio.current_time())
        if self._bumps_epoch and not code:
            self.become(response)
        return not code


def first_code(response):
    return response.topics[0].partitions[0].error_code


async def fetch_offset(router, group, partition):
    def code_of(response):
        return response.error_code or first_code(response)

    topics = [offset_fetch.OffsetFetchRequestTopic(TOPIC, [partition])]
    request = offset_fetch.Request(group, topics, require_stable=True)
    code, response = await router.ask_coordinator(group, GROUP, request, 7, code_of)
    if code:
        raise Violation(Invariant.PROGRESS, f"OffsetFetch got {ErrorCode(code).name}")
    return response.topics[0].partitions[0].committed_offset
