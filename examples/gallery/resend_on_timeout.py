"""A till publishes refunds. It sends one again when the reply is slow, so it is paid twice."""

from collections.abc import Iterable
from contextlib import closing, suppress

from kafka import KafkaProducer
from kafka.errors import KafkaTimeoutError


def buggy(servers: str, refunds: Iterable[str]) -> None:
    with closing(KafkaProducer(bootstrap_servers=servers)) as producer:
        for refund in refunds:
            while True:
                # BUG: the first send goes on after this timeout. Idempotence covers only the
                # client's own retries, and a second send() is a new record.
                with suppress(KafkaTimeoutError):
                    producer.send("refunds", refund.encode()).get(timeout=0.6)
                    break


def fixed(servers: str, refunds: Iterable[str]) -> None:
    with closing(KafkaProducer(bootstrap_servers=servers)) as producer:
        for refund in refunds:
            # The client retries until delivery_timeout_ms.
            producer.send("refunds", refund.encode()).get()
