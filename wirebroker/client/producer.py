"""Writing records, as an idempotent producer, so that a retry doubles none."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from wirebroker.client.models import NewRecord, Position
from wirebroker.client.partitioner import partition_of
from wirebroker.client.requester import Asker, TopicLayout, check, check_partition, leader_of
from wirebroker.client.transport import Hopeless
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_configs, init_producer_id, metadata, produce
from wirebroker.protocol.topics import by_topic
from wirebroker.records.batch import HEADER_BYTES, SEQUENCE_MODULUS, BatchHeader, seal
from wirebroker.records.record import frame_record, record_content

_BATCH_BYTES = 512 * 1024  # Half of Kafka's default limit. A batch that is refused is halved.
_FRAMING_BYTES = 16
_ALL_REPLICAS = -1
_TOO_LARGE = (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE)
_FORGOTTEN = (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER, ErrorCode.UNKNOWN_PRODUCER_ID)


class _Encoded(NamedTuple):
    number: int  # Its place among the caller's records.
    timestamp: int
    content: bytearray


class _Identity(NamedTuple):
    cluster_id: str | None
    producer_id: int
    epoch: int
    sequences: dict[tuple[str | None, bytes, int], int]


def size_alone(record: NewRecord) -> int:
    """Of a batch that holds only this record, which is what max.message.bytes limits."""
    content = record_content(record.key, record.value, record.headers)
    return HEADER_BYTES + len(frame_record(0, 0, content))


class Producer:
    def __init__(self, asker: Asker, wall_ms: Callable[[], int]) -> None:
        self._asker = asker
        self._wall_ms = wall_ms
        self._turns = itertools.count()
        # One call has an identity to itself, and gives it back only if it knows what was written.
        self._idle: list[_Identity] = []

    async def produce(self, topic: str, records: Sequence[NewRecord]) -> list[Position]:
        if not records:
            return []
        cluster = await self._asker.patiently(partial(self._find_or_create, topic))
        [layout] = cluster.topics
        batches = deque(
            (partition, batch)
            for partition, share in by_topic(self._place(layout, records)).items()
            for batch in _batches(share)
        )
        identity = self._idle.pop() if self._idle else None
        if is_new := identity is None or identity.cluster_id != cluster.cluster_id:
            identity = None
        positions: dict[int, Position] = {}
        while batches:
            partition, batch = batches[0]
            try:
                identity = identity or await self._new_identity(cluster.cluster_id)
                layout, offset = await self._write(identity, layout, partition, batch)
            except ApiError as error:
                if error.code in _TOO_LARGE and (half := len(batch) // 2):
                    batches[0] = partition, batch[half:]
                    batches.appendleft((partition, batch[:half]))
                elif error.code in _FORGOTTEN and not is_new:  # The log has lost its end.
                    identity, is_new = None, True
                else:
                    raise _with_progress(error, len(positions), len(records)) from None
            else:
                batches.popleft()
                for delta, each in enumerate(batch):
                    positions[each.number] = Position(topic, partition, offset + delta)
        assert identity is not None
        self._idle.append(identity)
        return [positions[number] for number in range(len(records))]

    def _place(
        self, layout: TopicLayout, records: Sequence[NewRecord]
    ) -> Iterator[tuple[int, _Encoded]]:
        """One call's records without keys stay together, and so in order."""
        count, now = len(layout.partitions), self._wall_ms()
        for_keyless = next(self._turns) % count
        for number, record in enumerate(records):
            partition = record.partition
            if partition is None:
                partition = for_keyless if record.key is None else partition_of(record.key, count)
            check_partition(layout, partition)
            timestamp = now if record.timestamp is None else record.timestamp
            if not 0 <= timestamp < 2**63:
                raise ApiError(ErrorCode.INVALID_TIMESTAMP, f"{timestamp} is not a timestamp.")
            content = record_content(record.key, record.value, record.headers)
            yield partition, _Encoded(number, timestamp, content)

    async def _find_or_create(self, topic: str) -> metadata.Response:
        cluster = await self._asker.metadata([topic], create=True)
        code = cluster.topics[0].error_code
        # Kafka gives this code both while it creates a topic and when it never will.
        if code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and await self._creates_none(cluster):
            message = f"There is no topic {topic!r}, and auto.create.topics.enable is false."
            raise Hopeless(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
        check(code, f"write to topic {topic!r}")
        return cluster

    async def _creates_none(self, cluster: metadata.Response) -> bool:
        node_id, name = cluster.brokers[0].node_id, "auto.create.topics.enable"
        resource = describe_configs.DescribeConfigsResource(
            ConfigResourceType.BROKER, str(node_id), [name]
        )
        [result] = (await self._asker.call(node_id, describe_configs.Request([resource]))).results
        return any(each.value == "false" for each in result.configs)

    async def _new_identity(self, cluster_id: str | None) -> _Identity:
        async def attempt() -> _Identity:
            response = await self._asker.call(None, init_producer_id.Request(None))
            check(response.error_code, "get a producer id")
            return _Identity(cluster_id, response.producer_id, response.producer_epoch, {})

        return await self._asker.patiently(attempt)

    async def _write(
        self, identity: _Identity, layout: TopicLayout, partition: int, batch: Sequence[_Encoded]
    ) -> tuple[TopicLayout, int]:
        """Returns the layout that proved right, and the batch's first offset."""
        name, is_stale = layout.name or "", False

        async def attempt() -> int:
            nonlocal layout, is_stale
            if is_stale:
                layout = await self._asker.layout(name)
            is_stale = True
            place = name, layout.topic_id, partition
            sequence = identity.sequences.get(place, 0)
            data = produce.PartitionProduceData(partition, _seal(identity, sequence, batch))
            topics = [produce.TopicProduceData(name, layout.topic_id, [data])]
            request = produce.Request(None, _ALL_REPLICAS, self._asker.timeout_ms, topics)
            response = await self._asker.call(leader_of(layout, partition), request)
            [result] = response.responses[0].partition_responses
            check(result.error_code, f"write to {name}-{partition}", _cause(result, batch))
            identity.sequences[place] = (sequence + len(batch)) % SEQUENCE_MODULUS
            return result.base_offset

        offset = await self._asker.patiently(attempt)
        return layout, offset


def _batches(records: Sequence[_Encoded]) -> Iterator[list[_Encoded]]:
    batch: list[_Encoded] = []
    size = 0
    for record in records:
        if batch and size + len(record.content) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += len(record.content) + _FRAMING_BYTES
    yield batch


def _seal(identity: _Identity, sequence: int, batch: Sequence[_Encoded]) -> memoryview:
    base = batch[0].timestamp
    header = BatchHeader(
        last_offset_delta=len(batch) - 1,
        base_timestamp=base,
        max_timestamp=max(each.timestamp for each in batch),
        producer_id=identity.producer_id,
        producer_epoch=identity.epoch,
        base_sequence=sequence,
        record_count=len(batch),
    )
    framed = (frame_record(r.timestamp - base, delta, r.content) for delta, r in enumerate(batch))
    return seal(header, b"".join(framed)).data


def _cause(result: produce.PartitionProduceResponse, batch: Sequence[_Encoded]) -> str | None:
    if result.error_code == ErrorCode.MESSAGE_TOO_LARGE:
        return f"a record of {len(batch[0].content)} bytes does not fit in max.message.bytes"
    of_records = (each.batch_index_error_message for each in result.record_errors)
    return next(of_records, None) or result.error_message


def _with_progress(error: ApiError, written: int, total: int) -> ApiError:
    if not written:
        return error
    return Hopeless(error.code, f"{error.message} {written} of {total} records were written.")
