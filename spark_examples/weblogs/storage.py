"""Files at any location that Spark can reach. pyspark has no interface to them but its JVM's."""

import uuid
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

_CHUNK_BYTES = 1 << 20  # The JVM holds several copies of each value that it is passed.


class File(NamedTuple):
    path: str
    size: int
    modified_ms: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def directory(self) -> str:
        return self.path.rpartition("/")[0]


class Storage:
    def __init__(self, spark: SparkSession, location: str) -> None:
        context: Any = spark.sparkContext
        self._path = context._jvm.org.apache.hadoop.fs.Path
        settings = context._jsc.hadoopConfiguration()
        self._files = self._path(location).getFileSystem(settings)

    def exists(self, path: str) -> bool:
        return bool(self._files.exists(self._path(path)))

    def find(self, pattern: str) -> list[File]:
        found = self._files.globStatus(self._path(pattern)) or ()
        return [File(f.getPath().toString(), f.getLen(), f.getModificationTime()) for f in found]

    def read(self, path: str) -> str:
        stream = self._files.open(self._path(path))
        try:
            return b"".join(iter(lambda: bytes(stream.readNBytes(_CHUNK_BYTES)), b"")).decode()
        finally:
            stream.close()

    def write(self, path: str, text: str) -> None:
        """A reader finds all of it or none. It must not exist."""
        unfinished = f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}.tmp"
        stream = self._files.create(self._path(unfinished))
        try:
            data = text.encode()
            for start in range(0, len(data), _CHUNK_BYTES):
                stream.write(data[start : start + _CHUNK_BYTES])
        finally:
            stream.close()
        self.move(unfinished, path)

    def move(self, old: str, new: str) -> None:
        target = self._path(new)
        if self._files.exists(target):
            raise FileExistsError(f"{new} exists: is another stream writing there?")
        self._files.mkdirs(target.getParent())
        if not self._files.rename(self._path(old), target):
            raise OSError(f"cannot rename {old} to {new}")

    def make_directory(self, path: str) -> None:
        self._files.mkdirs(self._path(path))

    def delete(self, path: str) -> None:
        self._files.delete(self._path(path), True)

    def uri_of(self, path: str) -> str:
        return str(self._path(path).toUri().toString())
