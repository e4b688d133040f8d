"""`wirebroker produce`: records from the command line, or from the lines of standard input."""

import argparse
import codecs
import os
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple, TypeVar, get_args

import trio

from wirebroker.cli.registry import add_flag, open_registry
from wirebroker.cli.remote import Remote, add_command, integer_from, note, pair
from wirebroker.cli.tables import print_json
from wirebroker.client.client import Client
from wirebroker.client.models import Encoding, NewRecord
from wirebroker.client.partitioner import Partitioner
from wirebroker.client.retention import RETENTION_WARNING, oldest_retained_ms
from wirebroker.config import definitions
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed.documents import at_line, error_at, parse_json_line
from wirebroker.devtools.seed.record_format import record_from_node
from wirebroker.protocol.errors import ApiError

_READ_BYTES = 512 * 1024
_MAX_LINE_BYTES = 100 * 1024 * 1024
_WITHOUT_FROM_JSON = "If each line is itself a value, leave out --from-json"
_DEFAULT_RETENTION = {
    name: definitions.TOPIC[name].default for name in ("cleanup.policy", "retention.ms")
}

# A producer that ignored these would write to other partitions, or outside a transaction.
PLACEMENT_SETTINGS = ("partitioner.class", "partitioner.ignore.keys", "transactional.id")

T = TypeVar("T")


class _InputRecord(NamedTuple):
    record: NewRecord
    source: str
    line: int


_Encoded = tuple[list[NewRecord], SettingError | None]  # The records before a bad one.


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
        "-p",
        "--partition",
        type=integer_from(),
        metavar="N",
        help="default: by the key",
    )
    parser.add_argument(
        "--partitioner",
        choices=get_args(Partitioner),
        default="murmur2",
        help="how a key picks its partition: as Java does (the default), or as librdkafka does",
    )
    add_flag(parser, "to encode each value from JSON")
    schemas = parser.add_argument_group("with --registry")
    schemas.add_argument("--subject", help="the values' subject (default: TOPIC-value)")
    schemas.add_argument(
        "--schema-version", type=integer_from(1), metavar="N", help="default: its latest"
    )
    schemas.add_argument("--message", metavar="NAME", help="for Protobuf (default: the first)")
    schemas.add_argument("--key-subject", metavar="SUBJECT", help="encode keys too")
    add_command(parser, _produce)
    parser.set_defaults(refused_settings=PLACEMENT_SETTINGS)


def _separator(text: str) -> bytes:
    if not text:
        raise argparse.ArgumentTypeError("it cannot be empty")
    return b"\t" if text == r"\t" else os.fsencode(text)


async def _produce(remote: Remote, options: argparse.Namespace) -> None:
    written, retention = 0, _RetentionCheck(remote.client, options.topic)
    encode = await _encoder(remote, options)
    try:
        async with aclosing(_record_batches(options)) as batches:
            async for batch in batches:
                records, failure = await encode(batch)
                positions = await remote.client.produce(options.topic, records, options.partitioner)
                written += len(positions)
                for position in positions if options.json else ():
                    print_json(position)
                sys.stdout.flush()
                await retention.warn_once(batch[: len(records)])
                if failure:
                    raise failure
    except (ApiError, SettingError) as error:
        if not written:
            raise
        cause = error.message if isinstance(error, ApiError) else error
        raise SettingError(f"{cause} Before that: {_summary(written, options.topic)}") from None
    if not options.json:
        print(_summary(written, options.topic))


async def _encoder(
    remote: Remote, options: argparse.Namespace
) -> Callable[[Sequence[_InputRecord]], Awaitable[_Encoded]]:
    async def unchanged(batch: Sequence[_InputRecord]) -> _Encoded:
        return [each.record for each in batch], None

    given = Encoding(options.subject, options.key_subject, options.schema_version, options.message)
    if options.registry is None:
        if given != Encoding():
            raise SettingError("To encode under a subject, give --registry too.")
        return unchanged

    from wirebroker.schema_registry.serde.encoder import Encoder, EncodingError

    registry = open_registry(options.registry, remote.settings, options.timeout)
    encoding = given._replace(subject=given.subject or f"{options.topic}-value")
    encoder = await Encoder.open(registry, encoding, trio.to_thread.run_sync)

    async def encode(batch: Sequence[_InputRecord]) -> _Encoded:
        records = [each.record for each in batch]
        try:
            return await encoder.encode(records), None
        except EncodingError as error:
            _, source, line = batch[error.position]
            failure = error_at(at_line(source, line), error.problem)
            return await encoder.encode(records[: error.position]), failure

    return encode


