"""`wirebroker schemas`: works against any schema registry."""

import argparse
from collections.abc import Awaitable, Callable

from wirebroker.cli import registry as registry_flag
from wirebroker.cli.remote import client_settings, integer_from, pair, run_command, seconds
from wirebroker.cli.tables import print_json, print_table
from wirebroker.cli.text import printable
from wirebroker.config.values import SettingError
from wirebroker.schema_registry.client.client import Refusal, RegistryClient
from wirebroker.schema_registry.display import laid_out
from wirebroker.schema_registry.errors import Code
from wirebroker.schema_registry.models import Definition, Json, Version
from wirebroker.schema_registry.schema_files import read_schema_file, with_versions
from wirebroker.schema_registry.state import LATEST

_DEFAULT_URL = "http://localhost:8081"

_Action = Callable[[RegistryClient, argparse.Namespace], Awaitable[None]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Work with a schema registry. With no command, list its subjects."
    _add_shared_flags(parser)
    parser.set_defaults(run=lambda options: run_command(_act, options), action=_list)
    parser.set_defaults(registry=_DEFAULT_URL, command_config=None, timeout=10, json=False)
    parser.set_defaults(client_properties=[], own_settings=(), refused_settings=())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, summary: str, action: _Action) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        _add_shared_flags(command)
        command.set_defaults(action=action)
        if action is not _list:
            command.add_argument("subject", metavar="SUBJECT")
        return command

    add("list", "list the subjects", _list)
    show = add("show", "print a subject's schema", _show)
    show.add_argument("--version", type=integer_from(1), metavar="N", help="default: the latest")
    for command in (
        add("register", "register a schema", _register),
        add("check", "exit with status 1 unless the subject would take a schema", _check),
    ):
        command.add_argument("file", metavar="FILE")
        command.add_argument("--type", help="AVRO, PROTOBUF or JSON (default: by the file)")
        command.add_argument(
            "--reference",
            type=pair,
            action="append",
            default=[],
            metavar="NAME=SUBJECT[:VERSION]",
            help="what a name that it imports stands for; may be repeated",
        )


def _add_shared_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("for every command", argument_default=argparse.SUPPRESS)
    flags.add_argument("--registry", metavar="URL", help=f"default: {_DEFAULT_URL}")
    flags.add_argument(
        "--command-config", metavar="FILE", help="a client's properties, for basic.auth.user.info"
    )
    flags.add_argument(
        "--timeout", type=seconds, metavar="SECONDS", help="how long to keep trying (default: 10)"
    )
    flags.add_argument("--json", action="store_true", help="print JSON, for scripts")


async def _act(options: argparse.Namespace) -> None:
    settings, _ = client_settings(options)
    registry = registry_flag.open_registry(options.registry, settings, options.timeout)
    await options.action(registry, options)


async def _list(registry: RegistryClient, options: argparse.Namespace) -> None:
    latest = [await registry.version(subject) for subject in await registry.subjects()]
    if options.json:
        print_json(list(map(_summary, latest)))
    else:
        print_table(["SUBJECT", "VERSION", "ID", "TYPE"], ([*_summary(v).values()] for v in latest))


async def _show(registry: RegistryClient, options: argparse.Namespace) -> None:
    found = await registry.version(options.subject, options.version or LATEST)
    definition = found.definition
    if options.json:
        print_json(
            _summary(found)
            | {
                "versions": await registry.version_numbers(options.subject),
                "references": definition.references,
                "schema": definition.text,
            }
        )
    else:
        for line in laid_out(definition).splitlines():
            print(printable(line.expandtabs(4)))


async def _register(registry: RegistryClient, options: argparse.Namespace) -> None:
    found = await registry.register(options.subject, await _read(registry, options))
    if options.json:
        print_json(_summary(found))
    else:
        place = f"version {found.version} of {found.subject}"
        print(printable(f"{options.file} is {place}, with the id {found.id}."))


async def _check(registry: RegistryClient, options: argparse.Namespace) -> None:
    subject, definition = options.subject, await _read(registry, options)
    try:
        is_new = not await registry.version_numbers(subject)
    except Refusal as refusal:
        if refusal.registry_code != Code.SUBJECT_NOT_FOUND:
            raise
        is_new = True
    messages = await registry.incompatibilities(subject, definition)
    if options.json:
        print_json({"is_compatible": not messages, "is_new_subject": is_new, "messages": messages})
    elif messages:
        print(*map(printable, messages), sep="\n")
    elif is_new:
        print(printable(f"{options.file} is valid. There is no {subject} yet to compare it with."))
    else:
        print(printable(f"{options.file} is compatible with {subject}."))
    if messages:
        raise SettingError(f"{subject} would refuse {options.file}.")


async def _read(registry: RegistryClient, options: argparse.Namespace) -> Definition:
    given = read_schema_file(options.file, options.type, options.reference)
    return await with_versions(registry, given)


def _summary(version: Version) -> Json:
    place = {"subject": version.subject, "version": version.version, "id": version.id}
    return place | {"schema_type": version.definition.type}
