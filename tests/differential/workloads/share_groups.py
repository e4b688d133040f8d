"""Share groups: members, sessions, records in flight, offsets, and the state behind them."""

from tests.differential.actors import commits, logs, topics
from tests.differential.actors.groups import Group as ClassicGroup
from tests.differential.actors.groups import Member as ClassicMember
from tests.differential.actors.producers import Producer
from tests.differential.actors.shares import (
    ACCEPT,
    GAP,
    REJECT,
    RELEASE,
    RENEW,
    SHARE_KEY,
    Member,
    ShareGroup,
    succeeded,
)
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    create_partitions,
    delete_groups,
    delete_share_group_offsets,
    delete_share_group_state,
    describe_groups,
    find_coordinator,
    initialize_share_group_state,
    list_groups,
    read_share_group_state,
    read_share_group_state_summary,
    share_acknowledge,
    share_fetch,
    share_group_describe,
    share_group_heartbeat,
    write_share_group_state,
)

_RECORD_LIMIT = 1


def _filled(duel, batches, count=None, partitions=1):
    topic = topics.create(duel, partitions)
    for _ in range(batches):
        for partition in range(partitions):
            logs.write(duel, topic, logs.random_batch(duel, count), partition)
    return topic


@story
def membership(duel):
    topic, group = topics.create(duel), ShareGroup(duel)
    first, second = Member(group, "first", topic), Member(group, "second", topic)
    first.beat(epoch=1)
    first.beat(rack="east")
    group.await_state(topic)
    group.describe()
    first.beat()
    first.beat()
    second.beat(epoch=5)
    second.beat(epoch=-1)
    second.beat()
    group.describe()
    for member in (first, second, first):
        member.beat(topics=duel.pick(None, [topic]), rack=duel.pick(None, "west"))
    first.beat(epoch=first.epoch + 1)
    first.beat(epoch=1)
    first.beat(epoch=0)
    second.beat(topics=[topics.missing(duel)])
    group.describe()
    duel.ask(list_groups.Request(types_filter=["share"]), 5)
    duel.ask(describe_groups.Request([group.id]))
    for version in (8, 9):
        duel.ask(commits.committing(group.id, [(topic, 0, 1)]), version)
    duel.ask(delete_groups.Request([group.id]))
    duel.ask(group.resetting((topic, 0, 0)))
    for member in (second, first):
        member.beat(epoch=-1)
        group.describe()
    duel.ask(delete_groups.Request([group.id]))
    group.describe()
    duel.ask(group.describing_offsets((topic, 0)))


@story
def subscriptions_follow_topics(duel):
    topic, group = topics.create(duel, 2), ShareGroup(duel)
    member = Member(group, "only", topic)
    for count in (2, 4):
        if count > topic.partitions:
            grown = create_partitions.CreatePartitionsTopic(topic.name, count, None)
            duel.ask(create_partitions.Request([grown], topics.ADMIN_TIMEOUT_MS))
            topic = topic._replace(partitions=count)
        member.beat()
        group.await_state(topic)
        member.beat()
        duel.ask(group.describing_offsets())
    duel.ask(topics.deletion(topic.name))
    member.beat()
    group.describe()
    duel.ask(group.describing_offsets())


@story
def bad_heartbeats(duel):
    wire, name = share_group_heartbeat, duel.name("group")
    classic = ClassicGroup(duel).add(ClassicMember("classic"))
    for request in (
        wire.Request("", "m", 0, None, ["t"]),
        wire.Request(name, "", 0, None, ["t"]),
        wire.Request(name, " ", 0, None, ["t"]),
        wire.Request(name, "m" * 37, 0, None, ["t"]),
        wire.Request(name, "m", 0, "", ["t"]),
        wire.Request(name, "m", 0, None, []),
        wire.Request(name, "m", 0, None, None),
        wire.Request(name, "m", -2),
        wire.Request(name, "m", -1),
        wire.Request(classic.id, "m", 0, None, ["t"]),
    ):
        duel.ask(request)
    for group_id in ("", name, classic.id):
        duel.ask(share_group_describe.Request([group_id], True))


