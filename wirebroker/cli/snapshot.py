"""`wirebroker snapshot`."""

import argparse

from wirebroker.cli.progress import progress_bar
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


async def _save(remote: Remote, options: argparse.Namespace) -> None:
    with progress_bar("Saving") as progress:
        observer = Observer(note, progress)
        saved = await save_snapshot(remote.client, options.file, options.topic, observer)
    if options.json:
        print_json(saved)
    else:
        print(
            f"Saved {printable(options.file)}: topics {saved.topics}, records {saved.records}, "
            f"groups {saved.groups}, bytes {saved.size_bytes}."
        )
