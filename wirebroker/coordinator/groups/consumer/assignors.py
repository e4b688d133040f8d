"""The server-side partition assignors, `uniform` and `range`."""

import heapq
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Final, NamedTuple

from wirebroker.protocol.topics import TopicIdPartition

# If all members have the same subscription one pass is enough. Overlapping ones need several.
_MAX_BALANCING_PASSES = 16


class MemberSpec(NamedTuple):
    id: str
    instance_id: str | None
    topics: frozenset[bytes]
    previous: Collection[TopicIdPartition]  # Its previous target assignment.


# The partition count of each subscribed topic.
PartitionCounts = Mapping[bytes, int]
Assignments = list[list[TopicIdPartition]]  # In the order of the member specs.


def assign_ranges(specs: Sequence[MemberSpec], partition_counts: PartitionCounts) -> Assignments:
    """The range assignor: splits each topic into ranges, so equal-sized topics can be joined.

    Static members sort first, by instance id, because a restart changes their member ids.
    """
    ranks = [(c.instance_id is None, c.instance_id or c.id) for c in specs]
    assignments: Assignments = [[] for _ in specs]
    for subscribers, topics in _topics_by_subscribers(specs):
        subscribers.sort(key=ranks.__getitem__)
        for topic in topics:
            each, extra = divmod(partition_counts[topic], len(subscribers))
            start = 0
            for position, member in enumerate(subscribers[: partition_counts[topic]]):
                end = start + each + (position < extra)
                assignments[member] += [(topic, index) for index in range(start, end)]
                start = end
    return assignments


def assign_uniformly(specs: Sequence[MemberSpec], partition_counts: PartitionCounts) -> Assignments:
    """The uniform assignor: as balanced as subscriptions allow, with as few moves as possible."""
    owners = {each: member for member, c in enumerate(specs) for each in c.previous}
    loads = [0] * len(specs)
    pools = []
    for subscribers, topics in _topics_by_subscribers(specs):
        pools.append(pool := _PartitionPool(subscribers, loads))
        for topic in topics:
            for index in range(partition_counts[topic]):
                owner = owners.get((topic, index))
                keeps = owner is not None and topic in specs[owner].topics
                pool.add((topic, index), owner if keeps else None)
    # Assign the pools with the fewest subscribers first. The others then even out the load.
    pools.sort(key=lambda pool: len(pool.subscribers))
    for pool in pools:
        pool.assign_unowned()
    for _ in range(_MAX_BALANCING_PASSES):
        floor = min(loads, default=0)
        if not sum(pool.balance(floor) for pool in pools):
            break
    assignments: Assignments = [[] for _ in specs]
    for pool in pools:
        for member, partitions in pool.assignments.items():
            assignments[member] += partitions
    return assignments


class _PartitionPool:
    """Partitions that have the same subscribers, and so are interchangeable."""

    def __init__(self, subscribers: list[int], loads: list[int]) -> None:
        self.subscribers = subscribers
        self.assignments: dict[int, list[TopicIdPartition]] = {}
        self._loads = loads  # Each member's partition count, over all pools.
        self._unowned: list[TopicIdPartition] = []

    def add(self, partition: TopicIdPartition, owner: int | None) -> None:
        if owner is None:
            self._unowned.append(partition)
        else:
            self.assignments.setdefault(owner, []).append(partition)
            self._loads[owner] += 1

    def assign_unowned(self) -> None:
        # Balancing takes from the end of a list: newly assigned partitions first, then a few of
        # each topic.
        for partitions in self.assignments.values():
            partitions.sort(key=itemgetter(1))
        if self._unowned:
            receivers = self._least_loaded_first()
            for partition in self._unowned:
                self._assign(partition, receivers)

    def balance(self, floor: int) -> int:
        """Move partitions from the most to the least loaded members. No load is below `floor`."""
        loads = self._loads
        donors = [
            (-loads[m], m)
            for m, partitions in self.assignments.items()
            if partitions and loads[m] > floor + 1
        ]
        if not donors:
            return 0
        heapq.heapify(donors)
        receivers, moves = self._least_loaded_first(), 0
        while donors and -donors[0][0] > receivers[0][0] + 1:
            donor = heapq.heappop(donors)[1]
            loads[donor] -= 1
            self._assign(self.assignments[donor].pop(), receivers)
            moves += 1
            if self.assignments[donor]:
                heapq.heappush(donors, (-loads[donor], donor))
        return moves

    def _least_loaded_first(self) -> list[tuple[int, int]]:
        heap = [(self._loads[member], member) for member in self.subscribers]
        heapq.heapify(heap)
        return heap

    def _assign(self, partition: TopicIdPartition, receivers: list[tuple[int, int]]) -> None:
        receiver = receivers[0][1]
        self.add(partition, receiver)
        heapq.heapreplace(receivers, (self._loads[receiver], receiver))


def _topics_by_subscribers(specs: Sequence[MemberSpec]) -> Iterator[tuple[list[int], list[bytes]]]:
    """Each distinct set of subscribers, with its topics. Equal subscriptions are scanned once."""
    by_subscription: dict[frozenset[bytes], list[int]] = {}
    for member, spec in enumerate(specs):
        by_subscription.setdefault(spec.topics, []).append(member)
    wanted_by: dict[bytes, list[int]] = {}
    for index, subscription in enumerate(by_subscription):
        for topic in subscription:
            wanted_by.setdefault(topic, []).append(index)
    topics_by_key: dict[tuple[int, ...], list[bytes]] = {}
    for topic in sorted(wanted_by):
        topics_by_key.setdefault(tuple(wanted_by[topic]), []).append(topic)
    members = list(by_subscription.values())
    for key, topics in topics_by_key.items():
        yield list(chain.from_iterable(members[index] for index in key)), topics


ASSIGNORS: Final[Mapping[str, Callable[[Sequence[MemberSpec], PartitionCounts], Assignments]]] = {
    "uniform": assign_uniformly,
    "range": assign_ranges,
}
