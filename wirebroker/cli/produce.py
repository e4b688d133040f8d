"""`wirebroker produce`: records from the command line, or from the lines of standard input."""

import argparse
import codecs
import os
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing

import trio

from wirebroker.cli.remote import Remote, add_command, pair, whole
from wirebroker.cli.tables import print_json
from wirebroker.client.documents import at_line, fault, parse_json_line
from wirebroker.client.record_forms import record_of
from wirebroker.client.values import NewRecord
from wirebroker.config.values import SettingError
from wirebroker.protocol.errors import ApiError

_READ_BYTES = 512 * 1024
_MAX_LINE_BYTES = 100 * 1024 * 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] TOPIC [VALUE ...]"
    parser.description = "Write each VALUE as a record, or else each line of standard input."
    parser.add_argument("topic", metavar="TOPIC")
    # With nargs="*", Python 3.11's argparse takes no values after a flag.
    parser.add_argument("values", nargs="+", type=os.fsencode, metavar="VALUE").required = False
    keys = parser.add_mutually_exclusive_group()
    keys.add_argument("-k", "--key", type=os.fsencode, help="the key of every record")
    keys.add_argument(
        "--key-separator", type=_separator, metavar="TEXT", help="what parts a key from its value"
    )
    keys.add_argument(
        "--from-json", action="store_true", help="read records as `consume --json` prints them"
    )
    parser.add_argument(
        "-H",
        "--header",
        type=pair,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a header for every record; may be repeated",
    )
    parser.add_argument(
        "-p", "--partition", type=whole(), metavar="N", help="default: by the key, as Java does"
    )
    add_command(parser, _produce)


def _separator(text: str) -> bytes:
    if not text:
        raise argparse.ArgumentTypeError("it cannot be empty")
    return b"\t" if text == r"\t" else os.fsencode(text)


async def _produce(remote: Remote, options: argparse.Namespace) -> None:
    written = 0
    try:
        async with aclosing(_lots(options)) as lots:
            async for records in lots:
                positions = await remote.client.produce(options.topic, records)
                written += len(positions)
                for position in positions if options.json else ():
                    print_json(position)
                sys.stdout.flush()
    except (ApiError, SettingError) as error:
        if not written:
            raise
        cause = error.message if isinstance(error, ApiError) else error
        raise SettingError(f"{cause} Before that: {_summary(written, options.topic)}") from None
    if not options.json:
        print(_summary(written, options.topic))


def _summary(count: int, topic: str) -> str:
    return f"Wrote {count} record{'' if count == 1 else 's'} to {topic}."


async def _lots(options: argparse.Namespace) -> AsyncGenerator[list[NewRecord], None]:
    """What has come is sent at once. All lines before a bad one are sent, and none after it."""
    if options.values:
        yield [_record(v, "the values", n, options) for n, v in enumerate(options.values, start=1)]
        return
    number, unfinished, has_ended = 0, bytearray(), False
    while not has_ended:
        data = await trio.to_thread.run_sync(os.read, 0, _READ_BYTES, abandon_on_cancel=True)
        has_ended = not data
        unfinished += data
        if len(unfinished) > _MAX_LINE_BYTES:
            raise fault(at_line("standard input", number + 1), "it is over 100 MiB long")
        if data and b"\n" not in data:
            continue
        *lines, rest = bytes(unfinished + b"\n" * has_ended).split(b"\n")
        unfinished, records = bytearray(rest), []
        try:
            for line in lines:
                number += 1
                if line := (line if number > 1 else _without_mark(line)).removesuffix(b"\r"):
                    records.append(_record(line, "standard input", number, options))
        except SettingError:
            yield records
            raise
        yield records


def _without_mark(first_line: bytes) -> bytes:
    if first_line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise fault(at_line("standard input", 1), "this is UTF-16: save it as UTF-8")
    return first_line.removeprefix(codecs.BOM_UTF8)


def _record(line: bytes, source: str, number: int, options: argparse.Namespace) -> NewRecord:
    record = NewRecord(line, options.key)
    if options.from_json:
        try:
            record = record_of(parse_json_line(line.decode(), source, number))
        except UnicodeDecodeError:
            raise fault(at_line(source, number), "this is not UTF-8") from None
    elif options.key_separator:
        key, found, value = line.partition(options.key_separator)
        if not found:
            separator = os.fsdecode(options.key_separator)
            raise fault(at_line(source, number), f"it has no {separator!r} after a key")
        record = NewRecord(value, key)
    headers = (*record.headers, *((name, value.encode()) for name, value in options.header))
    partition = record.partition if options.partition is None else options.partition
    return record._replace(headers=headers, partition=partition)
