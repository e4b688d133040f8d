"""Requests with two things wrong at once: which error wins depends on the order of the checks."""

from copy import copy
from dataclasses import replace

from tests.differential.actors import logs, topics
from tests.differential.actors.any_group import GroupMaker, GroupRequests
from tests.differential.actors.faults import Denials, singles_and_pairs
from tests.differential.actors.producers import Producer, enrolment
from tests.differential.actors.streams import subtopology
from tests.differential.batches import FAR_FUTURE_MS, TRANSACTIONAL, Batch, Record
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    alter_configs,
    create_partitions,
    create_topics,
    delete_topics,
    end_txn,
    incremental_alter_configs,
    init_producer_id,
    offset_for_leader_epoch,
    streams_group_heartbeat,
)
from wirebroker.protocol.schema import NO_ID

_TOPIC, _BROKER, _GROUP = 2, 4, 32
_SET, _APPEND = 0, 2


def _ask(duel, request, first=0):
    """At a random version, and at the latest, which has every field."""
    versions = [each for each in request.VERSIONS if each >= first]
    for version in dict.fromkeys([duel.pick(*versions), versions[-1]]):
        duel.ask(request, version)


def _wrong_topics(duel, denials):
    return [topics.missing(duel), topics.missing(duel)._replace(name="not legal"), *denials.topics]


@story
def creating_topics(duel):
    denials, existing = Denials(duel), topics.create(duel, name=duel.name("a.b"))
    names = [existing.name, existing.name.replace(".", "_"), "not legal", "__cluster_metadata"]
    faults = {
        "name": names + [topic.name for topic in denials.topics],
        "partitions": [0, -2],
        "replicas": [0, 9],
        "configs": [{"no.such.key": "1"}, {"retention.ms": "long"}, {"retention.ms": None}],
        "assignments": [[(0, [9])], [(1, [1])], [(0, [1, 1])]],
        "mentions": [2],
    }
    for wrong in singles_and_pairs(faults):
        fields = {"name": duel.name("new"), "partitions": -1, "replicas": -1} | wrong
        mentions = fields.pop("mentions", 1)
        asked = [topics.creatable(**fields)] * mentions
        _ask(duel, create_topics.Request(asked, topics.ADMIN_TIMEOUT_MS, duel.chance(0.5)))


@story
def growing_and_deleting_topics(duel):
    wrong_topics, topic = _wrong_topics(duel, Denials(duel)), topics.create(duel)
    faults = {
        "topic": wrong_topics,
        "count": [1, -1],
        "assigned": [[], [[9]], [[1, 1]], [[1], [1]]],
        "mentions": [2],
    }

    def growing(topic=topic, count=2, assigned=None, mentions=1):
        wire = create_partitions
        assignments = assigned and [wire.CreatePartitionsAssignment(each) for each in assigned]
        asked = [wire.CreatePartitionsTopic(topic.name, count, assignments)] * mentions
        return wire.Request(asked, topics.ADMIN_TIMEOUT_MS, validate_only=True)

    for wrong in singles_and_pairs(faults):
        _ask(duel, growing(**wrong))
    for each in wrong_topics:
        _ask(duel, topics.deletion(each.name))
        _ask(duel, topics.deletion(each.name, each.name))
    for each in (*wrong_topics, topic):
        by_name, by_id, both = (each.name, NO_ID), (None, each.id), (each.name, each.id)
        mixtures = [[both], [by_name, by_id], [by_name, by_id, by_id], [by_name, by_name, by_id]]
        for references in [*mixtures, [by_id]]:
            states = [delete_topics.DeleteTopicState(*reference) for reference in references]
            duel.ask(delete_topics.Request(states, timeout_ms=topics.ADMIN_TIMEOUT_MS), 6)


@story
def altering_configs(duel):
    denials, topic = Denials(duel), topics.create(duel)
    resources = [(_TOPIC, each.name) for each in _wrong_topics(duel, denials)]
    resources += [(_GROUP, name) for name in ("", *denials.groups)]
    faults = {
        "resource": [*resources, (_TOPIC, ""), (_BROKER, "2"), (99, topic.name)],
        "key": ["no.such.key"],
        "value": ["long", None],
        "operation": [_APPEND],
        "mentions": [2],
    }

    def requests(
        resource=(_TOPIC, topic.name), key="retention.ms", value="5", operation=_SET, mentions=1
    ):
        for wire, config in (
            (incremental_alter_configs, (key, operation, value)),
            (alter_configs, (key, value)),
        ):
            configs = [wire.AlterableConfig(*config)] * mentions
            yield wire.Request([wire.AlterConfigsResource(*resource, configs)], validate_only=True)

    for wrong in singles_and_pairs(faults):
        for request in requests(**wrong):
            _ask(duel, request)


