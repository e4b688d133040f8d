"""For every API: a request, and the least rights with which it is served."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from tests.security.logins import upsertion
from tests.support.batches import batch
from wirebroker.api.dispatch import find_apis
from wirebroker.protocol.errors import ErrorCode as Code
from wirebroker.security.resources import CLUSTER, Resource, ResourceType
from wirebroker.security.resources import AclOperation as Op

REQUESTS = {api.request.NAME: api.request for api in find_apis().values() if api.advertised}


class Scene(NamedTuple):
    """Each case has a topic of its own. Its group and its transactional id have the same name."""

    name: str
    id: bytes

    def target(self, kind):
        if kind == ResourceType.CLUSTER:
            return CLUSTER
        return Resource(kind, f"User:{self.name}" if kind == ResourceType.USER else self.name)


class Case(NamedTuple):
    api: str
    rights: list[tuple[Op, ResourceType]]
    build: Callable  # Given the API's message module and a scene.
    served: Code = Code.NONE  # What is left to object to, once the rights are there.
    shows: Callable | None = None  # For a reply that is filtered: whether the scene is in it.
    version: int | None = None
    code: Code | None = None  # Of a denial, where it is not that of the resource's kind.
    label: str = ""

    @property
    def name(self):
        return f"{self.api}-{self.label}" if self.label else self.api

    def request(self, scene):
        return self.build(sys.modules[REQUESTS[self.api].__module__], scene)


def on_topic(operation):
    return [(operation, ResourceType.TOPIC)]


def on_group(operation):
    return [(operation, ResourceType.GROUP)]


def on_cluster(operation):
    return [(operation, ResourceType.CLUSTER)]


def on_transaction(operation):
    return [(operation, ResourceType.TRANSACTIONAL_ID)]


def _produce(w, s, transactional_id=None, **fields):
    data = [w.PartitionProduceData(0, batch(b"v", **fields))]
    return w.Request(transactional_id, 1, 30_000, [w.TopicProduceData(s.name, s.id, data)])


def _fetch(w, s, **fields):
    asked = [w.FetchPartition(0, partition_max_bytes=1000)]
    return w.Request(topics=[w.FetchTopic(s.name, s.id, asked)], **fields)


def _share_state(topic, partition="PartitionData"):
    return lambda w, s: w.Request(s.name, [getattr(w, topic)(s.id, [getattr(w, partition)(0)])])


def _streams_heartbeat(w, s):
    topology = w.Topology(0, [w.Subtopology("0", [s.name])])
    tasks = {"active_tasks": [], "standby_tasks": [], "warmup_tasks": []}
    return w.Request(
        s.name, "m", rebalance_timeout_ms=1000, topology=topology, process_id="p", **tasks
    )


def _configs(resource_type, name=None):
    def build(w, s):
        resource = getattr(w, "AlterConfigsResource", None) or w.DescribeConfigsResource
        return w.Request([resource(resource_type, s.name if name is None else name)])

    return build


_NO_ACL = (ResourceType.TOPIC, "nothing", 3, "User:nobody", "*", Op.READ, 3)
_READ_BOTH = on_group(Op.READ) + on_topic(Op.READ)
_SUBSCRIBE = on_group(Op.READ) + on_topic(Op.DESCRIBE)
_DESCRIBE_BOTH = on_group(Op.DESCRIBE) + on_topic(Op.DESCRIBE)
_ALTER, _DESCRIBE, _AS_BROKER = (
    on_cluster(op) for op in (Op.ALTER, Op.DESCRIBE, Op.CLUSTER_ACTION)
)
_NO_GROUP, _NO_MEMBER = Code.GROUP_ID_NOT_FOUND, Code.UNKNOWN_MEMBER_ID
_NO_PRODUCER = Code.INVALID_PRODUCER_ID_MAPPING

CASES = [
    Case("ApiVersions", [], lambda w, s: w.Request("tests", "1")),
    Case("SaslHandshake", [], lambda w, s: w.Request("PLAIN"), Code.ILLEGAL_SASL_STATE),
    Case("SaslAuthenticate", [], lambda w, s: w.Request(b""), Code.ILLEGAL_SASL_STATE),
    Case("Produce", on_topic(Op.WRITE), _produce),
    Case(
        "Produce",
        on_transaction(Op.WRITE) + on_topic(Op.WRITE),
        lambda w, s: _produce(w, s, s.name, producer=(7, 0), transactional=True),
        _NO_PRODUCER,
        label="transactional",
    ),
    Case("Fetch", on_topic(Op.READ), _fetch),
    Case("Fetch", on_topic(Op.READ), _fetch, version=12, label="by-name"),
    Case(
        "ListOffsets",
        on_topic(Op.DESCRIBE),
        lambda w, s: w.Request(
            -1, 0, [w.ListOffsetsTopic(s.name, [w.ListOffsetsPartition(0, -1, -1)])]
        ),
    ),
    Case(
        "OffsetForLeaderEpoch",
        on_topic(Op.DESCRIBE),
        lambda w, s: w.Request(
            -1, [w.OffsetForLeaderTopic(s.name, [w.OffsetForLeaderPartition(0)])]
        ),
    ),
    Case(
        "Metadata",
        on_topic(Op.DESCRIBE),
        lambda w, s: w.Request([w.MetadataRequestTopic(name=s.name)]),
    ),
    Case(
        "Metadata",
        on_topic(Op.DESCRIBE),
        lambda w, s: w.Request([w.MetadataRequestTopic(s.id, None)]),
        label="by-id",
    ),
    Case(
        "Metadata",
        on_topic(Op.DESCRIBE),
        lambda w, s: w.Request(None),
        shows=lambda r, s: s.name in [t.name for t in r.topics],
        label="all",
    ),
    Case(
        "DescribeTopicPartitions",
        on_topic(Op.DESCRIBE),
        lambda w, s: w.Request([w.TopicRequest(s.name)]),
    ),
    Case(
        "DescribeTopicPartitions",
        on_topic(Op.DESCRIBE),
        lambda w, s: w.Request(),
        shows=lambda r, s: s.name in [t.name for t in r.topics],
        label="all",
    ),
    Case(
        "DescribeCluster",
        _DESCRIBE,
        lambda w, s: w.Request(True),
        shows=lambda r, s: r.cluster_authorized_operations,
    ),
    Case(
        "CreateTopics",
        on_cluster(Op.CREATE),
        lambda w, s: w.Request([w.CreatableTopic(f"{s.name}-2", 1, 1)]),
        code=Code.TOPIC_AUTHORIZATION_FAILED,
    ),
    Case(
        "CreateTopics",
        on_topic(Op.CREATE),
        lambda w, s: w.Request([w.CreatableTopic(s.name, 1, 1)]),
        Code.TOPIC_ALREADY_EXISTS,
        label="by-topic",
    ),
    Case(
        "DeleteTopics",
        on_topic(Op.DELETE),
        lambda w, s: w.Request([w.DeleteTopicState(s.name)], timeout_ms=30_000),
    ),
    Case(
        "DeleteTopics",
        on_topic(Op.DELETE),
        lambda w, s: w.Request([w.DeleteTopicState(None, s.id)], timeout_ms=30_000),
        label="by-id",
    ),
    Case(
        "CreatePartitions",
        on_topic(Op.ALTER),
        lambda w, s: w.Request([w.CreatePartitionsTopic(s.name, 2, None)], 30_000),
    ),
    Case(
        "DeleteRecords",
        on_topic(Op.DELETE),
        lambda w, s: w.Request(
            [w.DeleteRecordsTopic(s.name, [w.DeleteRecordsPartition(0, 0)])], 30_000
        ),
    ),
    Case(
        "DescribeProducers",
        on_topic(Op.READ),
        lambda w, s: w.Request([w.TopicRequest(s.name, [0])]),
    ),
    Case("FindCoordinator", on_group(Op.DESCRIBE), lambda w, s: w.Request("", 0, [s.name])),
    Case(
        "FindCoordinator",
        on_transaction(Op.DESCRIBE),
        lambda w, s: w.Request("", 1, [s.name]),
        label="transaction",
    ),
    Case(
        "FindCoordinator",
        _AS_BROKER,
        lambda w, s: w.Request("", 2, ["g:AAAAAAAAAAAAAAAAAAAAAg:0"]),
        label="share",
    ),
    Case(
        "JoinGroup",
        on_group(Op.READ),
        lambda w, s: w.Request(
            s.name, 10_000, 10_000, "", None, "consumer", [w.JoinGroupRequestProtocol("range")]
        ),
        Code.MEMBER_ID_REQUIRED,
    ),
    Case(
        "SyncGroup",
        on_group(Op.READ),
        lambda w, s: w.Request(s.name, 1, "m", None, "consumer", "range"),
        _NO_MEMBER,
    ),
    Case("Heartbeat", on_group(Op.READ), lambda w, s: w.Request(s.name, 1, "m"), _NO_MEMBER),
    Case(
        "LeaveGroup",
        on_group(Op.READ),
        lambda w, s: w.Request(s.name, "", [w.MemberIdentity("m")]),
        _NO_MEMBER,
    ),
    Case(
        "OffsetCommit",
        _READ_BOTH,
        lambda w, s: w.Request(
            s.name,
            topics=[
                w.OffsetCommitRequestTopic(s.name, s.id, [w.OffsetCommitRequestPartition(0, 1)])
            ],
        ),
    ),
    Case(
        "OffsetFetch",
        _DESCRIBE_BOTH,
        lambda w, s: w.Request(
            groups=[
                w.OffsetFetchRequestGroup(
                    s.name, topics=[w.OffsetFetchRequestTopics(s.name, s.id, [0])]
                )
            ]
        ),
    ),
    Case(
        "OffsetDelete",
        on_group(Op.DELETE) + on_topic(Op.READ),
        lambda w, s: w.Request(
            s.name, [w.OffsetDeleteRequestTopic(s.name, [w.OffsetDeleteRequestPartition(0)])]
        ),
    ),
    Case("DescribeGroups", on_group(Op.DESCRIBE), lambda w, s: w.Request([s.name])),
    Case(
        "ListGroups",
        on_group(Op.DESCRIBE),
        lambda w, s: w.Request(),
        shows=lambda r, s: s.name in [g.group_id for g in r.groups],
    ),
    Case(
        "ListGroups", _DESCRIBE, lambda w, s: w.Request(), shows=lambda r, s: r.groups, label="all"
    ),
    Case("DeleteGroups", on_group(Op.DELETE), lambda w, s: w.Request([s.name])),
    Case(
        "ConsumerGroupHeartbeat",
        _SUBSCRIBE,
        lambda w, s: w.Request(s.name, "m", 0, None, None, 1000, [s.name], topic_partitions=[]),
    ),
    Case(
        "ConsumerGroupDescribe", on_group(Op.DESCRIBE), lambda w, s: w.Request([s.name]), _NO_GROUP
    ),
    Case("StreamsGroupHeartbeat", _SUBSCRIBE, _streams_heartbeat),
    Case(
        "StreamsGroupDescribe", on_group(Op.DESCRIBE), lambda w, s: w.Request([s.name]), _NO_GROUP
    ),
    Case(
        "StreamsGroupTopologyDescriptionUpdate",
        on_group(Op.READ),
        lambda w, s: w.Request(s.name, "m", topology_description=w.TopologyDescription()),
        Code.UNSUPPORTED_VERSION,
    ),
    Case("ShareGroupHeartbeat", _SUBSCRIBE, lambda w, s: w.Request(s.name, "m", 0, None, [s.name])),
    Case("ShareGroupDescribe", on_group(Op.DESCRIBE), lambda w, s: w.Request([s.name]), _NO_GROUP),
    Case(
        "ShareFetch",
        _READ_BOTH,
        lambda w, s: w.Request(
            s.name, "m", 0, 0, 0, 1000, 10, 10, topics=[w.FetchTopic(s.id, [w.FetchPartition(0)])]
        ),
    ),
    Case(
        "ShareAcknowledge",
        on_group(Op.READ),
        lambda w, s: w.Request(s.name, "m", 1),
        Code.SHARE_SESSION_NOT_FOUND,
    ),
    Case(
        "DescribeShareGroupOffsets",
        _DESCRIBE_BOTH,
        lambda w, s: w.Request(
            [
                w.DescribeShareGroupOffsetsRequestGroup(
                    s.name, [w.DescribeShareGroupOffsetsRequestTopic(s.name, [0])]
                )
            ]
        ),
    ),
    Case(
        "AlterShareGroupOffsets",
        _READ_BOTH,
        lambda w, s: w.Request(
            s.name,
            [
                w.AlterShareGroupOffsetsRequestTopic(
                    s.name, [w.AlterShareGroupOffsetsRequestPartition(0, 0)]
                )
            ],
        ),
    ),
    Case(
        "DeleteShareGroupOffsets",
        on_group(Op.DELETE) + on_topic(Op.READ),
        lambda w, s: w.Request(s.name, [w.DeleteShareGroupOffsetsRequestTopic(s.name)]),
    ),
    Case("InitializeShareGroupState", _AS_BROKER, _share_state("InitializeStateData")),
    Case("ReadShareGroupState", _AS_BROKER, _share_state("ReadStateData"), Code.INVALID_REQUEST),
    Case("WriteShareGroupState", _AS_BROKER, _share_state("WriteStateData"), Code.INVALID_REQUEST),
    Case("DeleteShareGroupState", _AS_BROKER, _share_state("DeleteStateData")),
    Case("ReadShareGroupStateSummary", _AS_BROKER, _share_state("ReadStateSummaryData")),
    Case("InitProducerId", on_transaction(Op.WRITE), lambda w, s: w.Request(s.name, 10_000)),
    Case(
        "InitProducerId",
        on_cluster(Op.IDEMPOTENT_WRITE),
        lambda w, s: w.Request(None),
        label="idempotent",
    ),
    Case(
        "InitProducerId",
        on_topic(Op.WRITE),
        lambda w, s: w.Request(None),
        code=Code.CLUSTER_AUTHORIZATION_FAILED,
        label="as-a-writer",
    ),
    Case(
        "AddPartitionsToTxn",
        on_transaction(Op.WRITE) + on_topic(Op.WRITE),
        lambda w, s: w.Request((), s.name, 7, 0, [w.AddPartitionsToTxnTopic(s.name, [0])]),
        _NO_PRODUCER,
        version=3,
    ),
    Case(
        "AddPartitionsToTxn",
        _AS_BROKER,
        lambda w, s: w.Request(
            [
                w.AddPartitionsToTxnTransaction(
                    s.name, 7, 0, False, [w.AddPartitionsToTxnTopic(s.name, [0])]
                )
            ]
        ),
        _NO_PRODUCER,
        label="from-a-broker",
    ),
    Case(
        "AddOffsetsToTxn",
        on_transaction(Op.WRITE) + on_group(Op.READ),
        lambda w, s: w.Request(s.name, 7, 0, s.name),
        _NO_PRODUCER,
    ),
    Case(
        "TxnOffsetCommit",
        on_transaction(Op.WRITE) + _READ_BOTH,
        lambda w, s: w.Request(
            s.name,
            s.name,
            7,
            0,
            topics=[
                w.TxnOffsetCommitRequestTopic(
                    s.name, s.id, [w.TxnOffsetCommitRequestPartition(0, 1)]
                )
            ],
        ),
        _NO_PRODUCER,
    ),
    Case("EndTxn", on_transaction(Op.WRITE), lambda w, s: w.Request(s.name, 7, 0), _NO_PRODUCER),
    Case(
        "WriteTxnMarkers",
        _AS_BROKER,
        lambda w, s: w.Request(
            [w.WritableTxnMarker(7, 0, False, [w.WritableTxnMarkerTopic(s.name, [0])])]
        ),
    ),
    Case(
        "WriteTxnMarkers",
        _ALTER,
        lambda w, s: w.Request(
            [w.WritableTxnMarker(7, 0, False, [w.WritableTxnMarkerTopic(s.name, [0])])]
        ),
        label="from-a-tool",
    ),
    Case("DescribeTransactions", on_transaction(Op.DESCRIBE), lambda w, s: w.Request([s.name])),
    Case(
        "ListTransactions",
        on_transaction(Op.DESCRIBE),
        lambda w, s: w.Request(),
        shows=lambda r, s: s.name in [t.transactional_id for t in r.transaction_states],
    ),
    *(
        Case(api, on(operation), _configs(*resource), label=label)
        for api, operation in [
            ("DescribeConfigs", Op.DESCRIBE_CONFIGS),
            ("AlterConfigs", Op.ALTER_CONFIGS),
            ("IncrementalAlterConfigs", Op.ALTER_CONFIGS),
        ]
        for label, on, resource in [
            ("topic", on_topic, [2]),
            ("group", on_group, [32]),
            ("broker", on_cluster, [4, "1"]),
        ]
    ),
    Case("IncrementalAlterConfigs", on_cluster(Op.ALTER_CONFIGS), _configs(8, "1"), label="logger"),
    Case("ListConfigResources", on_cluster(Op.DESCRIBE_CONFIGS), lambda w, s: w.Request()),
    Case("DescribeLogDirs", _DESCRIBE, lambda w, s: w.Request([])),
    Case(
        "AlterReplicaLogDirs",
        _ALTER,
        lambda w, s: w.Request(
            [w.AlterReplicaLogDir("/none", [w.AlterReplicaLogDirTopic(s.name, [0])])]
        ),
        Code.LOG_DIR_NOT_FOUND,
    ),
    Case(
        "ElectLeaders",
        _ALTER,
        lambda w, s: w.Request(0, [w.TopicPartitions(s.name, [0])]),
        Code.ELECTION_NOT_NEEDED,
    ),
    Case(
        "AlterPartitionReassignments",
        _ALTER,
        lambda w, s: w.Request(
            topics=[w.ReassignableTopic(s.name, [w.ReassignablePartition(0, [1])])]
        ),
    ),
    Case("ListPartitionReassignments", _DESCRIBE, lambda w, s: w.Request()),
    Case(
        "DescribeQuorum",
        _DESCRIBE,
        lambda w, s: w.Request(
            [w.RequestedTopicData("__cluster_metadata", [w.RequestedPartitionData(0)])]
        ),
    ),
    Case(
        "UpdateFeatures",
        _ALTER,
        lambda w, s: w.Request(60_000, [w.FeatureUpdateKey("none", 1)]),
        Code.INVALID_UPDATE_VERSION,
    ),
    Case("UnregisterBroker", _ALTER, lambda w, s: w.Request(99), Code.BROKER_ID_NOT_REGISTERED),
    Case(
        "UnregisterController",
        _ALTER,
        lambda w, s: w.Request(99),
        Code.CONTROLLER_ID_NOT_REGISTERED,
    ),
    Case("AddRaftVoter", _ALTER, lambda w, s: w.Request("another"), Code.INCONSISTENT_CLUSTER_ID),
    Case(
        "RemoveRaftVoter", _ALTER, lambda w, s: w.Request("another"), Code.INCONSISTENT_CLUSTER_ID
    ),
    Case("DescribeAcls", _DESCRIBE, lambda w, s: w.Request(*_NO_ACL)),
    Case("CreateAcls", _ALTER, lambda w, s: w.Request([w.AclCreation(*_NO_ACL)])),
    Case("DeleteAcls", _ALTER, lambda w, s: w.Request([w.DeleteAclsFilter(*_NO_ACL)])),
    Case("DescribeClientQuotas", on_cluster(Op.DESCRIBE_CONFIGS), lambda w, s: w.Request()),
    Case(
        "AlterClientQuotas",
        on_cluster(Op.ALTER_CONFIGS),
        lambda w, s: w.Request(
            [
                w.RequestedEntryData(
                    [w.EntityData("user", "nobody")], [w.OpData("producer_byte_rate", 1000)]
                )
            ]
        ),
    ),
    Case("DescribeUserScramCredentials", _DESCRIBE, lambda w, s: w.Request([])),
    Case(
        "AlterUserScramCredentials",
        _ALTER,
        lambda w, s: w.Request([], [upsertion("nobody", "secret")]),
    ),
    Case(
        "CreateDelegationToken",
        [(Op.CREATE_TOKENS, ResourceType.USER)],
        lambda w, s: w.Request("User", s.name),
    ),
    Case(
        "DescribeDelegationToken",
        [(Op.DESCRIBE_TOKENS, ResourceType.USER)],
        lambda w, s: w.Request(None),
        shows=lambda r, s: r.tokens,
    ),
    Case(
        "RenewDelegationToken", [], lambda w, s: w.Request(b"none"), Code.DELEGATION_TOKEN_NOT_FOUND
    ),
    Case(
        "ExpireDelegationToken",
        [],
        lambda w, s: w.Request(b"none"),
        Code.DELEGATION_TOKEN_NOT_FOUND,
    ),
]
