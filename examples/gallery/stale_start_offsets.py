"""A counter stores its offsets with its counts. After a rebalance it seeks to outdated ones."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition


@dataclass
class Database:
    votes: Counter[bytes | None] = field(default_factory=Counter)
    offsets: dict[int, int] = field(default_factory=dict)  # The next to read, by partition.


def buggy(servers: str, database: Database, should_stop: Callable[[], bool]) -> None:
    at_start = dict(database.offsets)  # BUG: on_assign runs after every rebalance, not just once.
    _count(servers, database, should_stop, load_offsets=lambda: at_start)


def fixed(servers: str, database: Database, should_stop: Callable[[], bool]) -> None:
    _count(servers, database, should_stop, load_offsets=lambda: database.offsets)


def _count(
    servers: str,
    database: Database,
    should_stop: Callable[[], bool],
    load_offsets: Callable[[], Mapping[int, int]],
) -> None:
    def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
        offsets = load_offsets()
        for each in partitions:
            each.offset = offsets.get(each.partition, OFFSET_BEGINNING)
        consumer.assign(partitions)

    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": "counter",
            "enable.auto.commit": False,
            "heartbeat.interval.ms": 100,
            "fetch.wait.max.ms": 100,
        }
    )
    consumer.subscribe(["votes"], on_assign=on_assign)
    with closing(consumer):
        while not should_stop():
            if (message := consumer.poll(0.1)) is not None and not message.error():
                # In a real database, one transaction does both.
                database.votes[message.value()] += 1
                database.offsets[message.partition() or 0] = (message.offset() or 0) + 1
            if database.offsets and consumer.assignment():  # It has none while it rejoins.
                offsets = [TopicPartition("votes", *each) for each in database.offsets.items()]
                with suppress(KafkaException):  # Kafka's copy only shows the lag.
                    consumer.commit(offsets=offsets, asynchronous=False)
