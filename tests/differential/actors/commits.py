"""Requests that commit, read and delete a group's offsets."""

from tests.differential.actors.topics import by_topic
from wirebroker.protocol.messages import offset_commit, offset_delete, offset_fetch

_METADATA_LIMIT = 4096


def random_offsets(duel, places):
    """Each is (topic, partition, offset, leader epoch, metadata)."""
    long_notes = ("x" * _METADATA_LIMIT, "x" * (_METADATA_LIMIT + 1), "é" * _METADATA_LIMIT)
    return [
        (
            *place,
            duel.mostly(duel.random.randrange(1000), -1, -7, 2**63 - 1),
            duel.mostly(duel.pick(-1, 0, 4), -5),
            duel.mostly(duel.pick(None, "", "a note"), *long_notes, "😀" * 2049),
        )
        for place in places
    ]


def committing(group_id, offsets, generation=-1, member_id="", instance_id=None, retention_ms=-1):
    wire = offset_commit
    entries = ((topic, wire.OffsetCommitRequestPartition(*rest)) for topic, *rest in offsets)
    topics = [wire.OffsetCommitRequestTopic(t.name, t.id, each) for t, each in by_topic(entries)]
    return wire.Request(group_id, generation, member_id, instance_id, retention_ms, topics)


def reading(group_ids, places=None, require_stable=False, member=(None, -1)):
    """All offsets, without `places`. Versions before 8 ask about the first group alone."""
    wire, old, new = offset_fetch, None, None
    if places is not None:
        old = [wire.OffsetFetchRequestTopic(t.name, each) for t, each in by_topic(places)]
        new = [wire.OffsetFetchRequestTopics(t.name, t.id, each) for t, each in by_topic(places)]
    groups = [wire.OffsetFetchRequestGroup(group_id, *member, new) for group_id in group_ids]
    return wire.Request(group_ids[0], old, groups, require_stable)


def deleting(group_id, places):
    wire = offset_delete
    entries = ((topic, wire.OffsetDeleteRequestPartition(n)) for topic, n in places)
    topics = [wire.OffsetDeleteRequestTopic(t.name, each) for t, each in by_topic(entries)]
    return wire.Request(group_id, topics)
