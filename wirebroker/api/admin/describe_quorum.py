"""DescribeQuorum: the controller as leader and sole voter, and the other brokers as observers.

There is no Raft log, so metadata image versions are reported as its offsets.
"""

from wirebroker.api.forwarding import forward
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import NetworkSettings
from wirebroker.controller.backends.backend import controller_epoch_of
from wirebroker.controller.topics import KRAFT_METADATA_TOPIC
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_quorum as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request, forwards_itself=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if denial := context.denial(AclOperation.DESCRIBE, CLUSTER):
        return wire.Response(denial.code, denial.message)
    requested = [(t.topic_name, [p.partition_index for p in t.partitions]) for t in request.topics]
    if requested != [(KRAFT_METADATA_TOPIC, [0])]:
        message = f"Ask for partition 0 of {KRAFT_METADATA_TOPIC}, and for nothing else."
        return _error_result(request, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    if (reply := await forward(context, request)) is not None:
        return reply
    try:
        context.broker.controller.check_active()
    except ApiError as error:
        return _error_result(request, ErrorCode.NOT_LEADER_OR_FOLLOWER, error.message)
    topic = wire.TopicData(KRAFT_METADATA_TOPIC, [_quorum(context)])
    return wire.Response(topics=[topic], nodes=[_voter(context)])


def _quorum(context: RequestContext) -> wire.PartitionData:
    controller, own_id = context.broker.controller, context.broker.metadata.node_id
    version, now_ms = controller.image.version, context.broker.host.wall_ms()
    leader = wire.ReplicaState(
        own_id, log_end_offset=version, last_fetch_timestamp=now_ms, last_caught_up_timestamp=now_ms
    )
    observers = [
        wire.ReplicaState(node.id, log_end_offset=controller.broker_version(node.id))
        for node in controller.image.nodes.values()
        if node.id != own_id and not node.is_fenced
    ]
    return wire.PartitionData(
        leader_id=own_id,
        leader_epoch=controller_epoch_of(version),
        high_watermark=version,
        current_voters=[leader],
        observers=observers,
    )


def _voter(context: RequestContext) -> wire.Node:
    node = context.image.nodes[context.broker.metadata.node_id]
    inter_broker = context.broker.settings.view(NetworkSettings).inter_broker_listener_name
    listeners = [wire.Listener(*e) for e in node.endpoints if e.listener == inter_broker]
    return wire.Node(node.id, listeners)


def _error_result(request: wire.Request, code: ErrorCode, message: str | None) -> wire.Response:
    return wire.Response(
        topics=[
            wire.TopicData(
                topic.topic_name,
                [wire.PartitionData(p.partition_index, code, message) for p in topic.partitions],
            )
            for topic in request.topics
        ]
    )
