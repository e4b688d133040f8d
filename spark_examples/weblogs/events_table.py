"""The events' Parquet files, and the list in `_spark_metadata` of those that are committed.

Spark's file sink writes such a list, and Spark's readers follow it. That sink can neither share a
batch with another nor replace a file, so the stream writes the list itself, in the same format:
a file for each batch with what it added, and for every tenth a `.compact` file with everything.
"""

import json
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from spark_examples.preflight import SetupError
from spark_examples.weblogs.checkpoints import last_batch_in
from spark_examples.weblogs.storage import File, Storage

_VERSION = "v1"
_COMPACT_INTERVAL = 10  # Spark's default.
_KEPT_BATCHES = 100  # A reader may be part way through the older ones.


def lists_directory(output: str) -> str:
    return f"{output}/events/_spark_metadata"


class EventsTable:
    def __init__(self, storage: Storage, output: str) -> None:
        self.directory = f"{output}/events"
        self._lists = lists_directory(output)
        storage.make_directory(self._lists)  # Or readers list all files.
        self.last_batch = last_batch_in(storage, self._lists)
        self._storage = storage
        self._entries: dict[File, str] = {}
        self._has_committed = False
        first = max((self.last_batch + 1) // _COMPACT_INTERVAL * _COMPACT_INTERVAL - 1, 0)
        for batch in range(first, self.last_batch + 1):
            self._load(self._list_of(batch))

    @property
    def files(self) -> Collection[File]:
        return self._entries.keys()

    @staticmethod
    def can_replace_files(batch: int) -> bool:
        return (batch + 1) % _COMPACT_INTERVAL == 0

    def move_in(self, batch: int, file: File, date_directory: str) -> File:
        """Spark's readers see it only after `commit`."""
        name = date_directory.rpartition("/")[2]
        path = f"{self.directory}/{name}/batch-{batch}-{file.name}"
        self._storage.move(file.path, path)
        (moved,) = self._storage.find(path)
        return moved

    def commit(self, batch: int, added: Sequence[File], replaced: Sequence[File] = ()) -> None:
        new = {file: self._entry_of(file) for file in added}
        self._entries |= new
        for file in replaced:
            del self._entries[file]
        listed = self._entries if self.can_replace_files(batch) else new
        self._storage.write(self._list_of(batch), "\n".join([_VERSION, *listed.values()]))
        self.last_batch = batch
        if batch >= _KEPT_BATCHES:
            self._storage.delete(self._list_of(batch - _KEPT_BATCHES))
        if not self._has_committed:
            self._has_committed = True
            self._delete_earlier_attempts(batch, added)

    def delete_replaced(self, paths: Sequence[str]) -> None:
        listed = {file.name for file in self._entries}
        for path in paths:
            if path.rpartition("/")[2] not in listed:
                self._storage.delete(path)

    def _delete_earlier_attempts(self, batch: int, added: Sequence[File]) -> None:
        """Only now is it sure that no other stream will commit them."""
        names = {file.name for file in added}
        for file in self._storage.find(f"{self.directory}/date=*/batch-{batch}-*"):
            if file.name not in names:
                self._storage.delete(file.path)

    def _list_of(self, batch: int) -> str:
        suffix = ".compact" * self.can_replace_files(batch)
        return f"{self._lists}/{batch}{suffix}"

    def _load(self, path: str) -> None:
        version, *entries = self._storage.read(path).splitlines() or [""]
        if version != _VERSION:
            raise SetupError(f"{path} is not a list of files in Spark's format {_VERSION}")
        for entry in entries:
            fields = json.loads(entry)
            file = File(unquote(fields["path"]), fields["size"], fields["modificationTime"])
            self._entries[file] = entry

    def _entry_of(self, file: File) -> str:
        return json.dumps(
            {
                "path": self._storage.uri_of(file.path),
                "size": file.size,
                "isDir": False,
                "modificationTime": file.modified_ms,
                "blockReplication": 1,
                "blockSize": 32 << 20,
                "action": "add",
            }
        )
