"""Reads the record batches within reach of one share fetch. Headers are read lazily."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from wirebroker.host.disk import FileRegion
from wirebroker.log.log import Log, SegmentSlice
from wirebroker.records.batch import BatchHeader

_last_offset = attrgetter("last_offset")


class BatchReader:
    """Reading a header may raise `OSError`."""

    def __init__(
        self, log: Log, log_slice: SegmentSlice, max_bytes: int, *, hides_aborted: bool
    ) -> None:
        """`max_bytes` must be at least the size of the first batch."""
        self._log = log
        self._segment = log_slice.segment
        self._hides_aborted = hides_aborted
        self._end_position = log_slice.position + min(log_slice.size, max_bytes)
        self._unread = log_slice.segment.headers(log_slice.position)
        self._headers: list[BatchHeader] = []
        self._positions = [log_slice.position]  # The start of each batch, then the end of the last.
        self._read_to(0)
        self.first_offset = self._headers[0].base_offset

    def _read_to(self, offset: int) -> None:
        headers, positions = self._headers, self._positions
        while positions[-1] < self._end_position and (
            not headers or headers[-1].last_offset < offset
        ):
            position, header = next(self._unread)
            if position + header.size > self._end_position:
                self._end_position = position
            else:
                headers.append(header)
                positions.append(position + header.size)

    def _index(self, offset: int) -> int:
        return bisect_left(self._headers, offset, key=_last_offset)

    def clip(self, offset: int) -> int:
        """`offset`, or the last offset within reach if that is lower."""
        self._read_to(offset)
        return min(offset, self._headers[-1].last_offset)

    def round_up(self, offset: int) -> int:
        """The last offset of the batch that contains `offset`, or `offset` if it is in a gap."""
        offset = self.clip(offset)
        header = self._headers[self._index(offset)]
        return header.last_offset if header.base_offset <= offset else offset

    def base_offsets(self, first: int, last: int) -> Iterator[int]:
        headers = self._headers[self._index(first) : self._index(last) + 1]
        return (header.base_offset for header in headers if first < header.base_offset <= last)

    def aborted(self, last: int) -> Iterator[BatchHeader]:
        """The batches of aborted transactions up to `last`, excluding their transaction markers."""
        if not self._hides_aborted:
            return
        transactions = self._log.collect_aborted_transactions(self.first_offset, last + 1)
        upcoming = sorted(transactions, key=attrgetter("first_offset"), reverse=True)
        producers = set()
        for header in self._headers[: self._index(last) + 1]:
            while upcoming and upcoming[-1].first_offset <= header.last_offset:
                producers.add(upcoming.pop().producer_id)
            if header.is_control:
                producers.discard(header.producer_id)
            elif header.is_transactional and header.producer_id in producers:
                yield header

    def records(self, first: int, last: int) -> bytes | FileRegion:
        """The whole batches that cover those offsets, as stored on disk."""
        start, end = self._positions[self._index(first)], self._positions[self._index(last) + 1]
        return self._log.read(self._segment, start, end - start)
