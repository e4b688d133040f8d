"""One entry of log.dirs: its identity, its partitions' directories, and whether it still works."""

import errno
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from random import Random

from wirebroker.host.disk import Disk
from wirebroker.host.signal import Signal
from wirebroker.log import steps
from wirebroker.log.open_files import OpenFiles
from wirebroker.log.steps import Steps
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition, id_to_text, new_id

logger = logging.getLogger("wirebroker.log")

FORMAT_VERSION = 1
_META_FILE = "meta.properties"
_FORMAT_KEY = "wirebroker.format"
_DOOMED = ".delete"
_SET_ASIDE = "set-aside"
_PARTITION_NAME = re.compile(r"([A-Za-z0-9._-]+)-(0|[1-9][0-9]*)")
# These pass once room is made or descriptors are freed. Any other failure means a broken disk.
_PASSING_FAILURES = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE})


def is_passing(error: OSError) -> bool:
    return error.errno in _PASSING_FAILURES and not isinstance(error, steps.SyncFailed)


class UnusableDirectory(Exception):
    """The broker must not start on it. The message names the cause and the remedy."""


class LogDirectory:
    def __init__(self, disk: Disk, files: OpenFiles, path: str, random: Random) -> None:
        """Takes the directory's lock, and holds it until `release`."""
        self.disk = disk
        self.files = files
        self.path = path
        self.failure: OSError | None = None
        self.failed = Signal()
        self._random = random
        self._last_complaint: int | None = None
        disk.make_directory(path)
        try:
            self._lock: object = disk.lock(f"{path}/.lock")
        except BlockingIOError:
            raise UnusableDirectory(
                f"another broker is using {path}; stop it, or choose another --data-dir"
            ) from None
        self._meta = self._read_meta()
        self.id = self._meta.get("directory.id") or id_to_text(new_id(random))

    @property
    def cluster_id(self) -> str | None:
        """None until the directory has been claimed."""
        return self._meta.get("cluster.id")

    def release(self) -> None:
        self._lock = None

    def _read_meta(self) -> dict[str, str]:
        content = steps.read_file(self.disk, f"{self.path}/{_META_FILE}")
        if content is None:
            return {}
        lines = content.decode("utf-8-sig", "replace").splitlines()
        meta = {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in lines)}
        version = meta.get(_FORMAT_KEY, "")
        if not version.isdecimal() or not {"cluster.id", "directory.id", "node.id"} <= meta.keys():
            raise UnusableDirectory(
                f"{self.path}/{_META_FILE} is Apache Kafka's, or is damaged; "
                "restore it, or choose another --data-dir"
            )
        if int(version) > FORMAT_VERSION:
            raise UnusableDirectory(
                f"{self.path} has data format {version}, and this wirebroker reads up to "
                f"{FORMAT_VERSION}; upgrade wirebroker"
            )
        return meta

    def claim(self, cluster_id: str, node_id: int) -> Steps[None]:
        """Mark a new directory as this broker's, or make sure that an old one is."""
        mine = {"cluster.id": cluster_id, "node.id": str(node_id)}
        if not self._meta:
            self._meta = {"version": "1", _FORMAT_KEY: str(FORMAT_VERSION), "directory.id": self.id}
            self._meta |= mine
            content = "".join(f"{key}={value}\n" for key, value in self._meta.items())
            yield from steps.replace_file(self.disk, f"{self.path}/{_META_FILE}", content.encode())
            # It may have just been made, and would take every synced log with it.
            with suppress(PermissionError):  # Under a parent that we cannot read, it was not.
                yield from steps.sync_directory(self.disk, f"{self.path}/..")
        for key, value in mine.items():
            if self._meta[key] != value:
                raise UnusableDirectory(
                    f"{self.path} belongs to {key} {self._meta[key]}, not {value}; "
                    "restore the earlier settings, or choose another --data-dir"
                )

    def path_of(self, partition: TopicPartition) -> str:
        return f"{self.path}/{partition}"

    def partitions(self) -> Iterator[TopicPartition]:
        for name in self.disk.list(self.path):
            if match := _PARTITION_NAME.fullmatch(name):
                yield TopicPartition(match[1], int(match[2]))

    def doom(self, partition: TopicPartition) -> None:
        """Free the name at once. `remove_doomed` does the slow part."""
        try:
            self.disk.rename(self.path_of(partition), f"{self.path}/{self._unique()}{_DOOMED}")
        except FileNotFoundError:
            pass  # It was never written to.
        except OSError as error:
            self.fail(error)  # Whatever the cause, a new topic must not find the old one's files.

    def remove_doomed(self) -> Steps[None]:
        doomed = [name for name in self.disk.list(self.path) if name.endswith(_DOOMED)]
        if doomed:
            yield from steps.sync_directory(self.disk, self.path)
        for name in doomed:
            yield partial(self.disk.remove, f"{self.path}/{name}")

    def make_room_aside(self, partition: TopicPartition) -> Steps[str]:
        """A new directory for bytes that are no longer part of a log, yet may matter to someone."""
        parent = f"{self.path}/{_SET_ASIDE}"
        path = f"{parent}/{str(partition)[-230:]}.{self._unique()}"
        self.disk.make_directory(path)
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
        elif error.errno != self._last_complaint:
            self._last_complaint = error.errno
            logger.error("%s: %s; writes are refused for as long as that lasts", self.path, error)
        return ApiError(ErrorCode.KAFKA_STORAGE_ERROR, f"Log directory {self.path}: {error}")

    def fail(self, error: OSError) -> None:
        if self.failure is None:
            self.failure = error
            logger.error("%s is offline until the broker restarts: %s", self.path, error)
            self.failed.fire()
