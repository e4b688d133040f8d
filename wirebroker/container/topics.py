"""A stand-in for kafka-topics, as health checks and start-up scripts call it."""

import argparse
import re
from collections.abc import Sequence
from functools import partial

from wirebroker.cli.remote import Remote, integer_from, pair
from wirebroker.cli.text import printable
from wirebroker.client.requester import Requester
from wirebroker.config.values import SettingError, non_empty_items
from wirebroker.container.tool_arguments import ToolArgumentParser, run_tool
from wirebroker.container.topic_descriptions import print_description
from wirebroker.protocol.errors import ApiError, ErrorCode


def run(arguments: Sequence[str]) -> str | None:
    parser = ToolArgumentParser("kafka-topics", _list)
    actions = {"list": _list, "describe": _describe, "create": _create, "delete": _delete}
    for flag in (*actions, "exclude-internal", "if-not-exists", "if-exists"):
        parser.add_argument(f"--{flag}", action="store_true")
    parser.add_argument("--under-replicated-partitions", action="store_true")
    parser.add_argument("--topic", help="a name for --create, and otherwise a regular expression")
    parser.add_argument("--partitions", type=integer_from(1), default=-1)
    parser.add_argument("--replication-factor", type=integer_from(1), default=-1)
    parser.add_argument("--config", type=pair, action="append", default=[], metavar="NAME=VALUE")
    options = parser.read(arguments)
    chosen = [name for name in actions if getattr(options, name)]
    if len(chosen) != 1:
        parser.error("give one of --list, --describe, --create and --delete")
    if (options.create or options.delete) and not options.topic:
        parser.error(f"--{chosen[0]} needs --topic")
    options.action = actions[chosen[0]]
    return run_tool(options)


async def _matching(
    asker: Requester, options: argparse.Namespace, *, must_exist: bool
) -> list[str]:
    """As in Kafka, a comma in --topic means "or"."""
    try:
        pattern = re.compile("|".join(non_empty_items(options.topic)) if options.topic else ".*")
    except re.error as error:
        raise SettingError(f"--topic is not a regular expression: {error}.") from None
    topics = (await asker.with_retries(partial(asker.metadata, None))).topics
    shown = (each for each in topics if not (each.is_internal and options.exclude_internal))
    names = sorted(each.name for each in shown if each.name and pattern.fullmatch(each.name))
    if must_exist and options.topic and not names and not options.if_exists:
        raise SettingError(f"Topic '{options.topic}' does not exist as expected")
    return names


async def _list(remote: Remote, options: argparse.Namespace) -> None:
    for name in await _matching(
        Requester(remote.transport, options.timeout), options, must_exist=False
    ):
        print(printable(name))


async def _describe(remote: Remote, options: argparse.Namespace) -> None:
    asker, only = Requester(remote.transport, options.timeout), options.under_replicated_partitions
    for name in await _matching(asker, options, must_exist=True):
        await print_description(asker, name, only_under_replicated=only)


async def _delete(remote: Remote, options: argparse.Namespace) -> None:
    for name in await _matching(
        Requester(remote.transport, options.timeout), options, must_exist=True
    ):
        await remote.client.delete_topic(name)


async def _create(remote: Remote, options: argparse.Namespace) -> None:
    shape = options.partitions, options.replication_factor
    try:
        await remote.client.create_topic(options.topic, *shape, dict(options.config))
    except ApiError as error:
        if not (options.if_not_exists and error.code == ErrorCode.TOPIC_ALREADY_EXISTS):
            raise
    else:
        print(f"Created topic {options.topic}.")
