"""OffsetCommit, OffsetFetch and OffsetDelete."""

from tests.differential.actors import topics
from tests.differential.actors.commits import committing, deleting, random_offsets, reading
from tests.differential.actors.groups import Group, Member
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    delete_groups,
    describe_groups,
    list_groups,
    offset_commit,
    offset_fetch,
)


@story
def every_version(duel):
    topic, missing, group_id = topics.create(duel, 2), topics.missing(duel), duel.name("group")
    places = [(topic, 0), (topic, 1), (topic, 2), (missing, 0)]
    for version in offset_commit.Request.VERSIONS:
        duel.ask(committing(group_id, [(topic, 0, 100 - version, 3, "note")]), version)
        duel.ask(reading([group_id]), 9)
        duel.ask(committing(group_id, [(*place, 7, -1, None) for place in places[1:]]), version)
        duel.ask(committing(duel.name("unknown"), [(topic, 0, 1)], 1, "invented"), version)
        duel.ask(committing(duel.name("unknown"), []), version)
    for version in offset_fetch.Request.VERSIONS:
        for asked in (places[:2], places, places[:1] * 2, [], None):
            for groups in ([group_id], [duel.name("unknown"), group_id]):
                duel.ask(reading(groups, asked), version)
    duel.ask(reading([group_id, group_id], places), duel.version(offset_fetch, first=8))
    duel.ask(reading([group_id], places, member=("invented", 5)), 9)
    duel.ask(list_groups.Request(), 5)


@story
def the_group_with_no_name(duel):
    topic = topics.create(duel)
    duel.ask(committing("", [(topic, 0, 5)]))
    duel.ask(reading([""], [(topic, 0)]))
    duel.ask(describe_groups.Request([""]))
    duel.ask(deleting("", [(topic, 0)]))
    duel.ask(delete_groups.Request([""]))
    duel.ask(reading([""]), 9)


@story
def deleting_offsets(duel):
    subscribed, other = topics.create(duel, 2), topics.create(duel)
    places = [(subscribed, 0), (subscribed, 5), (other, 0), (topics.missing(duel), 0)]
    duel.ask(deleting(duel.name("unknown"), places))
    for protocol_type in ("consumer", "connect"):
        group = Group(duel, protocol_type).add(member := Member("one", topics=(subscribed.name,)))
        offsets = [(*place, 5) for place in [*places, (subscribed, 1)]]
        duel.ask(committing(group.id, offsets, group.generation, member.id))
        duel.ask(deleting(group.id, places))
        duel.ask(reading([group.id], places))
        group.remove(member)
        duel.ask(committing(group.id, offsets, group.generation, member.id))
        for doomed in (places[:1], places, []):
            duel.ask(deleting(group.id, doomed))
        duel.ask(reading([group.id]), 10)


@story
def unreadable_subscriptions(duel):
    topic = topics.create(duel)
    for metadata in (b"", b"\0\0\0\0\0\x09", b"\0\x63" + bytes(4), b"\xff\xff" + bytes(8)):
        group, member = Group(duel), Member("one")
        request = group.joining(member)
        request.protocols[0].metadata = metadata
        duel.ask(request, 3)
        duel.ask(deleting(group.id, [(topic, 0)]))


@story
def offsets_go_with_their_topic(duel):
    old, kept, group_id = topics.create(duel), topics.create(duel), duel.name("group")
    duel.ask(committing(group_id, [(old, 0, 5), (kept, 0, 6)]))
    new = topics.recreate(duel, old)
    for version in (7, 9, 10):
        duel.ask(reading([group_id]), version)
        duel.ask(reading([group_id], [(old, 0), (new, 0), (kept, 0)]), version)
    duel.ask(committing(group_id, [(old, 0, 7), (new, 0, 8)]), 10)
    duel.ask(reading([group_id]), 10)


@story
def walk(duel):
    known = [topics.create(duel, 3), topics.create(duel, 2)]
    group_ids = [duel.name("group") for _ in range(3)]
    # A group that Kafka makes without storing anything shows up only at its shard's next write.
    always_stored = (topics.create(duel), 0, 1)
    for _ in range(300):
        group_id, places = duel.pick(*group_ids), topics.places(duel, known, 4)
        places += places[: duel.mostly(0, 1)]
        sender = duel.mostly(-1, 0, 1, -2), duel.mostly("", "invented"), duel.mostly(None, "static")
        offsets = [*random_offsets(duel, places), always_stored]
        commit = committing(group_id, offsets, *sender, duel.mostly(-1, 10**9))
        read = reading(duel.some(group_ids, 3), duel.pick(places, None), duel.chance(0.3))
        rare = duel.pick(
            deleting(group_id, places),
            deleting(group_id, places),
            delete_groups.Request(duel.some(group_ids, 2)),
            describe_groups.Request(group_ids),
            list_groups.Request(),
        )
        duel.ask(duel.pick(commit, commit, read, read, rare))
