"""Keeps the state in step with the topic `_schemas`: decide, append, replay.

It takes itself to be the only writer. Others may delete the topic or copy records into it.
"""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import trio

from wirebroker.client.client import Client
from wirebroker.client.models import NewRecord, Record
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.schema_registry.errors import Code, RegistryError
from wirebroker.schema_registry.records import BARRIER, StoreRecord
from wirebroker.schema_registry.state import RegistryState

logger = logging.getLogger("wirebroker.registry")

T = TypeVar("T")

TOPIC = "_schemas"
_TOPIC_CONFIG = {"cleanup.policy": "compact", "max.message.bytes": str(8 * 1024 * 1024)}
_PAGE_RECORDS = 200
_BROKER_CHECK_TIMEOUT_S = 0.5


class _End(NamedTuple):
    topic_id: str | None
    offset: int


class RunInThread(Protocol):
    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


class SchemaStore:
    def __init__(self, client: Client, replicas: int, run_in_thread: RunInThread) -> None:
        self._client = client
        self._replicas = replicas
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
        # After a start or a failed append, the log may end in a record that is committed later.
        self._needs_barrier = True

    async def read(self, query: Callable[[RegistryState], T]) -> T:
        """While the brokers are down, it answers from what it has loaded."""
        with _as_store_error():
            await self._catch_up(may_skip=self._has_loaded)
        return await self._run(query)

    async def write(self, decide: Callable[[RegistryState], tuple[list[StoreRecord], T]]) -> T:
        """Returns once every in-sync replica has the records."""
        records, result = await self.read(decide)  # Most registrations change nothing.
        if not records:
            return result
        async with self._writing:
            with _as_store_error():
                await self._catch_up(may_skip=False)
                if self._topic_id is None:
                    await self._client.create_topic(TOPIC, 1, self._replicas, _TOPIC_CONFIG)
                    self._needs_barrier = True
                if self._needs_barrier:
                    await self._append([BARRIER])
                state = self._state
                records, result = await self._run(decide)
                if state is not self._state:
                    raise RegistryError(Code.STORE_ERROR, f"{TOPIC} was replaced: try again.")
                await self._append(records)
        return result

    async def _run(self, query: Callable[[RegistryState], T]) -> T:
        async with self._using_state:
            return await self._run_in_thread(partial(query, self._state))

    async def _append(self, records: Sequence[StoreRecord]) -> None:
        encoded = (each.encode() for each in records)
        self._needs_barrier = True
        await self._client.produce(TOPIC, [NewRecord(value, key) for key, value in encoded])
        await self._catch_up(may_skip=False)
        self._needs_barrier = False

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


@contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        is_large = error.code == ErrorCode.MESSAGE_TOO_LARGE
        code = Code.SCHEMA_TOO_LARGE if is_large else Code.STORE_ERROR
        raise RegistryError(code, f"Error in the topic {TOPIC}: {error.message}") from None
