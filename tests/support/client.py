"""A client that sends exactly the request that a test builds."""

import socket
import uuid

from wirebroker.protocol import frames
from wirebroker.protocol.messages import create_topics, fetch, list_offsets, produce


class Client:
    def __init__(self, broker, client_id="tests"):
        self.socket = socket.create_connection((broker.host, broker.port), timeout=30)
        self._client_id = client_id
        self._incoming = frames.FrameBuffer(2**31 - 1)
        self._awaited = []
        self._correlation_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, request, version=None):
        """At the latest version unless told. `receive` takes the replies in order."""
        version = request.VERSIONS[-1] if version is None else version
        self._correlation_id += 1
        frame = frames.write_request(request, version, self._correlation_id, self._client_id)
        self.socket.sendall(frame)
        if not (isinstance(request, produce.Request) and request.acks == 0):
            self._awaited.append((request.RESPONSE, version, self._correlation_id))

    def receive(self):
        kind, version, correlation_id = self._awaited.pop(0)
        while (frame := self._incoming.next_frame()) is None:
            if not (data := self.socket.recv(1 << 20)):
                raise ConnectionResetError("the broker closed the connection")
            self._incoming.feed(data)
        echoed, response = frames.read_response(kind, version, frame)
        assert echoed == correlation_id
        return response

    def call(self, request, version=None):
        self.send(request, version)
        return self.receive()

    def is_closed_by_broker(self):
        """Waits for it, and expects no byte first."""
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def create_topic(self, name=None, partitions=1, configs=None):
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        settings = [
            create_topics.CreatableTopicConfig(k, str(v)) for k, v in (configs or {}).items()
        ]
        wanted = create_topics.CreatableTopic(name, partitions, -1, configs=settings)
        (result,) = self.call(create_topics.Request([wanted])).topics
        assert result.error_code == 0, result.error_message
        return name

    def produce(self, topic, records, partition=0, *, version=11, **fields):
        """The one partition's result."""
        response = self.call(produce_request(topic, records, partition, **fields), version)
        return response.responses[0].partition_responses[0]

    def fetch(self, topic, offset=0, partition=0, **fields):
        response = self.call(fetch_request(topic, offset, partition, **fields), 12)
        return response.responses[0].partitions[0]

    def list_offset(self, topic, timestamp=-1, partition=0, isolation_level=0):
        asked = list_offsets.ListOffsetsPartition(partition, timestamp=timestamp)
        topics = [list_offsets.ListOffsetsTopic(topic, [asked])]
        return self.call(list_offsets.Request(-1, isolation_level, topics)).topics[0].partitions[0]


def produce_request(topic, records, partition=0, *, acks=-1, transactional_id=None):
    data = [produce.PartitionProduceData(partition, records)]
    return produce.Request(
        transactional_id, acks, 30_000, [produce.TopicProduceData(topic, partition_data=data)]
    )


def fetch_request(topic, offset=0, partition=0, *, partition_max_bytes=1 << 26, **fields):
    asked = fetch.FetchPartition(
        partition, fetch_offset=offset, partition_max_bytes=partition_max_bytes
    )
    return fetch.Request(topics=[fetch.FetchTopic(topic, partitions=[asked])], **fields)