@story
def producing(duel):
    denials = Denials(duel)
    topic = topics.create(duel, configs={"cleanup.policy": "compact", "max.message.bytes": "999"})
    internal = topics.describe(duel, "__consumer_offsets", version=12).topics[0]
    faults = {
        "topic": [*_wrong_topics(duel, denials), topics.Topic(internal.name, internal.topic_id)],
        "partition": [9],
        "acks": [2],
        "key": [None],
        "value": [bytes(2000)],
        "timestamp": [FAR_FUTURE_MS],
        "count": [0, 2],
        "base_offset": [3],
        "producer_id": [7],  # Without an epoch or a sequence.
        "edit_batch": [lambda data: data[:-1] + b"\xff", lambda data: data * 2],
    }

    def producing(topic=topic, partition=0, acks=1, **fields):
        of_record = {k: fields.pop(k) for k in ("key", "value", "timestamp") if k in fields}
        return logs.production([(topic, partition, Batch([Record(**of_record)], **fields))], acks)

    for wrong in singles_and_pairs(faults):
        _ask(duel, producing(**wrong))


@story
def reading(duel):
    wrong_topics, topic = _wrong_topics(duel, Denials(duel)), topics.create(duel)
    logs.fill(duel, topic, 1)
    faults = {
        "topic": wrong_topics,
        "partition": [9, -1],
        "offset": [99, -9],
        "leader_epoch": [9],
        "mentions": [2],
    }

    def requests(topic=topic, partition=0, offset=0, leader_epoch=-1, mentions=1):
        cursor = logs.cursor(topic, partition, offset, current_leader_epoch=leader_epoch)
        yield logs.fetching(*[cursor] * mentions)
        yield logs.looking_up([(topic, partition, offset)] * mentions, leader_epoch=leader_epoch)
        yield logs.trimming([(topic, partition, offset)] * mentions)
        wire = offset_for_leader_epoch
        asked = [wire.OffsetForLeaderPartition(partition, leader_epoch, offset)] * mentions
        yield wire.Request(-1, [wire.OffsetForLeaderTopic(topic.name, asked)])

    for wrong in singles_and_pairs(faults):
        for request in requests(**wrong):
            _ask(duel, request)


@story
def transactions(duel):
    denials, topic = Denials(duel), topics.create(duel)
    group = GroupMaker(duel, topic).classic()
    producer = Producer(duel, kip_890=False).initialise().initialise()
    producer.add_offsets(group.group_id)
    of_producer = {
        "transactional_id": ["", duel.name("unknown"), *denials.transactional_ids],
        "id": [77_777],
        "epoch": [producer.epoch + 5, -1],
    }

    def each_with(faults):
        """The spoiled producer, and the other faults."""
        for wrong in singles_and_pairs(of_producer | faults):
            spoiled = copy(producer)
            vars(spoiled).update({name: wrong.pop(name) for name in of_producer if name in wrong})
            yield spoiled, wrong

    places = {"topic": _wrong_topics(duel, denials), "partition": [9]}
    for sender, wrong in each_with(places):
        place = wrong.get("topic", topic), wrong.get("partition", 0)
        entry = enrolment(sender, [place])
        _ask(duel, add_partitions_to_txn.Request([entry], *sender.identity, entry.topics))
        batch = Batch(flags=TRANSACTIONAL, producer_id=sender.id, epoch=sender.epoch, sequence=0)
        _ask(duel, logs.production([(*place, batch)], transactional_id=sender.transactional_id))
    group_ids = {"group_id": ["", duel.name("unknown"), *denials.groups]}
    for sender, wrong in each_with(group_ids):
        group_id = wrong.get("group_id", group.group_id)
        _ask(duel, add_offsets_to_txn.Request(*sender.identity, group_id))
    of_commit = group_ids | places | {"member_id": ["stranger"], "metadata": ["x" * 5000]}
    for sender, wrong in each_with(of_commit):
        _ask(duel, replace(group, **wrong).txn_offset_commit(*sender.identity))
    for sender, _ in each_with({}):
        _ask(duel, end_txn.Request(*sender.identity, True))
    for sender, _ in each_with({}):
        identity = sender.transactional_id, 0, sender.id, sender.epoch  # And no time-out.
        _ask(duel, init_producer_id.Request(*identity), first=3)


