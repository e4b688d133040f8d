"""Loads a snapshot. No Kafka API can choose an offset, so it appends to the leaders' logs."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from wirebroker.client.client import Client
from wirebroker.client.portable_config import KEEP_FOREVER, create_with_accepted_configs
from wirebroker.config.values import SettingError
from wirebroker.devtools.control import coordinators
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.snapshot.snapshot_file import Manifest, SavedTopic, SnapshotReader
from wirebroker.log import steps
from wirebroker.log.directory import LogDirectory
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import OFFSETS_TOPIC, TopicPartition
from wirebroker.records.batch import PREFIX_BYTES, Batch, BatchHeader, assemble_batch
from wirebroker.replica.partition import Partition
from wirebroker.server.storage import as_broker_failure

logger = logging.getLogger("wirebroker.snapshot")

MARKER_FILE = ".snapshot"
_LOADING = b"loading"
_MAX_GAP = 2**30  # A segment's index holds offsets as 32-bit differences.
_REPLICATION_TIMEOUT_S = 60
_PROGRESS_INTERVAL_S = 2


async def load_once(
    brokers: BrokerControl, client: Client, path: str, directory: LogDirectory
) -> None:
    """Once per data directory, like a seed."""
    marker = f"{directory.path}/{MARKER_FILE}"
    with as_broker_failure(directory.path):
        state = steps.read_file(directory.disk, marker)
    with _opened(path) as reader:
        loaded = b"loaded %08x" % reader.checksum()
    if state == loaded:
        logger.info("%s has the snapshot already. Empty it to load again.", directory.path)
        return
    if state not in (None, _LOADING):
        raise SettingError(f"cannot load {path}: {directory.path} has another snapshot; empty it")
    manifest = await _verify(path)
    for name in [topic.name for topic in manifest.topics if topic.name in brokers.image.topics]:
        cause = "an earlier load was interrupted, so empty it" if state else "choose another"
        raise SettingError(
            f"cannot load {path}: {directory.path} already has a topic {name}; {cause}"
        )
    with as_broker_failure(directory.path):
        steps.run_blocking(steps.replace_file(directory.disk, marker, _LOADING))
    await _load(brokers, client, path)
    with as_broker_failure(directory.path):
        steps.run_blocking(steps.replace_file(directory.disk, marker, loaded))


async def load_again(brokers: BrokerControl, client: Client, path: str) -> None:
    await _verify(path)
    await _load(brokers, client, path)


@contextmanager
def _opened(path: str) -> Iterator[SnapshotReader]:
    try:
        with open(path, "rb") as file:
            yield SnapshotReader(file, path)
    except OSError as error:
        raise SettingError(f"cannot read the snapshot {path}: {error.strerror}") from None


async def _verify(path: str) -> Manifest:
    """Read it all first, so that nothing of a damaged one is loaded."""
    with _opened(path) as reader:
        for _ in reader.batches():
            await trio.lowlevel.checkpoint()
        return reader.manifest


async def _load(brokers: BrokerControl, client: Client, path: str) -> None:
    with _opened(path) as reader:
        topics, groups = reader.manifest
        for topic in topics:
            await _create(brokers, client, topic)
        records, report_at = 0, trio.current_time() + _PROGRESS_INTERVAL_S
        for topic, partition, batches in reader.batches():
            replica, now_ms = _leader(brokers, topic.name, partition), client.wall_ms()
            for batch in batches:
                _fill_gap(replica, batch.header.base_offset - _MAX_GAP, now_ms)
                _append(replica, batch, now_ms)
                records += batch.header.record_count
            replica.update_high_watermark()
            await trio.lowlevel.checkpoint()
            if trio.current_time() > report_at:
                report_at += _PROGRESS_INTERVAL_S
                logger.info("Loading the snapshot: %d records so far", records)
    for topic in topics:
        await _finish(brokers, topic, client.wall_ms())
    if reader.schemas:
        await _import_schemas(brokers, client, reader.schemas, path)
    ends = {topic.name: [end for _, end in topic.offsets] for topic in topics}
    for group in groups:
        # A read_uncommitted consumer may have been past the last stable offset.
        offsets = {TopicPartition(t, i): min(at, ends[t][i]) for t, i, at in group.offsets}
        await _evict_members(brokers, client, group.id)
        await client.commit(group.id, offsets, is_share_group=group.is_share_group)
    logger.info(
        "Loaded %d records in %d topics from %s. Retention is off in those that have records.",
        *(records, len(topics), path),
    )


async def _import_schemas(
    brokers: BrokerControl, client: Client, schemas: list[bytes], path: str
) -> None:
    """Also if no registry is served now, so that they are there once one is."""
    from wirebroker.schema_registry.client.local_transport import registry_of
    from wirebroker.schema_registry.client.migration import import_versions
    from wirebroker.schema_registry.errors import RegistryError
    from wirebroker.schema_registry.models import Version

    try:
        versions = [Version.from_json(json.loads(each)) for each in schemas]
    except (AttributeError, KeyError, OverflowError, RegistryError, TypeError, ValueError):
        raise SettingError(f"the snapshot {path} is damaged: a schema cannot be read") from None
    await import_versions(registry_of(client, brokers.any().services.host.run_in_thread), versions)


async def _evict_members(brokers: BrokerControl, client: Client, name: str) -> None:
    """After a reset. Clients are held meanwhile, so they join again only at the saved offsets."""
    if OFFSETS_TOPIC in brokers.image.topics and (group := await client.find_group(name)):
        for member in group.members:
            await coordinators.evict(brokers, name, member.id)


async def _create(brokers: BrokerControl, client: Client, topic: SavedTopic) -> None:
    has_records = any(start < end for start, end in topic.offsets)
    config = topic.config | KEEP_FOREVER if has_records else topic.config
    await create_with_accepted_configs(
        client, topic.name, len(topic.offsets), config, logger.warning
    )
    for partition, (start, _) in enumerate(topic.offsets):
        if start:
            broker = brokers.broker(brokers.image.partition(topic.name, partition).leader)
            replicas = broker.services.replicas
            replicas.truncate_fully_and_start_at(replicas.leader(topic.name, partition), start)


def _leader(brokers: BrokerControl, topic: str, partition: int) -> Partition:
    broker = brokers.broker(brokers.image.partition(topic, partition).leader)
    return broker.services.replicas.leader(topic, partition)


def _append(replica: Partition, batch: Batch, now_ms: int) -> None:
    header = batch.header
    prefix = header.assign_offsets(header.base_offset, replica.state.leader_epoch)
    data = memoryview(prefix + batch.data[PREFIX_BYTES:])
    replica.log.append_as_follower(Batch(header, data), now_ms)


def _fill_gap(replica: Partition, up_to: int, now_ms: int) -> None:
    """Take the offsets with empty batches, as compaction does at the end of a segment."""
    while (start := replica.log.end_offset) < up_to:
        header = BatchHeader(start, last_offset_delta=min(up_to - start, _MAX_GAP) - 1)
        _append(replica, assemble_batch(header, b""), now_ms)


async def _finish(brokers: BrokerControl, topic: SavedTopic, now_ms: int) -> None:
    """End each partition where it ended, and wait for its followers."""
    leaders = [_leader(brokers, topic.name, index) for index in range(len(topic.offsets))]
    for replica, (_, end) in zip(leaders, topic.offsets, strict=True):
        _fill_gap(replica, end, now_ms)
        replica.update_high_watermark()

    def is_replicated() -> bool:
        return all(each.high_watermark == each.log.end_offset for each in leaders)

    if not await brokers.wait_until(is_replicated, _REPLICATION_TIMEOUT_S, topic.name):
        message = f"The followers of {topic.name} did not copy its records in time."
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)
