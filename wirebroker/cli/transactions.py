"""`wirebroker transactions`."""

import argparse

from wirebroker.cli.remote import Remote, add_command, add_subcommand
from wirebroker.cli.tables import print_json, print_table
from wirebroker.cli.text import format_time, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Manage open transactions. With no command, list them."
    add_command(parser, _list)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    add_subcommand(commands, "list", "list the transactions that have not ended", _list)
    abort = add_subcommand(
        commands, "abort", "abort transactions and fence their producers", _abort
    )
    abort.add_argument("ids", nargs="+", metavar="TRANSACTIONAL_ID")


async def _list(remote: Remote, options: argparse.Namespace) -> None:
    transactions = await remote.client.transactions()
    if options.json:
        print_json(transactions)
        return
    print_table(
        ["TRANSACTIONAL ID", "STATE", "STARTED", "TIMEOUT MS", "PARTITIONS"],
        (
            (
                t.id,
                t.state,
                format_time(t.start_time_ms),
                t.timeout_ms,
                " ".join(map(str, t.partitions)),
            )
            for t in transactions
        ),
    )


async def _abort(remote: Remote, options: argparse.Namespace) -> None:
    for transactional_id in options.ids:
        await remote.client.abort_transaction(transactional_id)
        if options.json:
            print_json({"transactional_id": transactional_id, "aborted": True})
        else:
            print(f"Aborted transaction {printable(transactional_id)}, and fenced its producer.")
