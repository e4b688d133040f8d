"""An idempotent producer, so that a retry duplicates no record."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

from wirebroker.client.models import NewRecord, Position
from wirebroker.client.partitioner import Partitioner, partition_for_key
from wirebroker.client.requester import (
    Requester,
    TopicMetadata,
    check_error_code,
    check_partition,
    leader_of,
)
from wirebroker.client.topics import broker_setting
from wirebroker.client.transport import NonRetriableError
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import init_producer_id, metadata, produce
from wirebroker.protocol.topics import group_by_topic
from wirebroker.records.batch import HEADER_BYTES, SEQUENCE_MODULUS, BatchHeader, assemble_batch
from wirebroker.records.record import encode_record, encode_record_content

_BATCH_BYTES = 512 * 1024  # Half of Kafka's default limit. A batch that is refused is halved.
_FRAMING_BYTES = 16
_ALL_REPLICAS = -1
_TOO_LARGE = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE)
_STATE_LOST = (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.UNKNOWN_PRODUCER_ID)


class _EncodedRecord(NamedTuple):
    number: int  # Its place among the caller's records.
    timestamp: int
    content: bytearray


class _ProducerSession(NamedTuple):
    cluster_id: str | None
    producer_id: int
    epoch: int
    sequences: dict[tuple[str | None, bytes, int], int]


def single_record_batch_size(record: NewRecord) -> int:
    """Of a batch that holds only this record, which is what max.message.bytes limits."""
    content = encode_record_content(record.key, record.value, record.headers)
    return HEADER_BYTES + len(encode_record(0, 0, content))


class Producer:
    def __init__(self, requester: Requester, wall_ms: Callable[[], int]) -> None:
        self._requester = requester
        self._wall_ms = wall_ms
        self._round_robin = itertools.count()
        # One call has a producer id to itself, and returns it only if it knows what was written.
        self._idle: list[_ProducerSession] = []

    async def produce(
        self, topic: str, records: Sequence[NewRecord], partitioner: Partitioner
    ) -> list[Position]:
        if partitioner not in get_args(Partitioner):
            message = (
                f"The partitioner is murmur2 (Java's) or crc32 (librdkafka's), not {partitioner!r}."
            )
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        if not records:
            return []
        cluster = await self._requester.with_retries(partial(self._find_or_create, topic))
        [topic_metadata] = cluster.topics
        batches = deque(
            (partition, batch)
            for partition, encoded in group_by_topic(
                self._assign_partitions(topic_metadata, records, partitioner)
            ).items()
            for batch in _batches(encoded)
        )
        session = self._idle.pop() if self._idle else None
        if is_new := session is None or session.cluster_id != cluster.cluster_id:
            session = None
        positions: dict[int, Position] = {}
        while batches:
            partition, batch = batches[0]
            try:
                session = session or await self._init_producer_id(cluster.cluster_id)
                topic_metadata, offset = await self._write(
                    session, topic_metadata, partition, batch
                )
            except ApiError as error:
                if error.code in _TOO_LARGE and (half := len(batch) // 2):
                    batches[0] = partition, batch[half:]
                    batches.appendleft((partition, batch[:half]))
                elif error.code in _STATE_LOST and not is_new:  # The log was truncated.
                    session, is_new = None, True
                else:
                    raise _with_progress(error, len(positions), len(records)) from None
            else:
                batches.popleft()
                for delta, each in enumerate(batch):
                    positions[each.number] = Position(topic, partition, offset + delta)
        assert session is not None
        self._idle.append(session)
        return [positions[number] for number in range(len(records))]

    async def produce_once(
        self, topic_metadata: TopicMetadata, producer_id: int, records: Sequence[NewRecord]
    ) -> None:
        """One batch to partition 0, at sequence 0."""
        placed = [each._replace(partition=0) for each in records]
        batch = [each for _, each in self._assign_partitions(topic_metadata, placed, "murmur2")]
        session = _ProducerSession(None, producer_id, 0, {})
        await self._write(session, topic_metadata, 0, batch, is_pinned=True)

    def _assign_partitions(
        self, topic_metadata: TopicMetadata, records: Sequence[NewRecord], partitioner: Partitioner
    ) -> Iterator[tuple[int, _EncodedRecord]]:
        """One call's records without keys stay together, and so in order."""
        count, now = len(topic_metadata.partitions), self._wall_ms()
        for_keyless = next(self._round_robin) % count
        for number, record in enumerate(records):
            partition = record.partition
            if partition is None:
                partition = (
                    for_keyless
                    if record.key is None
                    else partition_for_key(record.key, count, partitioner)
                )
            check_partition(topic_metadata, partition)
            timestamp = now if record.timestamp is None else record.timestamp
            if not 0 <= timestamp < 2**63:
                raise ApiError(ErrorCode.INVALID_TIMESTAMP, f"{timestamp} is not a timestamp.")
            content = encode_record_content(record.key, record.value, record.headers)
            yield partition, _EncodedRecord(number, timestamp, content)

    async def _find_or_create(self, topic: str) -> metadata.Response:
        cluster = await self._requester.metadata([topic], create=True)
        code = cluster.topics[0].error_code
        # Kafka gives this code both while it creates a topic and when it never will.
        if code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and await self._is_auto_create_off():
            message = f"There is no topic {topic!r}, and auto.create.topics.enable is false."
            raise NonRetriableError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        check_error_code(code, f"write to topic {topic!r}")
        return cluster

    async def _is_auto_create_off(self) -> bool:
        return await broker_setting(self._requester, "auto.create.topics.enable") == "false"

    async def _init_producer_id(self, cluster_id: str | None) -> _ProducerSession:
        async def attempt() -> _ProducerSession:
            response = await self._requester.call(None, init_producer_id.Request(None))
            check_error_code(response.error_code, "get a producer id")
            return _ProducerSession(cluster_id, response.producer_id, response.producer_epoch, {})

        return await self._requester.with_retries(attempt)

    async def _write(
        self,
        session: _ProducerSession,
        topic_metadata: TopicMetadata,
        partition: int,
        batch: Sequence[_EncodedRecord],
        *,
        is_pinned: bool = False,
    ) -> tuple[TopicMetadata, int]:
        """Returns the topic metadata that worked, and the batch's first offset.

        If `is_pinned`, it does not go on to a new topic of the same name.
        """
        name, topic_id, is_stale = topic_metadata.name or "", topic_metadata.topic_id, False

        async def attempt() -> int:
            nonlocal topic_metadata, is_stale
            if is_stale:
                topic_metadata = await self._requester.topic_metadata(name)
            if is_pinned and topic_metadata.topic_id != topic_id:
                raise NonRetriableError(ErrorCode.UNKNOWN_TOPIC_ID, f"{name} was replaced.")
            is_stale = True
            topic_partition = name, topic_metadata.topic_id, partition
            sequence = session.sequences.get(topic_partition, 0)
            data = produce.PartitionProduceData(partition, _build_batch(session, sequence, batch))
            topics = [produce.TopicProduceData(name, topic_metadata.topic_id, [data])]
            request = produce.Request(None, _ALL_REPLICAS, self._requester.timeout_ms, topics)
            response = await self._requester.call(leader_of(topic_metadata, partition), request)
            [result] = response.responses[0].partition_responses
            check_error_code(
                result.error_code, f"write to {name}-{partition}", _cause(result, batch)
            )
            session.sequences[topic_partition] = (sequence + len(batch)) % SEQUENCE_MODULUS
            return result.base_offset

        offset = await self._requester.with_retries(attempt)
        return topic_metadata, offset


