"""A task, the unit of work in Kafka Streams: one subtopology on one partition of each input."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from wirebroker.protocol.topics import group_by_topic


class Task(NamedTuple):
    subtopology: str
    partition: int


class Tasks(NamedTuple):
    """Tasks by role. An active task processes records. A standby task only replicates its state.

    The protocol has a third role, the warm-up task, which Kafka 4.4 never assigns.
    """

    active: frozenset[Task] = frozenset()
    standby: frozenset[Task] = frozenset()

    def overlaps(self, other: "Tasks") -> bool:
        return bool(self.active & other.active or self.standby & other.standby)

    def is_within(self, other: "Tasks") -> bool:
        return self.active <= other.active and self.standby <= other.standby


NO_TASKS = Tasks()


class TaskIds(Protocol):
    """The fields common to the task id structs of the messages and records."""

    subtopology_id: str
    partitions: Sequence[int]


def read_tasks(listed: Iterable[TaskIds]) -> frozenset[Task]:
    return frozenset(Task(each.subtopology_id, n) for each in listed for n in each.partitions)


def by_subtopology(tasks: Iterable[Task]) -> Iterable[tuple[str, list[int]]]:
    return group_by_topic(sorted(tasks)).items()
