"""Three brokers whose only listener is SASL_SSL, in one process or on ZooKeeper."""

import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.security import SCRAM_MODULE, WITH_ACLS, jaas
from compat_tests.harness.waiting import assert_becomes
from compat_tests.harness.zookeeper import ProcessCluster, ZooKeeper
from tests.security.limits import listed, set_quotas
from tests.security.logins import (
    acl,
    add_scram_user,
    choose,
    codes_in,
    connect,
    grant,
    log_in_scram,
    say,
)
from tests.support.batches import batch
from tests.support.client import fetch_request, produce_request
from wirebroker.api.dispatch import find_apis
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import create_topics, delete_acls, fetch, metadata
from wirebroker.security.resources import CLUSTER, AclOperation, Resource

pytestmark = pytest.mark.slow

INTERNAL = [api.request for api in find_apis().values() if not api.advertised]


def settings_with(authority, session_ms=0):
    return (
        WITH_ACLS
        | authority.store_settings()
        | {
            "listeners": "SASL_SSL://localhost:0",
            "super.users": "User:admin",
            "sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
            "sasl.jaas.config": jaas(SCRAM_MODULE, username="admin", password="secret"),
            "connections.max.reauth.ms": session_ms,
            "default.replication.factor": 3,
            "min.insync.replicas": 3,
        }
    )


@pytest.fixture
def at(authority):
    """A client of the broker on that port, logged in unless it names no user."""
    with ExitStack() as connected:

        def at(port, user=None):
            client = connect(SimpleNamespace(ports={"": port}), "", authority.client_context())
            connected.enter_context(client)
            assert user is None or log_in_scram(client, user, "secret").error_code == 0
            return client

        yield at


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, authority):
    with Wirebroker(tmp_path_factory.mktemp("secured"), settings_with(authority), 3) as running:
        yield running


def leaders_port(client, topic):
    described = client.call(metadata.Request([metadata.MetadataRequestTopic(name=topic)]))
    leader = described.topics[0].partitions[0].leader_id
    return next(each.port for each in described.brokers if each.node_id == leader)


def test_a_request_that_is_passed_on_is_judged_as_its_clients(cluster, at):
    admin = at(cluster.port, "admin")
    add_scram_user(admin, "ann", "secret")
    grant(admin, *(acl("ann", AclOperation.CREATE, Resource.topic(f"anns-{n}")) for n in range(3)))
    for step in range(3):
        wanted = [create_topics.CreatableTopic(f"{who}-{step}", 1, 3) for who in ("anns", "bobs")]
        made = at(cluster.port + step, "ann").call(create_topics.Request(wanted)).topics
        assert [each.error_code for each in made] == [0, ErrorCode.TOPIC_AUTHORIZATION_FAILED]


@pytest.mark.parametrize("kind", INTERNAL, ids=lambda kind: kind.NAME)
def test_an_api_between_brokers_takes_a_login_and_the_cluster_action_right(cluster, at, kind):
    admin, stranger = at(cluster.port, "admin"), at(cluster.port)
    stranger.send(kind())
    assert stranger.is_closed_by_broker()
    add_scram_user(admin, kind.NAME, "secret")
    client, denied = at(cluster.port, kind.NAME), ErrorCode.CLUSTER_AUTHORIZATION_FAILED
    request = kind(bytes(10)) if kind.NAME == "Envelope" else kind()
    assert codes_in(client.call(request)) == {denied}
    grant(admin, acl(kind.NAME, AclOperation.CLUSTER_ACTION, CLUSTER))
    assert denied not in codes_in(client.call(request))


def test_a_long_scram_message_is_refused_unread(cluster, at):
    client = at(cluster.port)
    choose(client, "SCRAM-SHA-256")
    assert "at most" in say(client, b"n,,n=admin,r=nonce" + b",a" * 10_000).error_message


def test_the_right_to_read_is_no_right_to_fetch_as_a_follower(cluster, at):
    admin = at(cluster.port, "admin")
    topic = admin.create_topic()
    add_scram_user(admin, "reader", "secret")
    grant(admin, acl("reader", AclOperation.READ, Resource.topic(topic)))
    reader = at(leaders_port(admin, topic), "reader")
    assert reader.fetch(topic).error_code == 0
    assert reader.fetch(topic, replica_id=2).error_code == ErrorCode.TOPIC_AUTHORIZATION_FAILED


def revoke(admin, granted):
    admin.call(delete_acls.Request([delete_acls.DeleteAclsFilter(*granted)]))


