"""Putting a seed into a cluster, in such a way that a second try finishes what a first began.

Each record's partition depends only on the seed, so the log itself shows how far a try got.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from wirebroker.client.client import Client
from wirebroker.client.documents import fault
from wirebroker.client.partitioning import partition_of
from wirebroker.client.producing import size_alone
from wirebroker.client.seed_reading import Seed, SeedTopic
from wirebroker.client.values import NewRecord, Record
from wirebroker.config.values import split_list
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.topics import by_topic

logger = logging.getLogger("wirebroker.seed")

_RECORDS_AT_ONCE = 2000


async def apply_seed(client: Client, seed: Seed) -> None:
    """Raises `SettingError`. What the cluster would refuse is found before anything is changed."""
    if not seed.topics:
        return
    with _blamed_on(seed.topics[0]):
        existing = {each.name: len(each.partitions) for each in await client.topics()}
    for topic in seed.topics:
        with _blamed_on(topic):
            await _check(client, topic, existing.get(topic.name))
    for topic in seed.topics:
        with _blamed_on(topic):
            if topic.name not in existing:
                await client.create_topic(
                    topic.name, topic.partitions, topic.replication_factor, topic.settings
                )
            if topic.records:
                await _fill(client, topic)


@contextmanager
def _blamed_on(topic: SeedTopic) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise fault(topic.where(), error.message or error.code.name) from None


async def _check(client: Client, topic: SeedTopic, partitions_now: int | None) -> None:
    settings: Mapping[str, str | None]
    if partitions_now is None:
        settings = await client.check_new_topic(
            topic.name, topic.partitions, topic.replication_factor, topic.settings
        )
    else:
        settings = {k: v.value for k, v in (await client.topic_config(topic.name)).items()}
        if topic.partitions not in (-1, partitions_now):
            message = "Topic %s keeps the %d partitions that it has, though the seed gives it %d"
            logger.warning(message, topic.name, partitions_now, topic.partitions)
    max_bytes = int(settings.get("max.message.bytes") or 2**31)
    needs_keys = "compact" in split_list(settings.get("cleanup.policy") or "")
    now_ms, is_stamped = client.wall_ms(), settings.get("message.timestamp.type") == "LogAppendTime"
    for record, where in topic.records:
        if record.timestamp is not None and not is_stamped:
            name = f"message.timestamp.{'after' if record.timestamp > now_ms else 'before'}.max.ms"
            if abs(record.timestamp - now_ms) > int(settings.get(name) or 2**63):
                raise fault(where(), f"its timestamp is further from now than {name} allows")
        if needs_keys and record.key is None:
            raise fault(where(), f"{topic.name} is compacted, so a record needs a key")
        if (size := size_alone(record)) > max_bytes:
            raise fault(where(), f"it takes {size} bytes, and max.message.bytes is {max_bytes}")
        if partitions_now is not None and (record.partition or 0) >= partitions_now:
            raise fault(where(), f"{topic.name} exists, and has no partition {record.partition}")


async def _fill(client: Client, topic: SeedTopic) -> None:
    bounds = await client.bounds(topic.name, committed=False)
    for partition, share in by_topic(_placed(topic, len(bounds))).items():
        done = await _already_written(client, topic.name, partition, bounds[partition], share)
        for start in range(done, len(share), _RECORDS_AT_ONCE):
            await client.produce(topic.name, share[start : start + _RECORDS_AT_ONCE])


def _placed(topic: SeedTopic, partitions: int) -> Iterator[tuple[int, NewRecord]]:
    for number, (record, _) in enumerate(topic.records):
        partition = record.partition
        if partition is None:
            key = record.key
            partition = number % partitions if key is None else partition_of(key, partitions)
        yield partition, record._replace(partition=partition)


async def _already_written(
    client: Client, topic: str, partition: int, offsets: range, share: Sequence[NewRecord]
) -> int:
    """While records sit at the offsets that the seed gives them, a gap is one that was cleaned.

    Once someone else's record has come between, the seed's are looked for in order.
    """
    done, offset, is_aligned = 0, offsets.start, True
    while offset < offsets.stop and done < len(share):
        page = await client.read(topic, partition, offset, limit=_RECORDS_AT_ONCE, committed=False)
        for record in page.records:
            is_aligned = is_aligned and _is_at(share, record.offset, record)
            if is_aligned:
                done = record.offset + 1
            elif _is_at(share, done, record):
                done += 1
        offset = max(page.next_offset, offset + 1)
    return done


def _is_at(share: Sequence[NewRecord], index: int, found: Record) -> bool:
    return (
        index < len(share)
        and found.state == "committed"
        and share[index][:2] == (found.value, found.key)
        and tuple(share[index].headers) == found.headers
    )
