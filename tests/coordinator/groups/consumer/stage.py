"""A shard with topics that have partitions, and consumers that speak to it in either protocol."""

from tests.coordinator.stage import REBALANCE_MS, Stage
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.coordinator.groups.classic.members import ClientInfo
from wirebroker.coordinator.groups.consumer import consumer_protocol as embedded
from wirebroker.coordinator.groups.consumer.members import by_topic_id
from wirebroker.coordinator.groups.group import RequestingMember
from wirebroker.metadata.image import DynamicConfig, PartitionState
from wirebroker.protocol import codec
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import consumer_group_heartbeat as wire
from wirebroker.protocol.messages import consumer_protocol, sync_group
from wirebroker.protocol.messages.group_records import OffsetCommitValue
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.record import read_records

SESSION_MS = 45_000


def refusal(action, *arguments, **named):
    try:
        action(*arguments, **named)
    except ApiError as error:
        return error.code
    return None


def indexes(member):
    return sorted(index for _, index in member.owned)


class ConsumerStage(Stage):
    """The topic `orders` has four partitions, and `refunds` two."""

    def __init__(self, settings=None, **limits):
        super().__init__({"group.consumer.assignment.interval.ms": 0, **(settings or {})}, **limits)
        self.grow("orders", 4)
        self.grow("refunds", 2)

    def grow(self, topic, count):
        if topic not in self.image.topics:
            self.create_topic(topic)
        self.change_metadata(
            *(PartitionState(topic, n, (1,), ("",), (1,), 1) for n in range(count))
        )

    def configure_group(self, settings):
        texts = {name: str(value) for name, value in settings.items()}
        self.change_metadata(DynamicConfig(ConfigResourceType.GROUP, "g", texts))

    def partitions(self, *topics):
        found = (self.image.topics[name] for name in topics)
        return {(topic.id, n) for topic in found for n in range(len(topic.partitions))}

    def converge(self, *members):
        for _ in range(4):
            self.pass_time(0)
            for member in members:
                member.poll()

    def commit_as(self, member_id, epoch, index=0, topic="orders"):
        value = OffsetCommitValue(7, -1, "", self.clock.now_ms, -1, self.image.topics[topic].id)
        commits = [(TopicPartition(topic, index), value)]
        self.hosted.apply(
            self.shard.commit("g", RequestingMember(member_id, None, epoch), commits, 9)
        )

    def stored(self):
        """Each record's key and value, oldest first."""
        return [(r.key, r.value) for b in self.replica.log.batches(0) for r in read_records(b)]

    @property
    def usage(self):
        capacity = self.shard._context.capacity
        return capacity.member_bytes, capacity.assigned

    @property
    def members(self):
        return sorted(self.group.members) if self.group.TYPE == "consumer" else super().members


class Consumer:
    def __init__(self, stage, member_id, topics=("orders",), group_id="g", **stated):
        self.stage = stage
        self.id = member_id
        self.group_id = group_id
        self.stated = {"subscribed_topic_names": topics, "rebalance_timeout_ms": REBALANCE_MS}
        self.stated |= stated
        self.epoch = 0
        self.owned = set()

    def send(self, **fields):
        """Without acting on the reply, as if that were lost."""
        identity = {"member_epoch": self.epoch, "instance_id": self.stated.get("instance_id")}
        request = wire.Request(self.group_id, self.id, **identity | fields)
        decision = self.stage.shard.consumers.heartbeat(request, ClientInfo("client", "/127.0.0.1"))
        return self.stage.hosted.apply(decision)

    def everything(self):
        owned = [wire.TopicPartitions(*each) for each in by_topic_id(self.owned).items()]
        return {**self.stated, "topic_partitions": owned}

    def poll(self):
        reply = self.send(**self.everything())
        given = reply.assignment.topic_partitions
        self.epoch = reply.member_epoch
        self.owned = {(topic.topic_id, index) for topic in given for index in topic.partitions}
        return self

    def leave(self, epoch=-1):
        self.forget()
        self.send(member_epoch=epoch)

    def forget(self):
        self.epoch, self.owned = 0, set()


class ClassicConsumer:
    """A cooperative one. When it leads, it keeps what it owns and assigns nothing else."""

    def __init__(self, stage, instance_id=None, topics=("orders",), protocols=("range",)):
        self.stage = stage
        self.instance_id = instance_id
        self.topics = topics
        self.protocols = protocols
        self.forget()

    def forget(self):
        self.id, self.epoch, self.owned = "", -1, set()

    def metadata(self):
        names = self.stage.image.topic_names
        owned = [
            consumer_protocol.TopicPartition(names[topic_id], each)
            for topic_id, each in by_topic_id(self.owned).items()
            if topic_id in names
        ]
        stated = consumer_protocol.ConsumerProtocolSubscription(self.topics, None, owned)
        return (1).to_bytes(2) + codec.encode(stated, 1)

    def ask_to_join(self):
        protocols = dict.fromkeys(self.protocols, self.metadata())
        return self.stage.join(self.id, self.instance_id, protocols=protocols)

    def join(self):
        reply = _checked(self.ask_to_join().result())
        self.id, self.epoch = reply.member_id, reply.generation_id
        return self

    def sync(self):
        own = embedded.write_assignment(self.owned, self.metadata(), self.stage.image)
        shares = [sync_group.SyncGroupRequestAssignment(self.id, own)]
        request = sync_group.Request("g", self.epoch, self.id, assignments=shares)
        reply = _checked(self.stage.hosted.apply(self.stage.shard.sync(request)).result())
        self.owned = set(embedded.read_assignment(reply.assignment, self.stage.image)[0])
        return self

    def found_group(self):
        """Alone in a classic group, with all of its topics."""
        self.owned = self.stage.partitions(*self.topics)
        return self.join().sync()

    def heartbeat(self):
        sender = RequestingMember(self.id, self.instance_id, self.epoch)
        return self.stage.hosted.apply(self.stage.shard.heartbeat("g", sender))

    def poll(self):
        if not self.id or self.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS:
            self.join().sync()
        return self

    def leave(self):
        member_id = self.id
        self.forget()
        self.stage.leave(member_id)


def _checked(reply):
    if reply.error_code:
        raise ApiError(ErrorCode(reply.error_code))
    return reply
