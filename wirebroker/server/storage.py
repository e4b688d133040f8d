"""Opening a broker's directories and its embedded metadata store, and checking that they match."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from wirebroker.cluster import membership, sqlite_store
from wirebroker.cluster.controller import Controller
from wirebroker.cluster.image import Image
from wirebroker.config.views import NodeSettings
from wirebroker.host.machine import Host
from wirebroker.log import identity
from wirebroker.log.directory import LogDirectory, absolute
from wirebroker.log.identity import UnusableDirectory
from wirebroker.log.open_files import OpenFiles
from wirebroker.log.steps import run_now
from wirebroker.protocol.errors import ApiError
from wirebroker.server.failure import BrokerFailure

logger = logging.getLogger("wirebroker.server")

_MAX_CACHED_FILES = 4096
_SPARE_DESCRIPTORS = 32


async def open_storage(
    host: Host, settings: NodeSettings, cleanup: ExitStack
) -> tuple[Sequence[LogDirectory], Controller]:
    """Every entry of log.dirs, in order. Those that cannot be used have a `failure`."""
    metadata_path = absolute(settings.metadata_log_dir)
    try:
        directories = _lock_directories(host, settings, metadata_path, cleanup)
        check_enough_work(directories, metadata_path)
        controller = await _load_controller(host, metadata_path, directories, cleanup)
        image, node_id = controller.image, settings.node_id
        lost = _lost_directories(image, node_id, directories)
        for directory in directories:
            if directory.is_blank and lost:
                directory.failure = _stands_in_doubt(directory, lost)
            _attempt(directory, partial(_claim, directory, image.cluster_id, node_id))
        check_enough_work(directories, metadata_path)
        _announce_offline(directories, lost)
    except UnusableDirectory as error:
        raise BrokerFailure(str(error)) from None
    except ApiError as error:
        raise BrokerFailure(f"{error.message}; make room on that disk") from None
    except OSError as error:
        place = error.filename or metadata_path
        raise BrokerFailure(
            f"cannot use {place} ({error.strerror}); mend that, or choose another --data-dir"
        ) from None
    return directories, controller


def descriptors_needed(descriptor_limit: int) -> int:
    """What connections must leave: the cache, as many files pinned by replies, and odd jobs."""
    return 2 * _cached_files(descriptor_limit) + _SPARE_DESCRIPTORS + descriptor_limit // 32


def _cached_files(descriptor_limit: int) -> int:
    return min(max(descriptor_limit // 8, 1), _MAX_CACHED_FILES)


def check_enough_work(directories: Sequence[LogDirectory], metadata_path: str) -> None:
    failed = [directory for directory in directories if directory.failure]
    if len(failed) == len(directories):
        raise BrokerFailure(f"no log directory works: {'; '.join(map(_trouble_of, failed))}")
    for directory in failed:
        if directory.path == metadata_path:
            raise BrokerFailure(f"the metadata's directory has failed: {_trouble_of(directory)}")


class _MaybeLost(OSError):
    """Its text includes the remedy."""


def _trouble_of(directory: LogDirectory) -> str:
    failure = directory.failure
    assert failure is not None
    if isinstance(failure, _MaybeLost):
        return str(failure.strerror)
    if isinstance(failure, FileExistsError | NotADirectoryError):
        return f"{directory.path} is not a directory, nor a link to one; mend that and start again"
    return f"cannot use {directory.path} ({failure.strerror}); mend that and start again"


def _lock_directories(
    host: Host, settings: NodeSettings, metadata_path: str, cleanup: ExitStack
) -> list[LogDirectory]:
    files = OpenFiles(host.disk, _cached_files(host.descriptor_limit))
    directories = [
        LogDirectory(host.disk, files, absolute(entry), host.random) for entry in settings.log_dirs
    ]
    _refuse_twins(directories)
    for directory in directories:
        cleanup.callback(directory.release)
        # A blank one may be a disk that is not mounted, and is not touched until that is known.
        is_first_start = directory.path == metadata_path and all(d.is_blank for d in directories)
        if is_first_start or not directory.is_blank:
            _attempt(directory, directory.lock)
    return directories


def _refuse_twins(directories: Sequence[LogDirectory]) -> None:
    for position, directory in enumerate(directories):
        for earlier in directories[:position]:
            both = f"log.dirs has both {earlier.path} and {directory.path}"
            if os.path.realpath(earlier.path) == os.path.realpath(directory.path):
                raise BrokerFailure(f"{both}, which are the same directory; remove one entry")
            if earlier.id == directory.id:
                raise BrokerFailure(
                    f"{both}, and one is a copy of the other (directory.id {directory.id}); "
                    "remove one entry, or empty the copy"
                )


def _attempt(directory: LogDirectory, action: Callable[[], None]) -> None:
    if directory.failure is None:
        try:
            action()
        except OSError as error:
            directory.failure = error


def _claim(directory: LogDirectory, cluster_id: str, node_id: int) -> None:
    run_now(directory.claim(cluster_id, node_id))


def _lost_directories(
    image: Image, node_id: int, directories: Sequence[LogDirectory]
) -> Counter[str]:
    """How many of this broker's replicas are in each directory that was not found."""
    found = {directory.id for directory in directories}
    return Counter(
        state.directory_of(node_id)
        for topic in image.topics.values()
        for state in topic.partitions
        if node_id in state.replicas and state.directory_of(node_id) not in found
    )


def _stands_in_doubt(directory: LogDirectory, lost: Counter[str]) -> OSError:
    held = " or ".join(f"{count} partitions as {each}" for each, count in lost.items())
    return _MaybeLost(
        errno.ENOENT,
        f"{directory.path} is missing or empty, or has lost its {identity.FILE_NAME}, and may be "
        f"the directory that held {held}; mount or restore it and start again, or go on with "
        "whatever it holds: make "
        f"{directory.path}/{identity.FILE_NAME} with the one line directory.id={next(iter(lost))}",
    )


def _announce_offline(directories: Sequence[LogDirectory], lost: Counter[str]) -> None:
    failed = [directory for directory in directories if directory.failure]
    for directory in failed:
        logger.error("A log directory is offline: %s", _trouble_of(directory))
    if not failed:
        for directory_id, count in lost.items():
            logger.error(
                "%d partitions are offline: no entry of log.dirs has directory.id %s; "
                "put that directory back, or delete their topics",
                *(count, directory_id),
            )


async def _load_controller(
    host: Host, metadata_path: str, directories: Sequence[LogDirectory], cleanup: ExitStack
) -> Controller:
    path = f"{metadata_path}/{sqlite_store.FILE_NAME}"
    used = [directory.path for directory in directories if directory.cluster_id]

    def refuse(lack: str) -> BrokerFailure:
        return BrokerFailure(
            f"{used[0]} holds a cluster's logs, but {path} {lack}; "
            "restore that file, or point metadata.log.dir at it"
        )

    try:
        host.disk.size(path)
    except FileNotFoundError:
        for other in used:
            if sqlite_store.FILE_NAME in host.disk.list(other):
                raise BrokerFailure(
                    f"the metadata is in {other}, not in {metadata_path}; "
                    "put that directory first in log.dirs, or point metadata.log.dir at it"
                ) from None
        if used:
            raise refuse("is missing") from None
        host.disk.make_directory(metadata_path)
    store = sqlite_store.SqliteStore(host, path)
    cleanup.callback(store.close)
    controller = Controller(store, host.random)
    await controller.load()
    if used and not controller.image.cluster_id:
        raise refuse("knows of no cluster")
    await controller.decide(membership.found_cluster)
    return controller
