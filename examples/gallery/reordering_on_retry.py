"""An editor publishes a page's revisions. A later batch overtakes one that is being retried."""

from collections.abc import Iterable
from contextlib import closing

from kafka import KafkaProducer


def buggy(servers: str, page: str, revisions: Iterable[str]) -> None:
    # BUG: five requests may be in flight, and without sequence numbers the broker takes any order.
    _publish(KafkaProducer(bootstrap_servers=servers, enable_idempotence=False), page, revisions)


def fixed(servers: str, page: str, revisions: Iterable[str]) -> None:
    _publish(KafkaProducer(bootstrap_servers=servers, enable_idempotence=True), page, revisions)


def _publish(producer: KafkaProducer, page: str, revisions: Iterable[str]) -> None:
    with closing(producer):
        deliveries = [producer.send("pages", each.encode(), page.encode()) for each in revisions]
        for delivery in deliveries:
            delivery.get()
