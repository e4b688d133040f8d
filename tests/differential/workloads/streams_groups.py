"""Streams groups: topologies, their topics, the hand-over of tasks, and who may commit."""

from tests.differential.actors import commits, topics
from tests.differential.actors.groups import Group, Member
from tests.differential.actors.producers import Producer
from tests.differential.actors.streams import Application, Thread, subtopology
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    create_partitions,
    delete_groups,
    describe_configs,
    describe_groups,
    list_groups,
    offset_commit,
    offset_fetch,
    streams_group_describe,
    streams_group_topology_description_update,
    txn_offset_commit,
)
from wirebroker.protocol.messages import streams_group_heartbeat as wire

_TOPIC_RESOURCE = 2


def _counting(duel, source, **options):
    """Reads the source, repartitions, and keeps a store."""
    shuffle = duel.name("shuffle")
    return Application(
        duel,
        subtopology(0, [source], writes=[shuffle]),
        subtopology(1, reads=[shuffle], logs=[duel.name("changelog")]),
        **options,
    )


def _plain(duel, source, **options):
    return Application(duel, subtopology(0, [source]), **options)


def _grow(duel, topic, count):
    growth = create_partitions.CreatePartitionsTopic(topic.name, count, None)
    duel.ask(create_partitions.Request([growth], topics.ADMIN_TIMEOUT_MS))


@story
def malformed_heartbeats(duel):
    source = topics.create(duel, 2)
    app = _plain(duel, source)
    thread = Thread(app, "a")
    one_task, twice = [wire.TaskIds("0", [0])], [wire.TaskOffset("0", 0, 5)] * 2
    for version in wire.Request.VERSIONS:
        for request in (thread.request(1), thread.request(-1), thread.request(-3)):
            duel.ask(request, version)
        for fields in (
            {"instance_id": " "},
            {"rack_id": ""},
            {"rebalance_timeout_ms": -1},
            {"topology": None},
            {"active_tasks": one_task},
            {"standby_tasks": None},
            {"warmup_tasks": one_task},
            {"task_offsets": twice},
            {"client_tags": [wire.KeyValue("zone", "a")] * 2},
        ):
            duel.ask(thread.joining(**fields), version)
    for field in ("group_id", "member_id"):
        setattr(request := thread.joining(), field, duel.pick("", " \t"))
        duel.ask(request)
    app.describe()

    thread.start()
    duel.ask(Thread(app, "stranger").request(1))
    Thread(app, "stranger").leave()
    thread.leave(-2)
    for epoch in (1, thread.epoch + 1):
        duel.ask(thread.request(epoch))
    thread.beat(topology=app.topology)
    thread.beat(obeys=False, active_tasks=[])
    thread.beat(instance_id="unknown")
    for role in ("active_tasks", "standby_tasks", "warmup_tasks"):
        stray = duel.pick(wire.TaskIds("0", [2]), wire.TaskIds("0", [-1]), wire.TaskIds("7", []))
        thread.beat(**{role: [stray]})
    app.describe()


@story
def invalid_topologies(duel):
    source, inner, other = topics.create(duel), duel.name("inner"), duel.name("other")
    by_pattern = subtopology(0, [source])
    by_pattern.source_topic_regex = ["orders-.*"]
    app = Application(duel)
    for parts in (
        [by_pattern],
        [subtopology(0, [source._replace(name="__consumer_offsets")])],
        [subtopology(0, [source], writes=[duel.pick(*topics.ILLEGAL_NAMES)])],
        [subtopology(0, [source], logs=[wire.TopicInfo(inner, 3)])],
        [subtopology(0)],
        [subtopology(0, [source], reads=[inner])],
        [
            subtopology(0, reads=[inner], writes=[other]),
            subtopology(1, reads=[other], writes=[inner]),
        ],
        [subtopology(0, [source]), subtopology(0, [source])],
        [subtopology(0, [source], joins=[([0, 1], [])])],
        [subtopology(0, [source], logs=[inner, inner])],
    ):
        Thread(app, "a").join(topology=wire.Topology(0, parts))
    Thread(app, "a").join(topology=wire.Topology(-1, [subtopology(0, [source])]))
    app.describe()
    Thread(app, "a").join()  # With no subtopologies at all.
    app.describe()


@story
def topology_epochs(duel):
    source = topics.create(duel, 2)
    app = _plain(duel, source, epoch=2)
    first, changed = Thread(app, "a").start(), [subtopology(5, [source])]
    Thread(app, "b").join(topology=wire.Topology(2, changed))
    Thread(app, "b").join(topology=wire.Topology(3, app.topology.subtopologies))
    (stale := Thread(app, "b")).join(topology=wire.Topology(1, changed))
    app.settle(first, stale)
    app.describe()