def test_a_followers_idle_session_is_refused_once_its_right_is_revoked(cluster, at):
    admin, right = at(cluster.port, "admin"), acl("copier", AclOperation.CLUSTER_ACTION, CLUSTER)
    topic = admin.create_topic()
    add_scram_user(admin, "copier", "secret")
    grant(admin, right)
    port = leaders_port(admin, topic)
    follower, follower_id = at(port, "copier"), (port - cluster.port + 1) % 3 + 1
    opened = follower.call(fetch_request(topic, 0, replica_id=follower_id, session_epoch=0), 12)

    def errors_at(epoch):
        request = fetch.Request(
            replica_id=follower_id, session_id=opened.session_id, session_epoch=epoch
        )
        response = follower.call(request, 12)
        assert response.error_code == 0
        return [data.error_code for each in response.responses for data in each.partitions]

    assert errors_at(1) == errors_at(2) == []
    revoke(admin, right)
    assert errors_at(3) == [ErrorCode.TOPIC_AUTHORIZATION_FAILED]


def test_a_brokers_client_id_is_exempt_from_quotas_only_with_the_cluster_action_right(cluster, at):
    admin, right = at(cluster.port, "admin"), acl("peer", AclOperation.CLUSTER_ACTION, CLUSTER)
    topic = admin.create_topic()
    add_scram_user(admin, "peer", "secret")
    grant(admin, right, acl("peer", AclOperation.WRITE, Resource.topic(topic)))
    set_quotas(admin, {"user": "peer"}, producer_byte_rate=10_000)
    peer = at(leaders_port(admin, topic), "peer")
    peer._client_id = f"broker-9@{admin.call(metadata.Request([])).cluster_id}"
    request = produce_request(topic, batch(bytes(101_000)))

    assert peer.call(request, 12).throttle_time_ms == 0
    revoke(admin, right)
    assert peer.call(request, 12).throttle_time_ms > 0


def test_replication_outlasts_the_brokers_sessions_and_every_clients_quota(tmp_path, authority, at):
    with Wirebroker(tmp_path, settings_with(authority, session_ms=2000), 3) as cluster:
        topic = at(cluster.port, "admin").create_topic()
        port = leaders_port(at(cluster.port, "admin"), topic)
        set_quotas(at(port, "admin"), {"user": None}, consumer_byte_rate=1)
        for offset in range(3):
            assert at(port, "admin").produce(topic, batch(bytes(300_000))).base_offset == offset
            time.sleep(1.1)
    assert "Closing the connection" not in cluster.output()


def test_zookeeper_keeps_credentials_acls_and_quotas(tmp_path, authority, at):
    with (
        ZooKeeper(tmp_path / "zookeeper") as zookeeper,
        ProcessCluster(zookeeper, tmp_path, settings_with(authority)) as cluster,
    ):
        admin = at(cluster.brokers[2].port, "admin")
        topic = admin.create_topic()
        add_scram_user(admin, "ann", "secret")
        grant(admin, acl("ann", AclOperation.WRITE, Resource.topic(topic)))
        set_quotas(admin, {"user": "gone"}, producer_byte_rate=10**9)
        set_quotas(admin, {"user": "gone"}, producer_byte_rate=None)
        set_quotas(admin, {"user": "ann"}, producer_byte_rate=10**9)
        protocols = cluster.read("/brokers/ids/1")["listener_security_protocol_map"]
        assert protocols == {"SASL_SSL": "SASL_SSL"}
        for broker in cluster.brokers.values():
            broker.stop()
        for broker in cluster.brokers.values():
            broker.start()
        admin = at(cluster.brokers[1].port, "admin")
        assert list(listed(admin)) == [frozenset({("user", "ann")})]
        assert_becomes(
            lambda: at(leaders_port(admin, topic), "ann").produce(topic, batch(b"v")).error_code, 0
        )


def test_a_followers_long_poll_does_not_outlast_its_session(tmp_path, authority, at):
    settings = settings_with(authority, session_ms=2000) | {"replica.fetch.wait.max.ms": 20_000}
    with Wirebroker(tmp_path, settings, 3) as cluster:
        at(cluster.port, "admin").create_topic(partitions=3)
        time.sleep(2.3)
        topic = at(cluster.port, "admin").create_topic(partitions=3)  # Its followers hurry.
        port = leaders_port(at(cluster.port, "admin"), topic)
        assert at(port, "admin").produce(topic, batch(b"x")).error_code == 0
    assert "Closing the connection" not in cluster.output()
