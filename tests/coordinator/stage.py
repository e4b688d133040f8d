"""A real group shard on a real log, with a clock and a disk that the test controls."""

from dataclasses import replace
from random import Random

from tests.support.fake_disk import FakeDisk, Fault
from tests.support.fake_log import PARTITION, StoppedClock, open_log
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.settings import Settings
from wirebroker.coordinator.groups.capacity import GroupLimits
from wirebroker.coordinator.groups.classic.members import ClientInfo, JoinParameters, JoinRequest
from wirebroker.coordinator.groups.group import RequestingMember
from wirebroker.coordinator.groups.shard import SERDE, GroupShard
from wirebroker.coordinator.shard_context import ShardContext, TransactionalWrite
from wirebroker.metadata.image import (
    DynamicConfig,
    MetadataImage,
    PartitionState,
    TopicAdded,
    TopicRemoved,
)
from wirebroker.protocol import codec
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import leave_group, sync_group
from wirebroker.protocol.messages.consumer_protocol import ConsumerProtocolSubscription
from wirebroker.protocol.messages.group_records import OffsetCommitValue
from wirebroker.protocol.topics import OFFSETS_TOPIC, TopicPartition
from wirebroker.records.markers import EndTransactionMarker
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.replica.partition import Partition, PartitionContext

SESSION_MS, REBALANCE_MS = 10_000, 60_000
NOBODY = RequestingMember("", None, -1)


def subscription(*topics):
    return bytes(2) + codec.encode(ConsumerProtocolSubscription(topics), 0)


def is_waiting(answer):
    return not answer.is_ready.is_met()


def code_of(answer):
    assert not is_waiting(answer)
    try:
        return answer.result().error_code
    except ApiError as error:
        return error.code


