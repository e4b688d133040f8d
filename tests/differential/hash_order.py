"""The lists that Kafka fills from a hash table, or shuffles. All others must match in order."""

from wirebroker.protocol.messages import elect_leaders, offset_fetch

# Each with the fields that tell its entries apart.
_KEYS = {
    "AddPartitionsToTxn.results_by_topic_v3_and_below": ("name",),
    "AddPartitionsToTxn.results_by_topic_v3_and_below.results_by_partition": ("partition_index",),
    "AddPartitionsToTxn.results_by_transaction": ("transactional_id",),
    "AddPartitionsToTxn.results_by_transaction.topic_results": ("name",),
    "AddPartitionsToTxn.results_by_transaction.topic_results.results_by_partition": (
        "partition_index",
    ),
    "AlterReplicaLogDirs.results": ("topic_name",),
    "AlterReplicaLogDirs.results.partitions": ("partition_index",),
    "ApiVersions.api_keys": ("api_key",),
    "ApiVersions.finalized_features": ("name",),
    "ApiVersions.supported_features": ("name",),
    "ConsumerGroupDescribe.groups": ("group_id",),
    "ConsumerGroupDescribe.groups.members": ("client_id", "member_id"),
    "ConsumerGroupDescribe.groups.members.assignment.topic_partitions": ("topic_id",),
    "ConsumerGroupDescribe.groups.members.assignment.topic_partitions.partitions": (),
    "ConsumerGroupDescribe.groups.members.subscribed_topic_names": (),
    "ConsumerGroupDescribe.groups.members.target_assignment.topic_partitions": ("topic_id",),
    "ConsumerGroupDescribe.groups.members.target_assignment.topic_partitions.partitions": (),
    "ConsumerGroupHeartbeat.assignment.topic_partitions": ("topic_id",),
    "ConsumerGroupHeartbeat.assignment.topic_partitions.partitions": (),
    "CreatePartitions.results": ("name",),
    "DeleteGroups.results": ("group_id",),
    "DeleteRecords.topics": ("name",),
    "DeleteRecords.topics.partitions": ("partition_index",),
    "DeleteTopics.responses": ("name", "topic_id"),
    "DescribeConfigs.results.configs": ("name",),
    "DescribeGroups.groups": ("group_id",),
    "DescribeGroups.groups.members": ("client_id",),
    "DescribeLogDirs.results.topics": ("name",),
    "DescribeLogDirs.results.topics.partitions": ("partition_index",),
    "DescribeProducers.topics.partitions.active_producers": ("producer_id",),
    "DescribeTransactions.transaction_states.topics": ("topic",),
    "JoinGroup.members": ("metadata",),
    "ListConfigResources.config_resources": ("resource_type", "resource_name"),
    "ListGroups.groups": ("group_id",),
    "ListOffsets.topics": ("name",),
    "ListOffsets.topics.partitions": ("partition_index",),
    "ListTransactions.transaction_states": ("transactional_id",),
    "Metadata.topics": ("name", "topic_id"),
    "Metadata.topics.partitions": ("partition_index",),
    "Produce.responses": ("name", "topic_id"),
    "Produce.responses.partition_responses": ("index",),
    "StreamsGroupDescribe.groups": ("group_id",),
    "StreamsGroupDescribe.groups.members": ("member_id",),
    "StreamsGroupDescribe.groups.members.client_tags": ("key",),
    "StreamsGroupDescribe.groups.topology.subtopologies.state_changelog_topics.topic_configs": (
        "key",
    ),
    "StreamsGroupHeartbeat.partitions_by_user_endpoint": ("user_endpoint",),
    "StreamsGroupHeartbeat.partitions_by_user_endpoint.active_partitions": ("topic",),
    "StreamsGroupHeartbeat.partitions_by_user_endpoint.standby_partitions": ("topic",),
    "ShareFetch.responses.partitions": ("partition_index",),
    "ShareGroupDescribe.groups.members": ("client_id", "member_id"),
    "WriteTxnMarkers.markers": ("producer_id",),
    "WriteTxnMarkers.markers.topics": ("name",),
    "WriteTxnMarkers.markers.topics.partitions": ("partition_index",),
}

_KEYS_WHEN_ALL_OFFSETS_ARE_ASKED = {
    "OffsetFetch.topics": ("name",),
    "OffsetFetch.topics.partitions": ("partition_index",),
    "OffsetFetch.groups.topics": ("name", "topic_id"),
    "OffsetFetch.groups.topics.partitions": ("partition_index",),
}


def unordered_lists(request):
    if isinstance(request, offset_fetch.Request) and any(
        asked.topics is None for asked in (request, *request.groups)
    ):
        return _KEYS_WHEN_ALL_OFFSETS_ARE_ASKED
    if isinstance(request, elect_leaders.Request) and request.topic_partitions is None:
        return {"ElectLeaders.replica_election_results": ("topic",)}
    return _KEYS