@story
def internal_topics(duel):
    narrow, wide = topics.create(duel, 2), topics.create(duel, 3)
    first, second, fixed, log = (duel.name(stem) for stem in ("first", "second", "fixed", "log"))
    configs = [wire.KeyValue("cleanup.policy", "compact"), wire.KeyValue("segment.ms", "86400000")]
    for parts in (
        [
            subtopology(0, [narrow, wide], writes=[first]),
            subtopology(1, reads=[first], writes=[second, fixed]),
            subtopology(2, [narrow], reads=[second], joins=[([0], [0])]),
            subtopology(
                3, reads=[wire.TopicInfo(fixed, 4, 1)], logs=[wire.TopicInfo(log, 0, -1, configs)]
            ),
        ],
        [
            subtopology(0, [narrow], writes=[left := duel.name("left")]),
            subtopology(1, [wide], writes=[right := duel.name("right")]),
            subtopology(2, reads=[left, right], logs=[duel.name("log")], joins=[([], [0, 1])]),
        ],
    ):
        app = Application(duel, *parts)
        Thread(app, "a").start().beat()
        app.describe()
    asked = describe_configs.DescribeConfigsResource(_TOPIC_RESOURCE, log, [c.key for c in configs])
    duel.ask(describe_configs.Request([asked]))


@story
def topics_that_do_not_fit(duel):
    narrow, wide, inner = topics.create(duel, 2), topics.create(duel, 3), duel.name("inner")
    absent = topics.missing(duel)
    for parts in (
        [subtopology(0, [narrow, wide], joins=[([0, 1], [])])],
        [subtopology(0, [narrow], logs=[wide.name])],
        [subtopology(0, [narrow], reads=[wire.TopicInfo(inner, 5)], joins=[([0], [0])])],
        [subtopology(0, [narrow], logs=[wire.TopicInfo(inner, 0, 9)])],
        [subtopology(0, [absent])],
    ):
        app = Application(duel, *parts)
        (thread := Thread(app, "a")).join()
        thread.beat()
        app.describe()
    for change in (
        lambda: topics.create(duel, name=absent.name),
        lambda: _grow(duel, absent, 3),
        lambda: duel.ask(topics.deletion(absent.name)),
    ):
        change()
        app.describe()
        app.settle(thread)
        app.describe()


@story
def handing_tasks_over(duel):
    for standbys in (0, 1):
        source = topics.create(duel, duel.pick(2, 3, 4))
        app = _counting(duel, source, settings={"num.standby.replicas": standbys})
        threads = [
            Thread(app, member_id, process_id, user_endpoint=wire.Endpoint(member_id, 7000))
            for member_id, process_id in ("ap", "bp", "cq")
        ]
        present = [threads[0].start()]
        for _ in range(45):
            thread = duel.pick(*threads)
            if thread not in present:
                thread.join()
                present.append(thread)
            elif duel.chance(0.1):
                thread.leave()
                present.remove(thread)
            elif duel.chance(0.05):
                thread.join()
            else:
                thread.beat(obeys=duel.chance(0.8))
            if duel.chance(0.2):
                app.describe()
        app.configure({"num.standby.replicas": 1 - standbys})
        app.settle(*present)
        for version in streams_group_describe.Request.VERSIONS:
            app.describe(version)


@story
def lost_replies_and_changes_of_mind(duel):
    app = _plain(duel, topics.create(duel, 4))
    first, second = Thread(app, "a").start(), Thread(app, "b", "q")
    all_tasks = first.told
    second.join()
    first.beat()
    old_epoch = first.epoch
    first.beat()
    for owned in (first.owned, first.owned | {"active_tasks": []}, all_tasks, {}):
        duel.ask(first.request(old_epoch, **owned), client_id=first.id)
    for fields in (
        {"rack_id": "east"},
        {"client_tags": [wire.KeyValue("zone", "1"), wire.KeyValue("cell", "2")]},
        {"user_endpoint": wire.Endpoint("moved", 65535)},
        {"rebalance_timeout_ms": 500_000},
        {"task_offsets": [wire.TaskOffset("0", 1, 7), wire.TaskOffset("0", 0, 9)]},
        {"task_end_offsets": [wire.TaskOffset("0", 1, 70)]},
    ):
        second.beat(**fields)
        first.beat()
    app.describe()
    app.configure({"rack.aware.assignment.tags": "zone,cell", "acceptable.recovery.lag": 5})
    for version in wire.Request.VERSIONS:
        first.beat(version)
        second.beat(version)
    second.join()
    first.beat()


@story
def state_on_disk_draws_a_task(duel):
    app = _counting(duel, topics.create(duel, 2))
    first = Thread(app, "a").start()
    app.configure({"assignment.interval.ms": 15_000})
    second, third = Thread(app, "b", "q"), Thread(app, "c", "r")
    second.join(task_offsets=[wire.TaskOffset("1", 1, 10), wire.TaskOffset("0", 1, 10)])
    third.join(task_offsets=[wire.TaskOffset("1", 1, 500)])
    app.describe()
    app.configure({"assignment.interval.ms": 0})
    app.settle(first, second, third)
    app.describe()


