"""What the stand-ins for Kafka's tools share: they refuse by name what they do not do."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from wirebroker.cli.remote import Action, add_command

_PATIENCE_S = 30


class StandIn(argparse.ArgumentParser):
    def __init__(self, name: str, action: Action) -> None:
        description = "Stands in for Kafka's tool, with only these options."
        super().__init__(prog=name, description=description, allow_abbrev=False)
        add_command(self, action, _PATIENCE_S)

    def error(self, message: str) -> NoReturn:
        super().error(message.replace("unrecognized arguments", "this stand-in does not do"))

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        options = self.parse_intermixed_args(arguments)
        if options.json:
            self.error("unrecognized arguments: --json")
        if options.bootstrap_server:  # Kafka's take :9092 for this machine's.
            options.bootstrap_server = re.sub(r"(^|,):", r"\1localhost:", options.bootstrap_server)
        return options


def carry_out(options: argparse.Namespace) -> str | None:
    failure: str | None = options.run(options)
    return failure
