"""`wirebroker groups`."""

import argparse
from collections.abc import Sequence

from wirebroker.cli.remote import Remote, add_command, add_subcommand, integer_from
from wirebroker.cli.tables import note_unknown_offsets, print_json, print_table
from wirebroker.cli.text import printable
from wirebroker.client.log_positions import parse_position
from wirebroker.client.models import Group, Member
from wirebroker.protocol.topics import group_by_topic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Manage groups of every kind. With no command, list them."
    add_command(parser, _list)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    add_subcommand(commands, "list", "list groups, with their lag", _list)
    describe = add_subcommand(commands, "describe", "show offsets, lag and members", _describe)
    delete = add_subcommand(commands, "delete", "delete groups and their offsets", _delete)
    for each in (describe, delete):
        each.add_argument("names", nargs="+", metavar="GROUP")
    reset = add_subcommand(commands, "reset", "set the offsets of a group with no members", _reset)
    reset.add_argument("name", metavar="GROUP")
    reset.add_argument("-t", "--topic", help="default: each that the group has offsets of")
    reset.add_argument("-p", "--partition", type=integer_from(), metavar="N", help="only this one")
    target = reset.add_mutually_exclusive_group(required=True)
    target.add_argument("--to", metavar="WHERE", help="earliest, latest, an offset or a time")
    target.add_argument("--shift-by", type=int, metavar="N", help="negative to go back")
    reset.add_argument("--dry-run", action="store_true", help="only show what it would do")


async def _list(remote: Remote, options: argparse.Namespace) -> None:
    _show(await remote.client.groups(), as_json=options.json, in_full=False)


async def _describe(remote: Remote, options: argparse.Namespace) -> None:
    _show(await remote.client.groups(options.names), as_json=options.json, in_full=True)


def _show(groups: Sequence[Group], *, as_json: bool, in_full: bool) -> None:
    if as_json:
        print_json(groups)
    else:
        print_table(
            ["GROUP", "KIND", "STATE", "MEMBERS", "LAG"],
            ((each.id, each.kind, each.state, len(each.members), each.lag) for each in groups),
        )
        if in_full:
            _show_details(groups)
    if any(each.end is None for group in groups for each in group.offsets):
        note_unknown_offsets()


def _show_details(groups: Sequence[Group]) -> None:
    if offsets := [(group.id, *each) for group in groups for each in group.offsets]:
        print()
        print_table(["GROUP", "TOPIC", "PARTITION", "COMMITTED", "END", "LAG"], offsets)
    if members := [(g.id, m.client_id, m.host, _assignment(m)) for g in groups for m in g.members]:
        print()
        print_table(["GROUP", "CLIENT", "HOST", "ASSIGNMENT"], members)


def _assignment(member: Member) -> str | None:
    topics = group_by_topic(member.assignment).items()
    return " ".join(f"{name}:{','.join(map(str, indexes))}" for name, indexes in topics) or None


async def _reset(remote: Remote, options: argparse.Namespace) -> None:
    resets = await remote.client.reset_offsets(
        options.name,
        options.topic,
        options.partition,
        to=None if options.to is None else parse_position(options.to, remote.client.wall_ms()),
        shift_by=options.shift_by,
        dry_run=options.dry_run,
    )
    if options.json:
        print_json(resets)
        return
    print_table(["TOPIC", "PARTITION", "BEFORE", "AFTER"], resets)
    if options.dry_run:
        print("This was a dry run: nothing has changed.")


async def _delete(remote: Remote, options: argparse.Namespace) -> None:
    for name in options.names:
        await remote.client.delete_group(name)
        if options.json:
            print_json({"group": name, "deleted": True})
        else:
            print(f"Deleted group {printable(name)}.")
