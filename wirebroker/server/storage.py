"""Opens a broker's log directories, and checks them against the cluster metadata."""

import errno
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from wirebroker.host.machine import Host
from wirebroker.log import meta_properties
from wirebroker.log.directory import LogDirectory, absolute_path
from wirebroker.log.meta_properties import UnusableDirectory
from wirebroker.log.open_files import OpenFileCache
from wirebroker.log.steps import run_blocking
from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.protocol.errors import ApiError
from wirebroker.server.failure import BrokerFailure

logger = logging.getLogger("wirebroker.server")

_MAX_CACHED_FILES = 4096
_SPARE_DESCRIPTORS = 32


@contextmanager
def as_broker_failure(path: str) -> Iterator[None]:
    """Convert a storage error during startup into a `BrokerFailure` for the operator."""
    try:
        yield
    except UnusableDirectory as error:
        raise BrokerFailure(str(error)) from None
    except ApiError as error:
        raise BrokerFailure(error.message) from None
    except OSError as error:
        raise BrokerFailure(
            f"cannot use {error.filename or path} ({error.strerror}); "
            "fix that, or choose another --data-dir"
        ) from None


def lock_directories(
    host: Host, log_dirs: Sequence[str], metadata_path: str | None, cleanup: ExitStack
) -> list[LogDirectory]:
    with as_broker_failure(log_dirs[0]):
        files = OpenFileCache(host.disk, _cached_files(host.descriptor_limit))
        directories = [
            LogDirectory(host.disk, files, absolute_path(e), host.random) for e in log_dirs
        ]
        _reject_duplicates(directories)
        for directory in directories:
            cleanup.callback(directory.release)
            # An unformatted directory may be an unmounted disk, so leave it until that is known.
            is_new = directory.path == metadata_path and all(d.is_unformatted for d in directories)
            if is_new or not directory.is_unformatted:
                _try_or_fail(directory, directory.lock)
    check_directories_usable(directories, metadata_path)
    return directories


def format_directories(
    directories: Sequence[LogDirectory],
    metadata_path: str | None,
    image: MetadataImage,
    node_id: int,
) -> None:
    missing = _missing_replicas(image, node_id, directories)
    lost = Counter(state.directory_of(node_id) for state in missing if len(state.replicas) == 1)
    to_replicate = len(missing) - lost.total()
    with as_broker_failure(directories[0].path):
        for directory in directories:
            # If replicas can be refetched, treat an empty disk as a replacement.
            if directory.is_unformatted and lost and not to_replicate:
                directory.failure = _possibly_lost_error(directory, lost)
            _try_or_fail(directory, partial(_format, directory, image.cluster_id, node_id))
    check_directories_usable(directories, metadata_path)
    _log_offline(directories, lost, to_replicate)


def reserved_descriptors(descriptor_limit: int) -> int:
    """Descriptors kept from connections: the file cache, as many for responses, and spares."""
    return 2 * _cached_files(descriptor_limit) + _SPARE_DESCRIPTORS + descriptor_limit // 32


def _cached_files(descriptor_limit: int) -> int:
    return min(max(descriptor_limit // 8, 1), _MAX_CACHED_FILES)


def check_directories_usable(
    directories: Sequence[LogDirectory], metadata_path: str | None
) -> None:
    failed = [directory for directory in directories if directory.failure]
    if len(failed) == len(directories):
        raise BrokerFailure(
            f"all log directories have failed: {'; '.join(map(_describe_failure, failed))}"
        )
    for directory in failed:
        if directory.path == metadata_path:
            raise BrokerFailure(
                f"the metadata directory has failed: {_describe_failure(directory)}"
            )


class _PossiblyLost(OSError):
    """A log directory may be lost or unmounted. The message includes the remedy."""


def _describe_failure(directory: LogDirectory) -> str:
    failure = directory.failure
    assert failure is not None
    if isinstance(failure, _PossiblyLost):
        return str(failure.strerror)
    if isinstance(failure, FileExistsError | NotADirectoryError):
        return f"{directory.path} is not a directory, nor a link to one; fix that and start again"
    return f"cannot use {directory.path} ({failure.strerror}); fix that and start again"


def _reject_duplicates(directories: Sequence[LogDirectory]) -> None:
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


def _try_or_fail(directory: LogDirectory, action: Callable[[], None]) -> None:
    if directory.failure is None:
        try:
            action()
        except OSError as error:
            directory.failure = error


def _format(directory: LogDirectory, cluster_id: str, node_id: int) -> None:
    run_blocking(directory.ensure_formatted(cluster_id, node_id))


def _missing_replicas(
    image: MetadataImage, node_id: int, directories: Sequence[LogDirectory]
) -> list[PartitionState]:
    """This broker's replicas whose assigned log directory was not found."""
    found = {directory.id for directory in directories}
    return [
        state
        for state in image.partitions()
        if node_id in state.replicas and state.directory_of(node_id) not in found
    ]


def _possibly_lost_error(directory: LogDirectory, lost: Counter[str]) -> OSError:
    held = " or ".join(f"{count} partitions as {each}" for each, count in lost.items())
    name = meta_properties.FILE_NAME
    return _PossiblyLost(
        errno.ENOENT,
        f"{directory.path} is missing or empty, or has lost its {name}, and may be "
        f"the directory that held {held}; mount or restore it and start again, or go on with "
        "whatever it holds: make "
        f"{directory.path}/{name} with the one line directory.id={next(iter(lost))}",
    )


def _log_offline(
    directories: Sequence[LogDirectory], lost: Counter[str], to_replicate: int
) -> None:
    failed = [directory for directory in directories if directory.failure]
    for directory in failed:
        logger.error("A log directory is offline: %s", _describe_failure(directory))
    if not failed:
        for directory_id, count in lost.items():
            logger.error(
                "%d partitions are offline: no entry of log.dirs has directory.id %s; "
                "put that directory back, or delete their topics",
                *(count, directory_id),
            )
        if to_replicate:
            logger.warning(
                "The directory of %d replicas is gone; they are replicated again", to_replicate
            )
