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

    __slots__ = ("entries",)

    def __init__(self) -> None:
        self.entries: list[EpochEntry] = []

    def assign(self, epoch: int, offset: int) -> None:
        entries = self.entries
        if entries and entries[-1].epoch == epoch:
            return
        while entries and (entries[-1].epoch > epoch or entries[-1].offset >= offset):
            entries.pop()  # An epoch with no records keeps no entry.
        if not entries or entries[-1].epoch < epoch:
            entries.append(EpochEntry(epoch, offset))

    def is_epoch_start(self, offset: int) -> bool:
        row = bisect_left(self.entries, offset, key=attrgetter("offset"))
        return row < len(self.entries) and self.entries[row].offset == offset

    def epoch_at(self, offset: int) -> int:
        for entry in reversed(self.entries):
            if entry.offset <= offset:
                return entry.epoch
        return -1

    def end_offset_for(self, epoch: int, log_end_offset: int) -> EpochEndOffset:
        """Return the largest known epoch that is at most `epoch`, and its end offset."""
        if epoch == -1 or not self.entries or epoch > self.entries[-1].epoch:
            return EpochEndOffset()
        if epoch == self.entries[-1].epoch:
            return EpochEndOffset(epoch, log_end_offset)
        known = max((s.epoch for s in self.entries if s.epoch <= epoch), default=epoch)
        end = min((s.offset for s in self.entries if s.epoch > epoch), default=log_end_offset)
        return EpochEndOffset(known, end)

    def truncate_from_start(self, offset: int) -> None:
        later = [entry for entry in self.entries if entry.offset > offset]
        if len(later) < len(self.entries):
            self.entries = [EpochEntry(self.epoch_at(offset), offset), *later]

    def truncate_from_end(self, offset: int) -> None:
        self.entries = [entry for entry in self.entries if entry.offset < offset]

    def to_bytes(self) -> bytes:
        lines = [0, len(self.entries), *(f"{epoch} {offset}" for epoch, offset in self.entries)]
        return "".join(f"{line}\n" for line in lines).encode()
