"""A service joins the chunks of uploads. It keeps half a file past a rebalance, and corrupts it."""

from collections.abc import Callable
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError

Files = dict[str, bytes]


class Assembler(ConsumerRebalanceListener):  # type: ignore[misc]
    """A file's chunks are adjacent in one partition, and an empty chunk ends it."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.chunks: dict[TopicPartition, list[ConsumerRecord]] = {}

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        pass

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        pass  # BUG: the unfinished file is read again from its start, and its chunks are kept.

    def add(self, partition: TopicPartition, records: list[ConsumerRecord]) -> int:
        """Returns the offset to commit: the start of the unfinished file."""
        chunks = self.chunks.setdefault(partition, [])
        for record in records:
            chunks.append(record)
            if not record.value:
                self.files[record.key.decode()] = b"".join(each.value for each in chunks)
                chunks.clear()
        return int(chunks[0].offset if chunks else records[-1].offset + 1)


class FixedAssembler(Assembler):
    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        for partition in revoked:
            self.chunks.pop(partition, None)


async def buggy(servers: str, files: Files, should_stop: Callable[[], bool]) -> None:
    await _run(servers, Assembler(files), should_stop)


async def fixed(servers: str, files: Files, should_stop: Callable[[], bool]) -> None:
    await _run(servers, FixedAssembler(files), should_stop)


async def _run(servers: str, assembler: Assembler, should_stop: Callable[[], bool]) -> None:
    consumer = AIOKafkaConsumer(
        bootstrap_servers=servers,
        group_id="assembler",
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        heartbeat_interval_ms=100,
        fetch_max_wait_ms=100,
    )
    consumer.subscribe(["uploads"], listener=assembler)
    async with consumer:
        while not should_stop():
            polled = await consumer.getmany(timeout_ms=100, max_records=4)
            if offsets := {each: assembler.add(each, polled[each]) for each in polled}:
                with suppress(CommitFailedError, IllegalStateError):  # The group has rebalanced.
                    await consumer.commit(offsets)
