"""ConsumerGroupHeartbeat and ConsumerGroupDescribe, and classic members among their groups.

Where several members share topics they ask for the range assignor: which partition the uniform
one gives to whom depends, in Kafka, on the order of hash tables.
"""

from tests.differential.actors import topics
from tests.differential.actors.commits import committing, deleting, reading
from tests.differential.actors.consumers import ClassicConsumer, Consumer, ConsumerGroup, owning
from tests.differential.actors.groups import Group, Member
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    consumer_group_describe,
    consumer_group_heartbeat,
    create_partitions,
    delete_groups,
    describe_groups,
    heartbeat,
    init_producer_id,
    leave_group,
    list_groups,
    sync_group,
    txn_offset_commit,
)


@story
def every_version(duel):
    first, second = topics.create(duel, 2), topics.create(duel, 3)
    for version in consumer_group_heartbeat.Request.VERSIONS:
        group = ConsumerGroup(duel)
        member = Consumer(group, "one", [first, second, topics.missing(duel)], assignor=None)
        member.id = "one" if version else ""
        member.beat(version, member_id="nobody", member_epoch=3)
        member.join(version, rack_id="east")
        member.beat(version)
        member.beat(version, member_epoch=9)
        for each in consumer_group_describe.Request.VERSIONS:
            asked = [group.id, "", " ", duel.name("unknown")]
            duel.ask(consumer_group_describe.Request(asked, duel.chance(0.5)), each)
        for states, types in (([], []), (["stable"], ["Consumer"]), ([], ["classic"])):
            duel.ask(list_groups.Request(states, types), 5)
        duel.ask(describe_groups.Request([group.id]))
        duel.ask(delete_groups.Request([group.id]))
        member.leave(version)
        member.leave(version)
        group.describe()
        duel.ask(delete_groups.Request([group.id]))
        group.describe()


@story
def malformed_heartbeats(duel):
    topic, group = topics.create(duel), ConsumerGroup(duel)
    faults = [
        {"group_id": ""},
        {"instance_id": ""},
        {"rack_id": ""},
        {"member_id": "", "member_epoch": 1},
        {"member_id": "", "member_epoch": -1},
        {"member_id": "", "member_epoch": -2, "instance_id": "a"},
        {"member_epoch": -2},
        {"member_epoch": -3},
        {"rebalance_timeout_ms": -1},
        {"topic_partitions": None},
        {"topic_partitions": owning([(topic.id, 0)])},
        {"subscribed_topic_names": None},
        {"server_assignor": "sticky"},
        {"server_assignor": ""},
    ]
    for fault in faults:
        Consumer(group, "one", [topic]).join(**fault)
    Consumer(group, "", [topic]).join(1)
    for pattern in ("(", "a{2,1}", r"(a)\1", "(?=a)b", "a{1001}"):
        Consumer(group, "one", []).join(1, subscribed_topic_regex=pattern)
    group.describe()
    for odd in (
        {"rack_id": " "},
        {"instance_id": " "},
        {"member_id": "\t"},
        {"group_id": " "},
        {"rack_id": "\u2003"},
    ):
        Consumer(group, "one", []).join(**odd)
    group.describe()


@story
def members_come_and_go(duel):
    known = [topics.create(duel, duel.random.randint(1, 3)) for _ in range(3)]
    places = [(topic, index) for topic in known for index in range(topic.partitions)]
    group = ConsumerGroup(duel)
    members = [Consumer(group, f"m{n}", duel.some(known, 3)) for n in range(4)]
    for member in members[2:]:
        member.instance_id = f"instance-{member.name}"
    for step in range(160):
        member, roll = duel.pick(*members), duel.random.random()
        epoch = member.epoch + duel.pick(0, 0, -1, -2, 1)
        if member.epoch <= 0 or roll < 0.03:
            if member.instance_id and duel.chance(0.7):
                member.id = f"{member.name}-{step}"
            member.join()
        elif roll < 0.45:
            member.confirm()
        elif roll < 0.55:
            member.beat()
        elif roll < 0.62:
            member.beat(member_epoch=max(epoch, 1), topic_partitions=owning(member.assigned))
        elif roll < 0.72:
            member.resubscribe(duel.some(known, 3, least=0))
        elif roll < 0.8:
            member.leave(for_a_while=member.instance_id and duel.chance(0.6))
        elif roll < 0.93:
            offsets = [(*place, step) for place in duel.some(places, 2)]
            duel.ask(committing(group.id, offsets, epoch, member.id), duel.pick(8, 9, 9, 10, 10))
        else:
            duel.ask(reading([group.id], places, member=(member.id, epoch)), duel.pick(9, 10))
        if duel.chance(0.4):
            group.describe()


