"""Quotas: how they are stored, which one counts, and what a client is told. On either broker."""

import time
from itertools import count

import pytest

from compat_tests.harness.security import plain_users
from compat_tests.harness.waiting import assert_becomes, settled
from tests.differential.actors.topics import creatable
from tests.security.limits import altering, listed, set_quotas
from tests.security.logins import codes_in, connect, logged_in
from tests.support.batches import batch
from tests.support.client import fetch_request, produce_request
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    api_versions,
    create_partitions,
    create_topics,
    delete_topics,
    find_coordinator,
    metadata,
    streams_group_heartbeat,
)

PRODUCED, FETCHED, PLENTY = "producer_byte_rate", "consumer_byte_rate", 10**12
EXACT, DEFAULT, ANY = 0, 1, 2
SPENT = ErrorCode.THROTTLING_QUOTA_EXCEEDED


@pytest.fixture(scope="module")
def guarded(secured):
    settings = {
        "offsets.topic.num.partitions": 1,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": plain_users(
            "ann", *(f"u{n}" for n in range(8))
        ),
    }
    return secured({"SASL": "SASL_PLAINTEXT"}, settings)


@pytest.fixture
def admin(guarded):
    with connect(guarded, "PLAINTEXT") as client:
        yield client
        for entity, limits in listed(client).items():
            set_quotas(client, dict(entity), **dict.fromkeys(limits))


def ready_topic(admin):
    topic = admin.create_topic()
    settled(lambda: not admin.list_offset(topic).error_code)
    return topic


def pause_after_producing(guarded, topic, user, client_id):
    with logged_in(guarded, user, client_id=client_id) as client:
        return client.call(produce_request(topic, batch(bytes(50_000))), 11).throttle_time_ms


def test_filters_select_by_name_by_default_and_by_type(admin):
    entities = [
        {"user": "ann"},
        {"user": None},
        {"user": "ann", "client-id": "c"},
        {"client-id": None},
    ]
    for entity in entities:
        set_quotas(admin, entity, producer_byte_rate=PLENTY)
    ann, anyone, pair, _ = (frozenset(each.items()) for each in entities)
    assert set(listed(admin, ("user", EXACT, "ann"))) == {ann, pair}
    assert set(listed(admin, ("user", EXACT, "ann"), strict=True)) == {ann}
    assert set(listed(admin, ("user", DEFAULT, None))) == {anyone}
    assert set(listed(admin, ("user", ANY, None))) == {ann, anyone, pair}
    assert listed(admin, strict=True) == {}


@pytest.mark.parametrize(
    ("entity", "limits"),
    [
        ({}, {PRODUCED: 1}),
        ({"group": "g"}, {PRODUCED: 1}),
        ({"user": ""}, {PRODUCED: 1}),
        ({"user": "ann", "ip": None}, {PRODUCED: 1}),
        ({"ip": None}, {PRODUCED: 1}),
        ({"user": "ann"}, {"connection_creation_rate": 1}),
        ({"user": "ann"}, {FETCHED: 1, PRODUCED: 0.5}),
        ({"user": "ann"}, {PRODUCED: -1}),
    ],
)
def test_a_bad_quota_is_refused_whole(admin, entity, limits):
    assert codes_in(admin.call(altering(entity, limits))) == {ErrorCode.INVALID_REQUEST}
    assert not codes_in(admin.call(altering({"user": "ann"}, {PRODUCED: 1}, validate_only=True)))
    assert listed(admin) == {}


@pytest.mark.parametrize("rank", range(7))
def test_the_more_specific_quota_counts(guarded, admin, rank):
    topic, user, client_id = ready_topic(admin), f"u{rank}", f"c{rank}"
    by_precedence = [
        *(
            {"user": name, **client}
            for name in (user, None)
            for client in ({"client-id": client_id}, {"client-id": None}, {})
        ),
        {"client-id": client_id},
        {"client-id": None},
    ]
    set_quotas(admin, by_precedence[rank + 1], producer_byte_rate=1000)
    assert settled(lambda: pause_after_producing(guarded, topic, user, client_id)) > 30_000
    set_quotas(admin, by_precedence[rank], producer_byte_rate=PLENTY)
    assert_becomes(lambda: pause_after_producing(guarded, topic, user, client_id), 0)


