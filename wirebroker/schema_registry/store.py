"""Keeps the state in step with the topic `_schemas`: decide, append, replay.

Writers in other processes are fenced by Kafka's idempotence. A writer that has read up to offset N
appends as the producer with the id `_FIRST_PRODUCER_ID + N`, at sequence 0. The leader takes only
one such batch, so of all who decided on that state one wins, and the rest decide again. Unlike a
transactional id, this needs no coordinator to be up.

Others may also delete the topic, or copy records into it.
"""

import logging
import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple, Protocol, TypeVar

import trio

from wirebroker.client.client import Client
from wirebroker.client.models import NewRecord, Record
from wirebroker.host.machine import RunInThread
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.schema_registry.errors import Code, RegistryError
from wirebroker.schema_registry.records import StoreRecord
from wirebroker.schema_registry.state import RegistryState

logger = logging.getLogger("wirebroker.registry")

T = TypeVar("T")

TOPIC = "_schemas"
_TOPIC_CONFIG = {"cleanup.policy": "compact", "max.message.bytes": str(8 * 1024 * 1024)}
_PAGE_RECORDS = 200
_MAX_REPLICAS = 3
_BATCH_BYTES = 512 * 1024
_FIRST_PRODUCER_ID = 2**62  # The controller counts up from 0.
_BROKER_CHECK_TIMEOUT_S, _WRITE_TIMEOUT_S, _BACKOFF_S = 0.5, 30, 0.01


class _End(NamedTuple):
    topic_id: str | None
    offset: int


class Store(Protocol):
    async def read(self, query: Callable[[RegistryState], T]) -> T: ...

    async def write(self, decide: Callable[[RegistryState], tuple[list[StoreRecord], T]]) -> T: ...


class SchemaStore:
    def __init__(self, client: Client, run_in_thread: RunInThread) -> None:
        self._client = client
        self._run_in_thread = run_in_thread
        self._writing = trio.StrictFIFOLock()
        self._using_state = trio.StrictFIFOLock()  # A query reads it from another thread.
        self.forget()

    def forget(self) -> None:
        """For when the topic has been replaced, so that an outage cannot hide that."""
        self._state = RegistryState()
        self._topic_id: str | None = None
        self._next_offset = 0
        self._has_loaded = False

    async def read(self, query: Callable[[RegistryState], T]) -> T:
        """While the brokers are down, it answers from what it has loaded."""
        with _as_store_error():
            await self._catch_up(may_skip=self._has_loaded)
        async with self._using_state:
            return await self._run_in_thread(partial(query, self._state))

    async def write(self, decide: Callable[[RegistryState], tuple[list[StoreRecord], T]]) -> T:
        """Returns once every in-sync replica has the records."""
        records, result = await self.read(decide)  # Most registrations change nothing.
        if not records:
            return result
        async with self._writing:
            with _as_store_error(), trio.move_on_after(_WRITE_TIMEOUT_S):
                for attempt in count():
                    await self._catch_up(may_skip=False)
                    if self._topic_id is None:
                        await self._create_topic()
                        continue
                    async with self._using_state:
                        seen = _End(self._topic_id, self._next_offset)
                        records, result = await self._run_in_thread(partial(decide, self._state))
                    if await self._append(seen, records):
                        return result
                    await trio.sleep(random.uniform(0, _BACKOFF_S * min(attempt, 10)))
        raise RegistryError(Code.STORE_ERROR, f"Cannot write to the topic {TOPIC} in time.")

    async def _create_topic(self) -> None:
        replicas = min(len(await self._client.brokers()), _MAX_REPLICAS)
        try:
            await self._client.create_topic(TOPIC, 1, replicas, _TOPIC_CONFIG)
        except ApiError as error:
            if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
                raise
            await trio.sleep(_BACKOFF_S)  # Until this broker hears of it.

    async def _append(self, seen: _End, records: Sequence[StoreRecord]) -> bool:
        """Returns False if another writer came first, or the topic was replaced."""
        offset = seen.offset
        for batch in _batches(records):
            producer_id = _FIRST_PRODUCER_ID + offset
            written_at = await self._client.produce_once(TOPIC, seen.topic_id, producer_id, batch)
            if written_at is None:
                return False
            await self._catch_up(may_skip=False)
            offset = written_at + len(batch)
        return True

    async def _catch_up(self, *, may_skip: bool) -> None:
        while True:
            state, known_end, found = self._state, self._next_offset, None
            with trio.move_on_after(_BROKER_CHECK_TIMEOUT_S if may_skip else math.inf):
                try:
                    found = await self._find_end(may_wait=not may_skip)
                except ApiError:
                    if not may_skip:
                        raise
            if found is None:
                return
            async with self._using_state:
                if state is self._state:  # Or what was found may be of an earlier topic.
                    if found.topic_id != self._topic_id or found.offset < known_end:
                        self.forget()
                        self._topic_id = found.topic_id
                    if await self._replay_to(found.offset):
                        return

    async def _find_end(self, *, may_wait: bool) -> _End | None:
        try:
            (topic,) = await self._client.topics([TOPIC])
        except ApiError as error:
            if error.code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                raise
            return _End(None, 0)
        if len(topic.partitions) != 1:
            message = f"{TOPIC} has {len(topic.partitions)} partitions, and must have one."
            raise RegistryError(Code.STORE_ERROR, message)
        if (end := topic.partitions[0].end_offset) is None and may_wait:
            end = (await self._client.offset_ranges(TOPIC))[0].stop  # It waits for a leader.
        return None if end is None else _End(topic.id, end)

    async def _replay_to(self, end: int) -> bool:
        """Returns False if it was told to forget meanwhile."""
        state = self._state
        while self._next_offset < end:
            page = await self._client.read(TOPIC, 0, self._next_offset, limit=_PAGE_RECORDS)
            if state is not self._state:
                return False
            for record in page.records:
                self._replay(record)
            if page.next_offset <= self._next_offset:
                break  # An open transaction holds back the rest.
            self._next_offset = page.next_offset
        self._has_loaded = True
        return True

    def _replay(self, record: Record) -> None:
        try:
            self._state.replay(StoreRecord.decode(record.key, record.value))
        except (AttributeError, KeyError, RecursionError, RegistryError, TypeError, ValueError):
            logger.warning("Skipping offset %d of %s: it is not a registry's", record.offset, TOPIC)


def _batches(records: Sequence[StoreRecord]) -> Iterator[list[NewRecord]]:
    """More than one only when a subject with many large versions is deleted."""
    batch: list[NewRecord] = []
    size = 0
    for key, value in (each.encode() for each in records):
        size += (own := len(key) + len(value or b""))
        if batch and size > _BATCH_BYTES:
            yield batch
            batch, size = [], own
        batch.append(NewRecord(value, key))
    if batch:
        yield batch


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        is_large = error.code == ErrorCode.MESSAGE_TOO_LARGE
        code = Code.SCHEMA_TOO_LARGE if is_large else Code.STORE_ERROR
        raise RegistryError(code, f"Error in the topic {TOPIC}: {error.message}") from None
