"""Slow work on a log, written as a generator so that it needs no event loop of its own.

It yields a blocking call, for its driver to make in a thread, or None to let requests be served.
Only syncs and removals are yielded. Every name is made or changed between steps, on the loop, so
work on a deleted partition can never touch a new one of the same name.
"""

import posixpath
from collections.abc import Callable, Generator
from functools import partial
from typing import TypeVar

from wirebroker.host.disk import Bytes, Disk, File

T = TypeVar("T")
Steps = Generator[Callable[[], None] | None, None, T]

TEMPORARY = ".tmp"


class SyncFailed(OSError):
    """The kernel may have dropped the pages, so a later success would prove nothing."""


def run_now(steps: Steps[T]) -> T:
    """Drive it without a thread, where nothing is being served."""
    try:
        step = next(steps)
        while True:
            try:
                if step is not None:
                    step()
            except OSError as error:
                step = steps.throw(error)
            else:
                step = next(steps)
    except StopIteration as done:
        result: T = done.value
        return result


def sync_file(file: File) -> Steps[None]:
    try:
        yield file.sync
    except OSError as error:
        raise SyncFailed(*error.args) from error


def sync_directory(disk: Disk, path: str) -> Steps[None]:
    try:
        yield partial(disk.sync_directory, path)
    except OSError as error:
        if error.filename is not None:  # It could not even be opened, so nothing was dropped.
            raise
        raise SyncFailed(*error.args) from error


def read_file(disk: Disk, path: str) -> bytes | None:
    try:
        file = disk.open(path)
    except FileNotFoundError:
        return None
    return file.read_at(0, file.size())


def write_file(disk: Disk, path: str, content: Bytes) -> File:
    """Neither atomic nor durable: for a file whose reader can tell that it is damaged."""
    file = disk.open(path, create=True)
    file.truncate(0)
    file.append([content])
    return file


def replace_file(disk: Disk, path: str, content: Bytes) -> Steps[None]:
    """After a power cut the file is the old one or the new one, and once this ends, the new."""
    yield from sync_file(write_file(disk, path + TEMPORARY, content))
    disk.rename(path + TEMPORARY, path)
    yield from sync_directory(disk, posixpath.dirname(path))


def remove_large(disk: Disk, path: str) -> Steps[None]:
    """Freeing a file's blocks is slow, and falls to its last holder: let that be a thread."""
    try:
        held = [disk.open(path)]
    except FileNotFoundError:
        return
    disk.remove(path)
    yield held.clear
