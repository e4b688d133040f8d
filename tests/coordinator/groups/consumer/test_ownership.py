"""No partition has two owners, whatever is lost, and every partition ends up with one."""

from collections import Counter
from itertools import chain
from random import Random

import pytest

from tests.coordinator.groups.consumer.stage import (
    ClassicConsumer,
    Consumer,
    ConsumerStage,
    refusal,
)
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.shard import SERDE, GroupShard
from wirebroker.protocol.errors import ApiError, ErrorCode

TOPICS = ("orders", "refunds", "returns")
LOST = (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_MEMBER_EPOCH, ErrorCode.GROUP_ID_NOT_FOUND)


def poll(member):
    try:
        member.poll()
    except ApiError as error:
        if error.code not in LOST:
            raise
        member.forget()
        if error.code == ErrorCode.FENCED_MEMBER_EPOCH and "instance_id" in member.stated:
            member.leave(-2)  # Or its own instance id would keep it out.


def disturb(stage, random, member):
    roll = random.random()
    if isinstance(member, ClassicConsumer):
        if roll < 0.3 and member.id:
            member.leave()
    elif roll < 0.35 and member.epoch:
        # The reply is lost. Two in a row can leave it too far behind.
        assert refusal(member.send, **member.everything()) in (None, ErrorCode.FENCED_MEMBER_EPOCH)
    elif roll < 0.5:
        member.stated["subscribed_topic_names"] = random.sample(TOPICS, random.randint(0, 3))
    elif roll < 0.6:
        member.stated["subscribed_topic_regex"] = random.choice(["", "re.*", "orders|returns"])
    elif roll < 0.65:
        member.stated["server_assignor"] = random.choice(["range", "uniform"])
    elif roll < 0.8 and member.epoch:
        member.leave(random.choice([-1, -2]) if "instance_id" in member.stated else -1)
        member.id += "'"
    elif roll < 0.87:
        stage.crash()
    elif roll < 0.95 or "returns" not in stage.image.topics:
        stage.grow("returns", random.randint(1, 6))
    else:
        stage.delete_topic("returns")


def facts(group):
    soft_state = ("checked_image_version", "size_check")
    return {name: value for name, value in vars(group).items() if name not in soft_state}


def loaded_from(stage, records):
    shard = GroupShard(stage._settings, stage.clock, Random(0), stage._limits)
    for offset, (key, value) in enumerate(records):
        shard.replay(SERDE.decode(key, value), offset, -1)
    return shard.groups["g"]


def compacted(records, up_to):
    last = {key: offset for offset, (key, _) in enumerate(records[:up_to])}
    cleaned = [records[offset] for offset in sorted(last.values())]
    return [(key, value) for key, value in cleaned if value is not None] + records[up_to:]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.full) for n in range(4, 100))]
)
def test_no_partition_has_two_owners_and_in_the_end_each_has_one(seed):
    random = Random(seed)
    # Without downgrades, since in a classic group it is the leader that assigns.
    stage = ConsumerStage({"group.consumer.migration.policy": "upgrade"})
    stage.configure_group({"consumer.assignment.interval.ms": random.choice([0, 30])})
    members = [ClassicConsumer(stage).found_group(), Consumer(stage, "anchor").poll()]
    members += [Consumer(stage, "dynamic"), ClassicConsumer(stage, topics=TOPICS)]
    members += [Consumer(stage, name, TOPICS, instance_id=name) for name in ("s1", "s2")]

    for _ in range(250):
        member = random.choice(members)
        if random.random() < 0.3 and member.id != "anchor":
            disturb(stage, random, member)
        else:
            poll(member)
        stage.pass_time(10)
        assert set(Counter(chain(*(each.owned for each in members))).values()) <= {1}

    for _ in range(8):
        stage.pass_time(30)
        for member in members:
            poll(member)
    wanted = [name for name in stage.image.topics if stage.group.is_subscribed_to(name)]
    assert sorted(chain(*(each.owned for each in members))) == sorted(stage.partitions(*wanted))
    assert stage.state == "Stable"

    records = stage.stored()
    for up_to in (0, len(records) // 2, len(records)):
        loaded = loaded_from(stage, compacted(records, up_to))
        assert isinstance(loaded, ConsumerGroup)
        assert facts(loaded) == facts(stage.group)

    stage.pass_time(50_000)
    assert (stage.state, stage.usage) == ("Empty", (0, 0))
