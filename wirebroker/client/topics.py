"""Describing, creating and deleting topics."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from wirebroker.client.models import Partition, Setting, Topic
from wirebroker.client.offsets import END, START, available_offsets
from wirebroker.client.requester import Requester, TopicMetadata, check_error_code, check_exists
from wirebroker.client.transport import NonRetriableError
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import create_topics, delete_topics, describe_configs, metadata
from wirebroker.protocol.topics import TopicPartition, check_topic_name, id_to_text

_SET_ON_THE_TOPIC = 1  # A config source.
_MAX_STRING_BYTES = 2**15 - 1


async def describe(requester: Requester, names: Sequence[str] | None) -> list[Topic]:
    async def look_up() -> list[TopicMetadata]:
        found = (await requester.metadata(names and list(dict.fromkeys(names)))).topics
        for each in found if names else ():
            check_exists(each)
        return sorted(found, key=lambda each: each.name or "")

    described = await requester.with_retries(look_up)
    starts, ends = await available_offsets(requester, described, START, END)

    def partition(topic: str, each: metadata.MetadataResponsePartition) -> Partition:
        topic_partition = TopicPartition(topic, each.partition_index)
        return Partition(
            each.partition_index,
            each.leader_id if each.leader_id >= 0 else None,
            tuple(each.replica_nodes),
            tuple(each.isr_nodes),
            starts.get(topic_partition),
            ends.get(topic_partition),
        )

    def topic(name: str, each: TopicMetadata) -> Topic:
        partitions = sorted(partition(name, p) for p in each.partitions)
        return Topic(name, each.is_internal, tuple(partitions), id_to_text(each.topic_id))

    return [topic(each.name, each) for each in described if each.name]


async def configs(requester: Requester, name: str) -> dict[str, Setting]:
    async def attempt() -> dict[str, Setting]:
        await requester.topic_metadata(name)
        resource = describe_configs.DescribeConfigsResource(ConfigResourceType.TOPIC, name, None)
        [result] = (await requester.call(None, describe_configs.Request([resource]))).results
        check_error_code(
            result.error_code, f"read the settings of topic {name!r}", result.error_message
        )
        return {
            each.name: Setting(each.value, each.config_source != _SET_ON_THE_TOPIC)
            for each in sorted(result.configs, key=lambda each: each.name)
        }

    return await requester.with_retries(attempt)


async def create(
    requester: Requester,
    name: str,
    partitions: int,
    replication_factor: int,
    config: Mapping[str, str],
    *,
    check_only: bool = False,
) -> dict[str, str | None]:
    """Returns the settings that the topic has, or would have."""
    check_topic_name(name)
    check_encodable(partitions, replication_factor, config)
    pairs = [create_topics.CreatableTopicConfig(*pair) for pair in config.items()]
    topic = create_topics.CreatableTopic(name, partitions, replication_factor, configs=pairs)
    request = create_topics.Request([topic], requester.timeout_ms, validate_only=check_only)
    may_be_ours = False  # An attempt whose reply was lost may have done it.

    async def attempt() -> dict[str, str | None]:
        nonlocal may_be_ours
        cluster = await requester.metadata([name])
        is_retry = may_be_ours
        may_be_ours |= not check_only and not cluster.topics[0].partitions
        [result] = (await requester.call(controller_of(cluster), request)).topics
        if not (is_retry and result.error_code == ErrorCode.TOPIC_ALREADY_EXISTS):
            check_error_code(result.error_code, f"create topic {name!r}", result.error_message)
        return {each.name: each.value for each in result.configs or ()}

    try:
        in_effect = await requester.with_retries(attempt)
    except ApiError as error:
        if error.code == ErrorCode.TOPIC_ALREADY_EXISTS:  # The caller may go on to use it.
            await _await_metadata(requester, name, exists=True)
        raise
    if not check_only:
        await _await_metadata(requester, name, exists=True)
    return in_effect


def check_encodable(partitions: int, replication_factor: int, config: Mapping[str, str]) -> None:
    for code, what, count, bound in (
        (ErrorCode.INVALID_PARTITIONS, "partitions", partitions, 2**31),
        (ErrorCode.INVALID_REPLICATION_FACTOR, "replicas", replication_factor, 2**15),
    ):
        if not -1 <= count < bound:
            raise ApiError(code, f"A topic cannot have {count} {what}.")
    for name, value in config.items():
        if max(len(name.encode()), len(value.encode())) > _MAX_STRING_BYTES:
            raise ApiError(ErrorCode.INVALID_CONFIG, f"The setting {name[:100]!r} is too long.")


async def delete(requester: Requester, name: str) -> None:
    request = delete_topics.Request(
        [delete_topics.DeleteTopicState(name)], [name], requester.timeout_ms
    )
    was_sent = False

    async def attempt() -> None:
        nonlocal was_sent
        cluster = await requester.metadata([name])
        if was_sent and cluster.topics[0].error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            return
        check_exists(cluster.topics[0])
        was_sent = True
        [result] = (await requester.call(controller_of(cluster), request)).responses
        check_error_code(result.error_code, f"delete topic {name!r}", result.error_message)

    await requester.with_retries(attempt)
    await _await_metadata(requester, name, exists=False)


def controller_of(cluster: metadata.Response) -> int | None:
    return cluster.controller_id if cluster.controller_id >= 0 else None


async def _await_metadata(requester: Requester, name: str, *, exists: bool) -> None:
    """Kafka's controller replies before its brokers have heard of the change."""

    async def attempt() -> None:
        [topic] = (await requester.metadata([name])).topics
        if (topic.error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION) == exists:
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT)

    # The change was made, though someone may have undone it since.
    with suppress(NonRetriableError):
        await requester.with_retries(attempt)


async def broker_setting(requester: Requester, name: str) -> str | None:
    """Of any one broker. None if it has no such setting, or this client may not see it."""
    node_id = (await requester.metadata()).brokers[0].node_id
    resource = describe_configs.DescribeConfigsResource(
        ConfigResourceType.BROKER, str(node_id), [name]
    )
    [result] = (await requester.call(node_id, describe_configs.Request([resource]))).results
    return next((each.value for each in result.configs), None)
