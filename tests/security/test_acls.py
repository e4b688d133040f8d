"""What ACLs mean, and how they are listed and removed. On either broker."""

from itertools import count

import pytest

from compat_tests.harness.security import WITH_ACLS, plain_users
from compat_tests.harness.waiting import assert_becomes, settled
from tests.security.logins import acl, codes_in, described_acls, grant, logged_in
from tests.support.client import fetch_request
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    consumer_group_describe,
    consumer_group_heartbeat,
    create_acls,
    create_topics,
    delete_acls,
    delete_topics,
    fetch,
    find_coordinator,
    init_producer_id,
    metadata,
)
from wirebroker.security.acls import PatternType, PermissionType
from wirebroker.security.resources import CLUSTER, AclOperation, Resource, ResourceType

DENY, PREFIXED, topic = PermissionType.DENY, PatternType.PREFIXED, Resource.topic
READ, WRITE, DESCRIBE, ALL = (
    AclOperation.READ,
    AclOperation.WRITE,
    AclOperation.DESCRIBE,
    AclOperation.ALL,
)
SETTINGS = WITH_ACLS | {
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.sasl.plain.sasl.jaas.config": plain_users("admin", "ann", "bob", "cy", "di"),
    "offsets.topic.num.partitions": 1,
    "group.consumer.assignment.interval.ms": 0,
}


@pytest.fixture(scope="module")
def guarded(secured):
    return secured({"SASL": "SASL_PLAINTEXT"}, SETTINGS)


@pytest.fixture
def admin(guarded):
    with logged_in(guarded, "admin") as client:
        yield client


def ask_about(client, name, *, creates=False):
    request = metadata.Request([metadata.MetadataRequestTopic(name=name)], creates, False, True)
    return client.call(request).topics[0]


def rights_on(broker, user, name):
    """Empty if it may not even describe it."""
    with logged_in(broker, user) as client:
        bits = ask_about(client, name).topic_authorized_operations
    return {each for each in AclOperation if bits >> each & 1}


def test_an_allow_implies_describe_and_a_deny_implies_nothing(guarded, admin):
    grant(
        admin,
        acl("ann", READ, topic("implied")),
        acl("ann", AclOperation.ALTER_CONFIGS, topic("implied")),
        acl("bob", WRITE, topic("implied")),
        acl("bob", WRITE, topic("implied"), permission=DENY),
    )
    of_settings = {AclOperation.ALTER_CONFIGS, AclOperation.DESCRIBE_CONFIGS}
    assert rights_on(guarded, "ann", "implied") == {READ, DESCRIBE, *of_settings}
    assert rights_on(guarded, "bob", "implied") == {DESCRIBE}
    assert rights_on(guarded, "cy", "implied") == set()


def test_a_deny_by_prefix_beats_an_allow_by_name_but_not_a_super_user(guarded, admin):
    grant(
        admin,
        acl("*", READ, topic("pay"), PREFIXED),
        acl("ann", ALL, topic("payroll")),
        acl("*", ALL, topic("payr"), PREFIXED, DENY),
    )
    assert rights_on(guarded, "ann", "payments") == {READ, DESCRIBE}
    assert rights_on(guarded, "ann", "payroll") == rights_on(guarded, "ann", "pa") == set()
    assert len(rights_on(guarded, "admin", "payroll")) == 8


@pytest.mark.parametrize(
    ("host", "applies"), [("127.0.0.1", True), ("127.0.0.0/8", True), ("192.0.2.0/24", False)]
)
def test_an_acl_may_name_a_host_or_a_network(guarded, admin, host, applies):
    name = "from-" + host.replace("/", "-")
    grant(admin, acl("ann", DESCRIBE, topic(name), host=host))
    assert bool(rights_on(guarded, "ann", name)) == applies


def test_a_wildcard_covers_every_name_and_a_deny_of_it_leaves_no_idempotent_writer(guarded, admin):
    grant(admin, acl("di", WRITE, topic("*")))
    assert rights_on(guarded, "di", "anything") == {WRITE, DESCRIBE}
    with logged_in(guarded, "di") as client:
        assert_becomes(lambda: client.call(init_producer_id.Request(None)).error_code, 0)
        grant(admin, acl("di", WRITE, topic("one")), acl("di", ALL, topic("*"), permission=DENY))
        refusal = client.call(init_producer_id.Request(None)).error_code
    assert refusal == ErrorCode.CLUSTER_AUTHORIZATION_FAILED


def test_a_topic_is_made_on_first_use_only_for_one_who_may_create_it(guarded, admin):
    grant(admin, acl("ann", DESCRIBE, topic("auto")), acl("bob", ALL, topic("auto")))
    with logged_in(guarded, "ann") as ann, logged_in(guarded, "bob") as bob:
        assert (
            ask_about(ann, "auto", creates=True).error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED
        )
        assert ask_about(ann, "auto").error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        assert_becomes(lambda: ask_about(bob, "auto", creates=True).error_code, 0)


def test_a_new_topics_settings_are_shown_only_to_one_who_may_see_them(guarded, admin):
    grant(admin, acl("ann", AclOperation.CREATE, topic("unseen")))
    with logged_in(guarded, "ann") as ann:
        (made,) = ann.call(
            create_topics.Request([create_topics.CreatableTopic("unseen", 1, 1)])
        ).topics
    assert (made.error_code, list(made.configs), made.num_partitions) == (0, [], -1)
    assert made.topic_config_error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED


