"""AlterReplicaLogDirs: starts moves between directories. DescribeLogDirs shows how they go."""

from wirebroker.api.request_context import Call, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import alter_replica_log_dirs as wire
from wirebroker.protocol.topics import TopicPartition, by_topic
from wirebroker.security.resources import CLUSTER, Operation


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    paths = {
        TopicPartition(topic.name, index): each.path
        for each in request.dirs
        for topic in each.topics
        for index in topic.partitions
    }
    results = []
    for partition, path in paths.items():
        result = wire.AlterReplicaLogDirPartitionResult(partition.partition)
        try:
            call.require(Operation.ALTER, CLUSTER)
            _start_move(call, partition, path)
        except ApiError as error:
            is_elsewhere = error.code == ErrorCode.NOT_LEADER_OR_FOLLOWER
            result.error_code = ErrorCode.REPLICA_NOT_AVAILABLE if is_elsewhere else error.code
        results.append((partition.topic, result))
    topics = [wire.AlterReplicaLogDirTopicResult(*each) for each in by_topic(results).items()]
    return wire.Response(results=topics)


def _start_move(call: Call, partition: TopicPartition, path: str) -> None:
    replicas, mover = call.broker.replicas, call.broker.mover
    target = next((each for each in replicas.directories if each.path == path), None)
    if target is None:
        raise ApiError(ErrorCode.LOG_DIR_NOT_FOUND)
    target.check_online()
    if mover.policy.is_cordoned(target):
        raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT)
    mover.request(replicas.held(*partition), target)
