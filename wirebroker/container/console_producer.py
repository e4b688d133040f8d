"""A stand-in for kafka-console-producer."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from functools import partial

from wirebroker.cli.produce import PLACEMENT_SETTINGS, read_line_batches
from wirebroker.cli.remote import Remote
from wirebroker.client.models import NewRecord, RecordHeader
from wirebroker.container.tool_arguments import ToolArgumentParser, is_true, run_tool
from wirebroker.devtools.seed.documents import at_line, error_at

_READER_DEFAULTS = {
    "parse.key": "false",
    "key.separator": "\t",
    "parse.headers": "false",
    "headers.delimiter": "\t",
    "headers.separator": ",",
    "headers.key.separator": ":",
    "ignore.error": "false",
    "null.marker": None,
}
# Each sets a producer's setting, and is reported as ignored as that setting would be.
_TUNING = {
    "--batch-size": "batch.size",
    "--compression-codec": "compression.type",
    "--max-block-ms": "max.block.ms",
    "--message-send-max-retries": "retries",
    "--request-required-acks": "acks",
    "--request-timeout-ms": "request.timeout.ms",
    "--retry-backoff-ms": "retry.backoff.ms",
    "--timeout": "linger.ms",
}


def run(arguments: Sequence[str]) -> str | None:
    parser = ToolArgumentParser("kafka-console-producer", _produce)
    parser.add_argument("--topic", required=True)
    parser.add_argument("--broker-list", dest="bootstrap_server", metavar="HOST:PORT")
    parser.add_argument("--sync", action="store_true", help="each write is awaited anyway")
    parser.add_client_options("producer")
    parser.add_properties("--reader-property", _READER_DEFAULTS)
    for flag, name in _TUNING.items():
        parser.add_argument(flag, dest=name, nargs="?", const="", help=argparse.SUPPRESS)
    parser.set_defaults(refused_settings=PLACEMENT_SETTINGS)
    options = parser.read(arguments)
    tuning = ((name, getattr(options, name)) for name in _TUNING.values())
    options.client_properties += [(name, text) for name, text in tuning if text is not None]
    return run_tool(options)


async def _produce(remote: Remote, options: argparse.Namespace) -> None:
    prompt = ">" if sys.stdin.isatty() and sys.stdout.isatty() else ""
    print(prompt, end="", flush=True)
    lots = read_line_batches(partial(_record, options.properties), ends_at_cr=True)
    async with aclosing(lots):
        async for records in lots:
            await remote.client.produce(options.topic, records)
            print(prompt * len(records), end="", flush=True)


def _record(reader: Mapping[str, str], line: bytes, number: int) -> NewRecord:
    """A line is [headers, delimiter,] [key, separator,] value."""

    def cut(text: bytes, separator: str) -> tuple[bytes | None, bytes]:
        before, found, after = text.partition(os.fsencode(reader[separator]))
        if found:
            return before, after
        if not is_true(reader["ignore.error"]):
            complaint = f"it has no {separator} ({reader[separator]!r})"
            raise error_at(at_line("standard input", number), complaint)
        return None, text

    def nullable(text: bytes | None) -> bytes | None:
        is_null = "null.marker" in reader and text == os.fsencode(reader["null.marker"])
        return None if is_null else text

    def header(text: bytes) -> RecordHeader:
        name, value = cut(text, "headers.key.separator")
        if name is None:
            return value.decode(errors="replace"), None
        return name.decode(errors="replace"), nullable(value)

    key = listed = None
    if is_true(reader["parse.headers"]):
        listed, line = cut(line, "headers.delimiter")
    if is_true(reader["parse.key"]):
        key, line = cut(line, "key.separator")
    listed = nullable(listed)
    pairs = [] if listed is None else listed.split(os.fsencode(reader["headers.separator"]))
    return NewRecord(nullable(line), nullable(key), [header(each) for each in pairs])
