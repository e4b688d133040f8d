"""The requests of a share consumer and of its administrator."""

from wirebroker.protocol.messages import (
    alter_share_group_offsets,
    describe_share_group_offsets,
    incremental_alter_configs,
    share_acknowledge,
    share_fetch,
)

GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)
_GROUP_RESOURCE = 32


def configuring(group_id, settings):
    wire = incremental_alter_configs
    configs = [wire.AlterableConfig(name, 0, str(value)) for name, value in settings.items()]
    return wire.Request([wire.AlterConfigsResource(_GROUP_RESOURCE, group_id, configs)])


def resetting(group_id, topic, offsets):
    """`offsets` go by partition."""
    wire = alter_share_group_offsets
    partitions = [wire.AlterShareGroupOffsetsRequestPartition(*each) for each in offsets.items()]
    return wire.Request(group_id, [wire.AlterShareGroupOffsetsRequestTopic(topic, partitions)])


def describing(group_id, topic, partitions=(0,)):
    wire = describe_share_group_offsets
    topics = [wire.DescribeShareGroupOffsetsRequestTopic(topic, partitions)]
    return wire.Request([wire.DescribeShareGroupOffsetsRequestGroup(group_id, topics)])


def only_partition(response):
    """Of a ShareFetch or a ShareAcknowledge. None if the reply does not mention it."""
    return response.responses[0].partitions[0] if response.responses else None


def deliveries_in(partition):
    """The delivery count of each acquired offset."""
    return {
        offset: each.delivery_count
        for each in (partition.acquired_records if partition else ())
        for offset in range(each.first_offset, each.last_offset + 1)
    }


class Session:
    """For one partition. It counts each request that it builds as received."""

    def __init__(self, group_id, member_id, topic_id, partition=0):
        self.ids = group_id, member_id
        self.topic_id = topic_id
        self.partition = partition
        self.epoch = 0

    def _next_epoch(self):
        self.epoch += 1
        return self.epoch - 1

    def fetching(self, wait_ms=0, max_records=500, **fields):
        topics = [
            share_fetch.FetchTopic(self.topic_id, [share_fetch.FetchPartition(self.partition)])
        ]
        usual = {"min_bytes": 1, "batch_size": max_records, "topics": topics}
        return share_fetch.Request(
            *self.ids, self._next_epoch(), wait_ms, max_records=max_records, **(usual | fields)
        )

    def acknowledging(self, verdicts):
        """`verdicts` go by offset."""
        wire = share_acknowledge
        batches = [wire.AcknowledgementBatch(n, n, [each]) for n, each in sorted(verdicts.items())]
        partitions = [wire.AcknowledgePartition(self.partition, batches)]
        topics = [wire.AcknowledgeTopic(self.topic_id, partitions)]
        return wire.Request(*self.ids, self._next_epoch(), RENEW in verdicts.values(), topics)

    def closing(self):
        self.epoch = 0
        return share_acknowledge.Request(*self.ids, -1)
