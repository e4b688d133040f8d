"""`wirebroker log`: its arguments. What does the work is imported only when it is run."""

import argparse
import os
import sys
from importlib import import_module

_STATUS_OF_SIGINT, _STATUS_OF_SIGPIPE = 130, 141  # As a shell reports them.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Read logs from disk. Nothing is written, and the broker may be running."
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    dump = commands.add_parser("dump", help="print batches and records")
    verify = commands.add_parser("verify", help="look for damage; the status is 1 if there is any")
    for command, module in ((dump, "log_dump"), (verify, "log_verify")):
        command.add_argument(
            "path", metavar="PATH", help="a data directory, a partition's directory or a segment"
        )
        command.add_argument("--topic", metavar="NAME", help="only this topic")
        command.add_argument("--partition", type=_whole, metavar="N", help="only this partition")
        command.add_argument("--json", action="store_true", help="one JSON object a line")
        command.set_defaults(run=run, module=module)
    dump.add_argument("--from-offset", type=_whole, metavar="N", help="default: the log's start")
    dump.add_argument("--to-offset", type=_whole, metavar="N", help="the last offset to print")


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def run(options: argparse.Namespace) -> str | None:
    """Returns the line to print if the logs could not be read, or are damaged."""
    from wirebroker.cli.log_selection import ReadOnlyDisk, select_logs
    from wirebroker.cli.text import printable
    from wirebroker.log.offline.stored_log import NotALog

    disk, command = ReadOnlyDisk(), import_module(f"wirebroker.cli.{options.module}")
    try:
        failure: str | None = command.run(disk, select_logs(disk, options), options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(_STATUS_OF_SIGPIPE) from None
    except KeyboardInterrupt:
        raise SystemExit(_STATUS_OF_SIGINT) from None
    except NotALog as error:
        failure = str(error)
    except OSError as error:
        action = f"read {error.filename}" if error.filename else "go on"
        failure = f"cannot {action}: {error.strerror}"
    return failure and printable(failure)
