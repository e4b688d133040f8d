"""A group of any type, and a request of every group API that can be sent to it."""

from dataclasses import dataclass, replace

from tests.differential.actors import commits
from tests.differential.actors.consumers import CONSUMER_CONFIGS
from tests.differential.actors.groups import LONG_MS
from tests.differential.actors.shares import ACCEPT, SHARE_CONFIGS, SHARE_KEY, succeeded
from tests.differential.actors.streams import STREAMS_CONFIGS, subtopology
from tests.differential.actors.topics import Topic
from wirebroker.protocol import codec
from wirebroker.protocol.messages import (
    alter_share_group_offsets,
    consumer_group_describe,
    consumer_group_heartbeat,
    consumer_protocol,
    consumer_protocol_assignment,
    delete_groups,
    delete_share_group_offsets,
    describe_groups,
    describe_share_group_offsets,
    find_coordinator,
    heartbeat,
    incremental_alter_configs,
    join_group,
    leave_group,
    share_acknowledge,
    share_fetch,
    share_group_describe,
    share_group_heartbeat,
    streams_group_describe,
    streams_group_heartbeat,
    streams_group_topology_description_update,
    sync_group,
    txn_offset_commit,
)

_GROUP_RESOURCE, _SET = 32, 0
_IDS_AT_A_TIME = 40
_CONFIGS = CONSUMER_CONFIGS | SHARE_CONFIGS
_CONFIGS |= {f"streams.{name}": value for name, value in STREAMS_CONFIGS.items()}


@dataclass(frozen=True)
class GroupRequests:
    """Each method builds a request from these fields, which `dataclasses.replace` can spoil."""

    group_id: str
    topic: Topic
    member_id: str = ""
    epoch: int = -1  # Or the generation.
    instance_id: str | None = None
    partition: int = 0
    metadata: str = ""
    protocol_type: str = "consumer"
    protocol: str = "range"

    def join_group(self):
        subscription = consumer_protocol.ConsumerProtocolSubscription([self.topic.name])
        offer = join_group.JoinGroupRequestProtocol(self.protocol, _embedded(subscription))
        who = self.member_id, self.instance_id
        return join_group.Request(
            self.group_id, LONG_MS, LONG_MS, *who, self.protocol_type, [offer]
        )

    def sync_group(self):
        wire = consumer_protocol_assignment
        owned = wire.ConsumerProtocolAssignment([wire.TopicPartition(self.topic.name, [0])])
        assigned = sync_group.SyncGroupRequestAssignment(self.member_id, _embedded(owned))
        return sync_group.Request(*self._sender(), self.protocol_type, self.protocol, [assigned])

    def heartbeat(self):
        return heartbeat.Request(*self._sender())

    def leave_group(self):
        identity = leave_group.MemberIdentity(self.member_id, self.instance_id)
        return leave_group.Request(self.group_id, self.member_id, [identity])

    def offset_commit(self):
        offsets = [(self.topic, self.partition, 5, -1, self.metadata)]
        return commits.committing(self.group_id, offsets, *self._sender()[1:])

    def txn_offset_commit(self, transactional_id, producer_id, producer_epoch):
        wire = txn_offset_commit
        offset = wire.TxnOffsetCommitRequestPartition(self.partition, 6, -1, self.metadata)
        topic = wire.TxnOffsetCommitRequestTopic(self.topic.name, self.topic.id, [offset])
        producer = transactional_id, self.group_id, producer_id, producer_epoch
        return wire.Request(*producer, *self._sender()[1:], [topic])

    def offset_fetch(self):
        member = self.member_id or None, self.epoch
        return commits.reading([self.group_id], [(self.topic, self.partition)], True, member)

    def offset_fetch_of_all(self):
        return commits.reading([self.group_id], None, True, (self.member_id or None, self.epoch))

    def offset_delete(self):
        return commits.deleting(self.group_id, [(self.topic, self.partition)])

    def find_coordinator(self):
        return find_coordinator.Request(self.group_id, 0, [self.group_id])

    def describe_groups(self):
        return describe_groups.Request([self.group_id], True)

    def delete_groups(self):
        return delete_groups.Request([self.group_id])

    def consumer_group_heartbeat(self):
        request = consumer_group_heartbeat.Request(*self._member(), self.instance_id)
        if self.epoch == 0:
            request.rebalance_timeout_ms, request.server_assignor = LONG_MS, "range"
            request.subscribed_topic_names, request.topic_partitions = [self.topic.name], []
        return request

    def consumer_group_describe(self):
        return consumer_group_describe.Request([self.group_id], True)

    def share_group_heartbeat(self):
        topics = [self.topic.name] if self.epoch == 0 else None
        return share_group_heartbeat.Request(*self._member(), None, topics)

    def share_group_describe(self):
        return share_group_describe.Request([self.group_id], True)

    def share_fetch(self):
        """It opens a session without partitions, so it waits for no share partition to load."""
        return share_fetch.Request(self.group_id, self.member_id, 0, max_records=1, batch_size=1)

    def share_acknowledge(self):
        wire = share_acknowledge
        accepted = wire.AcknowledgePartition(
            self.partition, [wire.AcknowledgementBatch(0, 0, [ACCEPT])]
        )
        topics = [wire.AcknowledgeTopic(self.topic.id, [accepted])]
        return wire.Request(self.group_id, self.member_id, 1, topics=topics)

    def describe_share_group_offsets(self):
        wire = describe_share_group_offsets
        topic = wire.DescribeShareGroupOffsetsRequestTopic(self.topic.name, [self.partition])
        return wire.Request([wire.DescribeShareGroupOffsetsRequestGroup(self.group_id, [topic])])

    def describe_share_group_offsets_of_all(self):
        wire = describe_share_group_offsets
        return wire.Request([wire.DescribeShareGroupOffsetsRequestGroup(self.group_id, None)])

    def alter_share_group_offsets(self):
        wire = alter_share_group_offsets
        offset = wire.AlterShareGroupOffsetsRequestPartition(self.partition, 0)
        topic = wire.AlterShareGroupOffsetsRequestTopic(self.topic.name, [offset])
        return wire.Request(self.group_id, [topic])

    def delete_share_group_offsets(self):
        wire = delete_share_group_offsets
        topic = wire.DeleteShareGroupOffsetsRequestTopic(self.topic.name)
        return wire.Request(self.group_id, [topic])

    def streams_group_heartbeat(self):
        wire = streams_group_heartbeat
        request = wire.Request(*self._member(), instance_id=self.instance_id)
        if self.epoch == 0:
            request.rebalance_timeout_ms, request.process_id = LONG_MS, "process"
            request.topology = wire.Topology(0, [subtopology(0, [self.topic])])
            request.active_tasks = request.standby_tasks = request.warmup_tasks = []
        return request

    def streams_group_describe(self):
        return streams_group_describe.Request([self.group_id], True)

    def streams_group_topology_description_update(self):
        wire = streams_group_topology_description_update
        return wire.Request(self.group_id, self.member_id, 0, wire.TopologyDescription())

    def _sender(self):
        return self.group_id, self.epoch, self.member_id, self.instance_id

    def _member(self):
        return self.group_id, self.member_id, self.epoch


