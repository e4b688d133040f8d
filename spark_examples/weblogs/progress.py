"""What the stream knows after a batch, besides its open windows: times and counts."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import NamedTuple, Self


class PartitionTimes(NamedTuple):
    """In Unix seconds."""

    newest_event: int
    last_shipped: int


@dataclass
class Progress:
    window_seconds: int
    by_host: bool
    watermark: int = 0  # A window that ends by then is closed.
    first_shipped: int | None = None
    partitions: dict[int, PartitionTimes] = field(default_factory=dict)
    busy_partitions: list[int] = field(default_factory=list)  # With events in the last batch.
    # In all, so that `reconcile` can tell what has expired from what was lost.
    dead_letters: dict[str, int] = field(default_factory=dict)  # By reason.
    windowed_events: int = 0
    replaced_files: list[str] = field(default_factory=list)  # By compaction, and not yet deleted.

    def note(self, batch: Mapping[int, PartitionTimes]) -> None:
        self.busy_partitions = list(batch)
        for partition, times in batch.items():
            known = self.partitions.get(partition, times)
            self.partitions[partition] = PartitionTimes(*map(max, known, times))
            self.first_shipped = self.first_shipped or times.last_shipped

    def advance_watermark(
        self, partition_count: int, delay: timedelta, idle_timeout: timedelta | None
    ) -> None:
        """The slowest partition rules, or the lines of a shipper that is behind would be late.

        Idleness goes by the times of shipping, so that a backlog gives what a live stream would.
        A partition with lines still to be read has some in each batch, and is not idle.
        """
        if self.first_shipped is None:
            return
        unused = PartitionTimes(0, self.first_shipped)
        every = [self.partitions.get(each, unused) for each in range(partition_count)]
        if idle_timeout:
            since = max(each.last_shipped for each in every) - idle_timeout.total_seconds()
            busy = self.busy_partitions
            every = [
                each for n, each in enumerate(every) if each.last_shipped >= since or n in busy
            ]
        slowest = min(each.newest_event for each in every)
        self.watermark = max(self.watermark, slowest - int(delay.total_seconds()))

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> Self:
        fields = json.loads(text)
        partitions = {int(n): PartitionTimes(*each) for n, each in fields["partitions"].items()}
        return cls(**fields | {"partitions": partitions})
