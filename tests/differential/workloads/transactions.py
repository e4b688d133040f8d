"""Transactions in both protocols, as producers and consumers see them."""

import itertools
from copy import copy

from tests.differential.actors import commits, logs, topics
from tests.differential.actors.groups import Group, Member
from tests.differential.actors.logs import READ_COMMITTED, READ_UNCOMMITTED
from tests.differential.actors.producers import Producer, enrolment
from tests.differential.batches import PAST_MS, Batch, Record
from tests.differential.comparison import error_codes
from tests.differential.workloads import story
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    delete_groups,
    end_txn,
    init_producer_id,
    offset_fetch,
    produce,
    txn_offset_commit,
)


def _observe(duel, topic, group_id=None):
    for isolation in (READ_UNCOMMITTED, READ_COMMITTED):
        logs.read_all(duel, topic, isolation)
        logs.look_up(duel, topic, duel.pick(-1, -1, -3, PAST_MS + 50), isolation=isolation)
    for require_stable in (False, True) if group_id else ():
        request = commits.reading([group_id], duel.pick([(topic, 0)], None), require_stable)
        duel.ask(request, duel.version(offset_fetch, first=7))


@story
def every_version(duel):
    topic, group_id = topics.create(duel), duel.name("group")
    producer = Producer(duel, kip_890=False).initialise()
    for version in init_producer_id.Request.VERSIONS:
        zombie = copy(producer)
        producer.initialise(version).initialise(version, resuming=True)
        duel.ask(init_producer_id.Request("", 1000), version)
    zombie.initialise(3, resuming=True).initialise(4, resuming=True)
    for version in add_partitions_to_txn.Request.VERSIONS:
        for each in (producer, zombie):
            each.add_partitions([(topic, 0)], version)
    for version in add_offsets_to_txn.Request.VERSIONS:
        for each in (producer, zombie):
            each.add_offsets(group_id, version)
    for version in produce.Request.VERSIONS:
        for each in (producer, zombie):
            each.write(topic, 0, version)
    for version in txn_offset_commit.Request.VERSIONS:
        for each in (producer, zombie):
            each.commit_offsets(group_id, [(topic, 0, version, 2, "note")], version)
    for version in offset_fetch.Request.VERSIONS:
        duel.ask(commits.reading([group_id], [(topic, 0)], require_stable=True), version)
    for version in end_txn.Request.VERSIONS:
        producer.send(topic)
        for each in (zombie, producer):
            each.end(version % 2 == 0, version)
    _observe(duel, topic, group_id)


@story
def initialising(duel):
    for timeout_ms in (-1, 0, 1, 900_000, 900_001):
        Producer(duel, kip_890=False, timeout_ms=timeout_ms).initialise()
    producer = Producer(duel, kip_890=False).initialise().initialise()
    held = [(producer.id, epoch) for epoch in (1, 1, 0, 9, -1, -2, 2)] + [(-1, 0), (5_000_000, 0)]
    for identity in held:
        for name in (producer.transactional_id, None, duel.name("new")):
            request = init_producer_id.Request(name, 1000, *identity)
            duel.ask(request, duel.version(init_producer_id, first=3))


@story
def endings(duel):
    """Each way to end, from each state, with the epoch now held and the one before."""
    topic = topics.create(duel)
    for kip_890, before, commit in itertools.product(
        (False, True), ("nothing", "open", True, False), (True, False)
    ):
        producer = Producer(duel, kip_890=kip_890).initialise()
        earlier = copy(producer)
        if before != "nothing":
            producer.send(topic)
        if isinstance(before, bool):
            producer.end(before)
            copy(earlier).end(commit)
            if not kip_890:
                duel.ask(end_txn.Request(*earlier.identity, commit), 3, client_id="another")
        producer.end(commit)
        earlier.write(topic)
    for mistake in ({"id": 5_000_000}, {"transactional_id": ""}, {"transactional_id": "unknown"}):
        for kip_890 in (False, True):
            wrong = copy(producer)
            vars(wrong).update(mistake, kip_890=kip_890)
            wrong.send(topic)
            wrong.send_offsets(duel.name("group"), [(topic, 0, 1)])
            wrong.end(True)
    _observe(duel, topic)


