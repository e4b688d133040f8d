"""Temporary SQLite tables, for what grows with a topic and so must not be held in memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from spark_examples.preflight import SetupError


@contextmanager
def latest_values(records: Iterable[tuple[bytes, bytes | None]]) -> Iterator[sqlite3.Connection]:
    """Its view `latest` has each key's last `value`, and `place` is the order they were written in.

    A second pass over the topic would need no disk, but would miss what compaction or retention
    had removed since the first.
    """
    with _database() as database:
        database.execute("CREATE TABLE records (key BLOB UNIQUE, value BLOB)")
        database.executemany("REPLACE INTO records VALUES (?, ?)", records)
        database.execute(
            "CREATE VIEW latest AS SELECT rowid AS place, key, CAST(value AS TEXT) AS value "
            "FROM records WHERE value IS NOT NULL"
        )
        yield database


def largest_sums(amounts: Iterable[tuple[str, int]], top: int) -> tuple[list[str], int]:
    """The `top` names with the largest sums, ties in order of name, and the number of names."""
    with _database() as database:
        database.execute("CREATE TABLE sums (name TEXT PRIMARY KEY, total INTEGER) WITHOUT ROWID")
        database.executemany(
            "INSERT INTO sums VALUES (?, ?) "
            "ON CONFLICT (name) DO UPDATE SET total = total + excluded.total",
            amounts,
        )
        names = database.execute("SELECT name FROM sums ORDER BY total DESC, name LIMIT ?", [top])
        ((count,),) = database.execute("SELECT count(*) FROM sums")
        return [name for (name,) in names], count


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    try:
        # With no name, SQLite unlinks the file at once, so not even a kill leaves it behind.
        with closing(sqlite3.connect("")) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise SetupError(
            f"cannot use a temporary file ({error}): set TMPDIR to a directory with room"
        ) from error
