"""Argument parsing for the replacements of Kafka's tools, which name what they do not support."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import NoReturn

from wirebroker import __version__
from wirebroker.cli.remote import Action, add_command, pair

_PATIENCE_S = 30


class ToolArgumentParser(argparse.ArgumentParser):
    def __init__(self, name: str, action: Action) -> None:
        description = "Stands in for Kafka's tool, with only these options."
        super().__init__(
            prog=name, description=description, allow_abbrev=False, conflict_handler="resolve"
        )
        add_command(self, action, _PATIENCE_S)
        self.add_argument("--version", action="version", version=f"wirebroker {__version__}")
        self._properties: Mapping[str, str | None] = {}

    def add_client_options(self, kind: str) -> None:
        """The names that the console tools had before --command-config and --command-property."""
        self.add_argument(f"--{kind}.config", dest="command_config", metavar="FILE")
        flags = "--command-property", f"--{kind}-property"
        self.add_argument(
            *flags, dest="client_properties", type=pair, action="append", metavar="NAME=VALUE"
        )

    def add_properties(self, flag: str, defaults: Mapping[str, str | None]) -> None:
        """`read` puts them in `properties`, over those defaults that are not None."""
        self._properties = defaults
        names = ", ".join(defaults)
        self.add_argument(
            flag, "--property", dest="properties", type=pair, action="append", help=names
        )

    def error(self, message: str) -> NoReturn:
        super().error(message.replace("unrecognized arguments", "this stand-in does not do"))

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        # Kafka's ignore stray words, and health checks in exec form often end in `|| exit 1`.
        options, rest = self.parse_known_intermixed_args(arguments)
        if options.json or any(word.startswith("-") for word in rest):
            self.error(f"unrecognized arguments: {' '.join(rest) or '--json'}")
        if options.bootstrap_server:  # Kafka's take :9092 for this machine's.
            options.bootstrap_server = re.sub(r"(^|,):", r"\1localhost:", options.bootstrap_server)
        if self._properties:
            options.properties = self._checked(dict(options.properties or ()))
        return options

    def _checked(self, given: Mapping[str, str]) -> dict[str, str]:
        for name, text in given.items():
            if name not in self._properties:
                self.error(f"unrecognized arguments: --property {name}")
            if not text and name.endswith(("separator", "delimiter")):
                self.error(f"--property {name} cannot be empty")
        return {
            name: text for name, text in {**self._properties, **given}.items() if text is not None
        }


def is_true(text: str) -> bool:
    return text.strip().lower() == "true"


def run_tool(options: argparse.Namespace) -> str | None:
    failure: str | None = options.run(options)
    return failure
