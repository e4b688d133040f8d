"""A client on the simulated network that sends exactly the request that it is given."""

import itertools

import trio

from tests.support.client import fetch_request, produce_request
from tests.support.simulator.network import PORT, address_of
from wirebroker.protocol import frames
from wirebroker.protocol.messages import create_topics, find_coordinator, list_offsets

GROUP, TRANSACTION = 0, 1  # FindCoordinator's kinds of key.


class Client:
    """Calls may overlap, since each has a connection to itself."""

    def __init__(self, cluster, host):
        self.name = host.party
        self.timeout_s = 60
        self._cluster = cluster
        self._host = host
        self._idle = {}
        self._correlation_ids = itertools.count()

    async def call(self, node_id, request, version=None):
        """At the latest version unless told. After an `OSError` the request's fate is unknown."""
        version = request.VERSIONS[-1] if version is None else version
        with trio.move_on_after(self.timeout_s):
            channel = await self._channel_to(node_id)
            try:
                response = await self._exchange(channel, request, version)
            except BaseException:
                channel.close()
                raise
            self._idle[node_id].append(channel)
            return response
        raise TimeoutError(f"Broker {node_id} has not answered {request.NAME}.")

    async def _channel_to(self, node_id):
        idle = self._idle.setdefault(node_id, [])
        while idle:
            if not (channel := idle.pop()).has_peer_closed():
                return channel
            channel.close()
        return await self._host.connect(address_of(node_id), PORT)

    async def _exchange(self, channel, request, version):
        sent_id, incoming = next(self._correlation_ids), frames.FrameBuffer(2**31 - 1)
        await channel.send([frames.write_request(request, version, sent_id, self.name)])
        while (frame := incoming.next_frame()) is None:
            if not (data := await channel.receive(1 << 20)):
                raise ConnectionResetError("The broker closed the connection.")
            incoming.feed(data)
        echoed_id, response = frames.read_response(request.RESPONSE, version, frame)
        assert echoed_id == sent_id
        return response

    async def admin(self, request, version=None):
        """Asks the controller, once there is one."""
        await self._cluster.until(lambda: self._cluster.controller_id is not None)
        return await self.call(self._cluster.controller_id, request, version)

    async def create_topic(self, name, assignment, configs=None):
        """`assignment` lists each partition's replicas, the leader first."""
        (result,) = (await self.admin(topic_request(name, assignment, configs))).topics
        assert result.error_code == 0, result.error_message
        return name

    async def produce(self, node_id, topic, records, partition=0, *, version=11, **fields):
        """The one partition's result. `fields` are `acks`, `transactional_id` and `timeout_ms`."""
        timeout_ms = fields.pop("timeout_ms", 30_000)
        request = produce_request(topic, records, partition, **fields)
        request.timeout_ms = timeout_ms
        return (await self.call(node_id, request, version)).responses[0].partition_responses[0]

    async def fetch(self, node_id, topic, offset=0, partition=0, **fields):
        response = await self.call(node_id, fetch_request(topic, offset, partition, **fields), 12)
        return response.responses[0].partitions[0]

    async def list_offset(self, node_id, topic, timestamp=-1, partition=0, isolation_level=0):
        asked = list_offsets.ListOffsetsPartition(partition, timestamp=timestamp)
        topics = [list_offsets.ListOffsetsTopic(topic, [asked])]
        response = await self.call(node_id, list_offsets.Request(-1, isolation_level, topics))
        return response.topics[0].partitions[0]

    async def find_coordinator(self, node_id, key, key_type):
        """The coordinator's id, or None. The first to ask has the internal topic made."""
        response = await self.call(node_id, find_coordinator.Request(key, key_type), 3)
        return None if response.error_code else response.node_id


def topic_request(name, assignment, configs=None):
    placed = [create_topics.CreatableReplicaAssignment(*each) for each in enumerate(assignment)]
    settings = [create_topics.CreatableTopicConfig(k, str(v)) for k, v in (configs or {}).items()]
    return create_topics.Request([create_topics.CreatableTopic(name, -1, -1, placed, settings)])
