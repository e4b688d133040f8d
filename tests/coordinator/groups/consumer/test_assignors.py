"""What each assignor promises, over seeded groups."""

from collections import Counter
from itertools import chain
from random import Random

import pytest

from wirebroker.coordinator.groups.consumer.assignors import (
    ASSIGNORS,
    MemberSpec,
    assign_ranges,
    assign_uniformly,
)


def random_group(random, *, alike, members=8, topics=5, most_partitions=12):
    sizes = {b"%d" % n: random.randint(1, most_partitions) for n in range(topics)}

    def subscription():
        return frozenset(sizes if alike else random.sample(list(sizes), random.randint(0, topics)))

    previous = [[] for _ in range(random.randint(1, members))]
    # Some of these do not exist any more, and some are not in their owner's subscription.
    for topic, size in {**sizes, b"deleted": 2}.items():
        for index in range(size + 1):
            if random.random() < 0.7:
                random.choice(previous[: random.randint(1, len(previous))]).append((topic, index))
    return [MemberSpec(f"m{n}", None, subscription(), p) for n, p in enumerate(previous)], sizes


def again(candidates, shares):
    return [c._replace(previous=share) for c, share in zip(candidates, shares, strict=True)]


def assert_no_move_would_help(candidates, shares):
    lightest = {}
    for candidate, share in zip(candidates, shares, strict=True):
        for topic in candidate.topics:
            lightest[topic] = min(len(share), lightest.get(topic, len(share)))
    assert all(len(share) <= lightest[topic] + 1 for share in shares for topic, _ in share)


@pytest.mark.parametrize("name", ASSIGNORS)
def test_each_wanted_partition_goes_to_one_of_its_subscribers(name):
    for seed in range(150):
        candidates, sizes = random_group(Random(seed), alike=seed % 3 == 0)

        shares = ASSIGNORS[name](candidates, sizes)

        wanted = {topic for candidate in candidates for topic in candidate.topics}
        assert Counter(chain(*shares)) == {(t, n): 1 for t in wanted for n in range(sizes[t])}, seed
        for candidate, share in zip(candidates, shares, strict=True):
            assert {topic for topic, _ in share} <= candidate.topics, seed


def test_uniform_is_even_and_then_leaves_everything_where_it_is():
    for seed in range(150):
        candidates, sizes = random_group(Random(seed), alike=seed % 3 == 0)

        shares = assign_uniformly(candidates, sizes)

        assert_no_move_would_help(candidates, shares)
        repeated = assign_uniformly(again(candidates, shares), sizes)
        assert list(map(set, repeated)) == list(map(set, shares)), seed


def test_uniform_moves_no_more_than_it_must_when_all_subscribe_alike():
    for seed in range(150):
        candidates, sizes = random_group(Random(seed), alike=True)
        valid = [{(t, n) for t, n in c.previous if n < sizes.get(t, 0)} for c in candidates]
        quota, extra = divmod(sum(sizes.values()), len(candidates))
        counts = sorted(map(len, valid), reverse=True)
        most_kept = sum(min(count, quota + (rank < extra)) for rank, count in enumerate(counts))

        shares = assign_uniformly(candidates, sizes)

        assert sum(len(v & set(s)) for v, s in zip(valid, shares, strict=True)) == most_kept, seed


def test_uniform_spreads_each_topic_over_the_members():
    sizes = {b"hot": 4, b"cold": 4}
    first, second = (MemberSpec(name, None, frozenset(sizes), ()) for name in "ab")
    alone = again([first], assign_uniformly([first], sizes))

    for candidates in ([first, second], [*alone, second]):
        for share in assign_uniformly(candidates, sizes):
            assert Counter(topic for topic, _ in share) == {b"hot": 2, b"cold": 2}


@pytest.mark.slow
@pytest.mark.parametrize("alike", [True, False])
def test_uniform_is_even_with_hundreds_of_members_and_thousands_of_partitions(alike):
    random = Random(5)
    candidates, sizes = random_group(
        random, alike=alike, members=500, topics=200, most_partitions=80
    )
    assert len(candidates) > 300

    assert_no_move_would_help(candidates, assign_uniformly(candidates, sizes))


def test_range_splits_topics_alike_with_static_members_first():
    sizes = {b"left": 5, b"right": 5}
    names = [("a", None), ("z", "one"), ("b", "two")]
    candidates = [MemberSpec(*each, frozenset(sizes), ()) for each in names]

    shares = assign_ranges(candidates, sizes)

    for topic in sizes:
        assert [[n for t, n in share if t == topic] for share in shares] == [[4], [0, 1], [2, 3]]