@story
def writes_out_of_place(duel):
    topic = topics.create(duel, 2)
    producer = Producer(duel, kip_890=False).initialise()
    producer.add_partitions([(topic, 0), (topics.missing(duel), 0), (topic, 2)])
    for state in ("none begun", "another partition added", "ended"):
        for version in (duel.version(produce, last=10), 11):
            producer.write(topic, 0, version)
        for version in (duel.version(txn_offset_commit, last=3), 4):
            producer.commit_offsets(duel.name("group"), [(topic, 0, 1)], version)
        if state == "none begun":
            producer.send(topic, 1)
            producer.write(topic, 1, flags=0)
        else:
            producer.end(True)
    producer.write(topic, 1, flags=0)
    for kip_890 in (False, True):
        newcomer = Producer(duel, kip_890=kip_890).initialise()
        newcomer.add_partitions([(topic, 0)])
        newcomer.write(topic, skew=3)
        newcomer.end(False)
        newcomer.write(topic, skew=3)
    _observe(duel, topic)


@story
def fencing(duel):
    for kip_890, resuming in itertools.product((False, True), repeat=2):
        topic, group_id = topics.create(duel), duel.name("group")
        old = Producer(duel, kip_890=kip_890).initialise()
        old.send(topic)
        old.send_offsets(group_id, [(topic, 0, 5)])
        new = copy(old).initialise(resuming=resuming)
        for each in (old, new):
            each.send(topic)
            each.send_offsets(group_id, [(topic, 0, 6)])
            each.end(True)
        _observe(duel, topic, group_id)


@story
def timing_out(duel):
    topic, group_id = topics.create(duel), duel.name("group")
    for kip_890 in (False, True):
        timeout_ms = duel.short_timeout_ms(400)
        producer = Producer(duel, kip_890=kip_890, timeout_ms=timeout_ms).initialise()
        duel.beat(timeout_ms)
        producer.send(topic)
        producer.send_offsets(group_id, [(topic, 0, 5)])
        duel.relax()
        # The abort takes the next epoch, so it is over once that epoch is in no transaction.
        successor = copy(producer)
        successor.epoch += 1
        check = add_partitions_to_txn.Request(
            [enrolment(successor, [(topic, 0)], verify_only=True)]
        )
        duel.wait_until(
            check, 4, lambda reply: ErrorCode.TRANSACTION_ABORTABLE in error_codes(reply)
        )
        _observe(duel, topic, group_id)
        producer.send(topic)
        producer.end(True)
        producer.timeout_ms = 900_000
        producer.initialise(resuming=True).send(topic)
        producer.end(True)


@story
def last_stable_offset(duel):
    topic = topics.create(duel)
    first, second = (Producer(duel, kip_890=each).initialise() for each in (False, True))
    logs.write(duel, topic, Batch())
    first.send(topic)
    second.send(topic)
    logs.write(duel, topic, Batch([Record(timestamp=PAST_MS + 99)]))
    beyond = logs.cursor(topic, offset=2)
    waiting = logs.fetching(beyond, isolation_level=READ_COMMITTED, min_bytes=1, max_wait_ms=50)
    duel.ask(waiting)
    for timestamp in (-1, -2, -3, PAST_MS, PAST_MS + 99):
        logs.look_up(duel, topic, timestamp, isolation=READ_COMMITTED)
    second.end(False)
    duel.ask(logs.trimming([(topic, 0, 2)]))
    duel.ask(logs.fetching(beyond, isolation_level=READ_COMMITTED))
    waiting.max_wait_ms = 600_000
    posted = duel.post(waiting, client_id="reader")
    duel.expect_silence(posted)
    first.end(False)
    duel.collect(posted)


