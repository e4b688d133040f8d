"""What each partition's directory is called: TOPIC-N, as in Kafka, wherever that is safe.

On macOS and Windows `orders-0` and `Orders-0` are one name, so the later one ends in ~1. Windows
also takes `aux.logs-0` for a device, so that begins with ~. No topic's name has a tilde. The same
holds on every system, so that a data directory can be carried to another.
"""

import re
from collections.abc import Iterable

from wirebroker.protocol.topics import TopicPartition

LONGEST_TWIN = 240  # A longer topic name leaves no room for both the index and the mark.
_LONGEST_NAME = 255
_NAME = re.compile(r"~?([A-Za-z0-9._-]+)-(0|[1-9][0-9]*)(~[1-9][0-9]*)?")
_DEVICE = re.compile(r"(aux|con|nul|prn|com[0-9]|lpt[0-9])\.", re.IGNORECASE)


def partition_named(name: str) -> TopicPartition | None:
    match = _NAME.fullmatch(name)
    return TopicPartition(match[1], int(match[2])) if match else None


def plain_name(partition: TopicPartition) -> str:
    name = str(partition)
    return f"~{name}" if _DEVICE.match(name) and len(name) < _LONGEST_NAME else name


class PartitionNames:
    """Those in one log directory."""

    def __init__(self) -> None:
        self._names: dict[TopicPartition, str] = {}
        self._taken: set[str] = set()  # In lower case.

    def take_stock(self, names: Iterable[str]) -> list[TopicPartition]:
        found = {}
        for name in names:
            if partition := partition_named(name):
                self._taken.add(name.lower())
                found[partition] = self._names.setdefault(partition, name)
        return list(found)

    def name_of(self, partition: TopicPartition) -> str:
        """It stays the same until `release`."""
        if partition not in self._names:
            name = plain = plain_name(partition)
            twins = 0
            while name.lower() in self._taken:
                twins += 1
                name = f"{plain}~{twins}"
            self._taken.add(name.lower())
            self._names[partition] = name
        return self._names[partition]

    def release(self, partition: TopicPartition) -> None:
        """Once its directory has gone, and no log has its path."""
        if name := self._names.pop(partition, None):
            self._taken.discard(name.lower())
