"""A security setting that cannot be honoured stops the start, by name, and shows no secret."""

import pytest

from compat_tests.harness.brokers import BrokerFailure, Wirebroker
from compat_tests.harness.security import PLAIN_MODULE, WITH_ACLS, Authority, jaas, plain_users
from wirebroker.config.settings import SettingError, Settings
from wirebroker.security.listener_security import inter_broker_security, security_by_listener
from wirebroker.security.sasl.jaas import read_options

PLAIN = {"sasl.enabled.mechanisms": "PLAIN", "sasl.jaas.config": plain_users("ann")}
OAUTH = {
    "sasl.enabled.mechanisms": "OAUTHBEARER",
    "sasl.oauthbearer.jwks.endpoint.url": "file:///no/such/keys.json",
    "sasl.oauthbearer.expected.audience": "kafka",
    "sasl.oauthbearer.expected.issuer": "issuer",
}


def complaint_about(protocol, given):
    texts = {name: str(value) for name, value in given.items()}

    def start():
        values = Settings({"listeners": f"{protocol}://localhost:1", **texts}).static
        security_by_listener(values)
        inter_broker_security(values)

    with pytest.raises(SettingError) as refusal:
        start()
    assert "-secret" not in str(refusal.value)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "no GSSAPI"),
        (
            {"sasl.enabled.mechanisms": "PLAIN,GSSAPI", "sasl.jaas.config": plain_users("a")},
            "no GSSAPI",
        ),
        ({"sasl.enabled.mechanisms": "plain"}, "no 'plain'"),
        ({"sasl.enabled.mechanisms": "PLAIN"}, "PLAIN has no users"),
        (PLAIN | {"sasl.jaas.config": plain_users("ann")[:-1]}, "semicolon"),
        (PLAIN | {"sasl.jaas.config": plain_users("ann")[:-2] + ";"}, "never closed"),
        (PLAIN | {"sasl.jaas.config": jaas("com.example.Ldap", user_a="a-secret")}, "login module"),
        (PLAIN | {"sasl.server.callback.handler.class": "com.example.Ldap"}, "no Java class"),
        (PLAIN | {"principal.builder.class": "com.example.Names"}, "no Java class"),
        (PLAIN, "sasl.mechanism.inter.broker.protocol is GSSAPI"),
        (
            PLAIN
            | {
                "sasl.mechanism.inter.broker.protocol": "PLAIN",
                "sasl.jaas.config": jaas(PLAIN_MODULE, user_a="a-secret"),
            },
            "Brokers have no login",
        ),
        ({"sasl.enabled.mechanisms": "OAUTHBEARER"}, "does not accept unsigned tokens"),
        (OAUTH, "gives no key set"),
        (OAUTH | {"sasl.oauthbearer.expected.issuer": ""}, "allow.unverified.issuer"),
        (OAUTH | {"sasl.oauthbearer.expected.audience": ""}, "allow.unverified.audience"),
    ],
)
def test_of_sasl(given, cause):
    assert cause in complaint_about("SASL_PLAINTEXT", given)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ssl.keystore.location": ""}, "TLS needs a key"),
        ({"ssl.keystore.location": "/no/such.p12"}, "No such file"),
        ({"ssl.keystore.password": "wrong-secret"}, "check ssl.keystore.password"),
        (
            {"ssl.keystore.key": "my-secret", "ssl.keystore.location": ""},
            "Cannot open ssl.keystore.key",
        ),
        ({"ssl.keystore.key": "my-secret"}, "Both ssl.keystore.key and"),
        ({"listener.name.ssl.ssl.truststore.certificates": "x"}, "Both ssl.truststore"),
        ({"ssl.client.auth": "required", "ssl.truststore.location": ""}, "there is no truststore"),
        ({"ssl.enabled.protocols": "TLSv1.1"}, "list TLSv1.2 or TLSv1.3"),
        ({"ssl.cipher.suites": "TLS_AES_256_GCM_SHA384"}, "all or none"),
        ({"ssl.cipher.suites": "TLS_NO_SUCH"}, "OpenSSL has none"),
        ({"ssl.principal.mapping.rules": "RULE:(/x/"}, "regular expression"),
        ({"ssl.principal.mapping.rules": "DEFAULT,CN"}, "'CN'"),
    ],
)
def test_of_tls(authority, given, cause):
    assert cause in complaint_about("SSL", authority.store_settings() | given)


def test_a_jks_store_is_refused_with_the_line_that_converts_it(tmp_path):
    (store := tmp_path / "my keys.jks").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2")
    complaint = complaint_about("SSL", {"ssl.keystore.location": store})
    assert f"keytool -importkeystore -srckeystore '{store}' -destkeystore" in complaint


def test_a_key_must_go_with_its_certificate(authority):
    key = authority.pem("one").read_text().partition("-----BEGIN CERT")[0]
    given = {"ssl.keystore.key": key, "ssl.keystore.certificate.chain": authority.path.read_text()}
    assert "does not match the key" in complaint_about("SSL", given)


def test_pem_is_read_as_people_save_it(authority, tmp_path):
    text = "Bag Attributes: é\n" + authority.pem("one").read_text().rstrip()
    (path := tmp_path / "saved.pem").write_bytes(text.replace("\n", " \r\n").encode("utf-8-sig"))
    given = {"listeners": "SSL://localhost:1", "ssl.keystore.location": str(path)}
    assert security_by_listener(Settings(given).static)["SSL"].tls


def test_jaas_options_may_be_quoted_either_way_or_not_at_all():
    text = """m Required // a "note"
        a = "x; \\"y\\"" /* another */ b='é=\\\\' c=plain-word d="" ; """
    assert read_options("setting", text, "m") == {
        "a": 'x; "y"',
        "b": "é=\\",
        "c": "plain-word",
        "d": "",
    }


@pytest.mark.slow
@pytest.mark.parametrize("lacks", ["rights", "trust", "password"])
def test_brokers_that_cannot_call_each_other_say_why_and_stop(tmp_path, authority, lacks):
    plain = {
        "listeners": "SASL_PLAINTEXT://localhost:0",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
    }
    mistaken = jaas(PLAIN_MODULE, username="a", password="one", user_a="other")
    given, cause = {
        "rights": (WITH_ACLS | {"super.users": "User:admin"}, "add the brokers' principal"),
        "trust": (
            authority.store_settings()
            | Authority(tmp_path).trust_settings()
            | {"listeners": "SSL://localhost:0"},
            "its certificate is not trusted",
        ),
        "password": (PLAIN | plain | {"sasl.jaas.config": mistaken}, "refuses the login"),
    }[lacks]
    with pytest.raises(BrokerFailure, match=f"(?s)exited with status 1.*{cause}") as failure:
        Wirebroker(tmp_path, given, brokers=2).start()
    assert "Traceback" not in str(failure.value)
