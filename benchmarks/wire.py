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
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.records.batch import Batch, Codec, assemble_batch
from wirebroker.records.compression import compress
from wirebroker.records.record import build_batch

PRODUCE_VERSION, FETCH_VERSION = 12, 12  # The last that name their topics.
RECORDS_IN_16_KB, RECORDS_IN_1_MB = 148, 9000
_IN_FLIGHT = 5
_PATIENCE_S = 120
_LATEST = -1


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
    ) -> None:
        listed = [create_topics.CreatableTopicConfig(k, str(v)) for k, v in (configs or {}).items()]
        topic = create_topics.CreatableTopic(name, partitions, replicas, configs=listed)
        (result,) = self.call(create_topics.Request([topic]), 7).topics
        raise_for_code(result.error_code, result.error_message)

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

    def read(self, topic: str, offset: int, partitions: Iterable[int]) -> list[fetch.PartitionData]:
        response = self.call(fetch_request(topic, offset, partitions), FETCH_VERSION)
        return [partition for each in response.responses for partition in each.partitions]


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


def produce_request(topic: str, batches: Mapping[int, Batch]) -> produce.Request:
    data = [produce.PartitionProduceData(index, batch.data) for index, batch in batches.items()]
    return produce.Request(None, -1, 30_000, [produce.TopicProduceData(topic, partition_data=data)])


def produce_frame(topic: str, partition: int, batch: Batch) -> bytes:
    return framed(produce_request(topic, {partition: batch}), PRODUCE_VERSION)


def fetch_request(
    topic: str, offset: int, partitions: Iterable[int] = (0,), max_wait_ms: int = 0
) -> fetch.Request:
    asked = [
        fetch.FetchPartition(partition, fetch_offset=offset, partition_max_bytes=1024 * 1024)
        for partition in partitions
    ]
    topics = [fetch.FetchTopic(topic, partitions=asked)]
    return fetch.Request(max_wait_ms=max_wait_ms, min_bytes=1, topics=topics)
