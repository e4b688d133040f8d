"""One entry of log.dirs: its identity, its partitions' directories, and whether it still works."""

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
from wirebroker.log.meta_properties import UnusableDirectory
from wirebroker.log.names import PartitionNames, plain_name
from wirebroker.log.open_files import OpenFiles
from wirebroker.log.steps import Steps
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition, id_to_text, new_id

logger = logging.getLogger("wirebroker.log")

_ARRIVING = ".moving"
_DOOMED = ".delete"
_SET_ASIDE = "set-aside"
_QUIET_PROBES = 60  # Without a refusal, after which the next one is news again.
# Only what has exactly such a name is ever removed, since the directory may hold other files.
_ARRIVAL_NAME = re.compile(r"[0-9a-f]{32}-[0-9]+" + re.escape(_ARRIVING))
_DOOMED_NAME = re.compile(r"[0-9a-f]{16}" + re.escape(_DOOMED))
# These pass once room is made or descriptors are freed. Any other failure means a broken disk.
_PASSING_FAILURES = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE})


def is_passing(error: OSError) -> bool:
    return error.errno in _PASSING_FAILURES and not isinstance(error, steps.SyncFailed)


def absolute(entry: str) -> str:
    """The name by which requests know an entry of log.dirs. As in Kafka, links are not followed."""
    return Path(os.path.expanduser(entry)).absolute().as_posix()


class LogDirectory:
    def __init__(self, disk: Disk, files: OpenFiles, path: str, random: Random) -> None:
        """Changes nothing on disk. One that cannot be read starts out with a `failure`."""
        self.disk = disk
        self.files = files
        self.path = path
        self.failure: OSError | None = None
        self.failed = Signal()
        self.names = PartitionNames()
        self.arrivals: set[str] = set()  # The paths of copies that the controller may name.
        self.id = id_to_text(new_id(random))
        self._random = random
        self._probes_since_refusal = _QUIET_PROBES
        self._lock: object = None
        self._meta_path = f"{path}/{meta_properties.FILE_NAME}"
        self._meta: dict[str, str] = {}
        try:
            self._read_meta()
        except OSError as error:
            self.failure = error

    @property
    def cluster_id(self) -> str | None:
        """None until the directory has been claimed."""
        return self._meta.get("cluster.id")

    @property
    def is_blank(self) -> bool:
        """Missing or new, or else emptied or not mounted: only the controller can tell."""
        return not self._meta and self.failure is None

    def _read_meta(self) -> None:
        content = steps.read_file(self.disk, self._meta_path)
        if content is not None:
            self._meta = meta_properties.parse(content, self.path)
            self.id = self._meta["directory.id"]

    def lock(self) -> None:
        """Keeps other brokers out until `release`."""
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

    def claim(self, cluster_id: str, node_id: int) -> Steps[None]:
        """Mark a new directory as this broker's, or make sure that an old one is."""
        self.lock()
        mine = {"cluster.id": cluster_id, "node.id": str(node_id)}
        if self.cluster_id is None:
            self._meta = {"directory.id": self.id, **mine}
            yield from steps.replace_file(
                self.disk, self._meta_path, meta_properties.encode(self._meta)
            )
            # It may have just been made, and would take every synced log with it.
            with suppress(PermissionError):  # Under a parent that we cannot read, it was not.
                yield from steps.sync_directory(self.disk, f"{self.path}/..")
        for key, value in mine.items():
            if self._meta[key] != value:
                raise UnusableDirectory(
                    f"{self.path} belongs to {key} {self._meta[key]}, not {value}; "
                    "restore the earlier settings, or choose another --data-dir"
                )

    def probe(self) -> None:
        """Fails a directory that has been removed, emptied or unmounted."""
        self._probes_since_refusal += 1
        if self.failure is None:
            try:
                self.disk.size(self._meta_path)
            except OSError as error:
                self.fail(error)

    def make_subdirectory(self, path: str) -> None:
        self.disk.size(self._meta_path)  # Or a directory that has gone would be made anew.
        self.disk.make_directory(path)

    def space(self) -> DiskSpace:
        self.check_online()
        try:
            return self.disk.space(self.path)
        except OSError as error:
            raise self.refusal(error) from None

    def path_of(self, partition: TopicPartition) -> str:
        return f"{self.path}/{self.names.name_of(partition)}"

    def arrival_path(self, partition: TopicPartition, topic_id: bytes) -> str:
        """Where a log that is moving here is kept, until the controller says that it is here."""
        return f"{self.path}/{topic_id.hex()}-{partition.partition}{_ARRIVING}"

    def take_stock(self) -> list[TopicPartition]:
        """The partitions that an earlier run left. Its copies are noted in `arrivals`."""
        try:
            names = () if self.failure else self.disk.list(self.path)
        except OSError as error:
            self.fail(error)
            return []
        self.arrivals.update(
            f"{self.path}/{name}" for name in names if _ARRIVAL_NAME.fullmatch(name)
        )
        return self.names.take_stock(names)

    def adopt(self, partition: TopicPartition, topic_id: bytes) -> bool:
        """Gives a copy its partition's name. If a power cut undoes that, a start does it again."""
        path = self.arrival_path(partition, topic_id)
        if path not in self.arrivals:
            return False
        self.arrivals.remove(path)
        self.disk.rename(path, self.path_of(partition))
        return True

    def doom(self, partition: TopicPartition) -> None:
        self.discard(self.path_of(partition))

    def discard(self, path: str) -> None:
        """Free the name at once. `remove_doomed` does the slow part."""
        self.arrivals.discard(path)
        if self.failure is not None:
            return
        try:
            self.disk.rename(path, f"{self.path}/{self._unique()}{_DOOMED}")
        except FileNotFoundError:
            pass  # It was never written to.
        except OSError as error:
            if is_passing(error):  # Even a rename may need room, which this makes.
                with suppress(OSError):
                    self.disk.remove(path)
                    return
            self.fail(error)  # A new topic must not find the old one's files.

    def remove_doomed(self) -> Steps[None]:
        doomed = [name for name in self.disk.list(self.path) if _DOOMED_NAME.fullmatch(name)]
        if doomed:
            yield from steps.sync_directory(self.disk, self.path)
        for name in doomed:
            yield partial(self.disk.remove, f"{self.path}/{name}")

    def make_room_aside(self, partition: TopicPartition) -> Steps[str]:
        """A new directory for bytes that are no longer part of a log, yet may matter to someone."""
        parent = f"{self.path}/{_SET_ASIDE}"
        path = f"{parent}/{plain_name(partition)[-230:]}.{self._unique()}"
        self.make_subdirectory(path)
        yield from steps.sync_directory(self.disk, parent)
        yield from steps.sync_directory(self.disk, self.path)
        return path

    def _unique(self) -> str:
        return self._random.randbytes(8).hex()

    def check_online(self) -> None:
        if self.failure is not None:
            message = f"Log directory {self.path} is offline: {self.failure}"
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)

    def refusal(self, error: OSError) -> ApiError:
        """Every I/O error ends here: a passing one is refused, any other takes the directory."""
        if not is_passing(error):
            self.fail(error)
        else:
            if self._probes_since_refusal >= _QUIET_PROBES:
                logger.error("%s: %s; writes are refused while that lasts", self.path, error)
            self._probes_since_refusal = 0
        return ApiError(ErrorCode.KAFKA_STORAGE_ERROR, f"Log directory {self.path}: {error}")

    def fail(self, error: OSError) -> None:
        if self.failure is None:
            self.failure = error
            logger.error("%s is offline (%s); mend it and restart the broker", self.path, error)
            self.failed.fire()
