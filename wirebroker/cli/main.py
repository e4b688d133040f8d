"""The `wirebroker` command."""

import argparse
import sys
from collections.abc import Sequence

from wirebroker import __version__
from wirebroker.cli import log, serve


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="wirebroker", description="A Kafka-compatible broker.")
    parser.add_argument("--version", action="version", version=f"wirebroker {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    serve.add_arguments(commands.add_parser("serve", help="run a broker"))
    log.add_arguments(commands.add_parser("log", help="read or check logs, without a broker"))
    options = parser.parse_args(arguments)
    failure: str | None = options.run(options)
    if failure is None:
        return 0
    print(f"wirebroker: {failure}", file=sys.stderr)
    return 1
