"""A log directory (one entry of log.dirs): its id, its partitions and its online state."""

import errno
import logging
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from random import Random

from wirebroker.host.disk import Disk, DiskSpace
from wirebroker.host.signal import Signal
from wirebroker.log import meta_properties, steps
from wirebroker.log.directory_names import PartitionDirectoryNames, default_directory_name
from wirebroker.log.meta_properties import UnusableDirectory
from wirebroker.log.open_files import OpenFileCache
from wirebroker.log.steps import Steps
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition, id_to_text, new_id

logger = logging.getLogger("wirebroker.log")

_FUTURE_SUFFIX = ".moving"
_DELETE_SUFFIX = ".delete"
_SET_ASIDE = "set-aside"
_QUIET_PROBES = 60  # A transient error is logged again after this many probes without one.
# Only exact matches are ever removed, since the directory may contain unrelated files.
_FUTURE_NAME = re.compile(r"[0-9a-f]{32}-[0-9]+" + re.escape(_FUTURE_SUFFIX))
_DELETE_NAME = re.compile(r"[0-9a-f]{16}" + re.escape(_DELETE_SUFFIX))
# These clear when space or descriptors are freed. Any other error means a failed disk.
_TRANSIENT_ERRNOS = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE})


def is_transient(error: OSError) -> bool:
    return error.errno in _TRANSIENT_ERRNOS and not isinstance(error, steps.SyncFailed)


def absolute_path(entry: str) -> str:
    """The path that identifies a log directory in requests. As in Kafka, links are not resolved."""
    return Path(os.path.expanduser(entry)).absolute().as_posix()


