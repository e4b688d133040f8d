"""Loads a seed into a cluster. A second attempt finishes what an interrupted one began.

Each record's partition depends only on the seed, so the log itself shows how far a try got.
"""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence

import trio

from wirebroker.client.client import Client
from wirebroker.client.models import NewRecord, Record
from wirebroker.client.partitioner import partition_for_key
from wirebroker.client.producer import single_record_batch_size
from wirebroker.client.retention import RETENTION_WARNING, oldest_retained_ms
from wirebroker.config import definitions
from wirebroker.config.values import parse, render, split_list
from wirebroker.devtools.seed.documents import error_at, errors_located_at
from wirebroker.devtools.seed.seed_file import Seed, SeedTopic
from wirebroker.host.machine import RunInThread
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import group_by_topic

logger = logging.getLogger("wirebroker.seed")

_RECORDS_AT_ONCE = 2000


async def apply_seed(
    client: Client, seed: Seed, run_in_thread: RunInThread = trio.to_thread.run_sync
) -> None:
    """Raises `SettingError`. What the cluster would refuse is found before anything is changed."""
    topics, new, schemas = seed.topics, [], None
    if seed.needs_registry:
        from wirebroker.devtools.seed.schemas import SeedSchemas

        schemas = SeedSchemas(client, seed, run_in_thread)
        topics = await schemas.try_out()
    for topic in topics:
        with errors_located_at(topic.where):
            if await _check_whether_new(client, topic):
                new.append(topic.name)
    for topic in await schemas.register() if schemas else topics:
        with errors_located_at(topic.where):
            if topic.name in new:
                await client.create_topic(
                    topic.name, topic.partitions, topic.replication_factor, topic.configs
                )
            if topic.records:
                await _produce_records(client, topic)


async def _check_whether_new(client: Client, topic: SeedTopic) -> bool:
    try:
        settings = await client.check_new_topic(
            topic.name, topic.partitions, topic.replication_factor, topic.configs
        )
    except ApiError as error:
        if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
            raise
        await _check_existing(client, topic)
        return False
    _check_records(topic, settings, client.wall_ms())
    return True


async def _check_existing(client: Client, topic: SeedTopic) -> None:
    [found] = await client.topics([topic.name])
    settings = {name: each.value for name, each in (await client.topic_config(topic.name)).items()}
    differing = [
        name
        for name, text in topic.configs.items()
        if settings.get(name) != render(parse(definitions.TOPIC[name], text))
    ]
    if topic.partitions not in (-1, len(found.partitions)):
        differing.append("partitions")
    if topic.replication_factor not in (-1, len(found.partitions[0].replicas)):
        differing.append("replication factor")
    if differing:
        logger.warning("Topic %s exists, and keeps its own %s", topic.name, ", ".join(differing))
    for record, where in topic.records:
        if (record.partition or 0) >= len(found.partitions):
            raise error_at(where(), f"{topic.name} exists, and has no partition {record.partition}")
    _check_records(topic, settings, client.wall_ms())


def _check_records(topic: SeedTopic, settings: Mapping[str, str | None], now_ms: int) -> None:
    def limit(name: str) -> float:
        number = int(settings.get(name) or -1)
        return number if number >= 0 else math.inf

    policies = split_list(settings.get("cleanup.policy") or "")
    keeps_timestamps = settings.get("message.timestamp.type") != "LogAppendTime"
    max_bytes, expired = limit("max.message.bytes"), []
    oldest_ms = oldest_retained_ms(settings, now_ms)
    for record, where in topic.records:
        if "compact" in policies and record.key is None:
            raise error_at(where(), f"{topic.name} is compacted, so a record needs a key")
        if (size := single_record_batch_size(record)) > max_bytes:
            raise error_at(where(), f"it takes {size} bytes, and max.message.bytes is {max_bytes}")
        if record.timestamp is not None and keeps_timestamps:
            age_ms = now_ms - record.timestamp
            name = f"message.timestamp.{'before' if age_ms > 0 else 'after'}.max.ms"
            if abs(age_ms) > limit(name):
                raise error_at(where(), f"its timestamp is further from now than {name} allows")
            if record.timestamp < oldest_ms:
                expired.append(where)
    if expired:
        logger.warning("%s: %s", expired[0](), RETENTION_WARNING)


async def _produce_records(client: Client, topic: SeedTopic) -> None:
    bounds = await client.offset_ranges(topic.name, committed=False)
    for partition, records in group_by_topic(_partitioned(topic, len(bounds))).items():
        done = await _already_written(client, topic.name, partition, bounds[partition], records)
        for start in range(done, len(records), _RECORDS_AT_ONCE):
            await client.produce(topic.name, records[start : start + _RECORDS_AT_ONCE])


def _partitioned(topic: SeedTopic, partitions: int) -> Iterator[tuple[int, NewRecord]]:
    for number, (record, _) in enumerate(topic.records):
        partition = record.partition
        if partition is None:
            key = record.key
            partition = number % partitions if key is None else partition_for_key(key, partitions)
        yield partition, record._replace(partition=partition)


async def _already_written(
    client: Client, topic: str, partition: int, offsets: range, records: Sequence[NewRecord]
) -> int:
    """While records sit at the offsets that the seed gives them, a gap is one that was cleaned.

    Once someone else's record has come between, the seed's are looked for in order.
    """
    done, offset, is_aligned = 0, offsets.start, True
    while offset < offsets.stop and done < len(records):
        page = await client.read(topic, partition, offset, limit=_RECORDS_AT_ONCE, committed=False)
        for record in page.records:
            is_aligned = is_aligned and _is_at(records, record.offset, record)
            if is_aligned:
                done = record.offset + 1
            elif _is_at(records, done, record):
                done += 1
        offset = max(page.next_offset, offset + 1)
    return done


def _is_at(records: Sequence[NewRecord], index: int, found: Record) -> bool:
    return (
        index < len(records)
        and found.state == "committed"
        and records[index][:2] == (found.value, found.key)
        and tuple(records[index].headers) == found.headers
    )