def _embedded(message):
    return bytes(2) + codec.encode(message, 0)


class GroupMaker:
    """Each method makes a new group of its type, and returns the requests of its member."""

    def __init__(self, duel, topic):
        self._duel = duel
        self._topic = topic
        self._ids = []
        duel.wait_until(find_coordinator.Request("", SHARE_KEY, [f"g:{'A' * 22}:0"]), 6, succeeded)

    def none(self):
        if not self._ids:  # Kafka is slow to apply configs, so one request sets those of many.
            wire = incremental_alter_configs
            self._ids = [self._duel.name("group") for _ in range(_IDS_AT_A_TIME)]
            configs = [wire.AlterableConfig(k, _SET, str(v)) for k, v in _CONFIGS.items()]
            resources = [wire.AlterConfigsResource(_GROUP_RESOURCE, i, configs) for i in self._ids]
            self._duel.ask(wire.Request(resources))
        return GroupRequests(self._ids.pop(), self._topic)

    def offsets_only(self):
        return self._committed(self.none())

    def classic(self, protocol_type="consumer"):
        group = replace(self.none(), protocol_type=protocol_type)
        reply = self._duel.ask(group.join_group(), 3)
        group = replace(group, member_id=reply.member_id, epoch=reply.generation_id)
        self._duel.ask(group.sync_group())
        return self._committed(group)

    def connect(self):
        return self.classic("connect")

    def consumer(self):
        return self._committed(self._joined(GroupRequests.consumer_group_heartbeat))

    def share(self):
        """Its share partition is ready first, or its member's assignment would race that."""
        group = self.none()
        self._duel.ask(group.alter_share_group_offsets())
        request = group.describe_share_group_offsets_of_all()
        self._duel.wait_until(request, 1, lambda reply: reply.groups[0].topics)
        return self._joined(GroupRequests.share_group_heartbeat, group)

    def streams(self):
        return self._committed(self._joined(GroupRequests.streams_group_heartbeat))

    def empty_classic(self):
        self._duel.ask((group := self.classic()).leave_group())
        return group

    def empty_consumer(self):
        return self._left(self.consumer(), GroupRequests.consumer_group_heartbeat)

    def empty_share(self):
        return self._left(self.share(), GroupRequests.share_group_heartbeat)

    def empty_streams(self):
        return self._left(self.streams(), GroupRequests.streams_group_heartbeat)

    def _joined(self, heartbeating, group=None):
        # The range assignor orders members by id, and this one precedes any that is generated.
        group = replace(group or self.none(), member_id="+a", epoch=0)
        return replace(group, epoch=self._duel.ask(heartbeating(group), 1).member_epoch)

    def _left(self, group, heartbeating):
        self._duel.ask(heartbeating(replace(group, epoch=-1)))
        return group

    def _committed(self, group):
        assert succeeded(self._duel.ask(group.offset_commit(), 9))
        return group
