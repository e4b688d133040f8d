"""Quotas: how they are stored, which one counts, and what a client is told. On either broker."""

import time

import pytest

from compat_tests.harness.security import plain_users
from compat_tests.harness.waiting import assert_becomes, settled
from tests.security.limits import altering, listed, set_quotas
from tests.security.logins import codes_in, connect, logged_in
from tests.support.batches import batch
from tests.support.client import fetch_request, produce_request
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import api_versions, create_partitions, create_topics, metadata

PRODUCED, FETCHED, PLENTY = "producer_byte_rate", "consumer_byte_rate", 10**12
EXACT, DEFAULT, ANY = 0, 1, 2


@pytest.fixture(scope="module")
def guarded(secured):
    settings = {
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


@pytest.mark.slow
def test_an_address_that_connects_too_often_is_turned_away(guarded, admin):
    set_quotas(admin, {"ip": "127.0.0.1"}, connection_creation_rate=1)

    def is_turned_away():
        with connect(guarded, "SASL") as client:
            client.send(api_versions.Request("tests", "1"))
            return client.is_closed_by_broker()

    assert not is_turned_away()
    assert settled(is_turned_away)
