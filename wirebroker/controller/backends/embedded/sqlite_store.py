"""The embedded metadata store: one SQLite file, with a row for each record of the image."""

import json
import os
import posixpath
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from wirebroker.config.definitions import ConfigResourceType
from wirebroker.controller.backends.backend import StoreFailed
from wirebroker.host.machine import Host
from wirebroker.log import reserve
from wirebroker.metadata.image import (
    TOPIC_RESOURCE,
    BrokerRegistration,
    BrokerUnregistered,
    ClusterIdentity,
    DeletedTopics,
    DynamicConfig,
    MetadataImage,
    MetadataRecord,
    PartitionState,
    ProducerIdsAllocated,
    Row,
    TopicAdded,
    TopicRemoved,
)
from wirebroker.metadata.serde import from_document, to_document
from wirebroker.protocol.errors import ApiError, ErrorCode

FILE_NAME = "metadata.sqlite"
# Set the locking mode first, or SQLite creates a shared-memory file, which fails on a full disk.
# Checkpoints are frequent, so that on a full disk the reserved space is enough to finish one.
_SET_UP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = {synchronous};
    PRAGMA journal_mode = WAL;
    PRAGMA wal_autocheckpoint = 64;
    CREATE TABLE IF NOT EXISTS documents (path TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
"""
_PUT = "INSERT OR REPLACE INTO documents VALUES (?, ?)"
_VERSION_PATH = "version"
# After these errors nothing was written, and the file is intact.
_DISK_FULL_CODES = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)


def _path(change: MetadataRecord) -> str:
    """The record's key. A topic's key is a prefix of its partitions' keys, so it sorts first."""
    match change:
        case ClusterIdentity():
            return "cluster"
        case ProducerIdsAllocated():
            return "producer-ids"
        case DeletedTopics():
            return "graveyard"
        case Row():
            return f"rows/{change.storage_key}"
        case BrokerRegistration() | BrokerUnregistered():
            return f"brokers/{change.id}"
        case TopicAdded(name) | TopicRemoved(name):
            return f"topics/{name}/"
        case PartitionState(topic, partition):
            return f"topics/{topic}/partitions/{partition}"
        case DynamicConfig(resource_type, name) if resource_type == TOPIC_RESOURCE:
            return f"topics/{name}/settings"
    return f"settings/{change.resource_type}/{change.resource_name.encode().hex()}"


class SqliteStore:
    def __init__(self, host: Host, path: str) -> None:
        self._host = host
        self._path = path
        try:
            # It holds credentials. SQLite gives its journal the same mode.
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            # The controller makes one call at a time, though not always from the same thread.
            self._database = sqlite3.connect(path, timeout=0, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from None

    async def load(self) -> MetadataImage:
        try:
            synchronous = "FULL" if self._host.is_durable else "OFF"
            self._database.executescript(_SET_UP.format(synchronous=synchronous))
            rows = dict(self._database.execute("SELECT path, body FROM documents ORDER BY path"))
            version = int(rows.pop(_VERSION_PATH, 0))
            changes = [from_document(json.loads(body)) for body in rows.values()]
            return MetadataImage().apply(changes, version)
        except (sqlite3.Error, ValueError, KeyError, TypeError) as error:
            raise self._failure(error) from None

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        rows = [(_path(change), _body(change)) for change in changes]
        rows.append((_VERSION_PATH, str(image.version)))
        try:
            try:
                await self._host.run_in_thread(partial(self._write, rows))
            except sqlite3.Error as error:
                if not (_is_disk_full(error) and self._may_use_reserve(changes)):
                    raise
                with reserve.released(self._host.disk, posixpath.dirname(self._path)):
                    try:
                        self._write(rows)
                    finally:
                        self._truncate_wal()
        except sqlite3.Error as error:
            if _is_disk_full(error):
                message = (
                    f"cannot write the metadata in {self._path} ({error}); "
                    "its disk is full or has failed, so make room on it or repair it"
                )
                raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message) from None
            raise self._failure(error) from None

    def _may_use_reserve(self, changes: Sequence[MetadataRecord]) -> bool:
        """Lowering retention is a way out of a full disk, but configs keep the space they take."""
        if any(map(_is_addition, changes)):
            return False
        size = sum(len(_body(each) or "") for each in changes if isinstance(each, DynamicConfig))
        return not size or reserve.can_spare(self._host.disk, posixpath.dirname(self._path), size)

    def _write(self, rows: list[tuple[str, str | None]]) -> None:
        with self._database as database:
            for path, body in rows:
                if body is None:
                    key_range = path, path + "\x7f" if path.endswith("/") else path
                    database.execute("DELETE FROM documents WHERE path BETWEEN ? AND ?", key_range)
                else:
                    database.execute(_PUT, (path, body))

    def _truncate_wal(self) -> None:
        """Truncate the WAL. It never shrinks by itself, so commits would use up the reserve."""
        with suppress(OSError, sqlite3.Error):  # Committed data stays in the WAL.
            ((pages,),) = self._database.execute("PRAGMA page_count")
            ((page_bytes,),) = self._database.execute("PRAGMA page_size")
            growth = pages * page_bytes - self._host.disk.size(self._path)
            # A checkpoint that runs out of space keeps the space that it took, and frees none.
            if growth <= self._host.disk.space(posixpath.dirname(self._path)).usable_bytes:
                self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _failure(self, error: Exception) -> StoreFailed:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            return StoreFailed(f"another process is using {self._path}; stop it first")
        return StoreFailed(
            f"cannot use {self._path} ({error}); check its disk, or restore it from a backup"
        )

    def close(self) -> None:
        self._database.close()


def _is_addition(change: MetadataRecord) -> bool:
    """Additions may not use the reserved space, or a client could exhaust what deletions need."""
    match change:
        case PartitionState():
            return change.partition_epoch == 0
        case Row():
            return change.fields is not None
        case DynamicConfig():
            return change.resource_type not in (ConfigResourceType.TOPIC, ConfigResourceType.BROKER)
    return isinstance(change, TopicAdded)


def _is_disk_full(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", None) in _DISK_FULL_CODES


def _body(change: MetadataRecord) -> str | None:
    is_removal = isinstance(change, TopicRemoved | BrokerUnregistered)
    is_removal |= isinstance(change, Row) and change.fields is None
    return None if is_removal else json.dumps(to_document(change))
