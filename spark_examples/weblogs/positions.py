"""How far each file has been shipped. A file is known by its content, which rotation keeps."""

import base64
import hashlib
import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

HEAD_BYTES = 4096
_FILE, _LOG = b"file:", b"log:"


@dataclass(slots=True, eq=False)
class Position:
    """A file continues this one if it starts with `head`, and has the same bytes before `offset`.

    Offsets count uncompressed bytes. `path` is where it was last seen, for people to read.
    """

    key: bytes = field(default_factory=lambda: _FILE + uuid.uuid4().hex.encode())
    path: str = ""
    offset: int = 0
    lines: int = 0
    head: bytes = b""
    tail_bytes: int = 0
    tail_digest: str = ""
    w3c_fields: str = ""  # The names on the last #Fields line before `offset`.

    def encode(self) -> bytes:
        fields = {
            "path": self.path,
            "offset": self.offset,
            "lines": self.lines,
            "tail_bytes": self.tail_bytes,
            "tail_digest": self.tail_digest,
            "head": base64.b64encode(self.head).decode(),
        }
        if self.w3c_fields:
            fields["w3c_fields"] = self.w3c_fields
        return json.dumps(fields).encode()

    @classmethod
    def decode(cls, key: bytes, value: bytes) -> Self:
        fields = json.loads(value)
        return cls(key=key, **{**fields, "head": base64.b64decode(fields["head"])})


class PositionStore:
    """One shipper's partition of the positions topic."""

    def __init__(self, records: Mapping[bytes, bytes]) -> None:
        self.positions = [
            Position.decode(key, value) for key, value in records.items() if key.startswith(_FILE)
        ]
        self._watched_since_ns = {
            key: int(value) for key, value in records.items() if key.startswith(_LOG)
        }
        self.unsaved: dict[bytes, bytes] = {}

    @property
    def lines(self) -> int:
        return sum(position.lines for position in self.positions)

    def watched_since_ns(self, log: bytes, default: int) -> int:
        """Rotations of this log from before then are history, which nobody has asked for."""
        key = _LOG + log
        if key not in self._watched_since_ns:
            self._watched_since_ns[key] = default
            self.unsaved[key] = b"%d" % default
        return self._watched_since_ns[key]


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def share_prefix(one: bytes, other: bytes) -> bool:
    return one.startswith(other) or other.startswith(one)
