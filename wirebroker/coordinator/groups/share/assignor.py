"""The `simple` assignor. If members outnumber partitions they share them, so that none is idle."""

import heapq
from collections.abc import Collection, Mapping, Sequence

from wirebroker.protocol.topics import TopicIdPartition, group_by_topic

NAME = "simple"

Assignment = Mapping[bytes, Sequence[int]]  # Sorted partition indexes by topic id.


def partitions_in(assignment: Assignment) -> list[TopicIdPartition]:
    return [(topic_id, index) for topic_id, indexes in assignment.items() for index in indexes]


def size_of(assignment: Assignment) -> int:
    return sum(map(len, assignment.values()))


def assignment_of(partition_ids: Collection[TopicIdPartition]) -> Assignment:
    return group_by_topic(sorted(set(partition_ids)))


def assign(
    partitions: Assignment,
    subscribers: Mapping[bytes, Sequence[str]],
    before: Mapping[str, Assignment],
) -> dict[str, Assignment]:
    """`before` has every member. Topics with the same subscribers are assigned together."""
    given: dict[str, list[TopicIdPartition]] = {member: [] for member in before}
    pools = group_by_topic((tuple(subscribers[topic_id]), topic_id) for topic_id in partitions)
    for members, topic_ids in pools.items():
        partition_ids = [
            (topic_id, index) for topic_id in topic_ids for index in partitions[topic_id]
        ]
        previous = {m: [(t, n) for t in topic_ids for n in before[m].get(t, ())] for m in members}
        for member, assigned in _distribute(partition_ids, previous).items():
            given[member] += assigned
    return {member: assignment_of(partition_ids) for member, partition_ids in given.items()}


def _distribute(
    partition_ids: Sequence[TopicIdPartition], previous: Mapping[str, Sequence[TopicIdPartition]]
) -> dict[str, list[TopicIdPartition]]:
    """Give each partition to equally many members. Each keeps its old ones, up to its quota."""
    members_each = -(-len(previous) // len(partition_ids))
    quota, extra = divmod(members_each * len(partition_ids), len(previous))
    slots = dict.fromkeys(partition_ids, members_each)
    assignments: dict[str, list[TopicIdPartition]] = {}
    for member, old in previous.items():
        assigned = assignments[member] = [each for each in old if slots.get(each)][
            : quota + bool(extra)
        ]
        extra -= len(assigned) > quota
        for partition_id in assigned:
            slots[partition_id] -= 1
    # Sorted, so also a heap.
    least_loaded = sorted((len(assigned), member) for member, assigned in assignments.items())
    for partition_id, free_slots in slots.items():
        passed = []
        while free_slots:
            _, member = heapq.heappop(least_loaded)
            passed.append(member)
            if members_each == 1 or partition_id not in assignments[member]:
                assignments[member].append(partition_id)
                free_slots -= 1
        for member in passed:
            heapq.heappush(least_loaded, (len(assignments[member]), member))
    return assignments
