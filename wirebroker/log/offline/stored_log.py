"""Finds the logs under a path, and reads their segments, continuing past corrupt batches."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from wirebroker.host.disk import Disk, File
from wirebroker.log import meta_properties, steps
from wirebroker.log.compaction.swap import CLEANED_SUFFIX
from wirebroker.log.directory_names import parse_directory_name
from wirebroker.log.log import START_SUFFIX, TOPIC_ID_FILE
from wirebroker.log.scan import CorruptBatch, scan_batches, scan_headers
from wirebroker.log.segment import SUFFIX, file_stem
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import Batch

_OFFSET_DIGITS = 20


class NotALog(Exception):
    """The path holds no readable log. The message is one line for the user."""


def parse_offset(name: str, suffix: str) -> int | None:
    digits = name[:_OFFSET_DIGITS]
    is_number = len(digits) == _OFFSET_DIGITS and digits.isascii() and digits.isdecimal()
    return int(digits) if is_number and name[_OFFSET_DIGITS:] == suffix else None


class DirectoryListing:
    """A snapshot of the file names in a partition directory."""

    def __init__(self, disk: Disk, path: str) -> None:
        self.names: Sequence[str] = ()
        with suppress(FileNotFoundError):  # A running broker has just deleted or moved it.
            self.names = disk.list(path)
        self.start_offset = max(self.offsets(START_SUFFIX), default=0)

    def offsets(self, suffix: str) -> list[int]:
        return [each for name in self.names if (each := parse_offset(name, suffix)) is not None]

    def base_offsets(self) -> list[int]:
        """Segment base offsets, excluding segments that retention or compaction is removing."""
        base_offsets = self.offsets(SUFFIX)
        for name in self.names:
            first, _, rest = name.partition(".")
            end, base = parse_offset(rest, ".swap"), parse_offset(first, "")
            if base is not None and end is not None and first + CLEANED_SUFFIX not in self.names:
                base_offsets = [each for each in base_offsets if not base < each < end]
        return base_offsets[max(bisect_right(base_offsets, self.start_offset) - 1, 0) :]


class StoredLog(NamedTuple):
    path: str
    partition: TopicPartition | None  # None if the directory name is not TOPIC-N.
    only_base_offset: int | None = None  # Set if the path named a single segment.

    def segment_path(self, base_offset: int) -> str:
        return file_stem(self.path, base_offset) + SUFFIX


def find_logs(disk: Disk, path: str) -> list[StoredLog]:
    """`path` is absolute, and is a data directory, a partition's directory or a segment."""
    parent, name = posixpath.split(path)
    try:
        names = disk.list(path)
    except NotADirectoryError:
        disk.size(path)
        base_offset = parse_offset(name, SUFFIX)
        if base_offset is None:
            raise NotALog(f"{path} is not a segment, whose name is 20 digits and .log") from None
        return [_log_in(disk, parent, base_offset)]
    if TOPIC_ID_FILE in names or DirectoryListing(disk, path).offsets(SUFFIX):
        return [_log_in(disk, path)]
    partitions = sorted((found, each) for each in names if (found := parse_directory_name(each)))
    logs = [StoredLog(f"{path}/{each}", partition) for partition, each in partitions]
    if meta_properties.FILE_NAME not in names and not any(_has_segments(disk, log) for log in logs):
        raise NotALog(f"{path} is neither a data directory nor a partition's directory")
    _check_format(disk, path)
    return logs


def _has_segments(disk: Disk, log: StoredLog) -> bool:
    try:
        return bool(DirectoryListing(disk, log.path).offsets(SUFFIX))
    except NotADirectoryError:
        return False


def _log_in(disk: Disk, path: str, only_base_offset: int | None = None) -> StoredLog:
    parent, name = posixpath.split(path)
    _check_format(disk, parent)
    return StoredLog(path, parse_directory_name(name), only_base_offset)


def _check_format(disk: Disk, directory: str) -> None:
    if isinstance(error := meta_properties_error(disk, directory), meta_properties.NewerFormat):
        raise NotALog(str(error))


def meta_properties_error(disk: Disk, directory: str) -> meta_properties.UnusableDirectory | None:
    try:
        content = steps.read_file(disk, f"{directory}/{meta_properties.FILE_NAME}")
        if content is not None:
            meta_properties.parse(content, directory)
    except meta_properties.UnusableDirectory as error:
        return error
    return None


def walk_segment(
    file: File, path: str, position: int = 0
) -> Iterator[tuple[int, Batch | CorruptBatch]]:
    """Yield each batch with its position. Skips over a corrupt batch if its length is plausible."""
    end = file.size()
    while position < end:
        try:
            for batch in scan_batches(file, path, position, end):
                yield position, batch
                position += batch.header.size
        except CorruptBatch as corruption:
            yield position, corruption
            try:
                headers = scan_headers(file, path, position, end)
                next(headers)
                position, _ = next(headers, (end, None))
            except CorruptBatch:
                return
