"""Sends ready-made requests, so that the client costs next to nothing."""

import socket
import time
from collections.abc import Iterable
from typing import Any, Self

from wirebroker.protocol import frames
from wirebroker.protocol.errors import raise_for_code
from wirebroker.protocol.messages import create_topics, fetch, produce
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.records.record import build_batch

PRODUCE_VERSION, FETCH_VERSION = 11, 12  # The last that name their topics.
_IN_FLIGHT = 5


class Wire:
    def __init__(self, host: str, port: int) -> None:
        self._socket = socket.create_connection((host, port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._reader.close()
        self._socket.close()

    def _receive(self) -> bytes:
        return self._reader.read(int.from_bytes(self._reader.read(frames.LENGTH.size)))

    def call(self, request: ApiRequest[ResponseT], version: int) -> ResponseT:
        self._socket.sendall(framed(request, version))
        return frames.read_response(request.RESPONSE, version, self._receive())[1]

    def pump(self, requests: Iterable[bytes]) -> int:
        """A few at a time, as a producer does. Returns the bytes of the replies, unread."""
        in_flight = received = 0
        for request in requests:
            self._socket.sendall(request)
            in_flight += 1
            if in_flight == _IN_FLIGHT:
                received += len(self._receive())
                in_flight -= 1
        return received + sum(len(self._receive()) for _ in range(in_flight))

    def create_topic(self, name: str, partitions: int = 1) -> None:
        request = create_topics.Request([create_topics.CreatableTopic(name, partitions, -1)])
        (result,) = self.call(request, 7).topics
        raise_for_code(result.error_code, result.error_message)

    def read(self, topic: str, offset: int, partitions: Iterable[int]) -> list[fetch.PartitionData]:
        response = self.call(fetch_request(topic, offset, partitions), FETCH_VERSION)
        return [partition for each in response.responses for partition in each.partitions]


def framed(request: ApiRequest[Any], version: int) -> bytes:
    return frames.write_request(request, version, 0, "benchmark")


def batch_of(records: int, value_bytes: int = 100) -> memoryview:
    return build_batch([(None, b"x" * value_bytes)] * records, int(time.time() * 1000)).data


def produce_frame(topic: str, partition: int, batch: memoryview) -> bytes:
    data = [produce.PartitionProduceData(partition, batch)]
    request = produce.Request(
        None, -1, 30_000, [produce.TopicProduceData(topic, partition_data=data)]
    )
    return framed(request, PRODUCE_VERSION)


def fetch_request(topic: str, offset: int, partitions: Iterable[int] = (0,)) -> fetch.Request:
    asked = [
        fetch.FetchPartition(partition, fetch_offset=offset, partition_max_bytes=1024 * 1024)
        for partition in partitions
    ]
    return fetch.Request(topics=[fetch.FetchTopic(topic, partitions=asked)])
