"""Where each leader's writes begin, so that two histories can find where they part (KIP-101)."""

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
    """Epochs and offsets both rise from one entry to the next."""

    __slots__ = ("starts",)

    def __init__(self) -> None:
        self.starts: list[EpochEntry] = []

    def begin(self, epoch: int, offset: int) -> None:
        starts = self.starts
        if starts and starts[-1].epoch == epoch:
            return
        while starts and (starts[-1].epoch > epoch or starts[-1].offset >= offset):
            starts.pop()  # A leader that wrote nothing leaves no trace.
        if not starts or starts[-1].epoch < epoch:
            starts.append(EpochEntry(epoch, offset))

    def begins_at(self, offset: int) -> bool:
        row = bisect_left(self.starts, offset, key=attrgetter("offset"))
        return row < len(self.starts) and self.starts[row].offset == offset

    def epoch_at(self, offset: int) -> int:
        return next((s.epoch for s in reversed(self.starts) if s.offset <= offset), -1)

    def end_of(self, epoch: int, log_end_offset: int) -> EpochEndOffset:
        """The highest epoch here that is not above `epoch`, and the offset after its last."""
        if epoch == -1 or not self.starts or epoch > self.starts[-1].epoch:
            return EpochEndOffset()
        known = max((s.epoch for s in self.starts if s.epoch <= epoch), default=epoch)
        end = min((s.offset for s in self.starts if s.epoch > epoch), default=log_end_offset)
        return EpochEndOffset(known, end)

    def drop_before(self, offset: int) -> None:
        later = [start for start in self.starts if start.offset > offset]
        if len(later) < len(self.starts):
            self.starts = [EpochEntry(self.epoch_at(offset), offset), *later]

    def drop_from(self, offset: int) -> None:
        self.starts = [start for start in self.starts if start.offset < offset]

    def to_bytes(self) -> bytes:
        lines = [0, len(self.starts), *(f"{epoch} {offset}" for epoch, offset in self.starts)]
        return "".join(f"{line}\n" for line in lines).encode()