def _spoil_group_requests(duel, kind, cases):
    """`cases` holds (builder, the shared faults that it has fields for, faults of its request)."""
    denials = Denials(duel)
    maker = GroupMaker(duel, topics.create(duel))
    another = maker.classic() if kind == "share" else maker.share()
    for build, fields, of_request in cases:
        group = getattr(maker, kind)()  # The last case may have changed it.
        shared = {
            "group_id": ["", maker.none().group_id, another.group_id, *denials.groups],
            # Unique, as Kafka keeps its share session in group "" after the connection closes.
            "member_id": ["", duel.name("stranger")],
            "epoch": [77, -7],
            "instance_id": ["", "stranger"],
            "topic": _wrong_topics(duel, denials),
            "partition": [9],
            "metadata": ["x" * 5000],
            "protocol_type": ["", "another"],
            "protocol": ["another"],
        }
        faults = {name: shared[name] for name in ("group_id", *fields)} | of_request
        for wrong in singles_and_pairs(faults):
            of_group = {name: value for name, value in wrong.items() if name not in of_request}
            request = build(replace(group, **of_group))
            for name in wrong.keys() & of_request:
                setattr(request, name, wrong[name])
            _ask(duel, request)


def _joining(heartbeating):
    return lambda group: heartbeating(replace(group, epoch=0))


_SENDER, _PLACE = ("member_id", "epoch", "instance_id"), ("topic", "partition")
_OFFSETS = (
    (GroupRequests.offset_commit, (*_SENDER, *_PLACE, "metadata"), {}),
    (GroupRequests.offset_fetch, ("member_id", "epoch", *_PLACE), {}),
    (GroupRequests.offset_delete, _PLACE, {}),
)


@story
def classic_groups(duel):
    protocol = "protocol_type", "protocol"
    of_join = {"session_timeout_ms": [1, 2**31 - 1], "protocols": [[]], "member_id": ["stranger"]}
    cases = (
        *_OFFSETS,
        (GroupRequests.heartbeat, _SENDER, {}),
        (GroupRequests.sync_group, (*_SENDER, *protocol), {}),
        (GroupRequests.join_group, ("instance_id", *protocol), of_join),
        (GroupRequests.leave_group, ("member_id", "instance_id"), {}),
    )
    _spoil_group_requests(duel, "classic", cases)


@story
def consumer_groups(duel):
    beat = GroupRequests.consumer_group_heartbeat
    of_any = {"rack_id": [""], "server_assignor": ["another"], "subscribed_topic_regex": ["("]}
    of_join = {"rebalance_timeout_ms": [-1], "topic_partitions": [None], "member_id": [" "]}
    cases = (
        *_OFFSETS,
        (GroupRequests.heartbeat, _SENDER, {}),
        (GroupRequests.sync_group, _SENDER, {}),
        (beat, _SENDER, of_any),
        (_joining(beat), ("topic",), of_any | of_join),
    )
    _spoil_group_requests(duel, "consumer", cases)


@story
def share_groups(duel):
    beat = GroupRequests.share_group_heartbeat
    of_join = {"rack_id": [""], "subscribed_topic_names": [[]], "member_id": [""]}
    cases = (
        *_OFFSETS,
        # Kafka retries for over half a minute if a partition does not exist.
        (GroupRequests.describe_share_group_offsets, ("topic",), {}),
        (GroupRequests.delete_share_group_offsets, ("topic",), {}),
        (GroupRequests.alter_share_group_offsets, _PLACE, {}),
        (GroupRequests.share_acknowledge, ("member_id", *_PLACE), {"share_session_epoch": [0, -1]}),
        (GroupRequests.share_fetch, ("member_id",), {"share_session_epoch": [7, -1]}),
        (beat, ("member_id", "epoch"), {"rack_id": [""]}),
        (_joining(beat), ("topic",), of_join),
    )
    _spoil_group_requests(duel, "share", cases)


@story
def streams_groups(duel):
    wire, beat = streams_group_heartbeat, GroupRequests.streams_group_heartbeat
    unknown_tasks = [wire.TaskIds("unknown", [0])]
    illegal = wire.Topology(0, [subtopology(0, logs=["not legal"])])
    of_any = {"rack_id": [""], "active_tasks": [unknown_tasks], "topology": [illegal]}
    of_join = {"rebalance_timeout_ms": [-1], "standby_tasks": [None], "member_id": [""]}
    cases = (
        *_OFFSETS,
        (beat, _SENDER, of_any),
        (_joining(beat), ("topic",), of_any | of_join),
    )
    _spoil_group_requests(duel, "streams", cases)
