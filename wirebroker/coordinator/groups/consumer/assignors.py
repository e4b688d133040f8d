"""Which member is to have which partitions."""

import heapq
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Final, NamedTuple

from wirebroker.protocol.topics import TopicIdPartition

# With one subscription for all, the first pass is exact. Overlapping ones converge step by step.
_MAX_LEVELLING_PASSES = 16


class MemberSpec(NamedTuple):
    id: str
    instance_id: str | None
    topics: frozenset[bytes]
    previous: Collection[TopicIdPartition]  # Its last target.


PartitionCounts = Mapping[
    bytes, int
]  # The partition count of each topic that some candidate wants.
Assignments = list[list[TopicIdPartition]]  # In the order of the candidates.


def assign_ranges(candidates: Sequence[MemberSpec], sizes: PartitionCounts) -> Assignments:
    """Each topic is cut into runs, so topics of one size are split alike and can be joined.

    Static members come first, by instance id: a restart changes their member ids.
    """
    ranks = [(c.instance_id is None, c.instance_id or c.id) for c in candidates]
    shares: Assignments = [[] for _ in candidates]
    for subscribers, topics in _audiences(candidates):
        subscribers.sort(key=ranks.__getitem__)
        for topic in topics:
            each, extra = divmod(sizes[topic], len(subscribers))
            start = 0
            for place, member in enumerate(subscribers[: sizes[topic]]):
                end = start + each + (place < extra)
                shares[member] += [(topic, index) for index in range(start, end)]
                start = end
    return shares


def assign_uniformly(candidates: Sequence[MemberSpec], sizes: PartitionCounts) -> Assignments:
    """As even as the subscriptions allow, and then with as few moves as possible."""
    owners = {each: member for member, c in enumerate(candidates) for each in c.previous}
    loads = [0] * len(candidates)
    pools = []
    for subscribers, topics in _audiences(candidates):
        pools.append(pool := _Pool(subscribers, loads))
        for topic in topics:
            for index in range(sizes[topic]):
                owner = owners.get((topic, index))
                keeps = owner is not None and topic in candidates[owner].topics
                pool.add((topic, index), owner if keeps else None)
    # Those with the fewest takers go first, and the others fill the gaps.
    pools.sort(key=lambda pool: len(pool.subscribers))
    for pool in pools:
        pool.deal()
    for _ in range(_MAX_LEVELLING_PASSES):
        floor = min(loads, default=0)
        if not sum(pool.level(floor) for pool in pools):
            break
    shares: Assignments = [[] for _ in candidates]
    for pool in pools:
        for member, partitions in pool.shares.items():
            shares[member] += partitions
    return shares


class _Pool:
    """Partitions that have the same subscribers, and so can stand in for one another."""

    def __init__(self, subscribers: list[int], loads: list[int]) -> None:
        self.subscribers = subscribers
        self.shares: dict[int, list[TopicIdPartition]] = {}
        self._loads = loads  # Of every member, over all pools.
        self._unowned: list[TopicIdPartition] = []

    def add(self, partition: TopicIdPartition, owner: int | None) -> None:
        if owner is None:
            self._unowned.append(partition)
        else:
            self.shares.setdefault(owner, []).append(partition)
            self._loads[owner] += 1

    def deal(self) -> None:
        # A share is given up from its end: first what was just dealt, then a little of each topic.
        for share in self.shares.values():
            share.sort(key=itemgetter(1))
        if self._unowned:
            takers = self._lightest_first()
            for partition in self._unowned:
                self._give(partition, takers)

    def level(self, floor: int) -> int:
        """Moves from the heaviest to the lightest while that helps. No load is below `floor`."""
        loads = self._loads
        givers = [
            (-loads[m], m) for m, share in self.shares.items() if share and loads[m] > floor + 1
        ]
        if not givers:
            return 0
        heapq.heapify(givers)
        takers, moves = self._lightest_first(), 0
        while givers and -givers[0][0] > takers[0][0] + 1:
            giver = heapq.heappop(givers)[1]
            loads[giver] -= 1
            self._give(self.shares[giver].pop(), takers)
            moves += 1
            if self.shares[giver]:
                heapq.heappush(givers, (-loads[giver], giver))
        return moves

    def _lightest_first(self) -> list[tuple[int, int]]:
        heap = [(self._loads[member], member) for member in self.subscribers]
        heapq.heapify(heap)
        return heap

    def _give(self, partition: TopicIdPartition, takers: list[tuple[int, int]]) -> None:
        taker = takers[0][1]
        self.add(partition, taker)
        heapq.heapreplace(takers, (self._loads[taker], taker))


def _audiences(candidates: Sequence[MemberSpec]) -> Iterator[tuple[list[int], list[bytes]]]:
    """Each distinct set of subscribers, with its topics. Equal subscriptions are read once."""
    cohorts: dict[frozenset[bytes], list[int]] = {}
    for member, candidate in enumerate(candidates):
        cohorts.setdefault(candidate.topics, []).append(member)
    wanted_by: dict[bytes, list[int]] = {}
    for cohort, subscription in enumerate(cohorts):
        for topic in subscription:
            wanted_by.setdefault(topic, []).append(cohort)
    audiences: dict[tuple[int, ...], list[bytes]] = {}
    for topic in sorted(wanted_by):
        audiences.setdefault(tuple(wanted_by[topic]), []).append(topic)
    members = list(cohorts.values())
    for audience, topics in audiences.items():
        yield list(chain.from_iterable(members[cohort] for cohort in audience)), topics


ASSIGNORS: Final[Mapping[str, Callable[[Sequence[MemberSpec], PartitionCounts], Assignments]]] = {
    "uniform": assign_uniformly,
    "range": assign_ranges,
}
