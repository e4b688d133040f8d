"""An indexer keeps each product's latest text. A commit that fails in a rebalance stops it."""

from collections.abc import Callable
from contextlib import suppress

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import CommitFailedError

Index = dict[str, str]


async def buggy(servers: str, index: Index, should_stop: Callable[[], bool]) -> None:
    async with _consumer(servers) as consumer:
        while not should_stop():
            if await _index_some(consumer, index):
                await consumer.commit()  # BUG: it raises if the group has rebalanced meanwhile.


async def fixed(servers: str, index: Index, should_stop: Callable[[], bool]) -> None:
    async with _consumer(servers) as consumer:
        while not should_stop():
            if await _index_some(consumer, index):
                with suppress(CommitFailedError):  # The consumer rejoins, and reads them again.
                    await consumer.commit()


def _consumer(servers: str) -> AIOKafkaConsumer:
    return AIOKafkaConsumer(
        "products",
        bootstrap_servers=servers,
        group_id="indexer",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        heartbeat_interval_ms=100,
        fetch_max_wait_ms=100,
    )


async def _index_some(consumer: AIOKafkaConsumer, index: Index) -> bool:
    polled = await consumer.getmany(timeout_ms=100, max_records=5)
    for records in polled.values():
        index.update({each.key.decode(): each.value.decode() for each in records})
    return bool(polled)
