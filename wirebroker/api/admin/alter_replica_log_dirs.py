"""AlterReplicaLogDirs: moves replicas between log directories. DescribeLogDirs shows progress."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import alter_replica_log_dirs as wire
from wirebroker.protocol.topics import TopicPartition, group_by_topic
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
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
            context.authorize(AclOperation.ALTER, CLUSTER)
            _start_move(context, partition, path)
        except ApiError as error:
            is_not_local = error.code == ErrorCode.NOT_LEADER_OR_FOLLOWER
            result.error_code = ErrorCode.REPLICA_NOT_AVAILABLE if is_not_local else error.code
        results.append((partition.topic, result))
    topics = [wire.AlterReplicaLogDirTopicResult(*each) for each in group_by_topic(results).items()]
    return wire.Response(results=topics)


def _start_move(context: RequestContext, partition: TopicPartition, path: str) -> None:
    replicas, manager = context.broker.replicas, context.broker.alter_log_dirs
    target = next((each for each in replicas.directories if each.path == path), None)
    if target is None:
        raise ApiError(ErrorCode.LOG_DIR_NOT_FOUND)
    target.check_online()
    if manager.policy.is_cordoned(target):
        raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT)
    manager.request(replicas.local_partition(*partition), target)
