"""What wirebroker does about security that Kafka does otherwise, or not at all."""

import shlex
import stat
from contextlib import suppress

import pytest

from compat_tests.harness.security import WITH_ACLS, plain_users, secured_broker
from compat_tests.harness.waiting import settled
from tests.security.limits import set_quotas
from tests.security.logins import acl, choose, codes_in, connect, grant, log_in_plain, logged_in
from tests.support.batches import batch
from tests.support.client import fetch_request
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import heartbeat, incremental_alter_configs, metadata
from wirebroker.security.acls import PatternType, PermissionType
from wirebroker.security.resources import AclOperation, Resource


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, authority):
    settings = (
        WITH_ACLS
        | authority.store_settings()
        | {
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.jaas.config": plain_users("admin", "ann"),
            "connection.authentication.timeout.ms": 500,
            "listener.name.few.max.connections": 1,
        }
    )
    protocols = {"SASL": "SASL_PLAINTEXT", "SSL": "SSL", "FEW": "PLAINTEXT"}
    broker, ports = secured_broker(
        "wirebroker", tmp_path_factory.mktemp("guards"), protocols, settings
    )
    broker.ports = ports
    with broker:
        yield broker


def advice_after(broker, group_id):
    before = len(broker.output())
    with logged_in(broker, "ann") as ann:
        assert (
            ann.call(heartbeat.Request(group_id)).error_code == ErrorCode.GROUP_AUTHORIZATION_FAILED
        )
    (line,) = settled(lambda: broker.output()[before:]).splitlines()
    assert f"User:ann is denied Read on Group {group_id!r}" in line
    return shlex.split(line.partition("kafka-acls --bootstrap-server HOST:PORT ")[2])


def test_a_denial_is_logged_with_the_command_that_would_allow_it(guarded):
    adding = ["--add", "--allow-principal", "User:ann", "--operation", "Read", "--group"]
    assert advice_after(guarded, "it's $(mine)") == [*adding, "it's $(mine)"]
    assert advice_after(guarded, "two\nlines") == [*adding, r"two\nlines"]
    with logged_in(guarded, "admin") as admin:
        grant(
            admin,
            acl(
                "*",
                AclOperation.ALL,
                Resource.group("shut"),
                PatternType.PREFIXED,
                PermissionType.DENY,
            ),
        )
    assert " ".join(advice_after(guarded, "shut-out")) == (
        "--remove --deny-principal User:* --operation All --group shut "
        "--resource-pattern-type prefixed"
    )


@pytest.mark.slow
def test_one_that_does_not_log_in_is_closed_and_one_that_has_is_not(guarded):
    with (
        logged_in(guarded, "ann") as ann,
        connect(guarded, "SSL") as mute,
        connect(guarded, "SASL") as halfway,
    ):
        choose(halfway, "PLAIN")
        assert mute.is_closed_by_broker()
        assert halfway.is_closed_by_broker()
        assert ann.call(metadata.Request()).brokers


def test_a_failed_login_is_logged_by_name_however_often_another_client_fails(guarded):
    for _ in range(12):
        with connect(guarded, "SASL") as stray:
            stray.send(metadata.Request())
            assert stray.is_closed_by_broker()
    with connect(guarded, "SASL") as client:
        log_in_plain(client, "ann", "wrong")
    line = "authenticate as 'ann' with PLAIN: Invalid username or password (listener SASL)"
    assert settled(lambda: line in guarded.output())


def test_a_listener_has_a_limit_of_its_own(guarded):
    with connect(guarded, "FEW") as first:
        assert first.call(metadata.Request()).brokers
        with connect(guarded, "FEW") as second, logged_in(guarded, "ann"):
            assert second.is_closed_by_broker()


def test_the_file_of_credentials_is_its_owners_alone(guarded):
    modes = {stat.S_IMODE(path.stat().st_mode) for path in guarded.log_dir.glob("metadata.sqlite*")}
    assert modes == {0o600}


def test_a_listeners_security_cannot_seem_to_change_while_it_runs(guarded):
    w = incremental_alter_configs
    change = w.AlterableConfig("listener.name.ssl.ssl.client.auth", 0, "required")
    with logged_in(guarded, "admin") as admin:
        response = admin.call(w.Request([w.AlterConfigsResource(4, "1", [change])]))
    assert codes_in(response) == {ErrorCode.INVALID_REQUEST}


def test_no_security_setting_is_reported_as_idle(guarded):
    assert "not yet in effect" not in guarded.output()
    assert "Unknown setting" not in guarded.output()


def test_a_fetch_quota_is_not_shed_by_a_new_connection_or_a_brokers_client_id(guarded):
    with logged_in(guarded, "admin") as admin:
        topic, cluster_id = admin.create_topic(), admin.call(metadata.Request()).cluster_id
        admin.produce(topic, batch(bytes(9000)))
        set_quotas(admin, {"client-id": f"x@{cluster_id}"}, consumer_byte_rate=1000)
    first, second = (logged_in(guarded, "admin", client_id=f"x@{cluster_id}") for _ in range(2))
    with first, second:
        assert first.fetch(topic).records
        refused = second.call(fetch_request(topic), 12)
        assert refused.throttle_time_ms
        assert not refused.responses


def test_a_batch_larger_than_the_whole_fetch_quota_is_sent_after_the_throttle_time(guarded):
    with logged_in(guarded, "admin") as admin:
        topic = admin.create_topic()
        admin.produce(topic, batch(bytes(510_000)))
        set_quotas(admin, {"client-id": "modest"}, consumer_byte_rate=50_000)
    with logged_in(guarded, "admin", client_id="modest") as client:
        assert not client.call(fetch_request(topic), 12).responses
        assert len(client.fetch(topic).records) > 510_000


@pytest.mark.slow
def test_a_paused_client_that_leaves_gives_up_its_place(guarded):
    with logged_in(guarded, "admin") as admin:
        topic = admin.create_topic()
        set_quotas(admin, {"client-id": "leaver"}, producer_byte_rate=1)

    def is_served():
        with connect(guarded, "FEW", client_id="leaver") as client, suppress(ConnectionError):
            return client.produce(topic, batch(bytes(1000)))

    assert settled(is_served).base_offset == 0
    assert settled(is_served).base_offset == 1
