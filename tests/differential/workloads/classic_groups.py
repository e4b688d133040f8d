"""The classic group protocol, and the APIs that find, list, describe and delete groups."""

import itertools
from dataclasses import replace

from tests.differential.actors import commits, topics
from tests.differential.actors.groups import Group, Member
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    delete_groups,
    describe_groups,
    find_coordinator,
    heartbeat,
    join_group,
    leave_group,
    list_groups,
    sync_group,
)

_STATES = ("Stable", "stable", " EMPTY ", "PreparingRebalance", "completingrebalance", "Dead", "no")
_PROTOCOL_LISTS = (
    ("range",),
    ("sticky", "range"),
    ("sticky", "round", "range"),
    ("round", "range"),
)
_MAX_GROUP_SIZE = 4


@story
def finding_coordinators(duel):
    for version in find_coordinator.Request.VERSIONS:
        for key_type in (0, 1, 2, 3, -1):
            for keys in (["a"], [""], ["b", "é" * 300, "b"]):
                duel.ask(find_coordinator.Request(keys[0], key_type, keys), version)
    duel.ask(find_coordinator.Request(), duel.version(find_coordinator, first=4))


@story
def every_version(duel):
    nameless = Group(duel)
    nameless.id = ""
    for turn in join_group.Request.VERSIONS:
        group, unknown = Group(duel), Group(duel)
        member = Member("only", join_version=turn)
        sync_at, beat_at, leave_at, describe_at, list_at, delete_at = (
            wire.Request.VERSIONS[turn % len(wire.Request.VERSIONS)]
            for wire in (
                sync_group,
                heartbeat,
                leave_group,
                describe_groups,
                list_groups,
                delete_groups,
            )
        )
        group.start_round(member)
        group.finish_round()
        group.sync(version=sync_at)
        for each in (nameless, unknown):
            each.join_at_once(member)
            duel.ask(each.syncing(member), sync_at)
        for each in (group, nameless, unknown):
            duel.ask(each.heartbeating(member), beat_at)
            each.describe(describe_at)
            duel.ask(list_groups.Request(), list_at)
            duel.ask(delete_groups.Request([each.id]), delete_at)
            duel.ask(each.leaving(member), leave_at)
            each.describe(describe_at)
        duel.ask(delete_groups.Request([group.id]), delete_at)
        group.describe(describe_at)


@story
def refused_joins(duel):
    stranger = Member("stranger")
    emptied = Group(duel).add(Member("gone"))
    emptied.remove(emptied.leader)
    stable = Group(duel).add(Member("first"))
    for group in (Group(duel), emptied, stable):
        for version in (3, duel.version(join_group, first=5)):
            mistakes = [{"session_timeout_ms": ms} for ms in (-1, 0, 49, 1_800_001)]
            mistakes += [{"protocols": ()}, {"id": "invented"}]
            mistakes += [{"id": "invented", "instance_id": "invented"}]
            mistakes += [{"protocols": ("other",)}] if group is stable else []
            for mistake in mistakes:
                group.join_at_once(replace(stranger, join_version=version, **mistake))
                group.describe()
            for protocol_type in ("", "connect") if group is stable else ("",):
                request = group.joining(stranger)
                request.protocol_type = protocol_type
                duel.ask(request, version)
    emptied.protocol_type = "connect"
    emptied.add(stranger).describe()


@story
def members_that_are_promised_an_id(duel):
    group = Group(duel).add(first := Member("first"))
    promised = Member("promised", join_version=duel.version(join_group, first=4))
    promised.id = group.join_at_once(promised).member_id
    for request in (
        group.heartbeating(first),
        group.heartbeating(promised),
        group.syncing(promised),
    ):
        duel.ask(request)
    group.describe()
    duel.expect_silence(group.post_join(first))  # The round waits for the promised member too.
    group.wait_for("PreparingRebalance", 1)
    duel.ask(group.leaving(promised))
    group.finish_round()
    group.join_at_once(promised)
    lone = Group(duel)
    lone.join_at_once(replace(promised, id=""))
    lone.describe()
    duel.ask(list_groups.Request(), 5)
    duel.ask(delete_groups.Request([lone.id, group.id, lone.id, "", duel.name("unknown")]))


@story
def votes_and_a_full_group(duel):
    first, second = Member("first", protocols=("x", "y")), Member("second", protocols=("x", "y"))
    group = Group(duel, "connect").add(first, second, Member("third", protocols=("z", "y", "x")))
    second.protocols = ("y", "x")
    group.add(second, Member("fourth", protocols=("x",))).describe()
    for late in (Member("late", protocols=("x",)), Member("late", "static", protocols=("x",))):
        group.join_at_once(late)
    group.describe()


@story
def waiting_requests_are_overtaken(duel):
    leader, follower, third = Member("leader"), Member("follower"), Member("third")
    group = Group(duel).add(leader)
    group.start_round(follower)
    group.finish_round()
    waiting = duel.post(group.syncing(follower), client_id=follower.name)
    duel.expect_silence(waiting)
    group.start_round(third)
    duel.collect(waiting)
    group.finish_round()
    group.sync(assigned=[third, Member("nobody", id="invented")])
    group.describe()
    follower.topics = ("changed",)
    waiting = group.start_round(follower)
    duel.ask(group.leaving(follower, follower, Member("nobody", id="invented")), 5)
    duel.collect(waiting)
    duel.ask(group.leaving(), duel.version(leave_group, first=3))
    group.describe()


