"""What admin tools ask about producers, transactions, features, the quorum and ACLs."""

from tests.differential.actors import logs, topics
from tests.differential.actors.producers import Producer
from tests.differential.batches import Batch, Record
from tests.differential.workloads import story
from wirebroker.protocol.messages import (
    add_raft_voter,
    create_acls,
    delete_acls,
    describe_acls,
    describe_cluster,
    describe_producers,
    describe_quorum,
    describe_transactions,
    incremental_alter_configs,
    list_config_resources,
    list_transactions,
    remove_raft_voter,
    unregister_broker,
    unregister_controller,
    update_features,
    write_txn_markers,
)

_TOPIC, _BROKER, _LOGGER, _METRICS, _GROUP = 2, 4, 8, 16, 32
_STATES = ("Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "PrepareCommit", "PrepareAbort")
_ODD_STATES = ("Dead", "PrepareEpochFence", "Unknown", "ongoing", "")
_PATTERNS = (
    None,
    "",
    ".*",
    ".*txn[23]",
    "txn.*",
    r"(?i).*TXN\d",
    r"\pL+.*",
    "(",
    "(?=a)",
    r"(a)\1",
)
_AN_HOUR_MS = 3_600_000


def _describe_producers(duel, places):
    asked = [describe_producers.TopicRequest(t.name, each) for t, each in topics.by_topic(places)]
    return duel.ask(describe_producers.Request(asked))


@story
def transactions_walk(duel):
    pair = [topics.create(duel, 2), topics.create(duel)]
    producers = [Producer(duel, kip_890=each).initialise() for each in (False, False, True, True)]
    names = [producer.transactional_id for producer in producers]
    for version in list_transactions.Request.VERSIONS:
        for pattern in _PATTERNS:
            duel.ask(list_transactions.Request(transactional_id_pattern=pattern), version)
    for asked in ([], names, [""], [duel.name("unknown"), names[0], names[0]]):
        duel.ask(describe_transactions.Request(asked))
    for _ in range(60):
        producer, topic = duel.pick(*producers), duel.pick(*pair)
        match duel.pick("send", "send", "send", "offsets", "end", "end", "initialise"):
            case "send":
                producer.send(topic, duel.random.randrange(topic.partitions))
            case "offsets":
                producer.send_offsets(duel.name("group"), [(topic, 0, 1)])
            case "end":
                producer.end(duel.chance(0.5))
            case "initialise":
                producer.initialise()
        duel.ask(describe_transactions.Request([producer.transactional_id]))
        _describe_producers(duel, topics.places(duel, pair))
        listing = list_transactions.Request(
            duel.some([*_STATES, *_ODD_STATES], 5) * 2 if duel.chance(0.5) else [],
            duel.some([5_000_000, *(each.id for each in producers)], 3, least=0),
            duel.pick(-1, -1, -5, _AN_HOUR_MS),
            duel.mostly(None, *_PATTERNS),
        )
        duel.ask(listing)


@story
def producers(duel):
    topic = topics.create(duel)
    illegal = topic._replace(name="not legal")
    for places in ([], [(topic, 0)] * 2, [(topic, 1)], [(topics.missing(duel), 0), (illegal, 0)]):
        _describe_producers(duel, places)
    for epoch, sequence in ((0, 0), (0, 2), (0, 0), (1, 0)):
        records = [Record(None, b"a"), Record(None, b"b")]
        fields = {"producer_id": 5_000_000, "epoch": epoch, "sequence": sequence}
        logs.write(duel, topic, Batch(records, **fields))
        _describe_producers(duel, [(topic, 0)])


@story
def aborting_as_the_tool_does(duel):
    topic, wire = topics.create(duel), write_txn_markers
    for kip_890 in (False, True):
        Producer(duel, kip_890=kip_890).initialise().send(topic)
        states = _describe_producers(duel, [(topic, 0)]).topics[0].partitions[0].active_producers
        (hanging,) = (each for each in states if each.current_txn_start_offset >= 0)
        place = [wire.WritableTxnMarkerTopic(topic.name, [0])]
        marker = wire.WritableTxnMarker(hanging.producer_id, hanging.producer_epoch, False, place)
        duel.ask(wire.Request([marker]))
        _describe_producers(duel, [(topic, 0)])
        logs.read_all(duel, topic, logs.READ_COMMITTED)


@story
def config_resources(duel):
    wire = incremental_alter_configs
    topics.create(duel)
    given = (
        (_GROUP, duel.name("group"), "share.session.timeout.ms"),
        (_METRICS, duel.name("subscription"), "interval.ms"),
    )
    for operation in (0, 1):
        edits = [
            wire.AlterConfigsResource(kind, name, [wire.AlterableConfig(key, operation, "50000")])
            for kind, name, key in given
        ]
        duel.ask(wire.Request(edits))
        duel.ask(list_config_resources.Request(), 0)
        kinds = (_TOPIC, _BROKER, _LOGGER, _METRICS, _GROUP)
        for asked in ([], *([kind] for kind in kinds), [_TOPIC, _GROUP, _TOPIC], [0], [_TOPIC, 3]):
            duel.ask(list_config_resources.Request(asked), 1)


@story
def features(duel):
    """Nothing here changes a level, since wirebroker refuses all that would."""
    wire = update_features
    kept = [("transaction.version", 2), ("metadata.version", 33), ("kraft.version", 0)]
    for version in wire.Request.VERSIONS:
        for updates in (
            [],
            *([each] for each in kept),
            kept,
            [("transaction.version", 1)],
            [("transaction.version", 3)],
            [("transaction.version", -1)],
            [("metadata.version", 0)],
            [("metadata.version", 1000)],
            [("no.such.feature", 0)],
            [("no.such.feature", 1), *kept],
        ):
            asked = [wire.FeatureUpdateKey(*each) for each in updates]
            duel.ask(wire.Request(60_000, asked, duel.chance(0.5)), version)
    for upgrade_type in range(-1, 5):
        for level in (2, 3):
            asked = [wire.FeatureUpdateKey("transaction.version", level, False, upgrade_type)]
            duel.ask(wire.Request(60_000, asked), duel.version(wire, first=1))


@story
def quorum(duel):
    wire, log = describe_quorum, "__cluster_metadata"
    for version in wire.Request.VERSIONS:
        for places in (
            [(log, [0])],
            [(log, [1])],
            [(log, [0, 0])],
            [(log, [])],
            [(log, [0]), ("other", [0])],
            [],
        ):
            asked = [
                wire.RequestedTopicData(name, [*map(wire.RequestedPartitionData, indexes)])
                for name, indexes in places
            ]
            duel.ask(wire.Request(asked), version)
    listener = add_raft_voter.Listener("CONTROLLER", "127.0.0.1", 1)
    for cluster_id in (duel.ask(describe_cluster.Request()).cluster_id, None, "another"):
        for voter in ((1, b"d" * 16), (2, b"d" * 16), (-1, b"d" * 16), (2, bytes(16))):
            duel.ask(remove_raft_voter.Request(cluster_id, *voter))
            for version in add_raft_voter.Request.VERSIONS:
                for listeners in ([listener], []):
                    duel.ask(add_raft_voter.Request(cluster_id, 5000, *voter, listeners), version)
    for node_id in (2, -1):
        duel.ask(unregister_broker.Request(node_id))
        duel.ask(unregister_controller.Request(node_id))
    duel.ask(unregister_controller.Request(1))


@story
def acls(duel):
    literal, read, allow = 3, 3, 3
    fields = (_TOPIC, duel.name("topic"), literal, "User:alice", "*", read, allow)
    for version in create_acls.Request.VERSIONS:
        duel.ask(describe_acls.Request(*fields), version)
        for count in range(3):
            duel.ask(create_acls.Request([create_acls.AclCreation(*fields)] * count), version)
            duel.ask(delete_acls.Request([delete_acls.DeleteAclsFilter(*fields)] * count), version)
