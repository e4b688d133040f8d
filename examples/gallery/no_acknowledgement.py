"""A service writes an audit log. With acks=0 it never learns that the broker refused an entry."""

from collections.abc import Iterable

from aiokafka import AIOKafkaProducer


async def buggy(servers: str, entries: Iterable[str]) -> None:
    # BUG: send_and_wait() then waits only until the request is written to the socket.
    await _record(AIOKafkaProducer(bootstrap_servers=servers, acks=0), entries)


async def fixed(servers: str, entries: Iterable[str]) -> None:
    producer = AIOKafkaProducer(bootstrap_servers=servers, acks="all", enable_idempotence=True)
    await _record(producer, entries)


async def _record(producer: AIOKafkaProducer, entries: Iterable[str]) -> None:
    async with producer:
        for entry in entries:
            await producer.send_and_wait("audit", entry.encode())
