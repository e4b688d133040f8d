"""Takes a snapshot of any Kafka, as a client."""

import os
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, NamedTuple

import trio

from wirebroker.client.client import Client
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
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.walk import MalformedRecord

Progress = Callable[[int, int], None]  # Told the offsets that are done, and their total.


class Saved(NamedTuple):
    topics: int
    records: int
    groups: int
    size_bytes: int


class Observer(NamedTuple):
    warn: Callable[[str], None]
    progress: Progress = lambda *_: None


async def save_snapshot(
    client: Client,
    path: str,
    patterns: Sequence[str],
    observer: Observer,
    run_in_thread: Callable[[Callable[[], None]], Awaitable[None]] = trio.to_thread.run_sync,
) -> Saved:
    """The file appears only once it is whole, and only then replaces an earlier one."""
    target = replaceable_file(path, f"Cannot write {path}")
    partial = Path(f"{target}.{os.getpid()}.partial")
    try:
        with partial.open("xb") as file:  # noqa: ASYNC230
            saved = await write_snapshot(client, file, patterns, observer)
            await run_in_thread(lambda: os.fsync(file.fileno()))
        os.replace(partial, target)
    except OSError as error:
        raise SettingError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)  # noqa: ASYNC240
    return saved


async def write_snapshot(
    client: Client, file: BinaryIO, patterns: Sequence[str], observer: Observer
) -> Saved:
    manifest = await _describe(client, patterns, observer)
    records = await _write(client, manifest, file, observer)
    file.flush()
    return Saved(len(manifest.topics), records, len(manifest.groups), file.tell())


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


async def _write(client: Client, manifest: Manifest, file: BinaryIO, observer: Observer) -> int:
    writer, records, done = SnapshotWriter(file, manifest), 0, 0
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
                except MalformedRecord as error:
                    message = f"A batch of {topic.name}-{partition} is damaged: {error}."
                    raise ApiError(ErrorCode.CORRUPT_MESSAGE, message) from None
                writer.add(number, partition, batches)
                records += sum(batch.header.record_count for batch in batches)
                done, offset = done + min(next_offset, end) - offset, next_offset
                observer.progress(done, total)
                await trio.lowlevel.checkpoint()
    writer.finish()
    return records