def test_a_client_over_its_quota_is_answered_and_then_not_heard(guarded, admin):
    topic = ready_topic(admin)
    admin.produce(topic, batch(bytes(50_000)))
    set_quotas(admin, {"client-id": "greedy"}, consumer_byte_rate=1000)
    with connect(guarded, "PLAINTEXT", client_id="greedy") as greedy:
        assert settled(lambda: greedy.call(fetch_request(topic), 12).throttle_time_ms) > 30_000
        greedy.send(metadata.Request())
        assert admin.call(fetch_request(topic), 12).throttle_time_ms == 0
        greedy.socket.settimeout(0.2)
        with pytest.raises(TimeoutError):
            greedy.receive()


def test_a_fetch_over_its_quota_gets_no_records_and_is_not_charged_for_them(guarded, admin):
    large, small = ready_topic(admin), ready_topic(admin)
    admin.produce(large, batch(bytes(50_000)))
    admin.produce(small, batch(b"v"))
    set_quotas(admin, {"client-id": "refused"}, consumer_byte_rate=1000)

    def fetched(topic, **fields):
        with connect(guarded, "PLAINTEXT", client_id="refused") as client:
            return client.call(fetch_request(topic, **fields), 12)

    opened = fetched(large, offset=1, session_epoch=0)
    assert settled(lambda: fetched(large).throttle_time_ms)
    for epoch, session_id, kept in ((-1, 0, 0), (0, 0, 0), (1, *[opened.session_id] * 2)):
        reply = fetched(large, session_id=session_id, session_epoch=epoch)
        assert reply.throttle_time_ms > 30_000
        assert (reply.error_code, reply.session_id, list(reply.responses)) == (0, kept, [])
    assert fetched(small).responses[0].partitions[0].records
    set_quotas(admin, {"client-id": "refused"}, consumer_byte_rate=PLENTY)
    resumed = fetched(large, session_id=opened.session_id, session_epoch=2)
    assert resumed.responses[0].partitions[0].records


def test_a_fetch_over_the_request_quota_gets_no_records(guarded, admin):
    topic = ready_topic(admin)
    admin.produce(topic, batch(b"v"))
    set_quotas(admin, {"client-id": "hasty"}, request_percentage=0.0001)
    with connect(guarded, "PLAINTEXT", client_id="hasty") as hasty:
        replies = (hasty.call(fetch_request(topic), 12) for _ in range(100))
        assert not next(each for each in replies if each.throttle_time_ms).responses


def test_request_time_counts_work_and_not_waiting(guarded, admin):
    topic = ready_topic(admin)
    set_quotas(admin, {"client-id": "patient"}, request_percentage=2)
    set_quotas(admin, {"client-id": "busy"}, request_percentage=0.0001)
    with connect(guarded, "PLAINTEXT", client_id="patient") as patient:
        assert (
            patient.call(fetch_request(topic, max_wait_ms=300, min_bytes=1), 12).throttle_time_ms
            == 0
        )
    with connect(guarded, "PLAINTEXT", client_id="busy") as busy:
        assert 0 < settled(lambda: busy.call(metadata.Request(None)).throttle_time_ms) <= 1000


def test_partitions_are_made_only_as_fast_as_the_quota_allows(guarded, admin):
    set_quotas(admin, {"client-id": "maker"}, controller_mutation_rate=0.1)
    time.sleep(0.2)  # Kafka's controller follows the quotas apart from its broker.

    def outcome(request, version=None):
        with connect(guarded, "PLAINTEXT", client_id="maker") as maker:
            response = maker.call(request, version)
        return codes_in(response), response.throttle_time_ms > 0

    def making(name):
        return create_topics.Request([create_topics.CreatableTopic(name, 5, 1)])

    refused = {ErrorCode.THROTTLING_QUOTA_EXCEEDED}, True
    assert outcome(making("first")) == (set(), False)
    assert outcome(making("second")) == refused
    growing = create_partitions.Request(
        [create_partitions.CreatePartitionsTopic("first", 6, None)], 30_000
    )
    assert outcome(growing) == refused
    assert outcome(making("by-an-old-client"), 5) == (set(), True)


