"""One log file, plain or gzip, read in lines from where it was left."""

import codecs
import gzip
import io
import logging
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from spark_examples.weblogs.contract import MAX_LINE_BYTES
from spark_examples.weblogs.positions import HEAD_BYTES, Position, digest, share_prefix

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

log = logging.getLogger(__name__)

_GZIP = b"\x1f\x8b"
_PIECE_BYTES = MAX_LINE_BYTES + len(codecs.BOM_UTF8 + b"\r\n")
_REFUSED = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "it is UTF-16 or UTF-32: convert it with iconv",
    (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\x04\x22\x4d\x18"): (
        "it is compressed, but not by gzip: decompress it"
    ),
    (b"\0",): "it starts with NUL, as a log does that is truncated under a writer without O_APPEND",
}


class NotALog(Exception):
    pass


class Rewritten(Exception):
    """The file was truncated while it was being read. What it held is in its copy, if anywhere."""


READ_ERRORS = (OSError, EOFError, zlib.error, NotALog, Rewritten)

# The text; the bytes that it takes in the file; the last of those; and the file. A plain tuple,
# since a named one would double the cost of reading a line.
Line: TypeAlias = tuple[bytes, int, bytes, "LogFile"]


class _Snapshot(io.RawIOBase):
    """A file up to the size that it had when opened, so that all files end at the same moment."""

    def __init__(self, path: Path) -> None:
        self._descriptor = -1
        self._descriptor = os.open(path, os.O_RDONLY)
        self._size, self._offset = os.fstat(self._descriptor).st_size, 0
        self.start = os.pread(self._descriptor, HEAD_BYTES, 0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer)
        wanted = max(0, min(len(view), self._size - self._offset))
        content = os.pread(self._descriptor, wanted, self._offset)
        # Truncated and grown again, a file would give the middle of other lines with no error.
        if len(content) < wanted or os.pread(self._descriptor, len(self.start), 0) != self.start:
            raise Rewritten
        view[:wanted] = content
        self._offset += wanted
        return wanted

    def close(self) -> None:
        if not self.closed and self._descriptor >= 0:
            os.close(self._descriptor)
        super().close()


class LogFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.label = os.fsencode(path).decode(errors="replace").encode()
        self.position = Position()
        self._is_mid_line = False
        self._snapshot = _Snapshot(path)
        self.is_gzip = self._snapshot.start.startswith(_GZIP)
        buffered = io.BufferedReader(self._snapshot, 128 * 1024)
        self._content = gzip.GzipFile(fileobj=buffered) if self.is_gzip else buffered
        try:
            self.head = self._content.read(HEAD_BYTES)
            for starts, complaint in _REFUSED.items():
                if self.head.startswith(starts):
                    raise NotALog(complaint)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._snapshot.close()

    def resume(self, known: Iterable[Position]) -> bool:
        """Take up the position that this file continues, or keep a new one if there is none.

        False for a copy of only the start of a file that has been shipped further.
        """
        alike = [each for each in known if each.offset and share_prefix(each.head, self.head)]
        original = None
        for position in sorted(alike, key=lambda each: -each.offset):
            self._content.seek(position.offset - position.tail_bytes)
            tail = self._content.read(position.tail_bytes)
            if digest(tail) == position.tail_digest:
                self.position, self._is_mid_line = position, not tail.endswith(b"\n")
                return True
            if len(tail) < position.tail_bytes:
                original = position
        if original and original.path == self.label.decode() and len(self.head) == HEAD_BYTES:
            raise NotALog("lines that were shipped have been cut out of it: rotate it instead")
        if original:
            log.warning(
                "%s starts as %s did, and is shorter: skipped as a copy", self.path, original.path
            )
        self._content.seek(0)
        return original is None

    def lines(self, *, is_complete: Callable[[], bool]) -> Iterator[Line]:
        """A last line with no newline waits for the rest of itself, unless `is_complete`."""
        read_piece, skipped = self._content.readline, 0
        piece = read_piece(_PIECE_BYTES)
        if self._is_mid_line and piece in (b"\n", b"\r\n", b"\r"):  # It ends a line shipped before.
            skipped, piece = len(piece), read_piece(_PIECE_BYTES)
        text = piece.removeprefix(codecs.BOM_UTF8)
        while piece:
            size = skipped + len(piece)
            while piece[-1] != 10:  # Not a newline: the line is too long, or the file ends.
                if not (more := read_piece(_PIECE_BYTES)):
                    if not is_complete():
                        return
                    break
                piece, size = more, size + len(more)
            if size - skipped <= _PIECE_BYTES:
                text = text.removesuffix(b"\n").removesuffix(b"\r")
            yield text[: MAX_LINE_BYTES + 1], size, piece, self
            skipped = 0
            text = piece = read_piece(_PIECE_BYTES)

    def advance(self, sizes: Sequence[int], tail: bytes) -> Position:
        """Move past lines of these sizes, of which the last ends in `tail`."""
        position = self.position
        position.offset += sum(sizes)
        position.lines += len(sizes)
        position.path = self.label.decode()
        position.head = self.head[: position.offset]
        position.tail_bytes, position.tail_digest = len(tail), digest(tail)
        return position
