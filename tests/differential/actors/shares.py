"""A share group and its members."""

from tests.differential.actors.topics import by_topic
from tests.differential.comparison import error_codes
from wirebroker.protocol.messages import (
    alter_share_group_offsets,
    describe_share_group_offsets,
    find_coordinator,
    incremental_alter_configs,
    read_share_group_state,
    share_acknowledge,
    share_fetch,
    share_group_describe,
    share_group_heartbeat,
)

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
SHARE_KEY = 2
UNTIL_THERE_ARE_RECORDS_MS = 30_000
_GROUP_RESOURCE = 32
# The defaults differ for the first. The others would make replies depend on the clock.
SHARE_CONFIGS = {
    "share.heartbeat.interval.ms": 5000,
    "share.assignment.interval.ms": 0,
    "share.record.lock.duration.ms": 60_000,
    "share.session.timeout.ms": 60_000,
}


def succeeded(reply):
    return not any(error_codes(reply))


class ShareGroup:
    def __init__(self, duel, settings=None):
        self.duel = duel
        self.id = duel.name("share")
        wire = incremental_alter_configs
        values = (SHARE_CONFIGS | (settings or {})).items()
        configs = [wire.AlterableConfig(name, 0, str(value)) for name, value in values]
        duel.ask(wire.Request([wire.AlterConfigsResource(_GROUP_RESOURCE, self.id, configs)]))
        finding = find_coordinator.Request("", SHARE_KEY, [f"any:{'A' * 22}:0"])
        duel.wait_until(finding, 6, succeeded)

    def resetting(self, *offsets):
        """`offsets` holds (topic, partition, start offset)."""
        wire = alter_share_group_offsets
        entries = ((t, wire.AlterShareGroupOffsetsRequestPartition(*rest)) for t, *rest in offsets)
        topics = [wire.AlterShareGroupOffsetsRequestTopic(t.name, e) for t, e in by_topic(entries)]
        return wire.Request(self.id, topics)

    def start_at(self, topic, offset=0):
        self.duel.ask(self.resetting(*((topic, n, offset) for n in range(topic.partitions))))
        self.await_state(topic)
        return self

    def describing_offsets(self, *places):
        """Of all that it has, unless told."""
        wire = describe_share_group_offsets
        topics = [
            wire.DescribeShareGroupOffsetsRequestTopic(t.name, n) for t, n in by_topic(places)
        ]
        return wire.Request([wire.DescribeShareGroupOffsetsRequestGroup(self.id, topics or None)])

    def await_state(self, topic):
        """Kafka lists a share partition some time after it has replied."""

        def is_listed(reply):
            counts = {each.topic_name: len(each.partitions) for each in reply.groups[0].topics}
            return counts.get(topic.name) == topic.partitions

        self.duel.wait_until(self.describing_offsets(), 1, is_listed)

    def show_progress(self, topic, partition=0):
        wire = read_share_group_state
        self.duel.ask(self.describing_offsets((topic, partition)))
        asked = wire.ReadStateData(topic.id, [wire.PartitionData(partition, leader_epoch=0)])
        self.duel.ask(wire.Request(self.id, [asked]))

    def describe(self):
        self.duel.ask(share_group_describe.Request([self.id], self.duel.chance(0.5)))


class Member:
    def __init__(self, group, member_id, topic):
        self.duel = group.duel
        self.group = group
        self.id = member_id
        self.topic = topic
        self.epoch = self.session_epoch = 0

    def beat(self, *, topics=None, epoch=None, rack=None):
        epoch = self.epoch if epoch is None else epoch
        topics = [self.topic] if topics is None and not epoch else topics
        names = topics and [topic.name for topic in topics]
        request = share_group_heartbeat.Request(self.group.id, self.id, epoch, rack, names)
        reply = self.duel.ask(request, client_id=self.id)
        if not reply.error_code:
            self.epoch = max(reply.member_epoch, 0)
        return reply

    def fetching(self, *acknowledged, partitions=(0,), wait_ms=0, **fields):
        """`acknowledged` holds (first offset, last offset, verdicts)."""
        wire = share_fetch
        batches = [wire.AcknowledgementBatch(*each) for each in acknowledged]
        asked = [wire.FetchPartition(n, acknowledgement_batches=batches) for n in partitions]
        usual = {
            "share_session_epoch": self.session_epoch,
            "min_bytes": 1,
            "max_bytes": 1 << 20,
            "max_records": 500,
            "batch_size": 500,
            "topics": [wire.FetchTopic(self.topic.id, asked)],
        }
        return wire.Request(self.group.id, self.id, max_wait_ms=wait_ms, **(usual | fields))

    def fetch(self, *acknowledged, version=None, **fields):
        """Gives what it acquired, as (first offset, last offset)."""
        reply = self.send(self.fetching(*acknowledged, **fields), version)
        partitions = (each for topic in reply.responses for each in topic.partitions)
        return [(r.first_offset, r.last_offset) for p in partitions for r in p.acquired_records]

    def take(self, **fields):
        """There must be records. Kafka loads a share partition while its first fetch waits."""
        return self.fetch(wait_ms=UNTIL_THERE_ARE_RECORDS_MS, **fields)

    def acknowledge(self, *acknowledged, version=None, partition=0, **fields):
        wire = share_acknowledge
        batches = [wire.AcknowledgementBatch(*each) for each in acknowledged]
        usual = {
            "share_session_epoch": self.session_epoch,
            "topics": [
                wire.AcknowledgeTopic(
                    self.topic.id, [wire.AcknowledgePartition(partition, batches)]
                )
            ],
        }
        return succeeded(
            self.send(wire.Request(self.group.id, self.id, **(usual | fields)), version)
        )

    def send(self, request, version=None):
        reply = self.duel.ask(request, version, client_id=self.id)
        if not reply.error_code:
            self.session_epoch = request.share_session_epoch + 1
        return reply
