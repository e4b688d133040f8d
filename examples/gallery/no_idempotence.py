"""A shop publishes its orders. When a reply is lost, the client's retry stores an order twice."""

from collections.abc import Iterable

from confluent_kafka import KafkaException, Message, Producer


def buggy(servers: str, orders: Iterable[str]) -> None:
    # BUG: librdkafka retries by default, but is not idempotent by default.
    _publish(Producer({"bootstrap.servers": servers}), orders)


def fixed(servers: str, orders: Iterable[str]) -> None:
    _publish(Producer({"bootstrap.servers": servers, "enable.idempotence": True}), orders)


def _publish(producer: Producer, orders: Iterable[str]) -> None:
    reports: list[Message] = []
    for order in orders:
        producer.produce("orders", order, on_delivery=lambda _, report: reports.append(report))
        producer.flush()
        if error := reports.pop().error():
            raise KafkaException(error)
