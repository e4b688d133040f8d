"""`wirebroker topics`."""

import argparse
from collections.abc import Iterable, Sequence

from wirebroker.cli.remote import Remote, add_command, add_subcommand, integer_from, pair
from wirebroker.cli.tables import note_unknown_offsets, print_json, print_table
from wirebroker.client.log_positions import parse_position
from wirebroker.client.models import Position, Topic
from wirebroker.client.topic_changes import config_changes
from wirebroker.protocol.errors import ApiError, ErrorCode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Manage topics. With no command, list them."
    add_command(parser, _list)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    listing = add_subcommand(commands, "list", "list topics", _list)
    for each, default in ((parser, False), (listing, argparse.SUPPRESS)):
        each.add_argument("--all", action="store_true", default=default, help="internal ones too")
    describe = add_subcommand(commands, "describe", "show partitions and settings", _describe)
    create = add_subcommand(commands, "create", "create topics", _create)
    delete = add_subcommand(commands, "delete", "delete topics and their records", _delete)
    alter = add_subcommand(commands, "alter", "change settings, or add partitions", _alter)
    truncate = add_subcommand(commands, "truncate", "delete records, and keep the topic", _truncate)
    for each in (describe, create, delete, alter, truncate):
        each.add_argument("names", nargs="+", metavar="TOPIC")
    for flag in ("--partitions", "--replication-factor"):
        create.add_argument(
            flag, type=integer_from(1), default=-1, metavar="N", help="default: the broker's"
        )
    for each in (create, alter):
        each.add_argument(
            "--config",
            type=pair,
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help="one setting; may be repeated",
        )
    alter.add_argument(
        "--delete-config",
        action="append",
        default=[],
        metavar="NAME",
        help="a setting that goes back to its default; may be repeated",
    )
    alter.add_argument("--partitions", type=integer_from(1), metavar="N", help="the new total")
    truncate.add_argument(
        "-p", "--partition", type=integer_from(), metavar="N", help="only this one"
    )
    truncate.add_argument(
        "--before", default="latest", metavar="WHERE", help="an offset or a time (default: the end)"
    )
    create.add_argument("--if-not-exists", action="store_true", help="pass over one that exists")
    delete.add_argument("--if-exists", action="store_true", help="pass over one that is absent")


async def _list(remote: Remote, options: argparse.Namespace) -> None:
    topics = [each for each in await remote.client.topics() if options.all or not each.is_internal]
    if options.json:
        print_json(topics)
    else:
        print_table(["TOPIC", "PARTITIONS", "REPLICAS", "OFFSETS"], map(_summary, topics))
    _note_gaps(topics)


def _summary(topic: Topic) -> Sequence[object]:
    spans = [
        each.end_offset - each.start_offset
        for each in topic.partitions
        if each.end_offset is not None and each.start_offset is not None
    ]
    replicas = max((len(each.replicas) for each in topic.partitions), default=0)
    total = sum(spans) if len(spans) == len(topic.partitions) else None
    return topic.name, len(topic.partitions), replicas, total


async def _describe(remote: Remote, options: argparse.Namespace) -> None:
    topics = await remote.client.topics(options.names)
    own = {}
    for topic in topics:
        settings = await remote.client.topic_config(topic.name)
        own[topic.name] = {name: s.value for name, s in settings.items() if not s.is_default}
    if options.json:
        print_json([topic._asdict() | {"settings": own[topic.name]} for topic in topics])
    else:
        print_table(
            ["TOPIC", "PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END"],
            (
                (t.name, index, leader, _ids(replicas), _ids(isr), start, end)
                for t in topics
                for index, leader, replicas, isr, start, end in t.partitions
            ),
        )
        if rows := [(topic, *each) for topic, found in own.items() for each in found.items()]:
            print()
            print_table(["TOPIC", "SETTING", "VALUE"], rows)
    _note_gaps(topics)


def _ids(brokers: Iterable[int]) -> str | None:
    return ",".join(map(str, brokers)) or None


def _note_gaps(topics: Iterable[Topic]) -> None:
    if any(each.end_offset is None for topic in topics for each in topic.partitions):
        note_unknown_offsets()


async def _create(remote: Remote, options: argparse.Namespace) -> None:
    for name in options.names:
        try:
            await remote.client.create_topic(
                name, options.partitions, options.replication_factor, dict(options.config)
            )
        except ApiError as error:
            if not (options.if_not_exists and error.code == ErrorCode.TOPIC_ALREADY_EXISTS):
                raise
            _report(options, name, "created", "exists already")
        else:
            _report(options, name, "created")


async def _delete(remote: Remote, options: argparse.Namespace) -> None:
    for name in options.names:
        try:
            await remote.client.delete_topic(name)
        except ApiError as error:
            if not (options.if_exists and error.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
                raise
            _report(options, name, "deleted", "does not exist")
        else:
            _report(options, name, "deleted")


async def _alter(remote: Remote, options: argparse.Namespace) -> None:
    changes = config_changes(dict(options.config), options.delete_config)
    for name in options.names:
        await remote.client.alter_topic(name, changes, options.partitions)
        _report(options, name, "altered")


async def _truncate(remote: Remote, options: argparse.Namespace) -> None:
    before = parse_position(options.before, remote.client.wall_ms())
    for name in options.names:
        starts = await remote.client.delete_records(name, options.partition, before)
        rows = [Position(name, *each) for each in starts.items()]
        if options.json:
            print_json(rows)
        else:
            print_table(["TOPIC", "PARTITION", "NEW START"], rows)


def _report(options: argparse.Namespace, name: str, done: str, why_not: str = "") -> None:
    if options.json:
        print_json({"topic": name, done: not why_not})
    else:
        print(f"Topic {name} {why_not}." if why_not else f"{done.capitalize()} topic {name}.")
