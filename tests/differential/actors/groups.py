"""A classic group and its members, each on a connection of its own.

A join that blocks gives no sign that it has arrived, so `Group` waits for the state that it
causes before anything else is sent. Kafka picks a new leader, and breaks a tied vote, in hash
order: stories let a leader go only when at most one member stays, and tie no vote.
"""

from dataclasses import dataclass

from wirebroker.protocol import codec
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    describe_groups,
    heartbeat,
    join_group,
    leave_group,
    sync_group,
)
from wirebroker.protocol.messages.consumer_protocol import ConsumerProtocolSubscription

LONG_MS = 900_000


@dataclass(eq=False)
class Member:
    name: str
    instance_id: str | None = None
    protocols: tuple[str, ...] = ("range",)
    topics: tuple[str, ...] = ()
    session_timeout_ms: int = LONG_MS
    rebalance_timeout_ms: int = LONG_MS
    join_version: int | None = None
    id: str = ""

    def metadata(self, protocol):
        subscription = ConsumerProtocolSubscription(self.topics, f"{self.name} {protocol}".encode())
        return bytes(2) + codec.encode(subscription, 0)


class Group:
    def __init__(self, duel, protocol_type="consumer"):
        self.duel = duel
        self.id = duel.name("group")
        self.protocol_type = protocol_type
        self.members = []
        self.leader = None
        self.generation = 0
        self.protocol = None
        self._joins = {}

    def joining(self, member):
        return join_group.Request(
            self.id,
            member.session_timeout_ms,
            member.rebalance_timeout_ms,
            member.id,
            member.instance_id,
            self.protocol_type,
            [join_group.JoinGroupRequestProtocol(p, member.metadata(p)) for p in member.protocols],
            self.duel.pick(None, "a reason"),
        )

    def syncing(self, member, assigned=()):
        shares = [
            sync_group.SyncGroupRequestAssignment(
                each.id, f"{each.name} {self.generation}".encode()
            )
            for each in assigned
        ]
        identity = (self.id, self.generation, member.id, member.instance_id)
        return sync_group.Request(*identity, self.protocol_type, self.protocol, shares)

    def heartbeating(self, member):
        return heartbeat.Request(self.id, self.generation, member.id, member.instance_id)

    def leaving(self, *members):
        identities = [leave_group.MemberIdentity(m.id, m.instance_id, "done") for m in members]
        return leave_group.Request(self.id, members[0].id if members else "", identities)

    def describe(self, version=None):
        return self.duel.ask(describe_groups.Request([self.id], self.duel.chance(0.3)), version)

    def wait_for(self, state, size):
        def is_reached(reply):
            return (reply.groups[0].group_state, len(reply.groups[0].members)) == (state, size)

        self.duel.wait_until(describe_groups.Request([self.id]), 5, is_reached)

    def join_at_once(self, member):
        """A join that is answered without a rebalance: a repeat, a refusal, a static return."""
        reply = self.duel.ask(self.joining(member), self._version(member), client_id=member.name)
        if not reply.error_code:
            member.id = reply.member_id
        return reply

    def post_join(self, member):
        version = self._version(member)
        if not member.id and not member.instance_id and version >= 4:
            reply = self.duel.ask(self.joining(member), version, client_id=member.name)
            assert reply.error_code == ErrorCode.MEMBER_ID_REQUIRED
            member.id = reply.member_id
        self._joins[member] = self.duel.post(self.joining(member), version, client_id=member.name)
        if member not in self.members:
            self.members.append(member)
        return self._joins[member]

    def start_round(self, member):
        """The member joins, anew or again, and waits for the others if there are any."""
        posted = self.post_join(member)
        if len(self.members) > 1:
            self.wait_for("PreparingRebalance", len(self.members))
        return posted

    def finish_round(self):
        for member in self.duel.random.sample(self.members, len(self.members)):
            if member not in self._joins:
                self.post_join(member)
        for member in self.members:
            reply = self.duel.collect(self._joins.pop(member))
            assert not reply.error_code, f"{member.name} was refused: {reply}"
            member.id, self.generation = reply.member_id, reply.generation_id
            self.protocol = reply.protocol_name
            if reply.leader == member.id:
                self.leader = member

    def sync(self, assigned=None, version=None):
        """Some followers ask before the leader has assigned, and the rest after."""
        duel = self.duel
        followers = [member for member in self.members if member is not self.leader]
        early = duel.some(followers, len(followers), least=0)
        waiting = [duel.post(self.syncing(each), version, client_id=each.name) for each in early]
        duel.ask(self.syncing(self.leader, self.members if assigned is None else assigned), version)
        for posted in waiting:
            duel.collect(posted)
        for member in followers:
            duel.ask(self.syncing(member), version)

    def add(self, *members):
        for member in members:
            self.start_round(member)
            self.finish_round()
            self.sync()
        return self

    def remove(self, member, version=None):
        self.duel.ask(self.leaving(member), version)
        self.members.remove(member)

    def _version(self, member):
        if member.join_version is not None:
            return member.join_version
        return self.duel.version(join_group, first=5 if member.instance_id else 0)
