"""Records what Produce requests show: settings, load, keys and batches that are stored twice."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from wirebroker.api.request_context import RequestContext
from wirebroker.devtools.control.diagnostics.bounded import BoundedDict
from wirebroker.devtools.control.diagnostics.connections import ClientConnection, Connections
from wirebroker.devtools.control.diagnostics.observations import (
    MAX_ENTRIES,
    Duplicates,
    KeyPlace,
    Observations,
    TopicLoad,
    Writes,
)
from wirebroker.devtools.control.diagnostics.transaction_history import Place
from wirebroker.devtools.control.interceptor import OnReply
from wirebroker.metadata.image import TopicImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import produce
from wirebroker.protocol.schema import Message
from wirebroker.records.batch import HEADER_BYTES, Batch, read_header
from wirebroker.records.compression import DecompressedTooLarge, decompress
from wirebroker.records.walk import MalformedRecord, RecordCursor

FENCED = (ErrorCode.PRODUCER_FENCED, ErrorCode.INVALID_PRODUCER_EPOCH)
_ALL_ACKS = -1
_SAMPLED_KEYS = 1000  # Of each connection.
_MAX_READ_BYTES = 256 * 1024  # Of a batch whose records are looked at.
_KEPT_KEY_BYTES = 100
_RECENT_BATCHES, _SUSPECT_RECORDS, _SUSPECT_BATCHES = 5000, 1000, 20


class _Stored(NamedTuple):
    connection: ClientConnection
    offset: int


class _Suspects:
    """Records that were stored although their producer was not told so."""

    def __init__(self) -> None:
        self.offsets = BoundedDict[int, int](_SUSPECT_RECORDS)  # By the hash of key and value.
        self.batches_left = 0


class ProduceRecorder:
    def __init__(self, seen: Observations, connections: Connections) -> None:
        self._seen = seen
        self._connections = connections
        self._recent = BoundedDict[tuple[Place, int], _Stored](_RECENT_BATCHES)  # With the CRC.
        self._suspects = BoundedDict[tuple[Place, str], _Suspects](MAX_ENTRIES // 10)

    def on_request(self, context: RequestContext, request: produce.Request) -> OnReply:
        """The headers are read now, since the request's buffer may be reused before its reply."""
        batches = {}
        for topic in request.topic_data:
            for each in topic.partition_data:
                data = each.records
                if isinstance(data, memoryview) and len(data) >= HEADER_BYTES:
                    batches[topic.name or topic.topic_id, each.index] = Batch(
                        read_header(data), data
                    )
        return partial(self._on_reply, context, request, batches)

    def _on_reply(
        self,
        context: RequestContext,
        request: produce.Request,
        batches: dict[tuple[str | bytes, int], Batch],
        reply: Message | None,
        is_delivered: bool,
    ) -> None:
        connection, image = self._connections.of(context, "producer"), context.image
        connection.last_ms = context.broker.host.monotonic_ms()
        connection.was_dropped |= not is_delivered
        for key, index, code, offset in _results(batches, reply):
            batch = batches.get((key, index))
            name = key if isinstance(key, str) else image.topic_names.get(key, "")
            if batch is None or (topic := image.topics.get(name)) is None:
                continue
            header, transactional_id = batch.header, request.transactional_id
            if code in FENCED and transactional_id is not None:
                self._seen.transactions.on_fenced(transactional_id, header.producer_epoch)
            if code and offset < 0:
                continue
            connection.records += header.record_count
            self._note_settings(connection, name, request.acks, batch)
            self._note_load(connection, topic, index, batch)
            place = name, index, topic.id
            if header.is_transactional and transactional_id is not None:
                offsets = range(offset, offset + header.record_count)
                self._seen.transactions.on_write(transactional_id, place, offsets)
            elif not header.has_producer and offset >= 0:
                self._check_duplicate(connection, place, batch, offset, is_delivered and not code)

    def _note_settings(self, client: ClientConnection, topic: str, acks: int, batch: Batch) -> None:
        if acks != _ALL_ACKS or not batch.header.has_producer:
            key, every = (client.family, topic), self._seen.writes
            writes = every.get(key) or every.put(key, Writes(client.client_id))
            if acks == _ALL_ACKS:
                writes.plain_batches += 1
            else:
                writes.acks, writes.client_id = acks, client.client_id

    def _note_load(
        self, client: ClientConnection, topic: TopicImage, index: int, batch: Batch
    ) -> None:
        if (count := len(topic.partitions)) == 1:
            return
        load = self._seen.loads.get(topic.name)
        if load is None or load.partition_count != count:
            load = self._seen.loads.put(topic.name, TopicLoad(count))
        load.client_id = client.client_id
        load.batches += 1
        load.records[index] += batch.header.record_count
        if client.sampled_keys < _SAMPLED_KEYS and not load.ignores_keys:
            _sample_keys(client, load, index, batch)

    def _check_duplicate(
        self, client: ClientConnection, place: Place, batch: Batch, offset: int, is_acked: bool
    ) -> None:
        """Equal records are a retry only after a failed reply, or on a new connection."""
        header, earlier = batch.header, self._recent.get((place, batch.header.crc))
        self._recent.put((place, header.crc), _Stored(client, offset))
        suspects = self._suspects.get((place, client.client_id))
        repeats: list[tuple[int, int]] = []
        if suspects and suspects.batches_left and suspects.offsets:
            suspects.batches_left -= 1
            for delta, record in enumerate(_records(batch, _SUSPECT_RECORDS)):  # It may rebatch.
                if (first := suspects.offsets.pop(hash(record), None)) is not None:
                    repeats.append((first, offset + delta))
        count = len(repeats)
        if not count and earlier and _has_reconnected(earlier.connection, client):
            repeats, count = [(earlier.offset, offset)], header.record_count
        if count:
            every = self._seen.duplicates
            found = every.get(place) or every.put(place, Duplicates(client.client_id, repeats[0]))
            found.records += count
        if not is_acked:
            suspects = suspects or self._suspects.put((place, client.client_id), _Suspects())
            suspects.batches_left = _SUSPECT_BATCHES
            for delta, record in enumerate(_records(batch, _SUSPECT_RECORDS)):
                suspects.offsets.put(hash(record), offset + delta)


