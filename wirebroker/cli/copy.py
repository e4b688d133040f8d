"""`wirebroker copy`: a topic's committed records, to another topic or cluster."""

import argparse
from collections.abc import Awaitable, Callable, Mapping, Sequence

import trio

from wirebroker.cli.progress import progress_bar
from wirebroker.cli.registry import add_flag, open_registry
from wirebroker.cli.remote import Remote, add_command, connect, integer_from, note
from wirebroker.cli.tables import print_json
from wirebroker.client.client import Client
from wirebroker.client.log_positions import Time, parse_time
from wirebroker.client.models import NewRecord, Record, Topic
from wirebroker.client.portable_config import create_with_accepted_configs, portable_config
from wirebroker.client.retention import describe_deleted, oldest_retained_ms
from wirebroker.config.values import SettingError
from wirebroker.protocol.errors import ApiError, ErrorCode

_PAGE_RECORDS = 5000
_SCHEMAS_TOPIC = "_schemas"
# The records keep their timestamps only without these.
_TIMESTAMP_CONFIGS = (
    "message.timestamp.type",
    "message.timestamp.before.max.ms",
    "message.timestamp.difference.max.ms",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Copy a topic's committed records, with their keys, headers and timestamps."
    )
    parser.add_argument("topic", metavar="TOPIC")
    parser.add_argument(
        "--to", metavar="HOST:PORT", help="the target cluster (default: the source)"
    )
    parser.add_argument("--to-config", metavar="FILE", help="a client's properties for the target")
    parser.add_argument(
        "--as", dest="name", metavar="NAME", help="the target topic (default: TOPIC)"
    )
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--last", type=integer_from(), metavar="N", help="of each partition")
    start.add_argument(
        "--since", metavar="TIME", help="a time with its zone, or an age such as 15m"
    )
    add_flag(parser, "to bring the schemas that the records need, under their ids")
    parser.add_argument(
        "--to-registry", metavar="URL", help="where they go (default: the target's own registry)"
    )
    add_command(parser, _copy)


async def _copy(remote: Remote, options: argparse.Namespace) -> None:
    if options.to is None and options.to_config is None:
        await _copy_to(remote, remote, options)
        return
    # The source's credentials are never sent to the target.
    flags = vars(options) | {"bootstrap_server": options.to, "command_config": options.to_config}
    async with connect(argparse.Namespace(**flags)) as target:
        await _copy_to(remote, target, options)


async def _schema_copier(
    source: Remote, target: Remote, options: argparse.Namespace
) -> Callable[[Sequence[Record]], Awaitable[int]]:
    """It imports the schemas that some records need, and returns how many were new."""
    from wirebroker.schema_registry.client.migration import SchemaCollector, import_versions

    registry = open_registry(options.registry, source.settings, options.timeout)
    await registry.places_of(1, options.topic)  # A wrong URL fails before any change.
    if options.to_registry is not None:
        to_registry = open_registry(options.to_registry, target.settings, options.timeout)
    elif target is source:
        to_registry = registry
    elif await target.client.is_wirebroker():
        from wirebroker.schema_registry.client.local_transport import registry_of

        to_registry = registry_of(target.client, trio.to_thread.run_sync)
    else:
        raise SettingError("The target is not wirebroker, so name its registry with --to-registry.")
    collector = SchemaCollector(registry, note)

    async def copy_schemas(records: Sequence[Record]) -> int:
        return await import_versions(to_registry, await collector.needed_by(records, options.name))

    return copy_schemas


