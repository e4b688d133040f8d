"""Real clients that work without pause, and note all that they are told."""

import itertools
import time
from contextlib import suppress
from random import Random

from compat_tests.clients.errors import ClientError
from compat_tests.clients.records import Record
from tests.kills.history import Marks, Outcome, Send, Transaction
from tests.support.client import Client as RawClient
from wirebroker.protocol.messages import offset_fetch

TOPIC, INPUT_TOPIC, PARTITIONS = "ledger", "input", (0, 1)


class Worker:
    """`step` is called again and again, in a thread of the worker's own."""

    def __init__(self, name, client, history, seed):
        self.name = name
        self.successes = 0
        self.errors = []
        self._client = client
        self._history = history
        self._random = Random(f"{seed} {name}")
        self._serials = itertools.count()
        self._producer = None

    def _send(self, transaction=None):
        sends = [
            Send(self.name, partition, f"{self.name} {next(self._serials)}".encode(), transaction)
            for partition in self._random.choices(PARTITIONS, k=self._random.randint(1, 20))
        ]
        self._history.sends += sends
        records = [Record(send.value, partition=send.partition) for send in sends]
        for send, offset in zip(sends, self._producer.send(TOPIC, records), strict=True):
            send.outcome, send.offset = Outcome.DONE, offset


class IdempotentWorker(Worker):
    """Its library retries by itself, and an error that gets through fails the test."""

    def step(self, *, is_last):
        self._producer = self._producer or self._client.producer(idempotent=True, compression="lz4")
        self._send()
        self.successes += 1


class TransactionalWorker(Worker):
    sends_position = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._positions = itertools.count(1)
        self._member = self._client.consumer(INPUT_TOPIC, group=self.name)

    def step(self, *, is_last):
        transaction = Transaction(
            self.name, next(self._positions), sends_position=self.sends_position
        )
        commits = is_last or self._random.random() < 0.7
        try:
            self._producer = self._producer or self._client.producer(
                transactional_id=self.name, consumer=self._member
            )
            self._member.refresh()
            self._producer.begin()
            transaction.outcome = Outcome.REFUSED  # Until a commit has been asked for.
            self._send(transaction)
            if self.sends_position:
                self._producer.send_offset(INPUT_TOPIC, transaction.position)
            if commits:
                transaction.outcome = Outcome.UNKNOWN
                self._producer.commit()
                transaction.outcome = Outcome.DONE
                self.successes += 1
            else:
                self._producer.abort()
        except ClientError as error:
            print(f"{self.name}: {error}")
            self.errors.append(error)
            if is_last:
                raise
            self._producer = None  # Its successor fences it, and ends what it left open.


class RecordsOnlyWorker(TransactionalWorker):
    """librdkafka hangs on sending offsets once the group's coordinator has left the metadata."""

    sends_position = False


class Reader(Worker):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._consumers = [
            self._client.consumer(TOPIC, partition=partition, offset=0, read_committed=True)
            for partition in PARTITIONS
        ]

    def step(self, *, is_last):
        for partition, consumer in zip(PARTITIONS, self._consumers, strict=True):
            records, consumer.unread = consumer.refresh().unread, []
            self._history.polls[self.name, partition] += [(r.offset, r.value) for r in records]
            self.successes += bool(records)
        time.sleep(0.02)


class GroupReader(Worker):
    """After a rebalance it may be given a record again, but never another at the same offset."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._consumer = self._client.consumer(TOPIC, group=self.name, read_committed=True)
        self._seen = {}

    def step(self, *, is_last):
        records, self._consumer.unread = self._consumer.refresh().unread, []
        for record in records:
            place = record.partition, record.offset
            if place not in self._seen:
                self._history.polls[self.name, record.partition] += [(record.offset, record.value)]
            assert self._seen.setdefault(place, record.value) == record.value
        if records:
            with suppress(ClientError):  # In a rebalance.
                self._consumer.commit()
                self.successes += 1
        time.sleep(0.02)


class Watcher:
    """Asks for the marks and the groups' positions, which no library shows as they were sent."""

    name = "watcher"

    def __init__(self, broker, groups, history):
        self.successes = 0
        self._broker, self._groups, self._history = broker, groups, history

    def step(self, *, is_last):
        with suppress(ConnectionError):
            marks, positions = self.look()
            for partition, each in marks.items():
                self._history.marks[partition].append(each)
            for group, position in positions.items():
                self._history.positions[group].append(position)
            self.successes += 1
        time.sleep(0.01)

    def look(self):
        with RawClient(self._broker) as client:
            fetched = [client.fetch(TOPIC, 0, each, partition_max_bytes=1) for each in PARTITIONS]
            asked = [offset_fetch.OffsetFetchRequestGroup(g, topics=None) for g in self._groups]
            groups = client.call(offset_fetch.Request(groups=asked), 9).groups
        assert not any(each.error_code for each in fetched)
        marks = {
            each.partition_index: Marks(
                each.log_start_offset, each.last_stable_offset, each.high_watermark
            )
            for each in fetched
        }
        return marks, {
            g.group_id: t.partitions[0].committed_offset for g in groups for t in g.topics
        }
