"""Keeps the state in step with the topic `_schemas`: decide, append, replay.

A writer that has read up to offset N appends on condition that the log still ends there. So of all
who decided on that state, in any process, one wins, and the rest decide again. Unlike a
transactional id, this needs no coordinator to be up.

Others may also delete the topic, or copy records into it.
"""

import logging
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from itertools import count
from typing import NamedTuple, Protocol, TypeVar

import trio

from wirebroker.client.client import Client
from wirebroker.client.models import NewRecord, Record
from wirebroker.host.machine import RunInThread
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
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
_QUERY_WAIT_MS = 50
_UNREADABLE = (
    AttributeError,
    KeyError,
    OverflowError,
    RecursionError,
    RegistryError,
    TypeError,
    ValueError,
)
_BROKER_CHECK_TIMEOUT_S, _WRITE_TIMEOUT_S, _BACKOFF_S = 0.5, 30, 0.01


class _End(NamedTuple):
    topic_id: str | None
    offset: int


class Store(Protocol):
    async def read(self, query: Callable[[RegistryState], T]) -> T: ...

    async def write(self, decide: Callable[[RegistryState], tuple[list[StoreRecord], T]]) -> T: ...


class _Loaded:
    """The state as of an offset."""

    def __init__(self, topic_id: str | None) -> None:
        self.state = RegistryState()
        self.end = _End(topic_id, 0)
        self.is_complete = False  # It has reached the log's end once.
        self.is_compacted = False  # Checked before the first write.
        self.queries = 0  # They read `state` from other threads.
        self.query_ended = Signal()
        # Another registry may spell a key otherwise, and compaction compares bytes.
        self.other_keys: dict[bytes, set[bytes]] = {}

    def for_replay(self) -> "_Loaded":
        """A copy if a slow query is reading it, so that the query holds up nothing."""
        if not self.queries:
            return self
        copied = copy(self)
        copied.state, copied.queries = self.state.copy(), 0
        return copied


class SchemaStore:
    def __init__(self, client: Client, run_in_thread: RunInThread) -> None:
        self._client = client
        self._run_in_thread = run_in_thread
        self._writing = trio.StrictFIFOLock()
        self._replaying = trio.StrictFIFOLock()
        self._forgotten = 0
        self.forget()

    def forget(self) -> None:
        """For when the topic has been replaced, so that an outage cannot hide that."""
        self._loaded = _Loaded(None)
        self._forgotten += 1

    async def read(self, query: Callable[[RegistryState], T]) -> T:
        """While the brokers are down, it answers from what it has loaded."""
        return (await self._query(query, may_skip=self._loaded.is_complete))[1]

    async def write(self, decide: Callable[[RegistryState], tuple[list[StoreRecord], T]]) -> T:
        """Returns once every in-sync replica has the records."""
        # Without the lock, since most registrations change nothing and some take seconds.
        seen, (records, result) = await self._query(decide, may_skip=self._loaded.is_complete)
        if not records:
            return result
        async with self._writing:
            with _as_store_error(), trio.move_on_after(_WRITE_TIMEOUT_S):
                for attempt in count():
                    if seen.topic_id is None:
                        await self._create_topic()
                    elif await self._append(seen, records):
                        return result
                    await trio.sleep(random.uniform(0, _BACKOFF_S * min(attempt, 10)))
                    seen, (records, result) = await self._query(decide, may_skip=False)
        message = f"Cannot write to the topic {TOPIC} in time. Is a transaction open on it?"
        raise RegistryError(Code.STORE_ERROR, message)

    async def _query(
        self, query: Callable[[RegistryState], T], *, may_skip: bool
    ) -> tuple[_End, T]:
        with _as_store_error():
            await self._catch_up(may_skip=may_skip)
        loaded = self._loaded
        loaded.queries += 1
        try:
            return loaded.end, await self._run_in_thread(partial(query, loaded.state))
        finally:
            loaded.queries -= 1
            loaded.query_ended.fire()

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
        loaded, offset = self._loaded, seen.offset
        if loaded.end != seen:
            return False
        if records and not loaded.is_compacted:  # A client's lookup may have auto-created it.
            if (await self._client.topic_config(TOPIC))["cleanup.policy"].value != "compact":
                await self._client.alter_topic(TOPIC, _TOPIC_CONFIG)
            loaded.is_compacted = True
        for batch in _batches(records, loaded.other_keys):
            if not await self._client.produce_at(TOPIC, seen.topic_id, offset, batch):
                return False
            offset += len(batch)
        await self._catch_up(may_skip=True)  # So that an outage from now on does not hide it.
        return True

    async def _catch_up(self, *, may_skip: bool) -> None:
        while True:
            forgotten, known, found = self._forgotten, self._loaded.end, None
            with trio.move_on_after(_BROKER_CHECK_TIMEOUT_S if may_skip else math.inf):
                try:
                    found = await self._find_end(may_wait=not may_skip)
                except ApiError:
                    if not may_skip:
                        raise
            if found is None:
                if self._loaded.is_complete:
                    return
                may_skip = False
                continue
            async with self._replaying:
                if forgotten == self._forgotten:  # Or what was found may be of an earlier topic.
                    if found.topic_id != self._loaded.end.topic_id or found.offset < known.offset:
                        self.forget()
                        self._loaded = _Loaded(found.topic_id)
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
        """Returns False if it must begin again."""
        forgotten = self._forgotten
        while (offset := (loaded := self._loaded).end.offset) < end:
            page = await self._client.read(TOPIC, 0, offset, limit=_PAGE_RECORDS)
            await wait(
                Condition(lambda: not self._loaded.queries, [loaded.query_ended]), _QUERY_WAIT_MS
            )
            if forgotten != self._forgotten:
                return False
            if page.next_offset <= offset:
                break  # An open transaction holds back the rest.
            if loaded.is_complete and len(page.records) < page.next_offset - offset:
                self.forget()  # Compaction may have removed a tombstone that it never saw.
                return False
            loaded = self._loaded = loaded.for_replay()
            for record in page.records:
                _replay(loaded, record)
            loaded.end = loaded.end._replace(offset=page.next_offset)
        self._loaded.is_complete = True
        return True


def _replay(loaded: _Loaded, record: Record) -> None:
    try:
        decoded = StoreRecord.decode(record.key, record.value)
        loaded.state.replay(decoded)
        if record.key and (own := decoded.own_key) != record.key:
            others = loaded.other_keys.setdefault(own, set())
            (others.discard if record.value is None else others.add)(record.key)
    except _UNREADABLE:
        logger.warning("Skipping offset %d of %s: it is not a registry's", record.offset, TOPIC)


def _batches(
    records: Sequence[StoreRecord], other_keys: Mapping[bytes, set[bytes]]
) -> Iterator[list[NewRecord]]:
    """More than one only when a subject with many large versions is deleted."""
    batch: list[NewRecord] = []
    size = 0
    for key, value in (each.encode() for each in records):
        size += (own := len(key) + len(value or b""))
        if batch and size > _BATCH_BYTES:
            yield batch
            batch, size = [], own
        batch += (NewRecord(None, other) for other in sorted(other_keys.get(key, ())))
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