async def _copy_to(from_remote: Remote, to_remote: Remote, options: argparse.Namespace) -> None:
    source, target = from_remote.client, to_remote.client
    topic, name = options.topic, options.name or options.topic
    if name == topic and await _identity(source, topic) == await _identity(target, name):
        raise SettingError(f"That would copy {topic} onto itself: give --as, or another --to.")
    existing = await _find(target, name) if name == _SCHEMAS_TOPIC else None
    if existing and any(each.end_offset != 0 for each in existing.partitions):
        raise SettingError(
            f"The target's {name} is in use, and two registries' ids would clash. Copy your "
            "topics with --registry, which brings the schemas that they need."
        )
    copy_schemas, schemas = None, 0
    if options.registry is not None:
        copy_schemas = await _schema_copier(from_remote, to_remote, options)
    elif options.to_registry is not None:
        raise SettingError("--to-registry needs --registry, which is the source's.")
    since_ms = None if options.since is None else parse_time(options.since, source.wall_ms())
    spans = await _spans(source, options, since_ms)
    readers = await source.readers(topic)
    firsts = [(await readers[i].read(s.start, 1)).records for i, s in spans.items() if s]
    oldest_ms = min(
        (r.timestamp for page in firsts for r in page if r.timestamp >= 0), default=None
    )
    partitions = await _prepare_target(source, target, topic, name, len(spans), oldest_ms)
    copied, done, total = 0, 0, sum(map(len, spans.values()))
    with progress_bar("Copying") as progress:
        for index, span in spans.items():
            offset = span.start
            while offset < span.stop:
                page = await readers[index].read(offset, _PAGE_RECORDS)
                if deleted := range(offset, min(page.start_offset, span.stop)):
                    note(describe_deleted(topic, index, deleted))
                records = [
                    record
                    for record in page.records
                    if record.offset < span.stop
                    and (since_ms is None or record.timestamp >= since_ms)
                ]
                try:
                    schemas += await copy_schemas(records) if copy_schemas else 0
                    new = [_for_target(record, len(spans), partitions) for record in records]
                    copied += len(await target.produce(name, new))
                except ApiError as error:
                    raise SettingError(
                        f"{error.message} Before that, {copied} were copied."
                    ) from None
                next_offset = min(max(page.next_offset, offset + 1), span.stop)
                done, offset = done + next_offset - offset, next_offset
                progress(done, total)
    if options.json:
        print_json(
            {"topic": name, "copied": copied} | ({"schemas": schemas} if copy_schemas else {})
        )
    else:
        print(f"Copied {copied} record{'' if copied == 1 else 's'} to {name}.")
        if copy_schemas:
            print(f"Imported {schemas} new schema version{'' if schemas == 1 else 's'}.")


async def _identity(client: Client, topic: str) -> tuple[str | None, str | None]:
    """Containers often share one fixed cluster id, so the topic's id counts too."""
    found = await _find(client, topic)
    return await client.cluster_id(), found.id if found else None


async def _find(client: Client, name: str) -> Topic | None:
    try:
        return (await client.topics([name]))[0]
    except ApiError as error:
        if error.code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            raise
        return None


async def _spans(
    source: Client, options: argparse.Namespace, since_ms: int | None
) -> Mapping[int, range]:
    spans = await source.committed_ranges(options.topic, note)
    if options.last is not None:
        return {i: range(max(s.start, s.stop - options.last), s.stop) for i, s in spans.items()}
    if since_ms is not None:
        starts = await source.offsets_at(options.topic, Time(since_ms), list(spans))
        return {i: range(starts[i], s.stop) for i, s in spans.items()}
    return spans


async def _prepare_target(
    source: Client, target: Client, topic: str, name: str, partitions: int, oldest_ms: int | None
) -> int:
    """Create the target if it is absent. Returns its partition count."""
    if (existing := await _find(target, name)) is None:
        config = await portable_config(source, topic)
        if dropped := [each for each in _TIMESTAMP_CONFIGS if config.pop(each, None)]:
            note(f"{name} is created without {', '.join(dropped)}, so that timestamps are kept.")
        await create_with_accepted_configs(target, name, partitions, config, note)
    settings = {key: each.value for key, each in (await target.topic_config(name)).items()}
    if settings.get("message.timestamp.type") == "LogAppendTime":
        note(f"{name} has message.timestamp.type=LogAppendTime, so the records get new timestamps.")
    if oldest_ms is not None and oldest_ms < oldest_retained_ms(settings, target.wall_ms()):
        if existing:
            note(f"Some records are older than retention.ms of {name}, so they may be deleted.")
        else:
            await target.alter_topic(name, {"retention.ms": "-1"})
            note(f"{name} gets retention.ms=-1, or its oldest records would be deleted at once.")
    if existing and len(existing.partitions) != partitions:
        note(
            f"{topic} has {partitions} partitions and {name} has {len(existing.partitions)}, so a "
            "record goes where Java's producer puts its key. Each key's records stay in order."
        )
    return len(existing.partitions) if existing else partitions


def _for_target(record: Record, source_partitions: int, target_partitions: int) -> NewRecord:
    is_by_key = record.key is not None and source_partitions != target_partitions
    partition = None if is_by_key else record.partition % target_partitions
    timestamp = record.timestamp if record.timestamp >= 0 else None
    return NewRecord(record.value, record.key, record.headers, partition, timestamp)
