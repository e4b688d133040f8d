"""A processor turns orders into invoices. It commits offsets separately, and bills twice."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, Producer


def buggy(servers: str, should_stop: Callable[[], bool]) -> None:
    producer = _producer(servers)
    with closing(_consumer(servers)) as consumer:
        for order in _orders(consumer, should_stop):
            producer.begin_transaction()
            _send_invoice(producer, order)
            producer.commit_transaction()
            # BUG: if this fails, the order comes again although its invoice is committed.
            with suppress(KafkaException):
                consumer.commit(message=order, asynchronous=False)


def fixed(servers: str, should_stop: Callable[[], bool]) -> None:
    producer = _producer(servers)
    with closing(_consumer(servers)) as consumer:
        for order in _orders(consumer, should_stop):
            producer.begin_transaction()
            try:
                _send_invoice(producer, order)
                offsets = consumer.position(consumer.assignment())
                producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
                producer.commit_transaction()
            except KafkaException as error:
                if not error.args[0].txn_requires_abort():
                    raise
                producer.abort_transaction()
                _rewind(consumer)


def _producer(servers: str) -> Producer:
    producer = Producer({"bootstrap.servers": servers, "transactional.id": "billing"})
    producer.list_topics("invoices")  # Or the first send waits up to a second for its metadata.
    producer.init_transactions()
    return producer


def _consumer(servers: str) -> Consumer:
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": "billing",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "heartbeat.interval.ms": 100,
            "fetch.wait.max.ms": 100,
        }
    )
    consumer.subscribe(["orders"])
    return consumer


def _orders(consumer: Consumer, should_stop: Callable[[], bool]) -> Iterator[Message]:
    while not should_stop():
        if (message := consumer.poll(0.1)) is not None and not message.error():
            yield message


def _send_invoice(producer: Producer, order: Message) -> None:
    producer.produce("invoices", b"invoice for " + (order.value() or b""))
    producer.flush()


def _rewind(consumer: Consumer) -> None:
    for each in consumer.committed(consumer.assignment()):
        each.offset = each.offset if each.offset >= 0 else OFFSET_BEGINNING
        consumer.seek(each)
