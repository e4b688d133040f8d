"""`wirebroker consume`: prints records. It joins no group and commits nothing."""

import argparse
import json
import sys
from collections.abc import Callable

from wirebroker.cli.remote import Remote, add_command, integer_from
from wirebroker.cli.text import format_time, printable, quoted
from wirebroker.client.client import Client
from wirebroker.client.models import Record
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed.record_format import record_to_json

_PAGE_RECORDS = 20_000
_WAIT_MS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Print a topic's records, partition by partition, and stop at its end."
    parser.add_argument("topic", metavar="TOPIC")
    parser.add_argument("-p", "--partition", type=integer_from(), metavar="N", help="only this one")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--from-beginning", action="store_true", help="the default")
    start.add_argument(
        "--offset", type=integer_from(), metavar="N", help="start here in each partition"
    )
    start.add_argument(
        "--last",
        type=integer_from(),
        metavar="N",
        help="start N offsets before each partition's end",
    )
    parser.add_argument("-f", "--follow", action="store_true", help="wait for more at the end")
    parser.add_argument(
        "-n", "--max-records", type=integer_from(1), metavar="N", help="stop after N"
    )
    parser.add_argument(
        "--uncommitted", action="store_true", help="include aborted and open transactions, marked"
    )
    parser.add_argument("--values", action="store_true", help="print only values, one a line")
    add_command(parser, _consume)


async def _consume(remote: Remote, options: argparse.Namespace) -> None:
    if options.json and options.values:
        raise SettingError("--json and --values are two formats: give one.")
    client, topic, committed = remote.client, options.topic, not options.uncommitted
    ends = await _spans(client, options)
    offsets = {index: span.start for index, span in ends.items()}
    show, left = _printer(options), options.max_records or sys.maxsize

    async def print_page(index: int, limit: int) -> bool:
        nonlocal left
        limit = min(limit, left, _PAGE_RECORDS)
        page = await client.read(topic, index, offsets[index], limit=limit, committed=committed)
        for record in page.records:
            show(record)
        sys.stdout.flush()
        has_moved = page.next_offset > offsets[index]
        offsets[index], left = page.next_offset, left - len(page.records)
        return has_moved

    for index, span in ends.items():
        while left and offsets[index] < span.stop:
            if not await print_page(index, span.stop - offsets[index]):
                break
    while left and options.follow:
        for index in await client.readable(topic, offsets, committed=committed, wait_ms=_WAIT_MS):
            if left:
                await print_page(index, left)


async def _spans(client: Client, options: argparse.Namespace) -> dict[int, range]:
    """From where to start in each partition, to where it ends now."""
    only = None if options.partition is None else [options.partition]
    spans = await client.offset_ranges(options.topic, only, committed=not options.uncommitted)
    if options.last is not None:
        return {i: range(max(s.start, s.stop - options.last), s.stop) for i, s in spans.items()}
    if options.offset is None:
        return spans
    if options.offset > (furthest := max(span.stop for span in spans.values())):
        raise SettingError(f"There is no offset {options.offset}: the end is at {furthest}.")
    return {i: range(min(options.offset, s.stop), s.stop) for i, s in spans.items()}


def _printer(options: argparse.Namespace) -> Callable[[Record], object]:
    if options.json:
        return lambda record: print(json.dumps(record_to_json(record)))
    if options.values and not sys.stdout.isatty():
        return lambda record: sys.stdout.buffer.write((record.value or b"") + b"\n")
    if options.values:
        return lambda record: print(_as_text(record.value or b""))
    print("PARTITION    OFFSET  TIME                      KEY  VALUE", flush=True)
    return _print_row


def _print_row(record: Record) -> None:
    words = [
        f"{record.partition:9} {record.offset:9}",
        f"{format_time(record.timestamp):24}",
        "-  " if record.key is None else f"{_as_text(record.key):3}",
        "-" if record.value is None else _as_text(record.value),
        *(f"header {printable(name)}={quoted(value)}" for name, value in record.headers),
    ]
    if record.state != "committed":
        words.append(f"({record.state})")
    print("  ".join(words))


def _as_text(data: bytes) -> str:
    return printable(data.decode("utf-8", "surrogateescape"))
