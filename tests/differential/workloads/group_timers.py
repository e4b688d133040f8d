"""Every timer of a classic group: what it removes, and what holds it off."""

import time

from tests.differential.actors import commits, topics
from tests.differential.actors.groups import Group, Member
from tests.differential.workloads import story
from wirebroker.protocol.messages import join_group


@story
def silent_members(duel):
    for instance_id in (None, "static"):
        timeout_ms = duel.short_timeout_ms(300)
        duel.beat(timeout_ms)
        member = Member("silent", instance_id, session_timeout_ms=timeout_ms)
        group = Group(duel).add(member)
        duel.relax()
        group.wait_for("Empty", 0)
        duel.ask(group.heartbeating(member))
        group.join_at_once(member)
        group.members.clear()
        group.add(Member("next", instance_id)).describe()


@story
def heartbeats_and_commits_keep_a_member(duel):
    offsets = [(topics.create(duel), 0, 1)]
    timeout_ms = duel.short_timeout_ms(400)
    duel.beat(timeout_ms)
    member = Member("busy", session_timeout_ms=timeout_ms)
    group = Group(duel).add(member)
    commit = commits.committing(group.id, offsets, group.generation, member.id)
    for request in [group.heartbeating(member)] * 6 + [commit] * 6:
        sent = time.monotonic()
        duel.ask(request)
        duel.beat(timeout_ms, since=sent)
        time.sleep(timeout_ms / 5000)
    group.describe()


@story
def waiting_in_a_join_keeps_a_member(duel):
    group = Group(duel).add(Member("slow"))
    # In one step, since a promised id would lapse with the session.
    waiter = Member("waiter", session_timeout_ms=100, join_version=duel.version(join_group, 1, 3))
    duel.expect_silence(group.start_round(waiter), for_ms=250)
    group.describe()
    group.finish_round()
    group.wait_for("PreparingRebalance", 1)
    group.describe()


@story
def members_that_miss_a_round(duel):
    for instance_id in (None, "static"):
        timeout_ms = duel.short_timeout_ms(300)
        timing = {"rebalance_timeout_ms": timeout_ms, "join_version": duel.version(join_group, 5)}
        duel.beat(timeout_ms)
        absent = Member("absent", instance_id, **timing)
        group = Group(duel).add(absent)
        duel.relax()
        timing["join_version"] = duel.version(join_group, 1, 3)
        request = group.joining(Member("newcomer", **timing))
        duel.ask(request, timing["join_version"], waits_ms=timeout_ms)
        group.wait_for("Empty", 0)  # Nor does anyone sync in time.
        duel.ask(group.heartbeating(absent))


@story
def a_promised_id_lapses(duel):
    group = Group(duel).add(first := Member("first"))
    promised = Member("promised", session_timeout_ms=100, join_version=9)
    promised.id = group.join_at_once(promised).member_id
    group.add(first)  # The round ends only when the promise does.
    group.join_at_once(promised)
    group.describe()
