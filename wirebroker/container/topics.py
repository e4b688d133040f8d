"""A stand-in for kafka-topics, as health checks and start-up scripts call it."""

import argparse
from collections.abc import Sequence
from functools import partial

from wirebroker.cli.remote import Remote, pair, whole
from wirebroker.cli.text import printable
from wirebroker.client.asking import Asker
from wirebroker.container.stand_in import StandIn, carry_out
from wirebroker.protocol.errors import ApiError, ErrorCode


def run(arguments: Sequence[str]) -> str | None:
    parser = StandIn("kafka-topics", _list)
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--exclude-internal", action="store_true")
    parser.add_argument("--create", action="store_true")
    parser.add_argument("--if-not-exists", action="store_true")
    parser.add_argument("--topic")
    parser.add_argument("--partitions", type=whole(1), default=-1)
    parser.add_argument("--replication-factor", type=whole(1), default=-1)
    parser.add_argument("--config", type=pair, action="append", default=[], metavar="NAME=VALUE")
    options = parser.read(arguments)
    if options.list == options.create or options.create != bool(options.topic):
        parser.error("give --list, or --create with --topic; for more, use wirebroker topics")
    options.action = _create if options.create else _list
    return carry_out(options)


async def _list(remote: Remote, options: argparse.Namespace) -> None:
    asker = Asker(remote.transport, options.timeout)
    topics = (await asker.patiently(partial(asker.metadata, None))).topics
    shown = [each for each in topics if not (each.is_internal and options.exclude_internal)]
    for name in sorted(each.name or "" for each in shown):
        print(printable(name))


async def _create(remote: Remote, options: argparse.Namespace) -> None:
    shape = options.partitions, options.replication_factor
    try:
        await remote.client.create_topic(options.topic, *shape, dict(options.config))
    except ApiError as error:
        if not (options.if_not_exists and error.code == ErrorCode.TOPIC_ALREADY_EXISTS):
            raise
    else:
        print(f"Created topic {options.topic}.")