class Stage:
    def __init__(self, settings=None, **limits):
        given = {name: str(value) for name, value in (settings or {}).items()}
        self._settings, self._limits = Settings(given), GroupLimits(**limits)
        self._random = Random(0)
        self.clock, self.disk, self.image = StoppedClock(1_000_000), FakeDisk(), MetadataImage()
        self._load()
        self.create_topic("orders")
        self.create_topic("refunds")

    def _load(self):
        state = PartitionState(*PARTITION, (1,), ("",), (1,), 1, self.disk.life)
        around = PartitionContext(1, self.clock, max_lag_ms=30_000)
        around.request_sync = lambda _replica: None
        self.replica = Partition(around, open_log(self.disk), state)
        self.shard = GroupShard(self._settings, self.clock, self._random, self._limits)
        self.hosted = ShardContext(self.shard, self.replica, SERDE, self.clock)
        list(self.hosted.load())
        self.hosted.apply(self.shard.on_loaded())
        self._apply_unasked(self.shard.on_metadata_update(self.image))

    def crash(self, *meanwhile):
        self.hosted.stop()
        self.disk.restart()
        self.image = self.image.apply(meanwhile, self.image.version + 1)
        self._load()

    def fill_disk(self):
        self.disk.plan(Fault.NO_SPACE)

    def limit_batches(self, size_bytes):
        self.replica.validation_policy = replace(
            self.replica.validation_policy, max_batch_bytes=size_bytes
        )
        overrides = {"max.message.bytes": str(size_bytes)}
        self.change_metadata(DynamicConfig(ConfigResourceType.TOPIC, OFFSETS_TOPIC, overrides))

    def _apply_unasked(self, decision):
        try:
            self.hosted.apply(decision)
        except ApiError:
            assert self.disk.fault

    def change_metadata(self, *changes):
        self.image = self.image.apply(changes, self.image.version + 1)
        self._apply_unasked(self.shard.on_metadata_update(self.image))

    def new_topic(self, name):
        return TopicAdded(name, self._random.randbytes(16))

    def create_topic(self, name):
        self.change_metadata(self.new_topic(name))

    def delete_topic(self, name):
        self.change_metadata(TopicRemoved(name))

    def pass_time(self, duration_ms):
        end_ms = self.clock.now_ms + duration_ms
        while (due_ms := self.shard.next_deadline) <= end_ms:
            self.clock.now_ms = max(due_ms, self.clock.now_ms)
            self._apply_unasked(self.shard.run_due_timer(self.clock.now_ms))
        self.clock.now_ms = end_ms

    def join(
        self,
        member_id="",
        instance_id=None,
        *,
        group_id="g",
        protocols=None,
        protocol_type="consumer",
        session_ms=SESSION_MS,
        rebalance_ms=REBALANCE_MS,
        two_steps=False,
    ):
        terms = JoinParameters(
            protocols or {"range": subscription("orders")}, session_ms, rebalance_ms
        )
        client = ClientInfo("client", "/127.0.0.1")
        applicant = JoinRequest(
            member_id, instance_id, client, protocol_type, terms, two_steps, True
        )
        return self.hosted.apply(self.shard.join(group_id, applicant))

    def sync(self, member_id, assignments=None):
        shares = [sync_group.SyncGroupRequestAssignment(*a) for a in (assignments or {}).items()]
        request = sync_group.Request("g", self.group.generation, member_id, assignments=shares)
        return self.hosted.apply(self.shard.sync(request))

    def heartbeat(self, member_id, instance_id=None):
        sender = RequestingMember(member_id, instance_id, self.group.generation)
        try:
            return self.hosted.apply(self.shard.heartbeat("g", sender))
        except ApiError as error:
            return error.code

    def leave(self, member_id):
        return self.hosted.apply(self.shard.leave("g", [leave_group.MemberIdentity(member_id)]))[0]

    def assemble(self, *instance_ids, **terms):
        """Members that have joined and not yet synced. Gives their ids, the leader's first."""
        leader = self.join("", instance_ids[0], **terms).result().member_id
        answers = [self.join("", each, **terms) for each in instance_ids[1:]]
        if answers:
            self.join(leader, instance_ids[0], **terms)
        return [leader, *(answer.result().member_id for answer in answers)]

    def settle(self, *instance_ids, **terms):
        """A stable group, in which each member is assigned its own id."""
        ids = self.assemble(*instance_ids, **terms)
        for member_id in ids:
            self.sync(member_id, {each: each.encode() for each in ids})
        return ids

    @property
    def group(self):
        return self.shard.groups["g"]

    @property
    def state(self):
        return self.group.state.value

    @property
    def members(self):
        return [member.id for member in self.group.members]

    def commit(
        self, offset, topic="orders", indexes=(0,), *, group_id="g", by=None, txn=-1, expiry_ms=-1
    ):
        sender = RequestingMember(by, None, self.group.generation) if by else NOBODY
        topic_id = self.image.topics[topic].id
        value = OffsetCommitValue(offset, -1, "", self.clock.now_ms, expiry_ms, topic_id)
        commits = [(TopicPartition(topic, index), value) for index in indexes]
        transaction = None
        if txn >= 0:
            producer = ProducerIdAndEpoch(txn, 0)
            guard = self.replica.log.producers.start_verification(
                producer, -1, bumps_epoch=False, now_ms=0
            )
            transaction = TransactionalWrite(producer, guard)
        return self.hosted.apply(self.shard.commit(group_id, sender, commits, 9, txn), transaction)

    def end_transaction(self, producer_id, committed):
        self.hosted.apply_marker(
            EndTransactionMarker(ProducerIdAndEpoch(producer_id, 0), committed, 0),
            bumps_epoch=False,
        )

    def offset(self, topic="orders", index=0, group_id="g"):
        stored = self.shard.offsets.committed(group_id, TopicPartition(topic, index))
        return stored and stored.offset

    def is_pending(self, topic="orders"):
        return self.shard.offsets.is_pending("g", TopicPartition(topic, 0))
