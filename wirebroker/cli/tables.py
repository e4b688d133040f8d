"""Results as tables for people, or as JSON for scripts."""

import json
import sys
from collections.abc import Iterable, Sequence

from wirebroker.cli.text import printable

_NEVER_WRAPPED = 100_000  # A width for pipes, where each row must stay one line.


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """None is shown as a dash. Columns of numbers are set to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=None, pad_edge=False)
    for column, heading in enumerate(headings):
        has_numbers = any(isinstance(row[column], int) for row in rows)
        table.add_column(heading, justify="right" if has_numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text("-" if cell is None else printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _NEVER_WRAPPED)
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        print(line.rstrip())


def print_json(value: object) -> None:
    print(json.dumps(_plain(value)))


def _plain(value: object) -> object:
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def note_unknown_offsets() -> None:
    note = "Some partitions have no leader that answers. `wirebroker ping` may say why."
    print(f"wirebroker: {note}", file=sys.stderr)
