"""DescribeLogDirs: each log directory's replicas, future replicas and free space."""

from collections.abc import Iterator

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.log.directory import LogDirectory
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import describe_log_dirs as wire
from wirebroker.protocol.topics import group_by_topic
from wirebroker.security.resources import CLUSTER, AclOperation

_Entry = tuple[str, wire.DescribeLogDirsPartition]


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if denial := context.denial(AclOperation.DESCRIBE, CLUSTER):
        return wire.Response(error_code=denial.code)
    requested = {(each.topic, index) for each in request.topics or () for index in each.partitions}
    results = []
    for directory in context.broker.replicas.directories:
        try:
            space = directory.space()
        except ApiError as error:
            results.append(wire.DescribeLogDirsResult(error.code, directory.path))
            continue
        entries = group_by_topic(
            (topic, entry)
            for topic, entry in _entries(context, directory)
            if request.topics is None or (topic, entry.partition_index) in requested
        )
        results.append(
            wire.DescribeLogDirsResult(
                log_dir=directory.path,
                topics=[wire.DescribeLogDirsTopic(*each) for each in entries.items()],
                total_bytes=space.total_bytes,
                usable_bytes=space.usable_bytes,
                is_cordoned=context.broker.alter_log_dirs.policy.is_cordoned(directory),
            )
        )
    return wire.Response(results=results)


def _entries(context: RequestContext, directory: LogDirectory) -> Iterator[_Entry]:
    for replica in context.broker.replicas:
        log = replica.log
        if log.directory is directory:
            topic, index = log.partition
            size = sum(segment.size for segment in log.segments)
            lag = max(replica.high_watermark - log.end_offset, 0)
            yield topic, wire.DescribeLogDirsPartition(index, size, lag)
    for replica, move in context.broker.alter_log_dirs.pending():
        if move.target is directory:
            topic, index = move.partition
            log, copy = replica.log, move.future_log
            size, offset = (copy.size, copy.offset) if copy else (0, log.start_offset)
            lag = log.end_offset - offset
            yield topic, wire.DescribeLogDirsPartition(index, size, lag, is_future_key=True)