@story
def static_members(duel):
    leader, follower = Member("leader", "one", join_version=9), Member("follower", "two")
    group = Group(duel).add(leader, follower)
    for member, version in itertools.product(
        (leader, follower), (9, duel.version(join_group, 5, 8))
    ):
        old = replace(member)
        member.id, member.join_version = "", version
        group.join_at_once(member)
        for each in (member, old):
            duel.ask(group.syncing(each), duel.version(sync_group, first=3))
            duel.ask(group.heartbeating(each), duel.version(heartbeat, first=3))
        group.join_at_once(old)
        duel.ask(group.leaving(old), duel.version(leave_group, first=3))
        group.describe()

    follower.topics = ("changed",)
    fenced = group.start_round(follower)
    follower.id, follower.name = "", "restarted"
    group.post_join(follower)
    duel.collect(fenced)
    group.finish_round()
    follower.id = ""  # Between join and sync, a return calls a new round.
    group.add(follower)
    leader.protocols = ("sticky", "range")
    group.add(leader)
    follower.id, follower.protocols = "", leader.protocols  # So does one that changes the protocol.
    group.add(follower)

    by_instance = [
        Member("", "two"),
        Member("", "unknown"),
        Member(""),
        replace(leader, instance_id=None),
    ]
    duel.ask(group.leaving(*by_instance), duel.version(leave_group, first=3))
    group.describe()


def _probe(duel, group, topic, *, sync_would_wait=False):
    """Requests, right and wrong, that change no membership and never wait."""
    for _ in range(duel.random.randint(1, 5)):
        member = duel.pick(*group.members)
        # A newcomer that joins in one step has yet to learn its id.
        member_id = duel.mostly(member.id, "", "invented", duel.pick(*group.members).id)
        instance_id = duel.mostly(member.instance_id, None, "invented", group.leader.instance_id)
        generation = group.generation + duel.mostly(0, -1, 1, -1 - group.generation)
        identity = (generation, member_id, instance_id)
        protocol = (
            duel.mostly(group.protocol_type, None, "no"),
            duel.mostly(group.protocol, None, "no"),
        )
        sync_generation = group.generation + 1 if sync_would_wait else generation
        requests = [
            heartbeat.Request(group.id, *identity),
            heartbeat.Request(group.id, *identity),
            sync_group.Request(group.id, sync_generation, member_id, instance_id, *protocol),
            commits.committing(group.id, commits.random_offsets(duel, [(topic, 0)]), *identity),
            commits.committing(group.id, commits.random_offsets(duel, [(topic, 0)]), *identity),
            commits.reading([group.id], [(topic, 0)]),
            commits.deleting(group.id, [(topic, 0)]),
            describe_groups.Request([group.id, *duel.some(["", "unknown", group.id], 2, least=0)]),
            list_groups.Request(
                duel.some(_STATES, 3, least=0), duel.mostly([], ["CLASSIC"], ["consumer"], ["no"])
            ),
            delete_groups.Request([group.id]),
        ]
        duel.ask(duel.pick(*requests))


def _disturb(duel, group, new_member):
    """Does something to a stable group. Returns whether that began a round."""
    member = duel.pick(*group.members)
    action = duel.pick("add", "add", "leave", "leave", "rejoin", "resubscribe", "restart")
    if action == "add" and len(group.members) < _MAX_GROUP_SIZE:
        group.start_round(new_member())
    elif action == "leave" and len(group.members) in (
        (2,) if member is group.leader else (2, 3, 4)
    ):
        group.remove(member)
    elif action == "resubscribe":
        member.topics = (*member.topics[:1], duel.name("other"))
        group.start_round(member)
    elif action == "restart" and member.instance_id:
        member.id = ""
        group.join_at_once(member)
        return False
    elif member is group.leader:
        group.start_round(member)
    else:
        group.join_at_once(member)
        return False
    return True


@story
def walk(duel):
    topic, serials = topics.create(duel), itertools.count()

    def new_member():
        name = f"member{next(serials)}"
        subscribed = duel.pick((), (topic.name,))
        return Member(
            name, duel.pick(None, f"host-{name}"), duel.pick(*_PROTOCOL_LISTS), subscribed
        )

    for protocol_type in ("consumer", "connect"):
        group = Group(duel, protocol_type).add(new_member())
        for _ in range(25):
            if _disturb(duel, group, new_member):
                if len(group.members) > 1:
                    _probe(duel, group, topic)
                group.finish_round()
                _probe(duel, group, topic, sync_would_wait=True)
                if duel.chance(0.3):
                    group.join_at_once(duel.pick(*group.members))
                group.sync(duel.some(group.members, _MAX_GROUP_SIZE, least=0))
            _probe(duel, group, topic)
