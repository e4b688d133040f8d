"""Computes a group's lag by partition, and describes it for a timeout message."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wirebroker.client.client import Client
from wirebroker.client.models import GroupOffset

_MAX_LISTED = 20


class PartitionLag(NamedTuple):
    topic: str
    partition: int
    committed: int | None
    end: int
    offsets: int

    def __str__(self) -> str:
        place = f"{self.topic}-{self.partition}"
        if self.committed is None:
            return f"it has committed no offset of {place} (lag {self.offsets})"
        return (
            f"it is at {self.committed} in {place}, which ends at {self.end} (lag {self.offsets})"
        )


async def lags_in(
    client: Client, topic: str, commits: Mapping[tuple[str, int], GroupOffset], *, first_only: bool
) -> list[PartitionLag]:
    """Of the partitions that have a record past the group's offset."""
    lags = []
    for index, readable in sorted((await client.offset_ranges(topic)).items()):
        known = commits.get((topic, index), GroupOffset(topic, index, None, None, None))
        offset = max(known.committed or 0, readable.start)
        if known.lag == 0 or offset >= readable.stop:
            continue
        # Markers and aborted records take offsets too, and no consumer commits past those.
        if (await client.read(topic, index, offset, limit=1)).records:
            # A share group's own lag leaves out what it has acknowledged past its offset.
            behind = min(readable.stop - offset, known.lag or readable.stop)
            lags.append(PartitionLag(topic, index, known.committed, readable.stop, behind))
            if first_only:
                break
    return lags


def describe(lags: Sequence[PartitionLag]) -> str:
    """Past the first few partitions, it gives a sum for each topic."""
    partitions, offsets = Counter[str](), Counter[str]()
    for lag in lags[_MAX_LISTED:]:
        partitions[lag.topic] += 1
        offsets[lag.topic] += lag.offsets
    sums = (
        f"it is behind in {count} more of the partitions of {topic} (lag {offsets[topic]})"
        for topic, count in partitions.items()
    )
    return "; ".join([*map(str, lags[:_MAX_LISTED]), *sums])