@story
def offsets_of_a_live_group(duel):
    topic = topics.create(duel, 2)
    for kip_890 in (False, True):
        group = Group(duel).add(member := Member("one", "static"))
        producer = Producer(duel, kip_890=kip_890).initialise()
        producer.add_offsets(group.id)
        duel.ask(commits.committing(group.id, [(topic, 0, 3)], group.generation, member.id))
        for stage in ("stable", "completing"):
            for sender in itertools.product(
                (1, 2, -1), (member.id, "", "no"), ("static", None, "no")
            ):
                version = duel.pick(5, 6) if kip_890 else duel.pick(2, 3, 3, 4)
                producer.commit_offsets(group.id, [(topic, 0, 9)], version, sender)
            if stage == "stable":
                group.start_round(member)
                group.finish_round()
        producer.commit_offsets(duel.name("unknown"), [(topic, 0, 1)], 5, (1, "no", None))
        _observe(duel, topic, group.id)
        producer.end(kip_890)
        _observe(duel, topic, group.id)


@story
def a_topic_deleted_under_a_transaction(duel):
    kept, doomed, group_id = topics.create(duel), topics.create(duel), duel.name("group")
    producer = Producer(duel, kip_890=duel.chance(0.5)).initialise()
    producer.send(kept)
    producer.send(doomed)
    producer.send_offsets(group_id, [(kept, 0, 1), (doomed, 0, 2)])
    duel.ask(topics.deletion(doomed.name))
    producer.end(True)
    _observe(duel, kept, group_id)
    duel.ask(commits.reading([group_id]), 9)


def _act(duel, producer, topic, group_id):
    partition = duel.random.randrange(topic.partitions)
    places = topics.places(duel, [topic])
    offsets = commits.random_offsets(duel, places)
    usual = duel.pick(
        lambda: producer.send(topic, partition),
        lambda: producer.send(topic, partition),
        lambda: producer.send_offsets(group_id, offsets),
        lambda: producer.end(duel.chance(0.5)),
    )
    unusual = duel.pick(
        lambda: producer.initialise(resuming=duel.chance(0.5)),
        lambda: producer.write(topic, partition, duel.version(produce), skew=duel.pick(0, -1, 1)),
        lambda: producer.write(topic, partition, flags=0),
        lambda: producer.add_partitions(places, duel.pick(3, 4, 5), verify_only=duel.chance(0.5)),
        lambda: producer.commit_offsets(group_id, offsets, duel.version(txn_offset_commit)),
        lambda: producer.end(duel.chance(0.5), duel.version(end_txn)),
        lambda: duel.ask(commits.committing(group_id, offsets)),
        lambda: duel.ask(
            duel.mostly(commits.deleting(group_id, places), delete_groups.Request([group_id]))
        ),
        lambda: logs.write(duel, topic, logs.random_batch(duel), partition),
    )
    (usual if duel.chance(0.7) else unusual)()


@story
def walk(duel):
    topic, group_id = topics.create(duel, 2), duel.name("group")
    producers = [
        Producer(duel, kip_890=each).initialise() for each in (False, True, duel.chance(0.5))
    ]
    zombies = [copy(producer) for producer in producers]
    for _ in range(250):
        if duel.chance(0.1):
            zombies = [*zombies[-2:], copy(duel.pick(*producers))]
        # A zombie that takes the id back would leave its successor fenced for the rest of the walk.
        if duel.chance(0.05):
            duel.pick(*producers).initialise()
        _act(duel, duel.mostly(duel.pick(*producers), *zombies), topic, group_id)
        partition = duel.pick(0, 1)
        end = logs.look_up(duel, topic, logs.LATEST, partition, duel.pick(0, 1))
        recent = logs.cursor(topic, partition, max(end - duel.pick(1, 4, 20), 0), duel.pick(1, 900))
        duel.ask(
            duel.pick(
                logs.fetching(recent, isolation_level=READ_COMMITTED),
                commits.reading(
                    [group_id], duel.pick([(topic, partition)], None), duel.chance(0.5)
                ),
            )
        )
    _observe(duel, topic, group_id)
