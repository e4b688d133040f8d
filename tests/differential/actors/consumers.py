"""A consumer group (KIP-848), and members of it that speak either protocol."""

from tests.differential.actors.groups import LONG_MS
from tests.differential.actors.topics import by_topic
from wirebroker.protocol import codec
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    consumer_group_describe,
    consumer_group_heartbeat,
    consumer_protocol,
    consumer_protocol_assignment,
    heartbeat,
    incremental_alter_configs,
    join_group,
    sync_group,
)

_GROUP_RESOURCE, _SET = 32, 0
_ROUNDS_TO_SETTLE = 3
_LOST = (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_INSTANCE_ID)
CONSUMER_CONFIGS = {
    "consumer.assignment.interval.ms": 0,
    "consumer.heartbeat.interval.ms": 7000,  # The brokers' defaults differ.
    "consumer.session.timeout.ms": 60_000,
}


def owning(partitions):
    return [consumer_group_heartbeat.TopicPartitions(*each) for each in by_topic(partitions)]


class ConsumerGroup:
    def __init__(self, duel, group_id=None, assignment_interval_ms=0):
        self.duel = duel
        self.id = group_id or duel.name("group")
        settings = CONSUMER_CONFIGS | {"consumer.assignment.interval.ms": assignment_interval_ms}
        wire = incremental_alter_configs
        changes = [wire.AlterableConfig(name, _SET, str(value)) for name, value in settings.items()]
        duel.ask(wire.Request([wire.AlterConfigsResource(_GROUP_RESOURCE, self.id, changes)]))

    def describe(self):
        self.duel.ask(consumer_group_describe.Request([self.id]))

    def wait_for_epoch(self, epoch):
        request = consumer_group_describe.Request([self.id])
        self.duel.wait_until(request, 1, lambda reply: reply.groups[0].group_epoch == epoch)

    def settle(self, *members):
        for _ in range(_ROUNDS_TO_SETTLE):
            for member in members:
                member.confirm()
            self.describe()


class Consumer:
    def __init__(self, group, name, topics, instance_id=None, assignor="range"):
        self.group = group
        self.name = self.id = name
        self.topics = topics
        self.instance_id = instance_id
        self.assignor = assignor
        self.epoch = 0
        self.assigned = []

    def beat(self, version=None, **fields):
        identity = {
            "group_id": self.group.id,
            "member_id": self.id,
            "member_epoch": self.epoch,
            "instance_id": self.instance_id,
        }
        request = consumer_group_heartbeat.Request(**identity | fields)
        reply = self.group.duel.ask(request, version, client_id=self.name)
        if reply.error_code in _LOST and not fields.keys() & identity.keys():
            self.epoch = 0
        elif not reply.error_code:
            self.id, self.epoch = reply.member_id, reply.member_epoch
            if reply.assignment:
                given = reply.assignment.topic_partitions
                self.assigned = [(t.topic_id, index) for t in given for index in t.partitions]

    def join(self, version=None, **fields):
        everything = {
            "member_epoch": 0,
            "rebalance_timeout_ms": LONG_MS,
            "subscribed_topic_names": [topic.name for topic in self.topics],
            "server_assignor": self.assignor,
            "topic_partitions": [],
        }
        self.epoch = 0
        self.beat(version, **everything | fields)

    def confirm(self):
        if self.epoch:
            self.beat(topic_partitions=owning(self.assigned))
        else:
            self.join()

    def resubscribe(self, topics):
        self.topics = topics
        self.beat(subscribed_topic_names=[topic.name for topic in topics])

    def leave(self, version=None, for_a_while=False):
        self.beat(version, member_epoch=-2 if for_a_while else -1)


class ClassicConsumer:
    """It reads one topic, and keeps its partitions through a round, as a cooperative one does."""

    def __init__(self, group, name, topics, instance_id=None):
        self.group = group
        self.name = name
        (self.topic,) = topics
        self.instance_id = instance_id
        self.id = ""
        self.epoch = -1
        self.assigned = []

    def join(self, version, protocol_type="consumer", protocol="range", metadata=None):
        owned = [consumer_protocol.TopicPartition(self.topic.name, self.assigned)]
        stated = consumer_protocol.ConsumerProtocolSubscription([self.topic.name], None, owned)
        stated.rack_id = "west"
        offer = join_group.JoinGroupRequestProtocol(protocol, metadata or _embedded(stated))
        request = join_group.Request(
            self.group.id, LONG_MS, LONG_MS, self.id, self.instance_id, protocol_type, [offer]
        )
        reply = self.group.duel.ask(request, version, client_id=self.name)
        self.id, self.epoch = reply.member_id, reply.generation_id

    def sync(self, shares=None, user_data=None):
        wire, given = consumer_protocol_assignment, []
        for member, indexes in (shares or {}).items():
            partitions = [wire.TopicPartition(self.topic.name, list(indexes))]
            share = _embedded(wire.ConsumerProtocolAssignment(partitions, user_data))
            given.append(sync_group.SyncGroupRequestAssignment(member.id, share))
        request = sync_group.Request(*self._identity(), "consumer", "range", given)
        reply = self.group.duel.ask(request, client_id=self.name)
        if not reply.error_code:
            share = codec.decode(wire.ConsumerProtocolAssignment, 3, reply.assignment, 2)
            self.assigned = [i for topic in share.assigned_partitions for i in topic.partitions]

    def confirm(self, follows=True):
        reply = self.group.duel.ask(heartbeat.Request(*self._identity()), 4, client_id=self.name)
        if follows and reply.error_code == ErrorCode.REBALANCE_IN_PROGRESS:
            self.join(9)
        if follows:
            self.sync()

    def _identity(self):
        return self.group.id, self.epoch, self.id, self.instance_id


def _embedded(message):
    return (3).to_bytes(2) + codec.encode(message, 3)
