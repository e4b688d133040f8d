"""TLS and mutual TLS. On either broker."""

import random
import ssl
import subprocess
from contextlib import suppress

import pytest

from compat_tests.harness.security import STORE_PASSWORD
from compat_tests.harness.toolchains import require
from tests.security.logins import connect
from tests.support.batches import batch, values_in
from tests.support.client import produce_request
from wirebroker.protocol.messages import create_delegation_token, metadata

RULES = r"RULE:^CN=(svc-[^,]*),OU=([^,]*),.*$/$1@$2/U, RULE:^CN=(.*?)\/x,.*$/$1/,DEFAULT"
OLD_SUITE = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"


@pytest.fixture(scope="module")
def guarded(secured, authority):
    settings = authority.store_settings() | {
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.mutual.ssl.principal.mapping.rules": RULES,
        "listener.name.asked.ssl.client.auth": "requested",
        "listener.name.asked.ssl.cipher.suites": OLD_SUITE,
        "listener.name.asked.ssl.enabled.protocols": "TLSv1.2",
    }
    return secured({"SSL": "SSL", "MUTUAL": "SSL", "ASKED": "SSL"}, settings)


def who_is(guarded, listener, context):
    with connect(guarded, listener, context) as client:
        return client.call(create_delegation_token.Request()).principal_name


def test_large_and_pipelined_records_pass_whole(guarded, authority):
    values = [random.Random(size).randbytes(size) for size in (1, 16_384, 900_000, 70_000, 5)]
    with connect(guarded, "SSL", authority.client_context()) as client:
        topic = client.create_topic()
        while client.list_offset(topic).error_code:
            pass
        for value in values:
            client.send(produce_request(topic, batch(value)), 11)
        offsets = [client.receive().responses[0].partition_responses[0].base_offset for _ in values]
        assert offsets == [0, 1, 2, 3, 4]
        assert values_in(client.fetch(topic).records) == dict(enumerate(values))


@pytest.mark.parametrize(
    ("name", "user"),
    [("svc-pay", "SVC-PAY@TESTS"), ("a/x", "a"), ("x, y", r"CN=x\, y,OU=tests,O=wirebroker")],
)
def test_a_certificate_names_its_user_by_the_first_rule_that_matches(
    guarded, authority, name, user
):
    assert who_is(guarded, "MUTUAL", authority.client_context(authority.pem(name))) == user


def test_a_name_is_written_as_java_writes_it(guarded, authority):
    identity = authority.pem_of_subject("CN=jo,1.2.840.113549.1.9.1=jo@example.com,DC=test")
    user = "CN=jo,1.2.840.113549.1.9.1=#160e6a6f406578616d706c652e636f6d,DC=test"
    assert who_is(guarded, "MUTUAL", authority.client_context(identity)) == user


def test_a_missing_or_foreign_certificate_gets_nothing(guarded, authority, tmp_path):
    for identity in (None, type(authority)(tmp_path).pem("stranger")):
        with pytest.raises(OSError):  # noqa: PT011  # An alert, a reset or an end: it is a race.
            who_is(guarded, "MUTUAL", authority.client_context(identity))


def test_a_certificate_that_is_only_requested_may_be_left_out(guarded, authority):
    assert who_is(guarded, "ASKED", authority.client_context()) == "ANONYMOUS"
    shown = authority.client_context(authority.pem("jo"))
    assert who_is(guarded, "ASKED", shown) == "CN=jo,OU=tests,O=wirebroker"


def test_versions_and_suites_are_limited_for_one_listener(guarded, authority):
    context = authority.client_context()
    with connect(guarded, "ASKED", context) as client:
        assert client.socket.cipher()[:2] == ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLSv1.2")
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    connect(guarded, "SSL", context).close()
    with pytest.raises(OSError):  # noqa: PT011
        connect(guarded, "ASKED", context)


def test_plaintext_is_not_served_on_a_tls_listener(guarded):
    with connect(guarded, "SSL") as client:
        client.send(metadata.Request())
        with client.socket.makefile("rb") as replies, suppress(ConnectionResetError):
            assert replies.read()[:1] in (b"", b"\x15")  # At most a TLS alert.


@pytest.mark.slow
def test_a_key_may_be_inline_and_a_trust_store_made_by_keytool(secured, authority, tmp_path):
    store = tmp_path / "trusted.p12"
    options = [
        "-noprompt",
        "-file",
        authority.path,
        "-keystore",
        store,
        "-storepass",
        STORE_PASSWORD,
    ]
    subprocess.run([require("keytool"), "-importcert", *options], check=True, capture_output=True)
    key, marker, chain = authority.pem("inline").read_text().partition("-----BEGIN CERT")
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.replace("\n", " "),
        "ssl.keystore.certificate.chain": (marker + chain).replace("\n", " "),
        "ssl.truststore.location": store,
        "ssl.truststore.password": STORE_PASSWORD,
        "ssl.client.auth": "required",
    }
    context = authority.client_context(authority.pem("jo"))
    assert who_is(secured({"SSL": "SSL"}, settings), "SSL", context).startswith("CN=jo,")
