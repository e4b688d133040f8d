"""The `simple` assignor. Members outnumbering partitions share them, so that none is idle."""

import heapq
from collections.abc import Collection, Mapping, Sequence

from wirebroker.protocol.topics import TopicIdPartition, by_topic

NAME = "simple"

Assignment = Mapping[bytes, Sequence[int]]  # Indexes, in order, by topic id.


def places_in(assignment: Assignment) -> list[TopicIdPartition]:
    return [(topic_id, index) for topic_id, indexes in assignment.items() for index in indexes]


def size_of(assignment: Assignment) -> int:
    return sum(map(len, assignment.values()))


def assignment_of(places: Collection[TopicIdPartition]) -> Assignment:
    return by_topic(sorted(set(places)))


def assign(
    partitions: Assignment,
    subscribers: Mapping[bytes, Sequence[str]],
    before: Mapping[str, Assignment],
) -> dict[str, Assignment]:
    """`before` names every member. Topics that have the same subscribers are dealt out together."""
    given: dict[str, list[TopicIdPartition]] = {member: [] for member in before}
    pools = by_topic((tuple(subscribers[topic_id]), topic_id) for topic_id in partitions)
    for members, topic_ids in pools.items():
        places = [(topic_id, index) for topic_id in topic_ids for index in partitions[topic_id]]
        had = {m: [(t, n) for t in topic_ids for n in before[m].get(t, ())] for m in members}
        for member, hand in _deal(places, had).items():
            given[member] += hand
    return {member: assignment_of(places) for member, places in given.items()}


def _deal(
    places: Sequence[TopicIdPartition], had: Mapping[str, Sequence[TopicIdPartition]]
) -> dict[str, list[TopicIdPartition]]:
    """Each partition goes to equally many members. A member keeps what it had, up to its share."""
    sharing = -(-len(had) // len(places))
    share, spare = divmod(sharing * len(places), len(had))
    seats = dict.fromkeys(places, sharing)
    hands: dict[str, list[TopicIdPartition]] = {}
    for member, former in had.items():
        hand = hands[member] = [each for each in former if seats.get(each)][: share + bool(spare)]
        spare -= len(hand) > share
        for place in hand:
            seats[place] -= 1
    lightest = sorted((len(hand), member) for member, hand in hands.items())  # So also a heap.
    for place, vacant in seats.items():
        passed = []
        while vacant:
            _, member = heapq.heappop(lightest)
            passed.append(member)
            if sharing == 1 or place not in hands[member]:
                hands[member].append(place)
                vacant -= 1
        for member in passed:
            heapq.heappush(lightest, (len(hands[member]), member))
    return hands
