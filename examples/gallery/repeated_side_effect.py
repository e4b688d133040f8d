"""A ledger credits payments. After a rebalance some come again, and are credited again."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from kafka import KafkaConsumer
from kafka.errors import KafkaError


@dataclass
class Ledger:
    balance: int = 0
    payment_ids: set[int] = field(default_factory=set)


def buggy(servers: str, ledger: Ledger, should_stop: Callable[[], bool]) -> None:
    for payment in _payments(servers, should_stop):
        ledger.balance += payment["cents"]  # BUG: delivery is at least once.


def fixed(servers: str, ledger: Ledger, should_stop: Callable[[], bool]) -> None:
    for payment in _payments(servers, should_stop):
        if payment["id"] not in ledger.payment_ids:  # In a database, one transaction does both.
            ledger.payment_ids.add(payment["id"])
            ledger.balance += payment["cents"]


def _payments(servers: str, should_stop: Callable[[], bool]) -> Iterator[dict[str, Any]]:
    consumer = KafkaConsumer(
        "payments",
        bootstrap_servers=servers,
        group_id="ledger",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        heartbeat_interval_ms=100,
        fetch_max_wait_ms=100,
    )
    with closing(consumer):
        # Without the metadata, kafka-python 3.0 joins twice, and can miss the second assignment.
        consumer.partitions_for_topic("payments")
        while not should_stop():
            for records in consumer.poll(timeout_ms=100, max_records=5).values():
                yield from (json.loads(each.value) for each in records)
                with suppress(KafkaError):  # After a rebalance the records come again.
                    consumer.commit()
