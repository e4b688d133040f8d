"""`kafka-topics --describe`, in the layout that scripts parse."""

from collections.abc import Iterable, Sequence
from functools import partial

from wirebroker.cli.text import printable
from wirebroker.client.requester import Requester, check_error_code
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.describe import ConfigSource
from wirebroker.protocol.messages import describe_configs
from wirebroker.protocol.messages import describe_topic_partitions as wire
from wirebroker.protocol.topics import id_to_text

_Topic = wire.DescribeTopicPartitionsResponseTopic
_Partition = wire.DescribeTopicPartitionsResponsePartition


async def print_description(asker: Requester, name: str, *, only_under_replicated: bool) -> None:
    topic, partitions = await asker.with_retries(partial(_layout, asker, name))
    if not only_under_replicated:
        configs = await asker.with_retries(partial(_configs, asker, name))
        print(
            f"Topic: {name}\tTopicId: {id_to_text(topic.topic_id)}"
            f"\tPartitionCount: {len(partitions)}"
            f"\tReplicationFactor: {len(partitions[0].replica_nodes)}\tConfigs: {configs}"
        )
    for each in partitions:
        if not only_under_replicated or len(each.isr_nodes) < len(each.replica_nodes):
            print(
                f"\tTopic: {name}\tPartition: {each.partition_index}"
                f"\tLeader: {each.leader_id if each.leader_id >= 0 else 'none'}"
                f"\tReplicas: {_ids(each.replica_nodes)}\tIsr: {_ids(each.isr_nodes)}"
                f"\tElr: {_ids(each.eligible_leader_replicas)}"
                f"\tLastKnownElr: {_ids(each.last_known_elr)}"
            )


def _ids(brokers: Iterable[int] | None) -> str:
    return "N/A" if brokers is None else ",".join(map(str, brokers))


async def _layout(asker: Requester, name: str) -> tuple[_Topic, Sequence[_Partition]]:
    partitions: list[_Partition] = []
    cursor = None
    while True:
        response = await asker.call(None, wire.Request([wire.TopicRequest(name)], cursor=cursor))
        [topic] = response.topics
        check_error_code(topic.error_code, f"describe topic {name!r}")
        partitions += topic.partitions
        if (cursor := response.next_cursor) is None:
            return topic, sorted(partitions, key=lambda each: each.partition_index)


async def _configs(asker: Requester, name: str) -> str:
    resource = describe_configs.DescribeConfigsResource(ConfigResourceType.TOPIC, name, None)
    [result] = (await asker.call(None, describe_configs.Request([resource]))).results
    check_error_code(
        result.error_code, f"read the settings of topic {name!r}", result.error_message
    )
    given = (each for each in result.configs if each.config_source != ConfigSource.DEFAULT)
    return printable(",".join(sorted(f"{each.name}={each.value}" for each in given)))
