"""A stand-in for kafka-topics, as health checks and start-up scripts call it."""

import argparse
from collections.abc import Sequence

from wirebroker.container.asking import ToolParser, ask
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import create_topics, metadata

_TIMEOUT_MS = 25_000


def run(arguments: Sequence[str]) -> str | None:
    parser = ToolParser("kafka-topics")
    parser.add_argument("--bootstrap-server", required=True)
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--exclude-internal", action="store_true")
    parser.add_argument("--create", action="store_true")
    parser.add_argument("--if-not-exists", action="store_true")
    parser.add_argument("--topic")
    parser.add_argument("--partitions", type=_count, default=-1)
    parser.add_argument("--replication-factor", type=_count, default=-1)
    parser.add_argument("--config", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args(arguments)
    if options.list == options.create or options.create != bool(options.topic):
        parser.error("give --list, or --create with --topic; for more, use wirebroker topics")
    if options.create:
        return _create(options)
    topics = ask(options.bootstrap_server, metadata.Request(None), 4).topics
    shown = [each for each in topics if not (each.is_internal and options.exclude_internal)]
    for name in sorted(each.name or "" for each in shown):
        print(name)
    return None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**15:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count below {2**15}")
    return int(text)


def _create(options: argparse.Namespace) -> str | None:
    settings = [create_topics.CreatableTopicConfig(*p.partition("=")[::2]) for p in options.config]
    topic = create_topics.CreatableTopic(
        options.topic, options.partitions, options.replication_factor, configs=settings
    )
    (result,) = ask(options.bootstrap_server, create_topics.Request([topic], _TIMEOUT_MS), 5).topics
    if not result.error_code:
        print(f"Created topic {options.topic}.")
    elif not (options.if_not_exists and result.error_code == ErrorCode.TOPIC_ALREADY_EXISTS):
        return result.error_message or f"error code {result.error_code}"
    return None
