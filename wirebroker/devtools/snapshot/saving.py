"""Takes a snapshot of any Kafka, as a client."""

import os
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import trio

from wirebroker.client.client import Client
from wirebroker.client.partition_reader import records_of
from wirebroker.client.portable_config import portable_config
from wirebroker.client.retention import describe_deleted
from wirebroker.config.output_files import replaceable_file
from wirebroker.config.values import SettingError
from wirebroker.devtools.snapshot.rebatching import portable_batches
from wirebroker.devtools.snapshot.snapshot_file import (
    Manifest,
    SavedGroup,
    SavedTopic,
    SnapshotWriter,
)
from wirebroker.host.machine import RunInThread
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import Batch
from wirebroker.records.walk import MalformedRecord

if TYPE_CHECKING:
    from wirebroker.schema_registry.client.client import RegistryClient

Progress = Callable[[int, int], None]  # Told the offsets that are done, and their total.


class Saved(NamedTuple):
    topics: int
    records: int
    groups: int
    size_bytes: int
    schemas: int = 0


class Observer(NamedTuple):
    warn: Callable[[str], None]
    progress: Progress = lambda *_: None


async def save_snapshot(
    client: Client,
    path: str,
    patterns: Sequence[str],
    observer: Observer,
    registry: "RegistryClient | None" = None,
    run_in_thread: RunInThread = trio.to_thread.run_sync,
) -> Saved:
    """The file appears only once it is whole, and only then replaces an earlier one."""
    target = replaceable_file(path, f"Cannot write {path}")
    partial = Path(f"{target}.{os.getpid()}.partial")
    try:
        with partial.open("xb") as file:  # noqa: ASYNC230
            saved = await write_snapshot(client, file, patterns, observer, registry)
            await run_in_thread(lambda: os.fsync(file.fileno()))
        os.replace(partial, target)
    except OSError as error:
        raise SettingError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)  # noqa: ASYNC240
    return saved


async def write_snapshot(
    client: Client,
    file: BinaryIO,
    patterns: Sequence[str],
    observer: Observer,
    registry: "RegistryClient | None" = None,
) -> Saved:
    """With a `registry`, it also has the schemas that its records name."""
    manifest = await _describe(client, patterns, observer)
    writer, collector = SnapshotWriter(file, manifest), None
    if registry:
        from wirebroker.schema_registry.client.migration import SchemaCollector

        collector = SchemaCollector(registry, observer.warn)
    records, schemas = 0, set[tuple[str, int]]()

    async def write(number: int, partition: int, batches: list[Batch]) -> None:
        nonlocal records
        writer.add(number, partition, batches)
        place = TopicPartition(manifest.topics[number].name, partition)
        for batch in batches:
            records += batch.header.record_count
            if collector:
                await trio.lowlevel.checkpoint()
                for version in await collector.needed_by(records_of(place, batch)):
                    if (version.subject, version.version) not in schemas:
                        schemas.add((version.subject, version.version))
                        writer.add_schema(version.to_json())

    await _read_batches(client, manifest, observer, write)
    writer.finish()
    file.flush()
    return Saved(len(manifest.topics), records, len(manifest.groups), file.tell(), len(schemas))


async def _describe(client: Client, given: Sequence[str], observer: Observer) -> Manifest:
    patterns = [each.strip() for listed in given for each in listed.split(",") if each.strip()]
    names = [topic.name for topic in await client.topics() if not topic.is_internal]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            message = f"No topic matches {pattern!r}. A pattern is a name in which * is any text."
            raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
    chosen = {n: None for n in names if any(fnmatchcase(n, each) for each in patterns or "*")}
    groups = []
    for group in await client.all_groups():  # Before the end offsets, so that none is past them.
        if offsets := [
            (each.topic, each.partition, each.committed)
            for each in group.offsets
            if each.topic in chosen and each.committed is not None
        ]:
            groups.append(SavedGroup(group.id, group.kind == "share", offsets))
    topics = []
    for name in chosen:
        ranges = sorted((await client.committed_ranges(name, observer.warn)).items())
        bounds = [(each.start, each.stop) for _, each in ranges]
        topics.append(SavedTopic(name, await portable_config(client, name), bounds))
    return Manifest(topics, groups)


async def _read_batches(
    client: Client,
    manifest: Manifest,
    observer: Observer,
    write: Callable[[int, int, list[Batch]], Awaitable[None]],
) -> None:
    done = 0
    total = sum(end - start for topic in manifest.topics for start, end in topic.offsets)
    for number, topic in enumerate(manifest.topics):
        readers = await client.readers(topic.name)
        for partition, (offset, end) in enumerate(topic.offsets):
            while offset < end:
                fetched, covered = await readers[partition].committed_batches(offset)
                if deleted := range(offset, min(covered.start, end)):
                    observer.warn(describe_deleted(topic.name, partition, deleted))
                if (next_offset := covered.stop) <= offset:
                    message = f"{topic.name}-{partition} was truncated while it was being saved."
                    raise ApiError(ErrorCode.OFFSET_OUT_OF_RANGE, message)
                try:
                    batches = list(portable_batches(fetched, range(covered.start, end)))
                    await write(number, partition, batches)
                except MalformedRecord as error:
                    message = f"A batch of {topic.name}-{partition} is damaged: {error}."
                    raise ApiError(ErrorCode.CORRUPT_MESSAGE, message) from None
                done, offset = done + min(next_offset, end) - offset, next_offset
                observer.progress(done, total)
                await trio.lowlevel.checkpoint()
