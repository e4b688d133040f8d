"""Changing an existing topic: its configs, its partition count and its start offsets."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from wirebroker.client import topics
from wirebroker.client.requester import Requester, check_error_code, leader_of
from wirebroker.client.transport import NonRetriableError
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import create_partitions, delete_records
from wirebroker.protocol.messages import incremental_alter_configs as alter_configs
from wirebroker.protocol.topics import group_by_topic

_SET, _DELETE = 0, 1


def config_changes(to_set: Mapping[str, str], to_delete: Collection[str]) -> dict[str, str | None]:
    if both := [name for name in to_delete if name in to_set]:
        raise ApiError(ErrorCode.INVALID_REQUEST, f"{both[0]!r} is both set and deleted.")
    return {**to_set, **dict.fromkeys(to_delete)}


async def alter(
    requester: Requester, name: str, config: Mapping[str, str | None], partitions: int | None
) -> None:
    """Both changes are checked before either is made, since partitions cannot be taken back."""
    if not config and partitions is None:
        message = f"Nothing to change in topic {name!r}: give a config or a partition count."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    topics.check_encodable(partitions or 0, -1, {key: value or "" for key, value in config.items()})
    for validate_only in (True, False) if config and partitions is not None else (False,):
        if config:
            await _alter_configs(requester, name, config, validate_only)
        if partitions is not None:
            await _add_partitions(requester, name, partitions, validate_only)

    async def has_propagated() -> None:
        count = len((await requester.topic_metadata(name)).partitions)
        settings = await topics.configs(requester, name) if config else {}
        if count < (partitions or 0) or any(
            key in settings and settings[key].is_default != (value is None)
            for key, value in config.items()
        ):
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT)

    with suppress(NonRetriableError):  # Someone may have undone the change since.
        await requester.with_retries(has_propagated)


async def _alter_configs(
    requester: Requester, name: str, config: Mapping[str, str | None], validate_only: bool
) -> None:
    changes = [
        alter_configs.AlterableConfig(key, _DELETE if value is None else _SET, value)
        for key, value in config.items()
    ]
    resource = alter_configs.AlterConfigsResource(ConfigResourceType.TOPIC, name, changes)

    async def attempt() -> None:
        await requester.topic_metadata(name)
        # Kafka deletes an unknown config in silence, which would hide a misspelling.
        if deleted := [key for key, value in config.items() if value is None]:
            known = await topics.configs(requester, name)
            if unknown := [key for key in deleted if key not in known]:
                message = f"Cannot alter topic {name!r}: it has no config {unknown[0]!r}."
                raise ApiError(ErrorCode.INVALID_CONFIG, message)
        request = alter_configs.Request([resource], validate_only)
        [result] = (await requester.call(None, request)).responses
        check_error_code(result.error_code, f"alter topic {name!r}", result.error_message)

    await requester.with_retries(attempt)


async def _add_partitions(requester: Requester, name: str, total: int, validate_only: bool) -> None:
    wanted = create_partitions.CreatePartitionsTopic(name, total, None)
    request = create_partitions.Request([wanted], requester.timeout_ms, validate_only)

    async def attempt() -> None:
        count = len((await requester.topic_metadata(name)).partitions)
        if total < count:
            message = f"Topic {name!r} has {count} partitions, and Kafka cannot remove any."
            raise ApiError(ErrorCode.INVALID_PARTITIONS, message)
        if total > count:
            controller = topics.controller_of(await requester.metadata())
            [result] = (await requester.call(controller, request)).results
            check_error_code(result.error_code, f"add partitions to {name!r}", result.error_message)

    await requester.with_retries(attempt)


async def truncate(requester: Requester, name: str, before: Mapping[int, int]) -> dict[int, int]:
    """Delete each partition's records below an offset. Returns its new start offset."""
    starts: dict[int, int] = {}

    async def attempt() -> None:
        topic = await requester.topic_metadata(name)
        left = ((leader_of(topic, index), index) for index in before if index not in starts)
        for leader, indexes in group_by_topic(left).items():
            asked = [delete_records.DeleteRecordsPartition(i, before[i]) for i in indexes]
            listed = [delete_records.DeleteRecordsTopic(name, asked)]
            response = await requester.call(
                leader, delete_records.Request(listed, requester.timeout_ms)
            )
            for result in response.topics[0].partitions:
                is_compacted = result.error_code == ErrorCode.POLICY_VIOLATION
                cause = "its cleanup.policy does not include delete" if is_compacted else None
                doing = f"delete records of {name}-{result.partition_index}"
                check_error_code(result.error_code, doing, cause)
                starts[result.partition_index] = result.low_watermark

    await requester.with_retries(attempt)
    return dict(sorted(starts.items()))
