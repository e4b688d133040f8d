"""The `wirebroker` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from wirebroker import __version__

# Each has a module of its name. Only the one that is run is imported, so none slows another.
_COMMANDS = {
    "serve": "run a broker",
    "topics": "list, describe, create, alter, truncate or delete topics",
    "produce": "write records",
    "consume": "print records",
    "copy": "copy a topic's records to another topic or cluster",
    "groups": "list, describe, reset or delete groups, with their lag",
    "transactions": "list or abort open transactions",
    "schemas": "list, show, register or check schemas in a schema registry",
    "snapshot": "save topics, records and offsets to a file",
    "doctor": "list what clients do that will hurt in production",
    "ping": "check that every broker answers",
    "log": "read or check logs, without a broker",
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="wirebroker", description="A Kafka-compatible broker.")
    parser.add_argument("--version", action="version", version=f"wirebroker {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    chosen = next((each for each in arguments if not each.startswith("-")), None)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name == chosen:
            import_module(f"wirebroker.cli.{name}").add_arguments(command)
    options = parser.parse_args(arguments)
    failure: str | None = options.run(options)
    if failure is None:
        return 0
    print(f"wirebroker: {failure}", file=sys.stderr)
    return 1