@story
def records_in_flight(duel):
    """Two members take, accept, release and reject at random, until limits are met."""
    limits = {"share.delivery.count.limit": duel.pick(2, 3, 5)}
    topic = _filled(duel, 10, duel.pick(None, 16))
    group = ShareGroup(duel, limits | {"share.partition.max.record.locks": 100}).start_at(topic)
    members = [Member(group, name, topic) for name in ("first", "second")]
    held = {member: member.take(max_records=1) for member in members}
    for _ in range(90):
        member = duel.pick(*members)
        if not held[member] or duel.chance(0.3):
            held[member] += member.fetch(
                max_records=duel.pick(1, 3, 20, 500),
                batch_size=duel.pick(1, 6, 500),
                max_bytes=duel.mostly(1 << 20, 1),  # At others, Kafka may add a torn batch.
                share_acquire_mode=duel.pick(0, _RECORD_LIMIT),
            )
            continue
        first, last = held[member].pop(duel.random.randrange(len(held[member])))
        if first < last and duel.chance(0.3):
            middle = duel.random.randrange(first, last)
            held[member].append((middle + 1, last))
            last = middle
        count = duel.pick(1, 1, last - first + 1)
        verdicts = [duel.pick(RELEASE, RELEASE, RELEASE, ACCEPT, REJECT, GAP) for _ in range(count)]
        member.acknowledge((first, last, verdicts))
        if duel.chance(0.3):
            group.show_progress(topic)


@story
def a_full_window(duel):
    topic = _filled(duel, 5, 40)
    group = ShareGroup(duel, {"share.partition.max.record.locks": 100}).start_at(topic)
    member = Member(group, "only", topic)
    member.take(batch_size=1)
    member.fetch()
    member.acknowledge((1, 119, [ACCEPT]))
    member.fetch()
    member.acknowledge((0, 0, [RELEASE]))
    member.fetch()
    member.acknowledge((0, 0, [ACCEPT]))
    member.fetch()
    group.show_progress(topic)


@story
def bad_acknowledgements(duel):
    topic = _filled(duel, 2, 5)
    group = ShareGroup(duel).start_at(topic)
    member, other = Member(group, "holder", topic), Member(group, "other", topic)
    member.take(max_records=5)
    other.take()
    member.acknowledge((0, 0, [ACCEPT]), (2, 2, [ACCEPT]))
    for version in share_acknowledge.Request.VERSIONS:
        for batches in (
            [(3, 1, [ACCEPT])],
            [(3, 4, [])],
            [(3, 4, [ACCEPT] * 3)],
            [(3, 3, [5])],
            [(3, 3, [-1])],
            [(3, 3, [RENEW])],
            [(4, 4, [ACCEPT]), (3, 3, [ACCEPT])],
            [(3, 3, [ACCEPT]), (3, 4, [ACCEPT])],
            [(1, 3, [ACCEPT])],
            [(4, 5, [ACCEPT])],
            [(9, 10, [ACCEPT])],
            [(20, 30, [ACCEPT])],
            [(0, 0, [REJECT])],
            [],
        ):
            member.acknowledge(*batches, version=version)
        member.acknowledge((3, 3, [ACCEPT]), partition=1, version=version)
    stranger = Member(group, member.id, topics.missing(duel))
    stranger.session_epoch = member.session_epoch
    stranger.acknowledge((0, 0, [ACCEPT]))
    member.session_epoch = stranger.session_epoch
    member.acknowledge((3, 4, [RENEW, ACCEPT]), version=2, is_renew_ack=True)
    nothing = {"min_bytes": 0, "max_bytes": 0, "max_records": 0}
    member.fetch((3, 3, [RENEW]), version=2, is_renew_ack=True)
    member.fetch((3, 3, [RENEW]), version=2, is_renew_ack=True, **nothing)
    member.fetch((1, 1, [ACCEPT]), (3, 3, [REJECT]))
    member.acknowledge((10, 10, [ACCEPT]))
    group.show_progress(topic)

    strict = ShareGroup(duel, {"share.renew.acknowledge.enable": "false"}).start_at(topic)
    member = Member(strict, "strict", topic)
    member.take()
    member.acknowledge((0, 9, [RENEW]), version=2, is_renew_ack=True)
    member.acknowledge((0, 9, [ACCEPT]))
    member.acknowledge((10, 10, [ACCEPT]))


