"""Flags, client set-up and error handling for the commands that connect to a cluster."""

import argparse
import math
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

import trio

from wirebroker.cli import registry
from wirebroker.cli.text import printable
from wirebroker.client.client import Client
from wirebroker.client.client_settings import ignored_settings
from wirebroker.client.credentials import SUPPORTED_SETTINGS, Credentials, credentials_of
from wirebroker.client.socket_transport import SocketTransport
from wirebroker.config.properties import read_properties
from wirebroker.config.providers import resolve
from wirebroker.config.values import SettingError
from wirebroker.protocol.errors import ApiError

_STATUS_OF_SIGINT, _STATUS_OF_SIGPIPE = 130, 141  # As a shell reports them.
_DEFAULT_ADDRESS = "localhost:9092"


class Remote(NamedTuple):
    client: Client
    transport: SocketTransport
    settings: Mapping[str, str]  # The client's.


Action = Callable[[Remote, argparse.Namespace], Awaitable[None]]


def add_command(parser: argparse.ArgumentParser, action: Action, timeout_s: float = 10) -> None:
    _add_shared_flags(parser, timeout_s)
    parser.set_defaults(
        run=partial(run_command, _act),
        action=action,
        bootstrap_server=None,
        command_config=None,
        client_properties=[],  # Over those of that file.
        own_settings=(),  # Client settings that this command reads itself.
        refused_settings=(),  # Those that it would be wrong for this command to ignore.
        json=False,
        timeout=timeout_s,
    )


def add_subcommand(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    summary: str,
    action: Action,
) -> argparse.ArgumentParser:
    """The shared flags may come before it or after it."""
    parser = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
    _add_shared_flags(parser, 10)
    parser.set_defaults(action=action)
    return parser


def _add_shared_flags(parser: argparse.ArgumentParser, timeout_s: float) -> None:
    flags = parser.add_argument_group("for every command", argument_default=argparse.SUPPRESS)
    flags.add_argument(
        "-b",
        "--bootstrap-server",
        metavar="HOST:PORT",
        help=f"one address or several, with commas between (default: {_DEFAULT_ADDRESS})",
    )
    flags.add_argument(
        "--command-config", metavar="FILE", help="a client's properties, as for Kafka's tools"
    )
    flags.add_argument(
        "--timeout",
        type=seconds,
        metavar="SECONDS",
        help=f"how long to keep trying (default: {timeout_s:g})",
    )
    flags.add_argument("--json", action="store_true", help="print JSON, for scripts")


def seconds(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return number


def integer_from(least: int = 0) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isdecimal() and len(text) < 19 and int(text) >= least):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return convert


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not UTF-8") from None
    return name.strip(), value


def run_command(
    act: Callable[[argparse.Namespace], Awaitable[None]], options: argparse.Namespace
) -> str | None:
    """Returns the line to print if the command failed."""
    failure = None
    try:
        trio.run(act, options)
        sys.stdout.flush()
    except* KeyboardInterrupt:
        raise SystemExit(_STATUS_OF_SIGINT) from None
    except* BrokenPipeError:
        # Python flushes once more as it exits, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(_STATUS_OF_SIGPIPE) from None
    except* (ApiError, SettingError, OSError) as errors:
        failure = printable(_line_for(errors))
    return failure


async def _act(options: argparse.Namespace) -> None:
    async with connect(options) as remote:
        await options.action(remote, options)


@asynccontextmanager
async def connect(options: argparse.Namespace) -> AsyncIterator[Remote]:
    settings, credentials = client_settings(options)
    async with _transport(options, settings, credentials) as transport:
        yield Remote(Client(transport, options.timeout), transport, settings)


def _line_for(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _line_for(error.exceptions[0])
    if isinstance(error, OSError):
        return f"Cannot go on: {error.strerror}."
    return error.message or str(error) if isinstance(error, ApiError) else str(error)


def client_settings(options: argparse.Namespace) -> tuple[dict[str, str], Credentials]:
    settings = read_properties(options.command_config) if options.command_config else {}
    settings |= options.client_properties
    try:
        own = (*options.own_settings, *(registry.SETTINGS if vars(options).get("registry") else ()))
        settings = resolve(settings, (*SUPPORTED_SETTINGS, *own), os.environ)
        ignored = [name for name in ignored_settings(settings) if name not in own]
        for name in options.refused_settings:
            if settings.get(name, "").strip().lower() not in ("", "false"):
                raise SettingError(f"This command does not support {name}: remove it.")
        credentials = credentials_of(settings)
    except SettingError as error:
        raise SettingError(f"{options.command_config or 'client settings'}: {error}") from None
    if ignored:
        note(f"These client settings are ignored: {', '.join(ignored)}.")
    return settings, credentials


def note(text: str) -> None:
    print(printable(f"wirebroker: {text}"), file=sys.stderr)


def _transport(
    options: argparse.Namespace, settings: Mapping[str, str], credentials: Credentials
) -> SocketTransport:
    addresses = options.bootstrap_server
    if addresses is None:
        addresses = settings.get("bootstrap.servers", _DEFAULT_ADDRESS)
    # Less than the whole time, so that an address that is silent gets named.
    connect_s = min(options.timeout * 0.8, 1 + options.timeout * 0.2)
    return SocketTransport(addresses, credentials, connect_s)
