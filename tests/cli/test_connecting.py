"""ping, and what the commands say when they cannot get through."""

import socket

import javaproperties
import pytest

from compat_tests.harness.brokers import free_ports
from compat_tests.harness.security import (
    PLAIN_MODULE,
    SCRAM_MODULE,
    Authority,
    jaas,
    password_of,
    plain_users,
    secured_broker,
)
from tests.support.commands import command

ENV_PROVIDER = "org.apache.kafka.common.config.provider.EnvVarConfigProvider"


def test_ping_passes_over_an_address_that_is_down(broker):
    [closed] = free_ports(1)
    said = command("ping", "-b", f"127.0.0.1:{closed},PLAINTEXT://{broker.bootstrap_servers}")
    assert said.succeeded() == f"Broker 1 answers at {broker.bootstrap_servers}\n"


def test_ping_fails_where_nothing_listens_or_nothing_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        unanswered = command("ping", "-b", address, "--timeout", 0.3)
    refused = command("ping", "-b", address, "--timeout", 0.2, "--json")

    assert f"{address}: it does not answer" in unanswered.complaint()
    assert f"{address}: connection refused" in refused.complaint()
    assert refused.out.startswith('{"ok": false')


@pytest.mark.parametrize("address", ["localhost", "", "localhost:0", "localhost:70000", "::1:9092"])
def test_a_bad_address_is_refused(address):
    assert "write HOST:PORT" in command("ping", "-b", address).complaint()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def ports(tmp_path_factory, authority, broker):
    """ASTRAY advertises a closed port, and STRANGER that of another cluster."""
    ann = {"username": "ann", "password": password_of("ann")}
    settings = authority.store_settings() | {
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": plain_users("ann"),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": jaas(SCRAM_MODULE, **ann),
        "inter.broker.listener.name": "SASL",
        "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
    }
    kinds = {"SSL": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
    kinds |= {"ASTRAY": "PLAINTEXT", "STRANGER": "PLAINTEXT"}
    secured, ports = secured_broker("wirebroker", tmp_path_factory.mktemp("tls"), kinds, settings)
    advertised = {name: f"127.0.0.1:{ports[name]}" for name in (*kinds, "PLAINTEXT")}
    advertised |= {"ASTRAY": f"127.0.0.1:{free_ports(1)[0]}", "STRANGER": broker.bootstrap_servers}
    secured.overrides["advertised.listeners"] = ",".join(map("://".join, advertised.items()))
    with secured:
        yield ports


@pytest.fixture
def ping(ports, tmp_path):
    def ping(listener, settings, *flags):
        path = tmp_path / "client.properties"
        path.write_text(javaproperties.dumps({k: str(v) for k, v in settings.items()}))
        return command(
            "ping", "-b", f"127.0.0.1:{ports[listener]}", "--command-config", path, *flags
        )

    return ping


@pytest.mark.slow
def test_ping_blames_advertised_listeners(ping):
    assert "advertised.listeners must name" in ping("ASTRAY", {}, "--timeout", 0.8).complaint()
    assert "another cluster answers" in ping("STRANGER", {}, "--timeout", 0.8).complaint()
    assert "Broker 1 advertises" in ping("ASTRAY", {}, "--bootstrap-only").succeeded()


def login(mechanism, password):
    module = PLAIN_MODULE if mechanism == "PLAIN" else SCRAM_MODULE
    return {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": jaas(module, username="ann", password=password),
    }


@pytest.mark.slow
def test_kafkas_client_settings_get_through_tls_and_sasl(ping, authority):
    tls = authority.trust_settings() | {"security.protocol": "ssl"}
    for listener, settings in [
        ("SSL", tls),
        ("MUTUAL", tls | authority.store_settings("ann")),
        ("SASL", tls | login("PLAIN", password_of("ann"))),
        ("SASL", tls | login("scram-sha-512", password_of("ann"))),
    ]:
        assert "Broker 1 answers" in ping(listener, settings).succeeded()


@pytest.mark.slow
def test_an_applications_settings_are_named_as_ignored_and_do_no_harm(ping, authority, monkeypatch):
    monkeypatch.setenv("PASSWORD", password_of("ann"))
    used = {
        "config.providers": "env",
        "config.providers.env.class": ENV_PROVIDER,
        "ssl.enabled.protocols": "TLSv1.3,",
        **authority.trust_settings(),
        **login("PLAIN", "${env:PASSWORD}"),
    }
    ignored = {
        "request.timeout.ms": 20000,
        "acks": "all",
        "group.id": "billing",
        "client.dns.lookup": "use_all_dns_ips",
        "partitioner.class": "Ours",
        "ssl.protocol": "TLSv1.3",
        "ssl.client.auth": "none",
        "sasl.kerberos.service.name": "kafka",
        "sasl.username": "ann",
        "schema.registry.ssl.keystore.location": "absent",
        "basic.auth.user.info": "${env:ABSENT}",
    }
    said = ping("SASL", used | ignored)
    assert (said.status, said.out.startswith("Broker 1 answers")) == (0, True)
    assert said.err == f"wirebroker: These client settings are ignored: {', '.join(ignored)}.\n"


@pytest.mark.parametrize(
    "text", ["sasl.mechanism=PLAIN", "security.protocol=PLAINTEXT\nssl.truststore.location=absent"]
)
def test_plaintext_may_come_with_unused_security_settings(broker, tmp_path, text):
    (path := tmp_path / "client.properties").write_text(text)
    said = command("ping", "-b", broker.bootstrap_servers, "--command-config", path)
    assert (said.status, "are ignored: s" in said.err) == (0, True)


@pytest.mark.slow
def test_a_mismatch_of_security_settings_is_named(ping, authority):
    tls = authority.trust_settings() | {"security.protocol": "SSL"}
    for listener, settings, cause in [
        ("SSL", {"security.protocol": "SSL"}, "certificate is not trusted"),
        ("SSL", tls | login("PLAIN", "x"), "it has no SASL"),
        ("SASL", tls | login("PLAIN", "wrong"), "refuses the login"),
        ("SASL", tls | login("SCRAM-SHA-256", "x"), "it offers PLAIN, SCRAM-SHA-512"),
    ]:
        assert cause in ping(listener, settings).complaint()


@pytest.mark.full
def test_a_listener_that_hangs_up_points_to_the_protocol(ping, authority):
    tls = authority.trust_settings() | {"security.protocol": "SSL"}
    for listener, settings in [("SSL", {}), ("PLAINTEXT", tls), ("SASL", tls)]:
        assert "security.protocol" in ping(listener, settings, "--timeout", 2).complaint()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bootstrap.server=localhost:1", "Did you mean bootstrap.servers?"),
        ("SECURITY_PROTOCOL=SSL", "Did you mean security.protocol?"),
        ("producer.security.protocol=SSL", "Did you mean security.protocol?"),
        ("security.protocol=SSL\nssl.ca.location=ca.pem", "Did you mean ssl.truststore.location?"),
        ("security.protocol=SSL\nssl.engine.factory.class=Pinning", "runs no Java class"),
        ("security.protocol=SASL_SSL\nsasl.username=ann", "Did you mean sasl.jaas.config?"),
        ("partitioner.class=Ours", "does not support partitioner.class"),
        ("transactional.id=a", "does not support transactional.id"),
        ("security.protocl=SSL", "Did you mean security.protocol?"),
        ("ssl.truststore.location=ca.pem", "no effect while security.protocol is PLAINTEXT"),
        ("security.protocol=SASL_PLAINTEXT", "'GSSAPI' for sasl.mechanism"),
        ("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN", "Set sasl.jaas.config"),
    ],
)
def test_a_setting_that_is_not_safe_to_ignore_is_refused_by_name(broker, tmp_path, text, cause):
    (path := tmp_path / "client.properties").write_text(text)
    said = command("produce", "a", "b", "-b", broker.bootstrap_servers, "--command-config", path)
    assert cause in said.complaint()
