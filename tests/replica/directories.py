"""A broker on three log directories, and the requests that tests of them share."""

from pathlib import Path

from compat_tests.harness.waiting import assert_becomes, settled
from tests.support.batches import batch, values_in
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import alter_replica_log_dirs as alter
from wirebroker.protocol.messages import delete_topics, metadata
from wirebroker.protocol.messages import describe_log_dirs as describe
from wirebroker.protocol.messages import incremental_alter_configs as configs

THROTTLE = "replica.alter.log.dirs.io.max.bytes.per.second"
RETRIABLE = (ErrorCode.NOT_LEADER_OR_FOLLOWER,)


def three_directories(root):
    paths = [root / name for name in "abc"]
    return paths, {"log.dirs": ",".join(map(str, paths))}


def described(client):
    return {Path(each.log_dir): each for each in client.call(describe.Request(None)).results}


def copies(client, topic, partition=0):
    """By directory, the entry of each copy of a partition."""
    return {
        path: entry
        for path, result in described(client).items()
        for each in result.topics
        for entry in each.partitions
        if (each.name, entry.partition_index) == (topic, partition)
    }


def start_move(client, topic, target, partition=0):
    asked = alter.AlterReplicaLogDir(
        str(target), [alter.AlterReplicaLogDirTopic(topic, [partition])]
    )
    return client.call(alter.Request([asked])).results[0].partitions[0].error_code


def await_home(client, topic, path, partition=0):
    def futures():
        return {at: entry.is_future_key for at, entry in copies(client, topic, partition).items()}

    assert_becomes(futures, {path: False})


def move(client, topic, target, partition=0):
    assert start_move(client, topic, target, partition) == 0
    await_home(client, topic, target, partition)


def partitions_of(client, topic):
    request = metadata.Request([metadata.MetadataRequestTopic(name=topic)])
    return client.call(request, 12).topics[0].partitions


def leaders(client, topic):
    return [each.leader_id for each in partitions_of(client, topic)]


def set_on_broker(client, name, value):
    """None removes it."""
    change = configs.AlterableConfig(name, int(value is None), value and str(value))
    (result,) = client.call(
        configs.Request([configs.AlterConfigsResource(4, "1", [change])])
    ).responses
    assert result.error_code == 0, result.error_message


def delete(client, topic):
    request = delete_topics.Request([delete_topics.DeleteTopicState(topic)], timeout_ms=30_000)
    assert client.call(request).responses[0].error_code == 0


def write(client, topic, value, partition=0, **fields):
    """Tries again while a move has the partition closed. Returns the offset."""
    records = batch(value, **fields)
    result = settled(
        lambda: client.produce(topic, records, partition), lambda r: r.error_code not in RETRIABLE
    )
    assert result.error_code == 0
    return result.base_offset


def fill(client, topic, count, partition=0):
    values = [b"%0200d" % number for number in range(count)]
    return {write(client, topic, value, partition): value for value in values}


def read_all(client, topic, partition=0):
    read, offset = {}, client.list_offset(topic, -2, partition).offset
    while True:
        fetched = client.fetch(topic, offset, partition)
        if fetched.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:  # Retention has overtaken us.
            return read_all(client, topic, partition)
        assert fetched.error_code == 0
        if not (values := values_in(fetched.records)):
            return read
        read |= values
        offset = max(values) + 1


def held_in(path):
    return sorted(each.name for each in path.iterdir() if each.is_dir())
