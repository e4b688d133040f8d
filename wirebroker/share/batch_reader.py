"""The batches that one fetch can reach in a log. Only headers are read, and only on demand."""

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
        self, log: Log, stretch: SegmentSlice, max_bytes: int, *, hides_aborted: bool
    ) -> None:
        """`max_bytes` must hold the first batch."""
        self._log = log
        self._segment = stretch.segment
        self._hides_aborted = hides_aborted
        self._end_position = stretch.position + min(stretch.size, max_bytes)
        self._unread = stretch.segment.headers(stretch.position)
        self._headers: list[BatchHeader] = []
        self._positions = [stretch.position]  # Where each begins, and where the last one ends.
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
        """That offset, or the shelf's last if it ends sooner."""
        self._read_to(offset)
        return min(offset, self._headers[-1].last_offset)

    def round_up(self, offset: int) -> int:
        """To the end of its batch, if it is in one."""
        offset = self.clip(offset)
        header = self._headers[self._index(offset)]
        return header.last_offset if header.base_offset <= offset else offset

    def base_offsets(self, first: int, last: int) -> Iterator[int]:
        headers = self._headers[self._index(first) : self._index(last) + 1]
        return (header.base_offset for header in headers if first < header.base_offset <= last)

    def aborted(self, last: int) -> Iterator[BatchHeader]:
        """The batches up to that offset that the group is not to see. It does see their markers."""
        if not self._hides_aborted:
            return
        transactions = self._log.aborted_between(self.first_offset, last + 1)
        to_come = sorted(transactions, key=attrgetter("first_offset"), reverse=True)
        producers = set()
        for header in self._headers[: self._index(last) + 1]:
            while to_come and to_come[-1].first_offset <= header.last_offset:
                producers.add(to_come.pop().producer_id)
            if header.is_control:
                producers.discard(header.producer_id)
            elif header.is_transactional and header.producer_id in producers:
                yield header

    def records(self, first: int, last: int) -> bytes | FileRegion:
        """Whole batches, as they lie on disk."""
        start, end = self._positions[self._index(first)], self._positions[self._index(last) + 1]
        return self._log.read(self._segment, start, end - start)