def _batches(records: Sequence[_EncodedRecord]) -> Iterator[list[_EncodedRecord]]:
    batch: list[_EncodedRecord] = []
    size = 0
    for record in records:
        if batch and size + len(record.content) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += len(record.content) + _FRAMING_BYTES
    yield batch


def _build_batch(
    session: _ProducerSession, sequence: int, batch: Sequence[_EncodedRecord]
) -> memoryview:
    base = batch[0].timestamp
    header = BatchHeader(
        last_offset_delta=len(batch) - 1,
        base_timestamp=base,
        max_timestamp=max(each.timestamp for each in batch),
        producer_id=session.producer_id,
        producer_epoch=session.epoch,
        base_sequence=sequence,
        record_count=len(batch),
    )
    framed = (encode_record(r.timestamp - base, delta, r.content) for delta, r in enumerate(batch))
    return assemble_batch(header, b"".join(framed)).data


def _cause(result: produce.PartitionProduceResponse, batch: Sequence[_EncodedRecord]) -> str | None:
    if result.error_code == ErrorCode.MESSAGE_TOO_LARGE:
        return f"a record of {len(batch[0].content)} bytes does not fit in max.message.bytes"
    of_records = (each.batch_index_error_message for each in result.record_errors)
    return next(of_records, None) or result.error_message


def _with_progress(error: ApiError, written: int, total: int) -> ApiError:
    if not written:
        return error
    return NonRetriableError(
        error.code, f"{error.message} {written} of {total} records were written."
    )