@story
def static_members(duel):
    topic, group = topics.create(duel, 2), ConsumerGroup(duel)
    old, other = Consumer(group, "old", [topic], "a"), Consumer(group, "other", [topic], "b")
    group.settle(old, other)
    new = Consumer(group, "new", [topic], "a")
    Consumer(group, "other", [topic], "b").join()  # Under the id that holds the instance.
    new.join()
    new.beat(member_epoch=old.epoch)
    old.beat(instance_id="unknown")
    old.leave(for_a_while=True)
    group.describe()
    old.beat(member_epoch=2)
    new.join()
    old.leave()
    group.describe()
    leavers = [("", "b"), ("old", "a"), ("", "unknown"), ("nobody", None), ("", "b")]
    identities = [leave_group.MemberIdentity(*each) for each in leavers]
    duel.ask(leave_group.Request(group.id, members=identities), 5)
    group.describe()


@story
def topics_change(duel):
    topic, late, group = topics.create(duel), topics.missing(duel), ConsumerGroup(duel)
    member = Consumer(group, "one", [topic, late], assignor="uniform")
    group.settle(member)
    topics.create(duel, 2, name=late.name)
    group.settle(member)
    more = create_partitions.CreatePartitionsTopic(topic.name, 3, None)
    duel.ask(create_partitions.Request([more], topics.ADMIN_TIMEOUT_MS))
    group.settle(member)
    topics.recreate(duel, topic)
    group.settle(member)
    member.beat(server_assignor="range")
    duel.ask(topics.deletion(late.name))
    group.settle(member)


@story
def patterns(duel):
    matched, named, group = topics.create(duel, 2), topics.create(duel), ConsumerGroup(duel)
    topics.create(duel, name=f"{matched.name}-longer")
    first, second = Consumer(group, "one", []), Consumer(group, "two", [named])
    first.join(1, subscribed_topic_names=None, subscribed_topic_regex=f"{matched.name}[0-9]*")
    group.wait_for_epoch(3)  # The choice of assignor began one, and the matches begin the next.
    group.settle(first)
    second.join(1, subscribed_topic_regex=f"{matched.name}[0-9]*")
    group.settle(first, second)
    duel.ask(deleting(group.id, [(matched, 0)]))
    for member in (first, second):
        member.beat(1, subscribed_topic_regex="")
        group.settle(first, second)
    duel.ask(deleting(group.id, [(matched, 0)]))


@story
def assignments_wait_for_their_interval(duel):
    topic, other = topics.create(duel, 2), topics.create(duel)
    group = ConsumerGroup(duel, assignment_interval_ms=15_000)
    first, second = Consumer(group, "one", [topic, other]), Consumer(group, "two", [topic])
    duel.beat(15_000)
    first.join()
    second.join()
    group.describe()
    first.resubscribe([topic])
    group.settle(first, second)
    first.leave()
    second.leave()
    second.join()
    duel.relax()


