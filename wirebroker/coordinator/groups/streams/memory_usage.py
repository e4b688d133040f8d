"""Estimates a streams group's memory use, which counts against the shard's member bytes limit."""

from collections.abc import Iterable, Mapping

from wirebroker.coordinator.groups.capacity import ShardCapacity
from wirebroker.coordinator.groups.streams.members import TaskOffsets
from wirebroker.coordinator.groups.streams.records import MemberKey, MemberMetadataKey
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol import codec

_BYTES_PER_PART = 256
_BYTES_PER_STORED_BYTE = 16  # A task takes four bytes in a record, and far more as objects.
_BYTES_PER_REPORTED_TASK = 128

# The size of each part of the group's state, keyed by its class and its member id, if any.
Sizes = Mapping[tuple[type, str | None], int]


def sizes_of(records: Iterable[CoordinatorRecord]) -> Sizes:
    sizes: dict[tuple[type, str | None], int] = {}
    for key, value, version in records:
        member_id = key.member_id if isinstance(key, MemberKey) else None
        sizes[type(key), member_id] = 0
        if value is not None:
            stored_bytes = len(codec.encode(value, version))
            size = _BYTES_PER_PART + len(member_id or "") + _BYTES_PER_STORED_BYTE * stored_bytes
            sizes[type(key), member_id] = size
        elif isinstance(key, MemberMetadataKey):
            sizes[TaskOffsets, member_id] = 0
    return sizes


def size_of_task_offsets(member_id: str, task_offsets: TaskOffsets) -> Sizes:
    tasks = (*task_offsets.offsets, *task_offsets.end_offsets)
    size = sum(_BYTES_PER_REPORTED_TASK + len(task.subtopology) for task in tasks)
    return {(TaskOffsets, member_id): size}


class MemoryUsage:
    def __init__(self, capacity: ShardCapacity) -> None:
        self._capacity = capacity
        self._sizes: dict[tuple[type, str | None], int] = {}

    def check(self, sizes: Sizes) -> None:
        self._capacity.check_member_bytes(self._growth(sizes))

    def update(self, sizes: Sizes) -> None:
        self._capacity.member_bytes += self._growth(sizes)
        for part, size in sizes.items():
            self._sizes[part] = size
            if not size:
                del self._sizes[part]

    def release(self) -> None:
        self.update(dict.fromkeys(self._sizes, 0))

    def _growth(self, sizes: Sizes) -> int:
        return sum(size - self._sizes.get(part, 0) for part, size in sizes.items())