class LogDirectory:
    def __init__(self, disk: Disk, files: OpenFileCache, path: str, random: Random) -> None:
        """Writes nothing to disk. If the directory cannot be read, `failure` is set."""
        self.disk = disk
        self.files = files
        self.path = path
        self.failure: OSError | None = None
        self.failed = Signal()
        self.names = PartitionDirectoryNames()
        # Complete future logs, which the controller may assign.
        self.future_paths: set[str] = set()
        self.id = id_to_text(new_id(random))
        self._random = random
        self._probes_since_error = _QUIET_PROBES
        self._lock: object = None
        self._meta_path = f"{path}/{meta_properties.FILE_NAME}"
        self._meta: dict[str, str] = {}
        try:
            self._read_meta()
        except OSError as error:
            self.failure = error

    @property
    def cluster_id(self) -> str | None:
        """None until the directory is formatted."""
        return self._meta.get("cluster.id")

    @property
    def is_unformatted(self) -> bool:
        """No meta.properties. Only the metadata tells if it is new, or emptied or unmounted."""
        return not self._meta and self.failure is None

    def _read_meta(self) -> None:
        content = steps.read_file(self.disk, self._meta_path)
        if content is not None:
            self._meta = meta_properties.parse(content, self.path)
            self.id = self._meta["directory.id"]

    def lock(self) -> None:
        """Lock the directory against other brokers until `release`."""
        if self._lock is None:
            self.disk.make_directory(self.path)
            try:
                self._lock = self.disk.lock(f"{self.path}/.lock")
            except BlockingIOError:
                raise UnusableDirectory(
                    f"another broker is using {self.path}; stop it, or choose another --data-dir"
                ) from None
            self._read_meta()

    def release(self) -> None:
        self._lock = None

    def ensure_formatted(self, cluster_id: str, node_id: int) -> Steps[None]:
        """Write meta.properties in a new directory, or verify an existing one's ids."""
        self.lock()
        expected = {"cluster.id": cluster_id, "node.id": str(node_id)}
        if self.cluster_id is None:
            self._meta = {"directory.id": self.id, **expected}
            yield from steps.replace_file(
                self.disk, self._meta_path, meta_properties.encode(self._meta)
            )
            # If the directory is new, losing its entry would lose every flushed log in it.
            with suppress(PermissionError):  # If the parent is unreadable, we did not create it.
                yield from steps.sync_directory(self.disk, f"{self.path}/..")
        for key, value in expected.items():
            if self._meta[key] != value:
                raise UnusableDirectory(
                    f"{self.path} belongs to {key} {self._meta[key]}, not {value}; "
                    "restore the earlier settings, or choose another --data-dir"
                )

    def probe(self) -> None:
        """Take the directory offline if it was removed, emptied or unmounted."""
        self._probes_since_error += 1
        if self.failure is None:
            try:
                self.disk.size(self._meta_path)
            except OSError as error:
                self.fail(error)

    def make_subdirectory(self, path: str) -> None:
        self.disk.size(self._meta_path)  # Raise rather than recreate a log directory that is gone.
        self.disk.make_directory(path)

    def space(self) -> DiskSpace:
        self.check_online()
        try:
            return self.disk.space(self.path)
        except OSError as error:
            raise self.storage_error(error) from None

    def path_of(self, partition: TopicPartition) -> str:
        return f"{self.path}/{self.names.name_of(partition)}"

    def future_path_of(self, partition: TopicPartition, topic_id: bytes) -> str:
        """The path of a future log until the controller assigns the replica to this directory."""
        return f"{self.path}/{topic_id.hex()}-{partition.partition}{_FUTURE_SUFFIX}"

    def scan_partitions(self) -> list[TopicPartition]:
        """Return the partitions found on disk, and add any future logs to `future_paths`."""
        try:
            names = () if self.failure else self.disk.list(self.path)
        except OSError as error:
            self.fail(error)
            return []
        self.future_paths.update(
            f"{self.path}/{name}" for name in names if _FUTURE_NAME.fullmatch(name)
        )
        return self.names.register_existing(names)

    def promote_future_log(self, partition: TopicPartition, topic_id: bytes) -> bool:
        """Rename a future log to its partition's name. Startup repeats a rename that was lost."""
        path = self.future_path_of(partition, topic_id)
        if path not in self.future_paths:
            return False
        self.future_paths.remove(path)
        self.disk.rename(path, self.path_of(partition))
        return True

    def delete_partition(self, partition: TopicPartition) -> None:
        self.mark_deleted(self.path_of(partition))

    def mark_deleted(self, path: str) -> None:
        """Rename `path` for deletion, freeing its name. `remove_deleted` removes the files."""
        self.future_paths.discard(path)
        if self.failure is not None:
            return
        try:
            self.disk.rename(path, f"{self.path}/{self._random_name()}{_DELETE_SUFFIX}")
        except FileNotFoundError:
            pass  # It was never written to.
        except OSError as error:
            if is_transient(error):  # Even a rename may need disk space, so delete directly.
                with suppress(OSError):
                    self.disk.remove(path)
                    return
            self.fail(error)  # A recreated topic must not find the old topic's files.

    def remove_deleted(self) -> Steps[None]:
        deleted = [name for name in self.disk.list(self.path) if _DELETE_NAME.fullmatch(name)]
        if deleted:
            yield from steps.sync_directory(self.disk, self.path)
        for name in deleted:
            yield partial(self.disk.remove, f"{self.path}/{name}")

    def create_set_aside_directory(self, partition: TopicPartition) -> Steps[str]:
        """Create a directory in set-aside/ for data that an operator may want to recover."""
        parent = f"{self.path}/{_SET_ASIDE}"
        path = f"{parent}/{default_directory_name(partition)[-230:]}.{self._random_name()}"
        self.make_subdirectory(path)
        yield from steps.sync_directory(self.disk, parent)
        yield from steps.sync_directory(self.disk, self.path)
        return path

    def _random_name(self) -> str:
        return self._random.randbytes(8).hex()

    def check_online(self) -> None:
        if self.failure is not None:
            message = f"Log directory {self.path} is offline: {self.failure}"
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)

    def storage_error(self, error: OSError) -> ApiError:
        """Convert an I/O error to an `ApiError`. Unless transient, take the directory offline."""
        if not is_transient(error):
            self.fail(error)
        else:
            if self._probes_since_error >= _QUIET_PROBES:
                logger.error("%s: %s; writes are rejected until that is fixed", self.path, error)
            self._probes_since_error = 0
        return ApiError(ErrorCode.KAFKA_STORAGE_ERROR, f"Log directory {self.path}: {error}")

    def fail(self, error: OSError) -> None:
        if self.failure is None:
            self.failure = error
            logger.error("%s is offline (%s); repair it and restart the broker", self.path, error)
            self.failed.fire()
