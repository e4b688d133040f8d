"""The snapshot format: a line that names it, then frames that each have a CRC.

A frame is a kind, a length, a CRC-32C and a payload. The CRC continues from the previous frame's,
so a frame that is missing or out of place shows too. The first frame is the manifest, in JSON. Then
come v2 record batches, by topic and partition, and last an empty frame that marks the end. Among
the batches are the schemas that they need, each as the JSON of its record in `_schemas`.
"""

import json
import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, BinaryIO, NamedTuple

from crc32c import crc32c

from wirebroker.config.values import SettingError
from wirebroker.host.disk import Bytes
from wirebroker.log.scan import CorruptBatch, complete_batches
from wirebroker.records.batch import Batch

FORMAT_VERSION = 1
_FIRST_WORDS = b"wirebroker snapshot "
_FRAME = struct.Struct(">BII")
_PLACE = struct.Struct(">II")  # The topic's place in the manifest, and the partition.
_MAX_FRAME_BYTES = 256 * 1024 * 1024


class _Kind(IntEnum):
    MANIFEST = 1
    BATCHES = 2
    END = 3
    SCHEMA = 4


class SavedTopic(NamedTuple):
    name: str
    config: dict[str, str]
    offsets: list[tuple[int, int]]  # Each partition's start offset and end offset.


class SavedGroup(NamedTuple):
    id: str
    is_share_group: bool
    offsets: list[tuple[str, int, int]]  # Topic, partition and committed offset.


class Manifest(NamedTuple):
    topics: list[SavedTopic]
    groups: list[SavedGroup]


class SnapshotWriter:
    def __init__(self, file: BinaryIO, manifest: Manifest) -> None:
        self._file = file
        self._crc = 0
        file.write(b"%s%d\n" % (_FIRST_WORDS, FORMAT_VERSION))
        listed = {
            name: [each._asdict() for each in all_] for name, all_ in manifest._asdict().items()
        }
        self._write(_Kind.MANIFEST, json.dumps(listed).encode())

    def add(self, topic_number: int, partition: int, batches: list[Batch]) -> None:
        if batches:
            data: list[Bytes] = [
                _PLACE.pack(topic_number, partition),
                *(batch.data for batch in batches),
            ]
            self._write(_Kind.BATCHES, b"".join(data))

    def add_schema(self, version: dict[str, Any]) -> None:
        self._write(_Kind.SCHEMA, json.dumps(version).encode())

    def finish(self) -> None:
        self._write(_Kind.END, b"")

    def _write(self, kind: _Kind, payload: Bytes) -> None:
        self._crc = crc32c(payload, crc32c(bytes([kind]), self._crc))
        self._file.write(_FRAME.pack(kind, len(payload), self._crc))
        self._file.write(payload)


class SnapshotReader:
    """Holds one frame in memory at a time. Any fault in the file is a `SettingError`."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file = file
        self._path = path
        self._crc = 0
        self.schemas: list[bytes] = []  # Complete once `batches` has ended.
        first_line = file.readline(len(_FIRST_WORDS) + 10)
        version = first_line.removeprefix(_FIRST_WORDS).removesuffix(b"\n")
        if not (first_line.startswith(_FIRST_WORDS) and version.isdigit()):
            raise SettingError(f"{path} is not a snapshot: `wirebroker snapshot save` makes one")
        if int(version) != FORMAT_VERSION:
            raise SettingError(
                f"{path} has snapshot format {int(version)}, and this wirebroker reads format "
                f"{FORMAT_VERSION}: upgrade it"
            )
        self.manifest = self._read_manifest()

    def checksum(self) -> int:
        """The last frame's CRC, which covers the whole file. It is not checked here."""
        position = self._file.tell()
        self._file.seek(-_FRAME.size, os.SEEK_END)
        *_, crc = _FRAME.unpack(self._file.read())
        self._file.seek(position)
        return int(crc)

    def _read_manifest(self) -> Manifest:
        _, payload = self._read()
        try:
            listed = json.loads(payload)
            return Manifest(
                [SavedTopic(**each) for each in listed["topics"]],
                [SavedGroup(**each) for each in listed["groups"]],
            )
        except (ValueError, KeyError, TypeError):
            raise self._damaged("its manifest cannot be read") from None

    def batches(self) -> Iterator[tuple[SavedTopic, int, list[Batch]]]:
        """Each frame's topic, partition and batches. Offsets rise within a partition."""
        next_offsets: dict[tuple[int, int], int] = {}
        while (frame := self._read())[0] != _Kind.END:
            if frame[0] == _Kind.SCHEMA:
                self.schemas.append(frame[1])
                continue
            try:
                number, partition = _PLACE.unpack_from(frame[1])
                topic = self.manifest.topics[number]
                start, end = topic.offsets[partition]
                batches = list(complete_batches(memoryview(frame[1])[_PLACE.size :], self._path))
            except (struct.error, IndexError, CorruptBatch):
                raise self._damaged("a frame does not hold batches of a known partition") from None
            offset = next_offsets.get((number, partition), start)
            for batch in batches:
                header = batch.header
                if not offset <= header.base_offset <= header.last_offset < end:
                    raise self._damaged(f"the offsets of {topic.name}-{partition} are out of order")
                offset = next_offsets[number, partition] = header.last_offset + 1
            yield topic, partition, batches
        if self._file.read(1):
            raise self._damaged("it goes on after its end")

    def _read(self) -> tuple[int, bytes]:
        position, start = self._file.tell(), self._file.read(_FRAME.size)
        if len(start) < _FRAME.size:
            raise self._damaged("it is cut short")
        kind, size, crc = _FRAME.unpack(start)
        payload = self._file.read(size) if size <= _MAX_FRAME_BYTES else b""
        self._crc = crc32c(payload, crc32c(bytes([kind]), self._crc))
        if len(payload) < size <= _MAX_FRAME_BYTES:
            raise self._damaged("it is cut short")
        if crc != self._crc or len(payload) != size:
            raise self._damaged(f"the frame at byte {position} does not match its CRC")
        return kind, payload

    def _damaged(self, cause: str) -> SettingError:
        return SettingError(f"the snapshot {self._path} is damaged: {cause}")
