"""The dead-letter queue (KIP-1191), for records that are rejected or reach the delivery limit."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.share_views import ShareDeliverySettings, ShareSettings
from wirebroker.config.views import TopicSettings
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.controller.topics import BROKER_DEFAULT
from wirebroker.host.machine import Clock
from wirebroker.log.log import Log
from wirebroker.metadata.image import TOPIC_RESOURCE, TopicImage
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.messages import create_topics, produce
from wirebroker.protocol.primitives import unsigned_varint
from wirebroker.records.batch import HEADER_BYTES, Batch, BatchHeader, assemble_batch
from wirebroker.records.compression import decompress
from wirebroker.records.record import encode_record
from wirebroker.records.walk import RecordCursor
from wirebroker.share.in_flight_batches import InFlightBatch

logger = logging.getLogger("wirebroker.share")

T = TypeVar("T")

_ENABLING_SETTING = "errors.deadletterqueue.group.enable"
# Kafka's exact text, since consumers of the topic may match on it.
_REJECTED = "Offset rejected by client."
_EXHAUSTED = "Offset delivery count exceeded the threshold."
_NO_KEY_OR_VALUE = b"\x01\x01"
_MAX_FRAMING_BYTES = 12
_RECORDS_PER_BATCH = 200
_ALL_ACKS, _PRODUCE_TIMEOUT_MS = -1, 15_000
_BACKOFFS_S = (0.1, 1, 2, 4, 8)
_RETRIABLE = (
    ErrorCode.NETWORK_EXCEPTION,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.UNKNOWN_TOPIC_ID,
)


class RunDecompression(Protocol):
    """Runs `work` with a limit on decompressed bytes, in a thread if the limit is large."""

    def __call__(self, work: Callable[[int], T]) -> Awaitable[T]: ...


class DeadLetterQueue:
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        channel: ControllerChannel,
        peers: Peers,
        run_decompression: RunDecompression,
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._channel = channel
        self._peers = peers
        self._run_decompression = run_decompression
        self._last_warning = ""

    async def send(
        self,
        group_id: str,
        group: ShareDeliverySettings,
        log: Log,
        batches: Sequence[InFlightBatch],
    ) -> None:
        """As in Kafka, a failed write is logged and does not block the group."""
        name = group.errors_deadletterqueue_topic_name
        copies = group.errors_deadletterqueue_copy_record_enable
        for in_flight in batches:
            try:
                topic = await self._topic(name)
                await self._send_batch(group_id, log, in_flight, topic, copies=copies)
            except ApiError as error:
                if log.is_closed:
                    raise
                self._warn(group_id, log, error)

    def _warn(self, group_id: str, log: Log, error: ApiError) -> None:
        warning = f"Share group {group_id[:300]!r} archives records of {log.partition}"
        if (warning := f"{warning} without dead letters. {error}") != self._last_warning:
            self._last_warning = warning
            logger.warning("%s", warning)

    async def _topic(self, name: str) -> TopicImage:
        broker = self._settings.view(ShareSettings)
        prefix = broker.errors_deadletterqueue_topic_name_prefix
        if not name.startswith(prefix):
            raise _invalid_topic(
                name, f"lacks the errors.deadletterqueue.topic.name.prefix {prefix!r}"
            )
        if name not in self._channel.metadata.image.topics:
            if not broker.errors_deadletterqueue_auto_create_topics_enable:
                raise _invalid_topic(name, "does not exist")
            values = {_ENABLING_SETTING: "true", "message.timestamp.type": "CreateTime"}
            configs = [create_topics.CreatableTopicConfig(*each) for each in values.items()]
            wanted = create_topics.CreatableTopic(name, BROKER_DEFAULT, BROKER_DEFAULT, (), configs)
            (result,) = (
                await self._channel.call_and_catch_up(create_topics.Request([wanted]))
            ).topics
            if name not in self._channel.metadata.image.topics:
                raise_for_code(result.error_code, result.error_message)
        if not self._settings_of(name).errors_deadletterqueue_group_enable:
            raise _invalid_topic(name, f"does not have {_ENABLING_SETTING}=true")
        return self._channel.metadata.image.topic(name)

    def _settings_of(self, topic: str) -> TopicSettings:
        return self._settings.for_topic(
            self._channel.metadata.image.overrides(TOPIC_RESOURCE, topic)
        )

    async def _send_batch(
        self, group_id: str, log: Log, in_flight: InFlightBatch, topic: TopicImage, *, copies: bool
    ) -> None:
        index = log.partition.partition % len(topic.partitions)
        max_bytes = self._settings_of(topic.name).max_message_bytes - HEADER_BYTES
        records: list[bytes] = []
        size = 0
        for batch in log.batches(min(in_flight.first, log.end_offset)):
            if batch.header.base_offset > in_flight.last:
                break
            for offset, content in await self._run_decompression(
                partial(_contents, batch, in_flight, copies)
            ):
                headers = _headers(group_id, log, offset, in_flight)
                fits = len(content) + len(headers) + _MAX_FRAMING_BYTES <= max_bytes
                record = (content if fits else _NO_KEY_OR_VALUE) + headers
                size += len(record) + _MAX_FRAMING_BYTES
                if records and (size > max_bytes or len(records) == _RECORDS_PER_BATCH):
                    await self._produce(topic, index, records)
                    records, size = [], len(record) + _MAX_FRAMING_BYTES
                records.append(record)
        if records:
            await self._produce(topic, index, records)

    async def _produce(self, topic: TopicImage, index: int, records: Sequence[bytes]) -> None:
        now_ms, count = self._clock.wall_ms(), len(records)
        header = BatchHeader(
            last_offset_delta=count - 1,
            base_timestamp=now_ms,
            max_timestamp=now_ms,
            record_count=count,
        )
        body = b"".join(encode_record(0, delta, record) for delta, record in enumerate(records))
        data = [produce.PartitionProduceData(index, assemble_batch(header, body).data)]
        topics = [produce.TopicProduceData(topic.name, topic.id, data)]
        request = produce.Request(None, _ALL_ACKS, _PRODUCE_TIMEOUT_MS, topics)
        for backoff_s in (*_BACKOFFS_S, None):
            await trio.lowlevel.checkpoint()
            try:
                leader = self._channel.metadata.image.partition(topic.name, index).leader
                reply = await self._peers.call(leader, request)
                result = reply.responses[0].partition_responses[0]
                return raise_for_code(result.error_code, result.error_message)
            except ApiError as error:
                if backoff_s is None or error.code not in _RETRIABLE:
                    raise
                await trio.sleep(backoff_s)
        return None


def _invalid_topic(topic: str, why: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_CONFIG, f"Its dead-letter topic {topic!r} {why}.")


def _contents(
    batch: Batch, in_flight: InFlightBatch, copies: bool, limit: int
) -> list[tuple[int, bytes]]:
    """The offset and the encoded dead-letter key and value of each record in `in_flight`."""
    header, found = batch.header, []
    data = b"" if header.is_control else decompress(header.codec, batch.body, limit)
    cursor = RecordCursor(data)
    while (
        cursor.advance() and (offset := header.base_offset + cursor.offset_delta) <= in_flight.last
    ):
        if offset >= in_flight.first:
            end = cursor.value_start + max(cursor.value_size, 0)
            content = bytes(data[cursor.content_start : end]) if copies else _NO_KEY_OR_VALUE
            found.append((offset, content))
    return found


def _headers(group_id: str, log: Log, offset: int, in_flight: InFlightBatch) -> bytes:
    values = {
        "topic": log.partition.topic,
        "partition": log.partition.partition,
        "offset": offset,
        "group": group_id,
        "delivery.count": in_flight.delivery_count,
        "message": _REJECTED if in_flight.was_rejected else _EXHAUSTED,
    }
    encoded = unsigned_varint(2 * len(values))  # Zigzag encoding doubles a non-negative number.
    for name, value in values.items():
        for text in (f"__dlq.errors.{name}".encode(), str(value).encode()):
            encoded += unsigned_varint(2 * len(text)) + text
    return bytes(encoded)
