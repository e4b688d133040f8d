"""`wirebroker consume`: prints records. It joins no group, and commits only with --group."""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import trio

from wirebroker.cli.registry import add_flag, open_registry
from wirebroker.cli.remote import Remote, add_command, integer_from, note
from wirebroker.cli.text import format_time, printable, quoted
from wirebroker.client.client import Client
from wirebroker.client.log_positions import Time, clamp, parse_time
from wirebroker.client.models import Decoded, Record, readable
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed.record_format import record_to_json
from wirebroker.protocol.topics import TopicPartition

_PAGE_RECORDS = 20_000
_WAIT_MS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Print a topic's records, partition by partition, and stop at its end."
    parser.add_argument("topic", metavar="TOPIC")
    parser.add_argument("-p", "--partition", type=integer_from(), metavar="N", help="only this one")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--from-beginning", action="store_true", help="the default, without --group")
    start.add_argument(
        "--offset", type=integer_from(), metavar="N", help="start here in each partition"
    )
    start.add_argument(
        "--last",
        type=integer_from(),
        metavar="N",
        help="start N offsets before each partition's end",
    )
    start.add_argument(
        "--since", metavar="TIME", help="a time with its zone, or an age such as 15m"
    )
    end = parser.add_mutually_exclusive_group()
    end.add_argument("--until", metavar="TIME", help="stop at the first record from that time on")
    end.add_argument("-f", "--follow", action="store_true", help="wait for more at the end")
    parser.add_argument(
        "-g", "--group", help="go on from this group's offsets, and commit what is printed"
    )
    parser.add_argument(
        "-n", "--max-records", type=integer_from(1), metavar="N", help="stop after N"
    )
    parser.add_argument(
        "--uncommitted", action="store_true", help="include aborted and open transactions, marked"
    )
    parser.add_argument("--values", action="store_true", help="print only values, one a line")
    add_flag(parser, "to decode the records that carry a schema id")
    add_command(parser, _consume)


async def _consume(remote: Remote, options: argparse.Namespace) -> None:
    if options.json and options.values:
        raise SettingError("--json and --values are two formats: give one.")
    client, topic, committed = remote.client, options.topic, not options.uncommitted
    since_ms = None if options.since is None else parse_time(options.since, client.wall_ms())
    ends = await _spans(client, options, since_ms)
    offsets = {index: span.start for index, span in ends.items()}
    decoder = None
    if options.registry is not None:
        from wirebroker.schema_registry.serde.decoder import Decoder

        registry = open_registry(options.registry, remote.settings, options.timeout)
        decoder = Decoder(registry, trio.to_thread.run_sync)
    show, left = _printer(options), options.max_records or sys.maxsize

    async def print_page(index: int, stop: int = sys.maxsize) -> bool:
        nonlocal left
        limit = min(stop - offsets[index], left, _PAGE_RECORDS)
        page = await client.read(topic, index, offsets[index], limit=limit, committed=committed)
        records = [  # Producers' timestamps need not be in order.
            each
            for each in page.records
            if each.offset < stop and (since_ms is None or each.timestamp >= since_ms)
        ]
        done = 0
        while done < len(records):
            for record in await decoder.decode_some(records, done) if decoder else records:
                show(record)
                done += 1
        left -= done
        sys.stdout.flush()
        has_moved, offsets[index] = page.next_offset > offsets[index], min(page.next_offset, stop)
        if has_moved and options.group is not None:
            await client.commit(options.group, {TopicPartition(topic, index): offsets[index]})
        return has_moved

    for index, span in ends.items():
        while left and offsets[index] < span.stop:
            if not await print_page(index, span.stop):
                break
    while left and options.follow:
        for index in await client.readable(topic, offsets, committed=committed, wait_ms=_WAIT_MS):
            if left:
                await print_page(index)


async def _spans(
    client: Client, options: argparse.Namespace, since_ms: int | None
) -> dict[int, range]:
    """From where to start in each partition, to where to stop."""
    topic, committed = options.topic, not options.uncommitted
    only = None if options.partition is None else [options.partition]
    spans = await client.offset_ranges(topic, only, committed=committed)
    starts = {index: span.start for index, span in spans.items()}
    stops = {index: span.stop for index, span in spans.items()}
    resumed = {} if options.group is None else await _group_offsets(client, options.group, topic)
    if options.last is not None:
        starts = {index: stop - options.last for index, stop in stops.items()}
    elif since_ms is not None:
        starts = await client.offsets_at(topic, Time(since_ms), list(spans), committed=committed)
    elif options.offset is not None:
        if options.offset > (furthest := max(stops.values())):
            raise SettingError(f"There is no offset {options.offset}: the end is at {furthest}.")
        starts = dict.fromkeys(spans, options.offset)
    elif not options.from_beginning:
        starts |= resumed
    if options.until is not None:
        until = Time(parse_time(options.until, client.wall_ms()))
        if since_ms is not None and until.ms < since_ms:
            raise SettingError("--until is before --since.")
        stops = await client.offsets_at(topic, until, list(spans), committed=committed)
    return {index: range(clamp(starts[index], span), stops[index]) for index, span in spans.items()}


async def _group_offsets(client: Client, name: str, topic: str) -> dict[int, int]:
    group = await client.idle_group(name)
    if group.kind == "share":
        raise SettingError(f"{name!r} is a share group, whose members acknowledge each record.")
    return {
        each.partition: each.committed
        for each in group.offsets
        if each.topic == topic and each.committed is not None
    }


def _printer(options: argparse.Namespace) -> Callable[[Record], object]:
    if options.json:
        return lambda record: print(record_to_json(record))
    if options.values:
        return partial(_print_value, sys.stdout.isatty())
    print("PARTITION    OFFSET  TIME                      KEY  VALUE", flush=True)
    return _print_row


def _print_value(is_terminal: bool, record: Record) -> None:
    if record.decoded and record.decoded.error:
        sys.stdout.flush()
        place = f"Offset {record.offset} of {record.topic}-{record.partition}"
        note(f"{place} is not decoded. {record.decoded.error}")
    data = readable(record.value, record.decoded)
    if is_terminal:
        print(_as_text(data))
    else:
        sys.stdout.buffer.write(data + b"\n")


def _print_row(record: Record) -> None:
    key, value = record.decoded_key, record.decoded
    words = [
        f"{record.partition:9} {record.offset:9}",
        f"{format_time(record.timestamp):24}",
        "-  " if record.key is None else f"{_as_text(readable(record.key, key)):3}",
        "-" if record.value is None else _as_text(readable(record.value, value)),
        *(printable(f"({_origin(each)})") for each in (key, value) if each),
        *(f"header {printable(name)}={quoted(data)}" for name, data in record.headers),
    ]
    if record.state != "committed":
        words.append(f"({record.state})")
    print("  ".join(words))


def _origin(decoded: Decoded) -> str:
    if decoded.error:
        return f"not decoded: {decoded.error}"
    return f"{decoded.subject} v{decoded.version}" if decoded.subject else f"id {decoded.schema_id}"


def _as_text(data: bytes) -> str:
    return printable(data.decode("utf-8", "surrogateescape"))