@story
def static_members(duel):
    app = _plain(duel, topics.create(duel, 4))
    old = Thread(app, "a", instance_id="one", user_endpoint=wire.Endpoint("a", 1)).start()
    other = Thread(app, "c", "q", instance_id="two").start()
    app.settle(old, other)
    new = Thread(app, "b", duel.pick("p", "o"), instance_id="one")
    for step in (new.join, old.join, new.leave, lambda: old.leave(-2), old.beat, other.beat):
        step()
    app.describe()
    new.join()
    for step in (old.beat, old.leave, other.beat, app.describe, lambda: new.leave(-2)):
        step()
    (new := Thread(app, "a", instance_id="one")).join()
    new.leave()
    app.settle(other)
    app.describe()


@story
def shutting_down(duel):
    app = _plain(duel, topics.create(duel, 2))
    for ask in (Thread.beat, Thread.leave, Thread.join):
        first, second = Thread(app, "a").start(), Thread(app, "b").start()
        ask(first, shutdown_application=True)
        second.beat()
        first.leave()
        second.leave()
    Thread(app, "a").join(shutdown_application=True)


@story
def delays_and_time_outs(duel):
    source = topics.create(duel, 2)
    for setting in ("initial.rebalance.delay.ms", "assignment.interval.ms"):
        app = _plain(duel, source, settings={setting: 15_000})
        duel.beat(15_000)
        app.settle(Thread(app, "a").start(), Thread(app, "b").start())
        app.describe()
    duel.relax()

    def wait_for(accept):
        duel.wait_until(streams_group_describe.Request([app.id]), 0, lambda r: accept(r.groups[0]))

    delay_ms = duel.short_timeout_ms(400)
    app = _plain(duel, source, settings={"initial.rebalance.delay.ms": delay_ms})
    duel.beat(delay_ms)
    stubborn, other = Thread(app, "a", rebalance_timeout_ms=50).start(), Thread(app, "b").start()
    duel.relax()
    wait_for(lambda group: group.group_state == "Reconciling")
    app.describe()
    other.leave()
    stubborn.beat()
    other.join()
    stubborn.beat()
    wait_for(lambda group: len(group.members) == 1)
    stubborn.beat()
    other.beat()


@story
def committing_offsets(duel):
    source, unread = topics.create(duel, 2), topics.create(duel)
    app, producer = _plain(duel, source), Producer(duel, kip_890=True)
    first = Thread(app, "a").start()
    earlier = first.epoch
    second = Thread(app, "b", "q").start()
    producer.initialise()
    places = [(source, 0), (source, 1), (unread, 0)]
    for _ in range(2):
        first.beat()
        second.beat()
        senders = [(first.epoch + step, "a") for step in (-2, -1, 0, 1)]
        for sender in (*senders, (earlier, "b"), (first.epoch, "x"), (-1, "")):
            for place in places:
                duel.ask(commits.committing(app.id, [(*place, 5)], *sender), duel.pick(9, 10))
            duel.ask(commits.committing(app.id, [(source, 0, 5)], *sender), duel.pick(2, 8))
            version = duel.version(txn_offset_commit, 5)
            producer.commit_offsets(app.id, [(*duel.pick(*places), 6)], version, (*sender, None))
            reading = commits.reading([app.id], places, member=sender[::-1])
            duel.ask(reading, duel.version(offset_fetch, 9))
    producer.end(commit=True)
    duel.ask(commits.deleting(app.id, places))
    first.leave()
    second.leave()
    duel.ask(commits.committing(app.id, [(source, 1, 9)]), duel.version(offset_commit))
    duel.ask(commits.deleting(app.id, places[:1]))
    duel.ask(commits.reading([app.id], places))


@story
def among_other_kinds_of_group(duel):
    source, classic = topics.create(duel), Group(duel).add(member := Member("classic"))
    duel.ask(commits.committing(classic.id, [(source, 0, 3)], classic.generation, member.id))
    app = _plain(duel, source, group_id=classic.id)
    thread = Thread(app, "a")
    thread.join()
    app.describe()
    classic.remove(member)
    thread.beat()
    thread.join()

    duel.ask(commits.reading([app.id], [(source, 0)]))
    classic.join_at_once(Member("late"))
    duel.ask(classic.heartbeating(member))
    duel.ask(describe_groups.Request([app.id]))
    for version in streams_group_describe.Request.VERSIONS:
        duel.ask(streams_group_describe.Request([app.id, "", duel.name("absent")]), version)
    for step in (thread.beat, thread.leave):
        step()
        duel.ask(list_groups.Request(types_filter=["streams"]), 5)
        app.describe()
        duel.ask(delete_groups.Request([app.id]))
    app.describe()
    duel.ask(commits.reading([app.id], [(source, 0)]))


@story
def topology_descriptions(duel):
    app, api = _plain(duel, topics.create(duel)), streams_group_topology_description_update
    Thread(app, "a").start()
    for group_id in (app.id, ""):
        duel.ask(api.Request(group_id, "a", 0, api.TopologyDescription()))
