"""A loader inserts clicks in bulk. It commits rows that are only buffered, and then loses them."""

from collections.abc import Callable
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException, Message

BULK = 5

Table = dict[int | None, bytes | None]  # By offset, so a row that is inserted again does no harm.


def buggy(servers: str, table: Table, should_stop: Callable[[], bool]) -> None:
    buffer: list[Message] = []
    with closing(_subscribe(servers, buffer)) as consumer:
        while not should_stop():
            if (message := consumer.poll(0.1)) is not None and not message.error():
                _commit(consumer, message)  # BUG: no owner of the partition will read it again.
                buffer.append(message)
            if len(buffer) == BULK:
                _insert(table, buffer)
        _insert(table, buffer)


def fixed(servers: str, table: Table, should_stop: Callable[[], bool]) -> None:
    buffer: list[Message] = []
    with closing(_subscribe(servers, buffer)) as consumer:
        while not should_stop():
            if (message := consumer.poll(0.1)) is not None and not message.error():
                buffer.append(message)
            if buffer and (len(buffer) == BULK or message is None):
                last = buffer[-1]
                _insert(table, buffer)
                _commit(consumer, last)


def _subscribe(servers: str, buffer: list[Message]) -> Consumer:
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": "loader",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "heartbeat.interval.ms": 100,
            "fetch.wait.max.ms": 100,
        }
    )
    # The partition's next owner starts at the last commit, so the buffer is left to it.
    consumer.subscribe(["clicks"], on_revoke=lambda *_: buffer.clear())
    return consumer


def _insert(table: Table, buffer: list[Message]) -> None:
    table.update({each.offset(): each.value() for each in buffer})
    buffer.clear()


def _commit(consumer: Consumer, message: Message) -> None:
    with suppress(KafkaException):  # After a rebalance the records come again.
        consumer.commit(message=message, asynchronous=False)