@story
def sessions(duel):
    topic = _filled(duel, 1, partitions=2)
    group = ShareGroup(duel).start_at(topic)
    member, heir = Member(group, "first", topic), Member(group, "heir", topic)
    for version in share_fetch.Request.VERSIONS:
        for epoch in (-1, 1):
            member.fetch(share_session_epoch=epoch, version=version)
        for epoch in (-1, 0, 1):
            member.acknowledge(share_session_epoch=epoch, version=version)
        member.fetch((0, 0, [ACCEPT]), version=version)
        for ids in ((None, "m"), (group.id, None), (group.id, ""), (group.id, "m" * 37)):
            duel.ask(share_fetch.Request(*ids), version)
            duel.ask(share_acknowledge.Request(*ids), version)
    member.take(version=1)
    member.fetch(share_session_epoch=5)
    member.acknowledge(share_session_epoch=5)
    duel.ask(member.fetching(wait_ms=100, topics=[]), client_id=member.id, waits_ms=100)
    member.session_epoch += 1
    member.take(partitions=(1,), version=2)
    member.fetch(partitions=(2,))
    member.fetch(topics=[], forgotten_topics_data=[share_fetch.ForgottenTopic(topic.id, [2])])
    member.fetch(max_records=0)
    Member(group, "lost", topics.missing(duel)).fetch(wait_ms=10_000)

    heir.fetch()
    waiting = duel.post(heir.fetching(wait_ms=30_000), client_id=heir.id)
    duel.expect_silence(waiting)
    logs.write(duel, topic, logs.random_batch(duel))
    duel.collect(waiting)
    heir.session_epoch += 1
    if duel.chance(0.5):
        member.fetch(share_session_epoch=-1)
    else:
        member.acknowledge(share_session_epoch=-1)
    heir.take()
    member.fetch(share_session_epoch=1)


@story
def transactions(duel):
    topic = _filled(duel, 1)
    producer = Producer(duel, kip_890=True).initialise()
    for commit in (False, True, duel.chance(0.5)):
        for _ in range(duel.random.randint(1, 2)):
            producer.send(topic)
            if duel.chance(0.5):
                logs.write(duel, topic, logs.random_batch(duel))
        producer.end(commit)
    producer.send(topic)
    for isolation in ("read_uncommitted", "read_committed"):
        group = ShareGroup(duel, {"share.isolation.level": isolation}).start_at(topic)
        member = Member(group, isolation, topic)
        member.acknowledge(*((first, last, [ACCEPT]) for first, last in member.take()))
        member.fetch()
        duel.ask(group.describing_offsets())


@story
def where_a_group_begins(duel):
    topic = _filled(duel, 3, 4)
    duel.ask(logs.trimming([(topic, 0, 2)]))
    for strategy in ("earliest", "by_duration:P15000D"):
        group = ShareGroup(duel, {"share.auto.offset.reset": strategy}).start_at(topic, -1)
        duel.ask(group.describing_offsets())
        member = Member(group, strategy, topic)
        member.acknowledge(*((first, last, [RELEASE]) for first, last in member.take()))
        group.show_progress(topic)


