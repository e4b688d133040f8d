"""A relay moves events from an outbox to Kafka. It deletes one that was never delivered."""

from collections import deque
from contextlib import closing

from kafka import KafkaProducer


def buggy(servers: str, outbox: deque[str]) -> None:
    with closing(KafkaProducer(bootstrap_servers=servers, retries=0)) as producer:
        while outbox:
            producer.send("events", outbox[0].encode())
            producer.flush()  # BUG: flush() also returns when a delivery has failed.
            outbox.popleft()


def fixed(servers: str, outbox: deque[str]) -> None:
    with closing(KafkaProducer(bootstrap_servers=servers)) as producer:
        while outbox:
            # It raises once the client's retries are used up, and the event stays in the outbox.
            producer.send("events", outbox[0].encode()).get()
            outbox.popleft()
