"""Replicas and leaders are spread evenly, and across racks."""

from collections import Counter

import pytest

from wirebroker.controller.replica_placement import ReplicaPlacer
from wirebroker.metadata.image import BrokerRegistration, MetadataImage
from wirebroker.protocol.errors import ApiError


def image_of(racks):
    nodes = [
        BrokerRegistration(n, 1, (), rack, (f"dir-{n}",)) for n, rack in enumerate(racks, start=1)
    ]
    return MetadataImage().apply(nodes, 1)


def place(racks, factor, topics, partitions):
    placer = ReplicaPlacer(image_of(racks))
    return [
        placer.place(f"topic-{t}", index, placer.choose_replicas(f"topic-{t}", factor)).replicas
        for t in range(topics)
        for index in range(partitions)
    ]


def spread(node_ids, brokers):
    counts = Counter(node_ids)
    shares = [counts[node_id] for node_id in range(1, brokers + 1)]
    return max(shares) - min(shares)


@pytest.mark.parametrize("brokers", range(2, 8))
@pytest.mark.parametrize(("topics", "partitions"), [(1, 1), (1, 7), (1, 50), (30, 1), (9, 4)])
def test_no_broker_has_much_more_than_another(brokers, topics, partitions):
    for factor in range(1, min(brokers, 4) + 1):
        placed = place([None] * brokers, factor, topics, partitions)

        assert {len(set(replicas)) for replicas in placed} == {factor}
        assert spread((replicas[0] for replicas in placed), brokers) <= 1
        assert spread((each for replicas in placed for each in replicas), brokers) <= 2


@pytest.mark.parametrize("racks", ["abc", "aabb", "abcabc", "aaab", "aaabbc"])
@pytest.mark.parametrize("factor", [2, 3])
def test_a_partition_is_in_as_many_racks_as_it_can_be(racks, factor):
    placed = place(racks, factor, topics=3, partitions=8)

    used = {len({racks[each - 1] for each in replicas}) for replicas in placed}
    assert used == {min(factor, len(set(racks)))}
    assert spread((replicas[0] for replicas in placed), len(racks)) <= 1


def test_what_one_broker_leads_would_fall_to_both_of_the_others():
    placed = place([None] * 3, factor=3, topics=1, partitions=12)

    assert set(Counter(replicas[:2] for replicas in placed).values()) == {2}


def test_a_cordoned_broker_may_not_be_named_even_for_what_it_holds():
    image = image_of([None] * 2)
    image = image.apply([image.nodes[2]._replace(cordoned=("dir-2",))], 2)

    with pytest.raises(ApiError, match="broker 2, whose log directories are all cordoned"):
        ReplicaPlacer(image).check_assignment([1, 2], 2, is_new=False)
