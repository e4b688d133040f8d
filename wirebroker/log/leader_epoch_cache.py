"""The leader epoch cache: each epoch's start offset, used to find where logs diverge (KIP-101)."""

from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

FILE_NAME = "leader-epoch-checkpoint"


class EpochEntry(NamedTuple):
    epoch: int
    offset: int


class EpochEndOffset(NamedTuple):
    epoch: int = -1
    end_offset: int = -1


class LeaderEpochCache:
    """Kafka's LeaderEpochFileCache. Entries increase strictly in both epoch and offset."""

    __slots__ = ("starts",)

    def __init__(self) -> None:
        self.starts: list[EpochEntry] = []

    def begin(self, epoch: int, offset: int) -> None:
        entries = self.starts
        if entries and entries[-1].epoch == epoch:
            return
        while entries and (entries[-1].epoch > epoch or entries[-1].offset >= offset):
            entries.pop()  # An epoch with no records keeps no entry.
        if not entries or entries[-1].epoch < epoch:
            entries.append(EpochEntry(epoch, offset))

    def begins_at(self, offset: int) -> bool:
        row = bisect_left(self.starts, offset, key=attrgetter("offset"))
        return row < len(self.starts) and self.starts[row].offset == offset

    def epoch_at(self, offset: int) -> int:
        return next((s.epoch for s in reversed(self.starts) if s.offset <= offset), -1)

    def end_of(self, epoch: int, log_end_offset: int) -> EpochEndOffset:
        """Return the largest known epoch that is at most `epoch`, and its end offset."""
        if epoch == -1 or not self.starts or epoch > self.starts[-1].epoch:
            return EpochEndOffset()
        known = max((s.epoch for s in self.starts if s.epoch <= epoch), default=epoch)
        end = min((s.offset for s in self.starts if s.epoch > epoch), default=log_end_offset)
        return EpochEndOffset(known, end)

    def drop_before(self, offset: int) -> None:
        later = [entry for entry in self.starts if entry.offset > offset]
        if len(later) < len(self.starts):
            self.starts = [EpochEntry(self.epoch_at(offset), offset), *later]

    def drop_from(self, offset: int) -> None:
        self.starts = [entry for entry in self.starts if entry.offset < offset]

    def to_bytes(self) -> bytes:
        lines = [0, len(self.starts), *(f"{epoch} {offset}" for epoch, offset in self.starts)]
        return "".join(f"{line}\n" for line in lines).encode()
