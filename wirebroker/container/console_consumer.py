"""A stand-in for kafka-console-consumer. It joins no group."""

import argparse
import math
import os
import sys
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from functools import partial

import trio

from wirebroker.cli.remote import Remote, integer_from
from wirebroker.cli.text import printable
from wirebroker.client.models import Record
from wirebroker.client.requester import Requester, check_error_code
from wirebroker.config.values import SettingError, invalid_value
from wirebroker.container.tool_arguments import ToolArgumentParser, is_true, run_tool
from wirebroker.protocol.errors import ErrorCode

_COLUMNS = ("timestamp", "partition", "offset", "headers", "key", "value")
_FORMATTER_DEFAULTS = {f"print.{each}": str(each == "value") for each in _COLUMNS} | {
    "key.separator": "\t",
    "line.separator": "\n",
    "headers.separator": ",",
    "null.literal": "null",
}
_CHOICES = {
    "auto.offset.reset": ("latest", "earliest"),
    "isolation.level": ("read_uncommitted", "read_committed"),
}
_NOT_YET = (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.LEADER_NOT_AVAILABLE)
_PAGE_RECORDS = 20_000
_WAIT_MS = 200


def run(arguments: Sequence[str]) -> str | None:
    parser = ToolArgumentParser("kafka-console-consumer", _consume)
    parser.add_argument("--topic", required=True)
    parser.add_argument("--partition", type=integer_from())
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--from-beginning", action="store_const", const="earliest", dest="offset")
    start.add_argument("--offset", type=_offset, metavar="N|earliest|latest")
    parser.add_argument("--max-messages", type=_limit, default=math.inf)
    parser.add_argument("--timeout-ms", type=_limit, default=math.inf)
    parser.add_argument("--isolation-level", choices=_CHOICES["isolation.level"])
    parser.add_client_options("consumer")
    parser.add_properties("--formatter-property", _FORMATTER_DEFAULTS)
    parser.set_defaults(own_settings=tuple(_CHOICES), refused_settings=("group.id",))
    options = parser.read(arguments)
    if isinstance(options.offset, int) and options.partition is None:
        parser.error("--offset needs --partition")
    return run_tool(options)


def _offset(text: str) -> int | str:
    return text.lower() if text.lower() in _CHOICES["auto.offset.reset"] else integer_from()(text)


def _limit(text: str) -> float:
    return math.inf if text == "-1" else integer_from()(text)


def _choice(settings: Mapping[str, str], name: str) -> str:
    text = settings.get(name, _CHOICES[name][0]).strip()
    if text not in _CHOICES[name]:
        raise invalid_value(name, text, f"use {' or '.join(_CHOICES[name])}")
    return text


async def _consume(remote: Remote, options: argparse.Namespace) -> None:
    count, timestamp_type = 0, ""
    try:
        async with aclosing(_pages(remote, options)) as pages:
            async for records in pages:
                if not timestamp_type and is_true(options.properties["print.timestamp"]):
                    settings = await remote.client.topic_config(options.topic)
                    timestamp_type = str(settings["message.timestamp.type"].value)
                for record in records:
                    sys.stdout.buffer.write(_line(options.properties, timestamp_type, record))
                    count += 1
                sys.stdout.flush()
    finally:
        print(f"Processed a total of {count} messages", file=sys.stderr)


async def _pages(remote: Remote, options: argparse.Namespace) -> AsyncGenerator[list[Record], None]:
    """Until --max-messages have come, or none for --timeout-ms."""
    client, topic, left = remote.client, options.topic, options.max_messages
    level = options.isolation_level or _choice(remote.settings, "isolation.level")
    committed = level == "read_committed"
    start = (
        _choice(remote.settings, "auto.offset.reset") if options.offset is None else options.offset
    )
    asker = Requester(remote.transport, options.timeout)
    offsets: dict[int, int] = {}
    last_record_s, is_idle = trio.current_time(), True
    while left:
        if is_idle:
            indexes = await asker.with_retries(partial(_partitions, asker, options))
            if new := [index for index in indexes if index not in offsets]:
                spans = await client.offset_ranges(topic, new, committed=committed)
                offsets |= {index: _first_offset(span, start) for index, span in spans.items()}
            if start == "latest":  # All that a partition holds is new if the partition is.
                start = "earliest"
        if not offsets:
            await trio.sleep(_WAIT_MS / 1000)
        ready = offsets and await client.readable(
            topic, offsets, committed=committed, wait_ms=_WAIT_MS
        )
        is_idle = True
        for index in ready or ():
            limit = int(min(left, _PAGE_RECORDS))
            page = await client.read(topic, index, offsets[index], limit=limit, committed=committed)
            offsets[index], left = page.next_offset, left - len(page.records)
            if page.records:
                yield page.records
                last_record_s, is_idle = trio.current_time(), False
            if not left:
                return
        if is_idle and trio.current_time() - last_record_s > options.timeout_ms / 1000:
            return


async def _partitions(asker: Requester, options: argparse.Namespace) -> Sequence[int]:
    """None until the topic exists. As Kafka's consumer does, it asks for it to be created."""
    [layout] = (await asker.metadata([options.topic], create=True)).topics
    if layout.error_code in _NOT_YET:
        return ()
    check_error_code(layout.error_code, f"read topic {options.topic!r}")
    return range(len(layout.partitions)) if options.partition is None else [options.partition]


def _first_offset(span: range, start: int | str) -> int:
    if isinstance(start, str):
        return span.start if start == "earliest" else span.stop
    if start > span.stop:
        raise SettingError(f"There is no offset {start}: the end is at {span.stop}.")
    return start


def _line(formatter: Mapping[str, str], timestamp_type: str, record: Record) -> bytes:
    def shown(data: bytes | None) -> bytes:
        if data is None:
            return os.fsencode(formatter["null.literal"])
        if sys.stdout.isatty():
            return printable(data.decode("utf-8", "surrogateescape")).encode(sys.stdout.encoding)
        return data

    def column(name: str) -> bytes:
        match name:
            case "timestamp":
                return f"{timestamp_type}:{record.timestamp}".encode()
            case "partition" | "offset":
                return f"{name.capitalize()}:{getattr(record, name)}".encode()
            case "headers":
                pairs = (shown(key.encode()) + b":" + shown(value) for key, value in record.headers)
                return os.fsencode(formatter["headers.separator"]).join(pairs) or b"NO_HEADERS"
        return shown(getattr(record, name))

    columns = [column(name) for name in _COLUMNS if is_true(formatter[f"print.{name}"])]
    ending = os.fsencode(formatter["line.separator"]) if columns else b""
    return os.fsencode(formatter["key.separator"]).join(columns) + ending
