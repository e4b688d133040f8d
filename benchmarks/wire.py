"""Sends ready-made requests, so that the client costs next to nothing."""

import socket
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any, Self

from wirebroker.protocol import frames
from wirebroker.protocol.errors import raise_for_code
from wirebroker.protocol.messages import (
    create_topics,
    delete_topics,
    fetch,
    list_offsets,
    metadata,
    produce,
)
from wirebroker.protocol.schema import NO_ID, ApiRequest, ResponseT
from wirebroker.records.batch import Batch, Codec, assemble_batch
from wirebroker.records.compression import compress
from wirebroker.records.record import build_batch

# The latest, which Java 4.4 sends.
PRODUCE_VERSION, FETCH_VERSION = produce.Request.VERSIONS[-1], fetch.Request.VERSIONS[-1]
RECORDS_IN_16_KB, RECORDS_IN_1_MB = 148, 9000
_IN_FLIGHT = 5
_PATIENCE_S = 120
_LATEST = -1


class Topic(str):
    """A topic's name, with the id by which Produce and Fetch know it."""

    id = NO_ID


class Wire:
    def __init__(self, host: str, port: int) -> None:
        self.socket = socket.create_connection((host, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self.socket.makefile("rb")
        self._space = memoryview(b"")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._reader.close()
        self.socket.close()

    def receive(self) -> memoryview:
        """Good until the next."""
        size = int.from_bytes(self._reader.read(frames.LENGTH.size))
        if size > len(self._space):
            self._space = memoryview(bytearray(size))
        if not size or self._reader.readinto(self._space[:size]) < size:
            raise ConnectionError("the broker closed the connection")
        return self._space[:size]

    def call(self, request: ApiRequest[ResponseT], version: int) -> ResponseT:
        self.socket.sendall(framed(request, version))
        return frames.read_response(request.RESPONSE, version, bytes(self.receive()))[1]

    def pump(self, requests: Iterable[bytes]) -> int:
        """A few at a time, as a producer does. Returns the bytes of the replies, unread."""
        in_flight = received = 0
        for request in requests:
            self.socket.sendall(request)
            in_flight += 1
            if in_flight == _IN_FLIGHT:
                received += len(self.receive())
                in_flight -= 1
        return received + sum(len(self.receive()) for _ in range(in_flight))

    def create_topic(
        self,
        name: str,
        partitions: int = 1,
        configs: Mapping[str, object] | None = None,
        replicas: int = -1,
    ) -> Topic:
        listed = [create_topics.CreatableTopicConfig(k, str(v)) for k, v in (configs or {}).items()]
        topic = create_topics.CreatableTopic(name, partitions, replicas, configs=listed)
        (result,) = self.call(create_topics.Request([topic]), 7).topics
        raise_for_code(result.error_code, result.error_message)
        return with_id(name, result.topic_id)

    def delete_topic(self, name: str) -> None:
        self.call(delete_topics.Request(topic_names=[name], timeout_ms=60_000), 5)

    def describe(self, topic: str) -> metadata.Response:
        return self.call(metadata.Request([metadata.MetadataRequestTopic(name=topic)], False), 11)

    def ends(self, topic: str, partitions: Iterable[int] = (0,)) -> list[int]:
        """Waits until this broker leads them all."""
        asked = [list_offsets.ListOffsetsPartition(each, timestamp=_LATEST) for each in partitions]
        request = list_offsets.Request(-1, topics=[list_offsets.ListOffsetsTopic(topic, asked)])
        found: Sequence[list_offsets.ListOffsetsPartitionResponse] = ()

        def is_led() -> bool:
            nonlocal found
            found = self.call(request, 7).topics[0].partitions
            return not any(each.error_code for each in found)

        until(is_led)
        return [each.offset for each in found]

    def read(
        self, topic: Topic, offset: int, partitions: Iterable[int]
    ) -> list[fetch.PartitionData]:
        response = self.call(fetch_request(topic, offset, partitions), FETCH_VERSION)
        return [partition for each in response.responses for partition in each.partitions]


class Consumer:
    """Reads partition 0 as Java does: in a fetch session, and with leader epochs."""

    def __init__(self, wire: Wire, topic: Topic, assigned: int = 1) -> None:
        self.wire, self._topic = wire, topic
        opening = fetch_request(topic, 0, range(assigned))
        opening.session_epoch = self._epoch = 0
        self._session_id = wire.call(opening, FETCH_VERSION).session_id

    def ask(self, offset: int) -> None:
        """Send a fetch that waits for the record at that offset."""
        request = fetch_request(self._topic, offset, max_wait_ms=30_000)
        self._epoch += 1
        request.session_id, request.session_epoch = self._session_id, self._epoch
        request.topics[0].partitions[0].current_leader_epoch = 0
        self.wire.socket.sendall(framed(request, FETCH_VERSION))


def with_id(name: str, topic_id: bytes) -> Topic:
    topic = Topic(name)
    topic.id = topic_id
    return topic


def until(has_happened: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not has_happened():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{has_happened} did not come true")
        time.sleep(0.02)


def framed(request: ApiRequest[Any], version: int) -> bytes:
    return frames.write_request(request, version, 0, "benchmark")


def batch_of(records: int, codec: Codec = Codec.NONE, keys: Iterable[bytes] = ()) -> Batch:
    """Each value is 100 bytes of words, which lz4 packs to about a half."""
    random, keyed = Random(0), iter(keys)
    words = [random.randbytes(5).hex().encode() for _ in range(200)]
    pairs = [(next(keyed, None), b"".join(random.choices(words, k=10))) for _ in range(records)]
    plain = build_batch(pairs, int(time.time() * 1000))
    return assemble_batch(replace(plain.header, attributes=codec), compress(codec, plain.body))


def produce_request(topic: Topic, batches: Mapping[int, Batch]) -> produce.Request:
    data = [produce.PartitionProduceData(index, batch.data) for index, batch in batches.items()]
    return produce.Request(None, -1, 30_000, [produce.TopicProduceData(topic, topic.id, data)])


def produce_frame(topic: Topic, partition: int, batch: Batch) -> bytes:
    return framed(produce_request(topic, {partition: batch}), PRODUCE_VERSION)


def fetch_request(
    topic: Topic, offset: int, partitions: Iterable[int] = (0,), max_wait_ms: int = 0
) -> fetch.Request:
    asked = [
        fetch.FetchPartition(partition, fetch_offset=offset, partition_max_bytes=1024 * 1024)
        for partition in partitions
    ]
    topics = [fetch.FetchTopic(topic, topic.id, asked)]
    return fetch.Request(max_wait_ms=max_wait_ms, min_bytes=1, topics=topics)
