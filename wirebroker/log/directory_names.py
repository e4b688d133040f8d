"""Partition directory names: TOPIC-N, as in Kafka, wherever that is safe.

On macOS and Windows, `orders-0` and `Orders-0` collide, so the later one gets the suffix ~1.
Windows treats `aux.logs-0` as a device, so it gets the prefix ~. Topic names cannot contain a
tilde. The rules apply on every platform, so that data directories are portable.
"""

import re
from collections.abc import Iterable

from wirebroker.protocol.topics import TopicPartition

# Longer topic names cannot fit both the partition index and the ~N suffix.
MAX_COLLIDING_TOPIC_LENGTH = 240
_MAX_NAME_LENGTH = 255
_NAME = re.compile(r"~?([A-Za-z0-9._-]+)-(0|[1-9][0-9]*)(~[1-9][0-9]*)?")
_DEVICE = re.compile(r"(aux|con|nul|prn|com[0-9]|lpt[0-9])\.", re.IGNORECASE)


def parse_directory_name(name: str) -> TopicPartition | None:
    match = _NAME.fullmatch(name)
    return TopicPartition(match[1], int(match[2])) if match else None


def default_directory_name(partition: TopicPartition) -> str:
    name = str(partition)
    return f"~{name}" if _DEVICE.match(name) and len(name) < _MAX_NAME_LENGTH else name


class PartitionDirectoryNames:
    """The partition directory names in use in one log directory."""

    def __init__(self) -> None:
        self._names: dict[TopicPartition, str] = {}
        self._taken: set[str] = set()  # In lower case.

    def register_existing(self, names: Iterable[str]) -> list[TopicPartition]:
        found = {}
        for name in names:
            if partition := parse_directory_name(name):
                self._taken.add(name.lower())
                found[partition] = self._names.setdefault(partition, name)
        return list(found)

    def name_of(self, partition: TopicPartition) -> str:
        """Return the partition's directory name, which is stable until `release`."""
        if partition not in self._names:
            name = default = default_directory_name(partition)
            collisions = 0
            while name.lower() in self._taken:
                collisions += 1
                name = f"{default}~{collisions}"
            self._taken.add(name.lower())
            self._names[partition] = name
        return self._names[partition]

    def release(self, partition: TopicPartition) -> None:
        """Free the name. Call it once the directory is gone and no log uses its path."""
        if name := self._names.pop(partition, None):
            self._taken.discard(name.lower())
