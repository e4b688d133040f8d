"""A transactional producer, in the old protocol or that of KIP-890."""

from collections import Counter

from tests.differential.actors import logs
from tests.differential.actors.topics import by_topic
from tests.differential.batches import TRANSACTIONAL
from wirebroker.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    end_txn,
    init_producer_id,
    produce,
    txn_offset_commit,
)

_FIRST_VERSIONS_OF_KIP_890 = {produce: 12, end_txn: 5, txn_offset_commit: 5}


def enrolment(producer, places, verify_only=False):
    wire = add_partitions_to_txn
    topics = [wire.AddPartitionsToTxnTopic(topic.name, each) for topic, each in by_topic(places)]
    return wire.AddPartitionsToTxnTransaction(*producer.identity, verify_only, topics)


class Producer:
    """`copy.copy` makes a zombie of it. Each method takes a version, or picks its protocol's."""

    def __init__(self, duel, *, kip_890, timeout_ms=900_000):
        self.duel = duel
        self.kip_890 = kip_890
        self.timeout_ms = timeout_ms
        self.transactional_id = duel.name("txn")
        self.id = self.epoch = -1
        self._sequences = Counter()

    @property
    def identity(self):
        return self.transactional_id, self.id, self.epoch

    def initialise(self, version=None, *, resuming=False):
        held = (self.id, self.epoch) if resuming else (-1, -1)
        request = init_producer_id.Request(self.transactional_id, self.timeout_ms, *held)
        if version is None:
            version = self.duel.version(init_producer_id, first=3 if resuming else 0)
        self._adopt(self.duel.ask(request, version))
        return self

    def add_partitions(self, places, version=None, *, verify_only=False):
        entry = enrolment(self, places, verify_only)
        request = add_partitions_to_txn.Request([entry], *self.identity, entry.topics)
        if version is None:
            version = self.duel.version(add_partitions_to_txn, last=3)
        self.duel.ask(request, version)

    def add_offsets(self, group_id, version=None):
        self.duel.ask(add_offsets_to_txn.Request(*self.identity, group_id), version)

    def write(self, topic, partition=0, version=None, *, skew=0, flags=TRANSACTIONAL):
        """One record, with the sequence that is due plus `skew`."""
        slot = (self.id, self.epoch, topic, partition)
        fields = {"producer_id": self.id, "epoch": self.epoch, "flags": flags}
        batch = logs.random_batch(self.duel, 1, sequence=self._sequences[slot] + skew, **fields)
        version = self._version(produce, version)
        answer = logs.write(
            self.duel, topic, batch, partition, version, transactional_id=self.transactional_id
        )
        if not answer.error_code:
            self._sequences[slot] = max(self._sequences[slot], batch.sequence + 1)

    def commit_offsets(self, group_id, offsets, version=None, member=(-1, "", None)):
        """`member` is (generation, member id, instance id)."""
        wire = txn_offset_commit
        entries = ((topic, wire.TxnOffsetCommitRequestPartition(*rest)) for topic, *rest in offsets)
        topics = [wire.TxnOffsetCommitRequestTopic(t.name, t.id, e) for t, e in by_topic(entries)]
        request = wire.Request(
            self.transactional_id, group_id, self.id, self.epoch, *member, topics
        )
        self.duel.ask(request, self._version(wire, version))

    def end(self, commit, version=None):
        version = self._version(end_txn, version)
        reply = self.duel.ask(end_txn.Request(*self.identity, commit), version)
        if version >= _FIRST_VERSIONS_OF_KIP_890[end_txn]:
            self._adopt(reply)

    def send(self, topic, partition=0):
        """As a client does it: the old protocol enrols the partition first."""
        if not self.kip_890:
            self.add_partitions([(topic, partition)])
        self.write(topic, partition)

    def send_offsets(self, group_id, offsets):
        if not self.kip_890:
            self.add_offsets(group_id)
        self.commit_offsets(group_id, offsets)

    def _adopt(self, reply):
        if not reply.error_code:
            self.id, self.epoch = reply.producer_id, reply.producer_epoch

    def _version(self, wire, chosen):
        if chosen is not None:
            return chosen
        first = _FIRST_VERSIONS_OF_KIP_890[wire]
        return self.duel.version(wire, *((first,) if self.kip_890 else (0, first - 1)))