def spend_mutations(guarded, admin, client_id):
    """Returns the topic that used up the quota, and a function to call as that client."""
    set_quotas(admin, {"client-id": client_id}, controller_mutation_rate=0.01)

    def call(request, version=None):
        with connect(guarded, "PLAINTEXT", client_id=client_id) as client:
            return client.call(request, version)

    names = (f"{client_id}-{n}" for n in count())
    settled(lambda: codes_in(call(create_topics.Request([creatable(next(names))]))) == {SPENT})
    return f"{client_id}-0", call


def test_a_spent_mutation_quota_hides_no_other_error(guarded, admin):
    existing, call = spend_mutations(guarded, admin, "spent")

    def creating(name, **fields):
        return create_topics.Request([creatable(name, **fields)])

    def growing(name, total, *brokers):
        assigned = [create_partitions.CreatePartitionsAssignment([each]) for each in brokers]
        topic = create_partitions.CreatePartitionsTopic(name, total, assigned or None)
        return create_partitions.Request([topic], 30_000)

    def deleting(name):
        return delete_topics.Request([delete_topics.DeleteTopicState(name)], timeout_ms=30_000)

    on_no_broker = {"partitions": -1, "replicas": -1, "assignments": [(0, [9])]}
    for request, code in (
        (creating(existing), ErrorCode.TOPIC_ALREADY_EXISTS),
        (creating("not legal"), ErrorCode.INVALID_TOPIC_EXCEPTION),
        (creating("new", configs={"retention.ms": "long"}), ErrorCode.INVALID_CONFIG),
        (creating("new", partitions=0), ErrorCode.INVALID_PARTITIONS),
        (creating("new", replicas=9), ErrorCode.INVALID_REPLICATION_FACTOR),
        (creating("new", **on_no_broker), ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        (creating("new"), SPENT),
        (growing("new", 2), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        (growing(existing, 1), ErrorCode.INVALID_PARTITIONS),
        (growing(existing, 3, 1), ErrorCode.INVALID_REPLICA_ASSIGNMENT),
        (growing(existing, 2, 9), SPENT),
        (deleting("new"), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        (deleting(existing), SPENT),
    ):
        reply = call(request)
        assert (codes_in(reply), reply.throttle_time_ms > 0) == ({code}, code == SPENT), request


def test_topics_made_on_first_use_count_against_the_mutation_quota(guarded, admin):
    set_quotas(admin, {"client-id": "asker"}, controller_mutation_rate=0.01)
    time.sleep(0.2)  # Kafka's controller follows the quotas apart from its broker.

    def asking(name):
        return metadata.Request([metadata.MetadataRequestTopic(name=name)], True)

    with connect(guarded, "PLAINTEXT", client_id="asker") as asker:
        assert_becomes(lambda: codes_in(asker.call(asking("within"))), set())
        for _ in range(5):
            reply = asker.call(asking("beyond"))
            assert codes_in(reply) == {ErrorCode.UNKNOWN_TOPIC_OR_PARTITION}
            assert reply.throttle_time_ms == 0
            time.sleep(0.05)  # Kafka would make it after its reply.
    assert_becomes(lambda: codes_in(admin.call(asking("beyond"))), set())


def test_a_streams_groups_internal_topics_count_against_the_mutation_quota(guarded, admin):
    source, call = spend_mutations(guarded, admin, "streamer")
    wire, changelog = streams_group_heartbeat, "streamer-changelog"
    stateful = wire.Subtopology("0", [source], state_changelog_topics=[wire.TopicInfo(changelog)])
    joining = wire.Request(
        "streamer",
        "member",
        rebalance_timeout_ms=60_000,
        topology=wire.Topology(0, [stateful]),
        active_tasks=[],
        standby_tasks=[],
        warmup_tasks=[],
        process_id="process",
    )
    settled(lambda: not admin.call(find_coordinator.Request("streamer"), 3).error_code)
    assert settled(lambda: "quota" in str(call(joining).status))
    assert changelog not in [each.name for each in admin.call(metadata.Request(None)).topics]


@pytest.mark.slow
def test_an_address_that_connects_too_often_is_turned_away(guarded, admin):
    set_quotas(admin, {"ip": "127.0.0.1"}, connection_creation_rate=1)

    def is_turned_away():
        with connect(guarded, "SASL") as client:
            client.send(api_versions.Request("tests", "1"))
            return client.is_closed_by_broker()

    assert not is_turned_away()
    assert settled(is_turned_away)