def test_a_refused_deletion_by_id_names_the_topic_only_to_one_who_may_describe_it(guarded, admin):
    seen, hidden = admin.create_topic(), admin.create_topic()
    grant(admin, acl("ann", DESCRIBE, topic(seen)))
    settled(lambda: not ask_about(admin, hidden).error_code)
    ids = [ask_about(admin, name).topic_id for name in (seen, hidden)]
    states = [delete_topics.DeleteTopicState(None, each) for each in ids]
    with logged_in(guarded, "ann") as ann:
        results = ann.call(delete_topics.Request(states, timeout_ms=30_000)).responses
    assert codes_in(results) == {ErrorCode.TOPIC_AUTHORIZATION_FAILED}
    assert {each.topic_id: each.name for each in results} == {ids[0]: seen, ids[1]: None}
    assert hidden not in str(results)


def test_a_pattern_gets_only_topics_that_its_subscriber_may_describe(guarded, admin):
    ids = {name: ask_about(admin, admin.create_topic(name)).topic_id for name in ("re-a", "re-b")}
    group = Resource.group("by-pattern")
    grant(
        admin, acl("ann", READ, group), acl("ann", READ, topic("re-a")), acl("bob", DESCRIBE, group)
    )
    settled(lambda: not codes_in(admin.call(find_coordinator.Request("", 0, [group.name]))))
    request = consumer_group_heartbeat.Request(
        group.name, "m", 0, None, None, 1000, None, "re-.*", None, []
    )

    def assigned():
        response = ann.call(request)
        request.member_epoch = response.member_epoch
        return response.assignment and [t.topic_id for t in response.assignment.topic_partitions]

    with logged_in(guarded, "ann") as ann, logged_in(guarded, "bob") as bob:
        assert settled(assigned) == [ids["re-a"]]
        described = bob.call(consumer_group_describe.Request([group.name]))
    assert codes_in(described) == {ErrorCode.TOPIC_AUTHORIZATION_FAILED}


def test_filters_select_by_name_by_pattern_and_by_what_would_apply(admin):
    literal, prefixed, other = made = [
        acl("cy", WRITE, Resource.transactional_id("tx-1")),
        acl("cy", WRITE, Resource.transactional_id("tx-"), PREFIXED),
        acl("cy", DESCRIBE, Resource.transactional_id("tx-1"), PREFIXED, DENY),
    ]
    grant(admin, *made, literal)

    def selected(name, pattern, operation=AclOperation.ANY):
        return (
            ResourceType.TRANSACTIONAL_ID,
            name,
            pattern,
            "User:cy",
            None,
            operation,
            PermissionType.ANY,
        )

    assert described_acls(admin, *selected("tx-1", PatternType.LITERAL)) == {literal}
    assert described_acls(admin, *selected("tx-1", PatternType.ANY)) == {literal, other}
    assert described_acls(admin, *selected("tx-1", PatternType.MATCH)) == set(made)
    assert described_acls(admin, *selected("tx-2", PatternType.MATCH)) == {prefixed}
    doomed = delete_acls.DeleteAclsFilter(*selected(None, PatternType.ANY, WRITE))
    (result,) = admin.call(delete_acls.Request([doomed])).filter_results
    assert sorted(each.resource_name for each in result.matching_acls) == ["tx-", "tx-1"]
    assert_becomes(lambda: described_acls(admin, *selected(None, PatternType.ANY)), {other})


@pytest.mark.parametrize(
    "bad",
    [
        acl("ann", READ, Resource(ResourceType.CLUSTER, "mine")),
        acl("ann", READ, topic("")),
        acl("ann", READ, CLUSTER)._replace(principal="ann"),
        acl("ann", READ, CLUSTER, host=""),
        acl("ann", READ, CLUSTER, host="192.0.2.0/33"),
    ],
)
def test_a_bad_acl_fails_alone(admin, bad):
    good = acl("cy", READ, topic("beside-a-bad-one"))
    request = create_acls.Request([create_acls.AclCreation(*each) for each in (bad, good)])
    assert [each.error_code for each in admin.call(request).results] == [
        ErrorCode.INVALID_REQUEST,
        0,
    ]


@pytest.mark.slow
def test_everyone_may_be_allowed_what_no_acl_names(secured):
    lenient = secured(
        {"SASL": "SASL_PLAINTEXT"}, SETTINGS | {"allow.everyone.if.no.acl.found": True}
    )
    with logged_in(lenient, "admin") as admin:
        grant(admin, acl("ann", READ, topic("anns"), PREFIXED))
    lenient.stop()
    lenient.start()
    assert len(rights_on(lenient, "bob", "free")) == 8
    assert rights_on(lenient, "bob", "anns-own") == set()


def test_a_fetch_session_is_authorized_again_at_each_fetch(guarded, admin):
    name = admin.create_topic()
    right = acl("ann", READ, topic(name))
    grant(admin, right)
    with logged_in(guarded, "ann") as ann, logged_in(guarded, "bob") as bob:
        settled(lambda: ann.fetch(name).error_code == 0)
        session_id = ann.call(fetch_request(name, session_epoch=0), 12).session_id
        epochs = count(1)

        def codes(client):
            request = fetch.Request(session_id=session_id, session_epoch=next(epochs))
            return codes_in(client.call(request, 12))

        denied = {ErrorCode.TOPIC_AUTHORIZATION_FAILED}
        assert [codes(each) for each in (ann, ann, bob)] == [set(), set(), denied]
        assert [codes(ann) for _ in range(3)] == [set()] * 3
        admin.call(delete_acls.Request([delete_acls.DeleteAclsFilter(*right)]))
        assert_becomes(lambda: codes(ann), denied)
