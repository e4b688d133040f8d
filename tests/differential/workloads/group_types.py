"""Every group API against every type of group, live and empty, and against no group at all."""

from dataclasses import replace

from tests.differential.actors import topics
from tests.differential.actors.any_group import GroupMaker, GroupRequests
from tests.differential.actors.producers import Producer
from tests.differential.actors.shares import succeeded
from tests.differential.workloads import story
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import list_groups

_DESCRIPTIONS = (
    GroupRequests.describe_groups,
    GroupRequests.consumer_group_describe,
    GroupRequests.share_group_describe,
    GroupRequests.streams_group_describe,
    GroupRequests.offset_fetch_of_all,
)
_READS = (
    *_DESCRIPTIONS,
    GroupRequests.find_coordinator,
    GroupRequests.offset_fetch,
    GroupRequests.describe_share_group_offsets,
    GroupRequests.describe_share_group_offsets_of_all,
    GroupRequests.heartbeat,
    GroupRequests.sync_group,
    GroupRequests.streams_group_topology_description_update,
)
_HEARTBEATS = (
    GroupRequests.consumer_group_heartbeat,
    GroupRequests.share_group_heartbeat,
    GroupRequests.streams_group_heartbeat,
)
_MEMBER, _OUTSIDER = {}, {"member_id": "", "epoch": -1}
_STRANGER = {"member_id": "b", "epoch": 1}
# Each with who sends it.
_WRITES = (
    *((GroupRequests.offset_commit, who) for who in (_MEMBER, _OUTSIDER, _STRANGER)),
    *((GroupRequests.leave_group, who) for who in (_MEMBER, _STRANGER)),
    *((GroupRequests.join_group, who) for who in (_OUTSIDER, _STRANGER, _MEMBER)),
    *((each, _MEMBER | {"epoch": epoch}) for each in _HEARTBEATS for epoch in (1, -1)),
    *((each, _STRANGER | {"epoch": epoch}) for each in _HEARTBEATS for epoch in (0, 1, -1)),
    *((each, _STRANGER | {"epoch": -2, "instance_id": "static"}) for each in _HEARTBEATS),
    (GroupRequests.offset_delete, _MEMBER),
    (GroupRequests.alter_share_group_offsets, _MEMBER),
    (GroupRequests.delete_share_group_offsets, _MEMBER),
    (GroupRequests.delete_groups, _MEMBER),
)


def _try_every_api(duel, kind):
    make = getattr(GroupMaker(duel, topics.create(duel)), kind)
    group = make()
    for build in _READS:
        for who in (_MEMBER, _OUTSIDER, _STRANGER):
            request = build(replace(group, **who))
            for version in request.VERSIONS if who is _MEMBER else [None]:
                duel.ask(request, version)
    for version in list_groups.Request.VERSIONS:
        duel.ask(list_groups.Request(), version)
    for build in (GroupRequests.share_fetch, GroupRequests.share_acknowledge):
        duel.ask(build(replace(group, **_STRANGER)))
    _commit_in_a_transaction(duel, group)

    group = make()
    for build, who in _WRITES:
        if build is GroupRequests.join_group and kind in ("classic", "connect"):
            who = who | {"protocol": "another"}  # Or a newcomer would wait for a rebalance.
        request = build(replace(group, **who))
        if _is_accepted_at_some_version(duel, request):
            _show(duel, group)
            group = make()
        elif build is GroupRequests.join_group and kind in ("empty_consumer", "empty_streams"):
            # Kafka drops such a group from memory, though not from its log, when it refuses.
            duel.ask(replace(group, **_OUTSIDER).join_group(), 3)
            group = make()
    _show(duel, group)


def _is_accepted_at_some_version(duel, request):
    """Stops at the first that may have changed the group."""
    for version in duel.some(request.VERSIONS, 3, least=min(3, len(request.VERSIONS))):
        reply = duel.ask(request, version)
        if succeeded(reply) or getattr(reply, "error_code", 0) == ErrorCode.MEMBER_ID_REQUIRED:
            return True
    return False


def _commit_in_a_transaction(duel, group):
    producer = Producer(duel, kip_890=False).initialise()
    producer.add_offsets(group.group_id)
    for who in (_STRANGER, _MEMBER, _OUTSIDER):
        request = replace(group, **who).txn_offset_commit(*producer.identity)
        for version in request.VERSIONS:
            duel.ask(request, version)
    duel.ask(group.offset_fetch(), 9)
    producer.end(commit=True)
    duel.ask(replace(group, **_OUTSIDER).offset_fetch(), 9)


def _show(duel, group):
    outsider = replace(group, **_OUTSIDER)
    duel.ask(outsider.offset_fetch(), 9)  # Kafka's stable read waits for the earlier writes.
    duel.ask(list_groups.Request(), 5)
    for build in _DESCRIPTIONS:
        duel.ask(request := build(outsider), request.VERSIONS[-1])


@story
def none(duel):
    _try_every_api(duel, "none")


@story
def offsets_only(duel):
    _try_every_api(duel, "offsets_only")


@story
def classic(duel):
    _try_every_api(duel, "classic")


@story
def connect(duel):
    _try_every_api(duel, "connect")


@story
def consumer(duel):
    _try_every_api(duel, "consumer")


@story
def share(duel):
    _try_every_api(duel, "share")


@story
def streams(duel):
    _try_every_api(duel, "streams")


@story
def empty_classic(duel):
    _try_every_api(duel, "empty_classic")


@story
def empty_consumer(duel):
    _try_every_api(duel, "empty_consumer")


@story
def empty_share(duel):
    _try_every_api(duel, "empty_share")


@story
def empty_streams(duel):
    _try_every_api(duel, "empty_streams")