class _RetentionCheck:
    def __init__(self, client: Client, topic: str) -> None:
        self._client = client
        self._topic = topic
        self._settings: Mapping[str, str | None] | None = None
        self._has_warned = False

    async def warn_once(self, written: Sequence[_InputRecord]) -> None:
        dated = [(n.record.timestamp, n) for n in written if n.record.timestamp is not None]
        if self._has_warned or not dated:
            return
        self._settings = self._settings or await self._read_settings()
        oldest_ms = oldest_retained_ms(self._settings, self._client.wall_ms())
        if first := next((each for timestamp, each in dated if timestamp < oldest_ms), None):
            self._has_warned = True
            note(f"{at_line(first.source, first.line)}: {RETENTION_WARNING}.")

    async def _read_settings(self) -> Mapping[str, str | None]:
        try:
            settings = await self._client.topic_config(self._topic)
        except ApiError:  # A user who may write need not be allowed to describe configs.
            return _DEFAULT_RETENTION
        return {name: each.value for name, each in settings.items()}


def _summary(count: int, topic: str) -> str:
    return f"Wrote {count} record{'' if count == 1 else 's'} to {topic}."


async def _record_batches(options: argparse.Namespace) -> AsyncGenerator[list[_InputRecord], None]:
    is_json = options.from_json or options.registry is not None

    def numbered(source: str, line: bytes, number: int) -> _InputRecord:
        return _InputRecord(_record(line, source, number, options), source, number)

    def unless_blank(line: bytes, number: int) -> _InputRecord | None:
        # Spaces are a value, but they are neither JSON nor a key and a value.
        separator = options.key_separator
        is_parsed = is_json or (separator and separator not in line)
        is_blank = not (line.strip() if is_parsed else line)
        return None if is_blank else numbered("standard input", line, number)

    if options.values:
        yield [numbered("the values", v, n) for n, v in enumerate(options.values, start=1)]
        return
    async with aclosing(read_line_batches(unless_blank, ends_at_cr=is_json)) as batches:
        async for batch in batches:
            yield batch


async def read_line_batches(
    convert: Callable[[bytes, int], T | None], *, ends_at_cr: bool
) -> AsyncGenerator[list[T], None]:
    """Standard input as it comes: all lines before a bad one, and none after it.

    `convert` takes a line and its number, and returns None to skip it.
    """
    number, unfinished, has_ended = 0, bytearray(), False
    while not has_ended:
        data = await trio.to_thread.run_sync(os.read, 0, _READ_BYTES, abandon_on_cancel=True)
        has_ended = not data
        unfinished += data
        if len(unfinished) > _MAX_LINE_BYTES:
            raise error_at(at_line("standard input", number + 1), "it is over 100 MiB long")
        if data and b"\n" not in data:
            continue
        *lines, rest = bytes(unfinished + b"\n" * (has_ended and bool(unfinished))).split(b"\n")
        unfinished, records = bytearray(rest), []
        lines = [line.removesuffix(b"\r") for line in lines]
        if ends_at_cr:
            lines = [part for line in lines for part in line.split(b"\r")]
        try:
            for line in lines:
                number += 1
                record = convert(line if number > 1 else _without_bom(line), number)
                if record is not None:
                    records.append(record)
        except SettingError:
            yield records
            raise
        yield records


def _without_bom(first_line: bytes) -> bytes:
    if first_line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise error_at(at_line("standard input", 1), "this is UTF-16: save it as UTF-8")
    return first_line.removeprefix(codecs.BOM_UTF8)


def _record(line: bytes, source: str, number: int, options: argparse.Namespace) -> NewRecord:
    record = NewRecord(line, options.key)
    if options.from_json:
        try:
            record = record_from_node(
                parse_json_line(line.decode(), source, number), _WITHOUT_FROM_JSON
            )
        except UnicodeDecodeError:
            raise error_at(at_line(source, number), "this is not UTF-8") from None
    elif options.key_separator:
        key, found, value = line.partition(options.key_separator)
        if not found:
            separator = os.fsdecode(options.key_separator)
            raise error_at(at_line(source, number), f"it has no {separator!r} after a key")
        record = NewRecord(value, key)
    headers = (*record.headers, *((name, value.encode()) for name, value in options.header))
    partition = record.partition if options.partition is None else options.partition
    return record._replace(headers=headers, partition=partition)