@story
def offsets(duel):
    topic, idle, missing = (
        _filled(duel, 2, 5, partitions=2),
        topics.create(duel),
        topics.missing(duel),
    )
    group, wire = ShareGroup(duel), delete_share_group_offsets

    def deleting(group_id, *doomed):
        named = [wire.DeleteShareGroupOffsetsRequestTopic(each.name) for each in doomed]
        return wire.Request(group_id, named)

    duel.ask(deleting(group.id, topic))
    duel.ask(deleting("", topic))
    duel.ask(group.describing_offsets())
    nameless = group.resetting((topic, 0, 0))
    nameless.group_id = ""
    duel.ask(nameless)
    duel.ask(group.resetting((topic, 0, 3), (topic, 1, 50), (topic, 2, 0), (missing, 0, 0)))
    group.await_state(topic)
    group.describe()
    for version in (0, 1):
        duel.ask(group.describing_offsets(), version)
        duel.ask(group.describing_offsets((missing, 0), (topic, 1)), version)
        duel.ask(request := group.describing_offsets((idle, 0)), version)
        request.groups[0].group_id = ""
        duel.ask(request, version)
    member = Member(group, "only", topic)
    member.beat()
    member.take()
    duel.ask(deleting(group.id, topic))
    member.beat(epoch=-1)
    duel.ask(group.resetting((topic, 0, 8)))
    member.acknowledge((3, 9, [ACCEPT]))  # From before the reset, so it is fenced.
    member.take()
    duel.ask(deleting(group.id, idle, topic, missing))
    duel.ask(deleting(group.id, topic))
    duel.ask(group.describing_offsets())
    duel.ask(group.describing_offsets((topic, 0)))
    group.start_at(idle)
    duel.ask(deleting(group.id, idle))


@story
def durable_state(duel):
    topic, group = topics.create(duel), ShareGroup(duel)

    def request(wire, partition=0, *fields, topic_id=topic.id, group_id=group.id):
        topic_data = next(each.type for each in wire.Request.FIELDS if each.name == "topics")
        return wire.Request(
            group_id, [topic_data(topic_id, [wire.PartitionData(partition, *fields)])]
        )

    def write(state_epoch, leader_epoch, start, runs=(), version=None, **where):
        batches = [write_share_group_state.StateBatch(*run) for run in runs]
        fields = state_epoch, leader_epoch, start, duel.random.randrange(9), batches
        duel.ask(request(write_share_group_state, 0, *fields, **where), version)

    def show(leader_epoch):
        duel.ask(request(read_share_group_state, 0, leader_epoch))
        for version in (0, 1):
            duel.ask(request(read_share_group_state_summary), version)

    duel.wait_until(request(read_share_group_state_summary), 1, succeeded)
    show(0)
    write(0, 0, 0)
    for state_epoch in (-1, 2, 1, 3):
        duel.ask(request(initialize_share_group_state, 0, state_epoch, duel.pick(-1, 0, 5)))
        duel.ask(request(read_share_group_state_summary))
    for leader_epoch in (-1, 2, 1):
        show(leader_epoch)
    for version in (0, 1):
        for epochs in ((2, 2), (3, 1), (-1, 2), (3, -1), (3, 2), (3, 3)):
            write(*epochs, 5, version=version)
    for _ in range(12):
        firsts = [duel.random.randrange(40) for _ in range(duel.random.randrange(4))]
        runs = [
            (n, n + duel.random.randrange(9), duel.pick(0, 2, 4), duel.pick(1, 2)) for n in firsts
        ]
        write(3, 2, duel.random.randrange(15), runs)
        show(2)
    write(3, 2, 0, group_id="")
    for wire in (read_share_group_state_summary, delete_share_group_state):
        duel.ask(wire.Request(group.id, []))
    for wire in (
        read_share_group_state_summary,
        read_share_group_state,
        initialize_share_group_state,
        delete_share_group_state,
    ):
        for version in wire.Request.VERSIONS:
            for stray in (
                request(wire, -1),
                request(wire, 1),
                request(wire, topic_id=bytes([7] * 16)),
            ):
                duel.wait_until(
                    stray, version, lambda r: r.results[0].partitions[0].error_code != 14
                )
                duel.ask(stray, version)
    for _ in range(2):
        duel.ask(request(delete_share_group_state))
        show(0)

    keys = [f"g:{'A' * 22}:0", f"a:b:{'_' * 21}w:+7", "", "g:0", f" :{'A' * 22}:0", "g:short:0"]
    for version in (5, 6):
        duel.ask(find_coordinator.Request("", SHARE_KEY, [*keys, f"g:{'A' * 22}:x"]), version)
