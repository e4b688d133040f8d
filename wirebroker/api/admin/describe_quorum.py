"""DescribeQuorum: the controller as leader and sole voter, and the other brokers as observers.

There is no Raft log, so the version of the metadata stands in for its offsets.
"""

from wirebroker.api.forwarding import forward
from wirebroker.api.request_context import Call, handles
from wirebroker.config.views import NetworkSettings
from wirebroker.controller.backends.store import term_of
from wirebroker.controller.topics import KRAFT_METADATA_TOPIC
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_quorum as wire
from wirebroker.security.resources import CLUSTER, Operation


@handles(wire.Request, forwards_itself=True)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    if denial := call.denial(Operation.DESCRIBE, CLUSTER):
        return wire.Response(denial.code, denial.message)
    asked = [(t.topic_name, [p.partition_index for p in t.partitions]) for t in request.topics]
    if asked != [(KRAFT_METADATA_TOPIC, [0])]:
        message = f"Ask for partition 0 of {KRAFT_METADATA_TOPIC}, and for nothing else."
        return _refusal(request, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    if (reply := await forward(call, request)) is not None:
        return reply
    try:
        call.broker.controller.check_active()
    except ApiError as error:
        return _refusal(request, ErrorCode.NOT_LEADER_OR_FOLLOWER, error.message)
    topic = wire.TopicData(KRAFT_METADATA_TOPIC, [_quorum(call)])
    return wire.Response(topics=[topic], nodes=[_voter(call)])


def _quorum(call: Call) -> wire.PartitionData:
    controller, own_id = call.broker.controller, call.broker.link.node_id
    version, now_ms = controller.image.version, call.broker.host.wall_ms()
    leader = wire.ReplicaState(
        own_id, log_end_offset=version, last_fetch_timestamp=now_ms, last_caught_up_timestamp=now_ms
    )
    observers = [
        wire.ReplicaState(node.id, log_end_offset=controller.version_held_by(node.id))
        for node in controller.image.nodes.values()
        if node.id != own_id and not node.is_fenced
    ]
    return wire.PartitionData(
        leader_id=own_id,
        leader_epoch=term_of(version),
        high_watermark=version,
        current_voters=[leader],
        observers=observers,
    )


def _voter(call: Call) -> wire.Node:
    node = call.image.nodes[call.broker.link.node_id]
    between_brokers = call.broker.settings.view(NetworkSettings).inter_broker_listener_name
    listeners = [wire.Listener(*e) for e in node.endpoints if e.listener == between_brokers]
    return wire.Node(node.id, listeners)


def _refusal(request: wire.Request, code: ErrorCode, message: str | None) -> wire.Response:
    return wire.Response(
        topics=[
            wire.TopicData(
                topic.topic_name,
                [wire.PartitionData(p.partition_index, code, message) for p in topic.partitions],
            )
            for topic in request.topics
        ]
    )
