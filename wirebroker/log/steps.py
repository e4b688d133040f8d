"""`Steps`: slow log operations written as generators, so that they do not depend on an event loop.

A generator yields a blocking call for the caller to run in a thread, or None to let requests be
served. Only fsyncs and removals are yielded. Files are created and renamed between steps, on the
event loop, so work on a deleted partition can never touch a new one with the same name.
"""

import posixpath
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TypeVar

from wirebroker.host.disk import Bytes, Disk, File

T = TypeVar("T")
Steps = Generator[Callable[[], None] | None, None, T]

TEMPORARY_SUFFIX = ".tmp"


class SyncFailed(OSError):
    """An fsync failed. The kernel may have dropped the dirty pages, so a retry proves nothing."""


def run_blocking(steps: Steps[T]) -> T:
    """Run the steps to completion in the calling thread, blocking the event loop."""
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


def group_commit(
    operations: Iterable[Steps[None]], sync_all: Callable[[], None]
) -> Steps[list[OSError]]:
    """Run operations that yield only fsyncs side by side, with one `sync_all` for a step of each.

    Returns the errors of those that failed.
    """
    running, errors = list(operations), list[OSError]()
    failure: OSError | None = None
    while True:
        syncing = []
        for steps in running:
            try:
                steps.throw(failure) if failure else next(steps)
                syncing.append(steps)
            except StopIteration:
                pass
            except OSError as error:
                errors.append(error)
        if not (running := syncing):
            return errors
        try:
            yield sync_all
            failure = None
        except OSError as error:
            failure = error


def sync_file(file: File) -> Steps[None]:
    try:
        yield file.sync
    except OSError as error:
        raise SyncFailed(*error.args) from error


def sync_directory(disk: Disk, path: str) -> Steps[None]:
    try:
        yield partial(disk.sync_directory, path)
    except OSError as error:
        if error.filename is not None:  # The open failed, not the fsync, so no data was lost.
            raise
        raise SyncFailed(*error.args) from error


def read_file(disk: Disk, path: str) -> bytes | None:
    try:
        file = disk.open(path)
    except FileNotFoundError:
        return None
    return file.read_at(0, file.size())


def write_file(disk: Disk, path: str, content: Bytes) -> File:
    """Write a file, neither atomically nor durably. Its reader must detect corruption."""
    file = disk.open(path, create=True)
    file.truncate(0)
    file.append([content])
    return file


def replace_file(disk: Disk, path: str, content: Bytes) -> Steps[None]:
    """Replace a file atomically and durably."""
    yield from sync_file(write_file(disk, path + TEMPORARY_SUFFIX, content))
    disk.rename(path + TEMPORARY_SUFFIX, path)
    yield from sync_directory(disk, posixpath.dirname(path))


def remove_large(disk: Disk, path: str) -> Steps[None]:
    """Remove a file. Its last close frees the blocks, which is slow, so that runs in a thread."""
    try:
        references = [disk.open(path)]
    except FileNotFoundError:
        return
    disk.remove(path)
    yield references.clear