@story
def offsets(duel):
    topic, other, group = topics.create(duel, 2), topics.create(duel), ConsumerGroup(duel)
    places = [(topic, 0), (topic, 1), (other, 0)]
    duel.ask(committing(group.id, [(*place, 1) for place in places]))
    first, second = Consumer(group, "one", [topic]), Consumer(group, "two", [topic])
    group.settle(first, second)
    duel.ask(committing(group.id, [(topic, 0, 2)]))
    duel.ask(committing(group.id, [(topic, 0, 2), (topic, 1, 2, -1, "x" * 5000)], 2, "one"), 9)
    for version in (1, 7, 8, 9):
        duel.ask(reading([group.id], places), version)
    duel.ask(reading([group.id], places, member=(None, 3)), 9)
    duel.ask(deleting(group.id, places))

    wire, name = txn_offset_commit, duel.name("txn")
    producer = duel.ask(init_producer_id.Request(name, 60_000), 4)
    senders = [(-1, ""), (3, "one"), (2, "one"), (1, "one"), (4, "one"), (2, "two"), (3, "nobody")]
    for version in (5, 6, 4, 3):  # The first adds the group to the transaction.
        for sender in senders:
            for index in (0, 1):
                partitions = [wire.TxnOffsetCommitRequestPartition(index, 7)]
                asked = [wire.TxnOffsetCommitRequestTopic(topic.name, topic.id, partitions)]
                identity = (name, group.id, producer.producer_id, producer.producer_epoch)
                duel.ask(wire.Request(*identity, *sender, None, asked), version)
    duel.ask(init_producer_id.Request(name, 60_000), 4)

    first.leave()
    second.leave()
    duel.ask(committing(group.id, [(other, 0, 9)]))
    ClassicConsumer(group, "classic", [topic]).join(3)
    duel.ask(list_groups.Request(), 5)
    duel.ask(reading([group.id], places))


@story
def upgrade_and_downgrade(duel):
    topic, group = topics.create(duel, 3), ConsumerGroup(duel)
    old = ClassicConsumer(group, "old", [topic], "a")
    old.join(5)
    old.sync({old: range(3)})
    new, late = Consumer(group, "new", [topic]), ClassicConsumer(group, "late", [topic], "b")
    new.join()
    group.describe()
    duel.ask(heartbeat.Request(group.id, new.epoch, new.id))
    duel.ask(sync_group.Request(group.id, old.epoch, old.id, None, "consumer", "other"), 5)
    old.sync()
    for epoch in (0, 1, 2):
        duel.ask(committing(group.id, [(topic, 0, 5)], epoch, old.id), duel.pick(7, 9))
    group.settle(old, new)
    for refused in ({"protocol_type": "connect"}, {"protocol": "other"}, {"metadata": b"\0"}):
        ClassicConsumer(group, "odd", [topic]).join(3, **refused)
    passing = ClassicConsumer(group, "passing", [topic])
    for _ in range(2):
        passing.join(9)
    duel.ask(leave_group.Request(group.id, passing.id), 2)
    late.join(duel.pick(5, 9))
    group.settle(old, new, late)
    new.leave()
    group.describe()
    duel.ask(describe_groups.Request([group.id]))
    for member in (old, late):
        member.confirm(follows=False)


@story
def static_members_change_protocol(duel):
    topic, group = topics.create(duel, 2), ConsumerGroup(duel)
    old = ClassicConsumer(group, "old", [topic], "a")
    old.join(5)
    old.sync({old: range(2)})
    group.settle(Consumer(group, "new", [topic], "a", assignor=None))
    old.confirm(follows=False)
    back = ClassicConsumer(group, "back", [topic], "a")
    back.join(9)
    back.sync()
    back.confirm(follows=False)
    duel.ask(describe_groups.Request([group.id]))


@story
def groups_that_cannot_be_upgraded(duel):
    topic = topics.create(duel)
    for protocol_type in ("connect", "consumer"):  # The consumer's assignment is not readable.
        classic = Group(duel, protocol_type).add(member := Member("one", topics=(topic.name,)))
        group = ConsumerGroup(duel, group_id=classic.id)
        Consumer(group, "new", [topic]).join()
        Consumer(group, "new", [topic]).leave()
        classic.remove(member)
        Consumer(group, "new", [topic]).join()
    group = ConsumerGroup(duel)
    custom = ClassicConsumer(group, "custom", [topic])
    custom.join(3)
    custom.sync({custom: [0]}, user_data=b"its own")
    Consumer(group, "new", [topic]).join()
    group.describe()