def _sample_keys(client: ClientConnection, load: TopicLoad, index: int, batch: Batch) -> None:
    client.sampled_keys += 1
    here = KeyPlace(client.client_id, index, client.broker, client.number)
    for key, _ in _records(batch, 100):
        client.sampled_keys += 1
        if not key or len(key) > _KEPT_KEY_BYTES:
            continue
        earlier = load.keys.get(key) or load.keys.put(key, here)
        if earlier.partition == index:
            continue
        if earlier.is_from_another_client(here):
            load.split_key = load.split_key or (key, earlier, here)
        elif earlier.connection == here.connection:
            load.split_key, load.ignores_keys = None, True
            return


def _has_reconnected(one: ClientConnection, other: ClientConnection) -> bool:
    """Either may be stored first: the broker can still hold a request that its client gave up."""
    is_same_client = one is not other and one.client_id == other.client_id
    return is_same_client and (one.is_closed or other.is_closed)


def _results(
    batches: dict[tuple[str | bytes, int], Batch], reply: Message | None
) -> Iterator[tuple[str | bytes, int, int, int]]:
    """Each partition's error code and offset. With acks=0 there is no reply to give either."""
    if not isinstance(reply, produce.Response):
        yield from ((*key, 0, -1) for key in batches)
        return
    for topic in reply.responses:
        for each in topic.partition_responses:
            yield topic.name or topic.topic_id, each.index, each.error_code, each.base_offset


def _records(batch: Batch, limit: int) -> list[tuple[bytes | None, bytes | None]]:
    """The first keys and values. None of a large batch, which would hold up the broker."""
    found: list[tuple[bytes | None, bytes | None]] = []
    with suppress(ApiError, DecompressedTooLarge, MalformedRecord):
        if len(batch.data) <= 4 * _MAX_READ_BYTES and batch.has_valid_crc():
            data = memoryview(decompress(batch.header.codec, batch.body, _MAX_READ_BYTES))
            cursor = RecordCursor(data)
            while len(found) < limit and cursor.advance():
                key = data[cursor.key_start : cursor.key_start + max(cursor.key_size, 0)]
                value = data[cursor.value_start : cursor.value_start + max(cursor.value_size, 0)]
                found.append((bytes(key), bytes(value)))
    return found
