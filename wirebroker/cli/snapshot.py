"""`wirebroker snapshot`."""

import argparse

from wirebroker.cli.progress import progress_bar
from wirebroker.cli.registry import add_flag, open_registry
from wirebroker.cli.remote import Remote, add_command, add_subcommand, note
from wirebroker.cli.tables import print_json
from wirebroker.cli.text import printable
from wirebroker.devtools.snapshot.saving import Observer, save_snapshot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Save a cluster's state. `wirebroker serve --snapshot FILE` loads it."
    add_command(parser, _save)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    save = add_subcommand(commands, "save", "save topics, records and committed offsets", _save)
    save.add_argument("file", metavar="FILE")
    save.add_argument(
        "-t",
        "--topic",
        action="append",
        default=[],
        metavar="PATTERN",
        help="only these topics, where * is any text; may be repeated",
    )
    add_flag(save, "to save the schemas that the records need")


async def _save(remote: Remote, options: argparse.Namespace) -> None:
    registry = None
    if options.registry is not None:
        registry = open_registry(options.registry, remote.settings, options.timeout)
    with progress_bar("Saving") as progress:
        observer = Observer(note, progress)
        saved = await save_snapshot(remote.client, options.file, options.topic, observer, registry)
    if options.json:
        print_json(saved)
    else:
        schemas = f"schemas {saved.schemas}, " if registry else ""
        print(
            f"Saved {printable(options.file)}: topics {saved.topics}, records {saved.records}, "
            f"groups {saved.groups}, {schemas}bytes {saved.size_bytes}."
        )
