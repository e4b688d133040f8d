"""Logging in by each mechanism, logging in again, and delegation tokens. On either broker."""

import json
import time
from base64 import b64encode
from contextlib import suppress

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from compat_tests.harness.security import SCRAM_MODULE, jaas, plain_users
from compat_tests.harness.waiting import assert_becomes, settled
from tests.security.logins import (
    SCRAM_NUMBERS,
    add_scram_user,
    choose,
    connect,
    log_in_plain,
    log_in_scram,
    logged_in,
    say,
    upsertion,
)
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import alter_user_scram_credentials as credentials
from wirebroker.protocol.messages import (
    create_delegation_token,
    describe_configs,
    describe_delegation_token,
    describe_user_scram_credentials,
    expire_delegation_token,
    metadata,
    renew_delegation_token,
    sasl_handshake,
)

FAILED = ErrorCode.SASL_AUTHENTICATION_FAILED
MECHANISMS = ["PLAIN", *SCRAM_NUMBERS, "OAUTHBEARER"]
SIGNING_KEY = ec.generate_private_key(ec.SECP256R1())
OAUTH = "org.apache.kafka.common.security.oauthbearer"
VALIDATOR = f"{OAUTH}.OAuthBearerValidatorCallbackHandler"
SESSION_MS = 1000


@pytest.fixture(scope="module")
def guarded(secured, tmp_path_factory):
    key_set = tmp_path_factory.mktemp("issuer") / "keys.json"
    public = jwt.algorithms.ECAlgorithm.to_jwk(SIGNING_KEY.public_key(), as_dict=True)
    key_set.write_text(json.dumps({"keys": [public | {"kid": "one"}]}))
    users = plain_users("ann", "bob", "cy")
    settings = {
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "listener.name.sasl.plain.sasl.jaas.config": users,
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": jaas(SCRAM_MODULE),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": jaas(SCRAM_MODULE),
        "listener.name.sasl.oauthbearer.sasl.jaas.config": jaas(f"{OAUTH}.OAuthBearerLoginModule"),
        "listener.name.sasl.oauthbearer.sasl.server.callback.handler.class": VALIDATOR,
        "sasl.oauthbearer.jwks.endpoint.url": key_set.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.expected.issuer": "issuer",
        "listener.name.brief.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.brief.plain.sasl.jaas.config": users,
        "listener.name.brief.plain.connections.max.reauth.ms": SESSION_MS,
        "connection.failed.authentication.delay.ms": 0,
        "delegation.token.secret.key": "token-secret",
    }
    with pytest.MonkeyPatch.context() as patch:  # Kafka reads only the URLs that its JVM lists.
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set.as_uri()}"
        patch.setenv("JAVA_TOOL_OPTIONS", allowed)
        return secured({"SASL": "SASL_PLAINTEXT", "BRIEF": "SASL_PLAINTEXT"}, settings)


@pytest.fixture
def client(guarded):
    with connect(guarded, "SASL") as connected:
        yield connected


@pytest.fixture
def ann(guarded):
    with logged_in(guarded, "ann") as connected:
        yield connected


def who_is(client):
    """A token is made in its asker's name."""
    return client.call(create_delegation_token.Request()).principal_name


def test_a_client_is_told_the_address_of_the_listener_that_it_came_in_on(guarded, ann):
    assert [each.port for each in ann.call(metadata.Request()).brokers] == [guarded.ports["SASL"]]


def test_an_unknown_mechanism_is_answered_with_those_there_are(client):
    response = client.call(sasl_handshake.Request("GSSAPI"))
    assert response.error_code == ErrorCode.UNSUPPORTED_SASL_MECHANISM
    assert sorted(response.mechanisms) == sorted(MECHANISMS)
    assert client.is_closed_by_broker()


@pytest.mark.parametrize(
    "message",
    [
        b"\0ann\0wrong",
        b"\0ann\0",
        b"\0eve\0",
        b"\0eve\0ann-secret",
        b"bob\0ann\0ann-secret",
        b"\xff",
        b"",
    ],
)
def test_a_failed_login_is_told_so_and_closed(client, message):
    choose(client, "PLAIN")
    assert say(client, message).error_code == FAILED
    assert client.is_closed_by_broker()


def test_a_scram_name_outside_ascii_can_be_stored_and_cannot_log_in(ann, client):
    add_scram_user(ann, "zoë", "secret")
    assert log_in_scram(client, "zoë", "secret").error_code == FAILED


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("n,,n=a=2Cb=3D,r=nonce", 0),
        ("n,,m=x,n=a=2Cb=3D,r=nonce,key=value", 0),
        ("n,,n=a=2Cb=,r=nonce", FAILED),
        ("y,,n=a=2Cb=3D,r=nonce", FAILED),
        ("n,a=,n=a=2Cb=3D,r=nonce", FAILED),
        ("n,,n=a=2Cb=3D,r=two words", FAILED),
        ("n,,n=a=2Cb=3D,r=nonce,flag", FAILED),
        ("n,,n=a=2Cb=3D,r=nonce,key=é", FAILED),
    ],
)
def test_the_first_scram_message_follows_kafkas_grammar(ann, client, message, code):
    add_scram_user(ann, "a,b=", "secret")
    choose(client, "SCRAM-SHA-256")
    assert say(client, message.encode()).error_code == code


def test_after_the_first_handshake_version_messages_come_bare(client):
    assert client.call(sasl_handshake.Request("PLAIN"), 0).error_code == 0
    message = b"\0bob\0bob-secret"
    client.socket.sendall(len(message).to_bytes(4) + message)
    assert client.socket.recv(4) == bytes(4)
    assert who_is(client) == "bob"


def test_a_large_frame_is_refused_before_a_login_and_taken_after(guarded, client, ann):
    client.socket.sendall((600_000).to_bytes(4))
    assert client.is_closed_by_broker()
    names = [metadata.MetadataRequestTopic(name=f"{n:0200}") for n in range(3000)]
    assert len(ann.call(metadata.Request(names, False)).topics) == 3000


@pytest.mark.parametrize("mechanism", SCRAM_NUMBERS)
def test_scram_takes_a_stored_password_until_it_is_deleted(guarded, ann, mechanism):
    user = f"di-{mechanism}"
    add_scram_user(ann, user, "pässword", mechanism)

    def outcome(name, password):
        with connect(guarded, "SASL") as client:
            return log_in_scram(client, name, password, mechanism).error_code or who_is(client)

    assert_becomes(lambda: outcome(user, "pässword"), user)
    assert outcome(user, "wrong") == outcome("nobody", "pässword") == FAILED
    deletion = credentials.ScramCredentialDeletion(user, SCRAM_NUMBERS[mechanism])
    codes = [ann.call(credentials.Request([deletion])).results[0].error_code for _ in range(2)]
    assert codes == [0, ErrorCode.RESOURCE_NOT_FOUND]
    assert_becomes(lambda: outcome(user, "pässword"), FAILED)


def test_each_bad_credential_is_refused_by_itself(ann):
    unknown = upsertion("unknown", "p")
    unknown.mechanism = 3
    asked = [
        upsertion("", "p"),
        upsertion("few", "p", iterations=4095),
        upsertion("many", "p", iterations=16_385),
        unknown,
        upsertion("twice", "p"),
        upsertion("twice", "q"),
        upsertion("good", "p", iterations=5000),
    ]
    results = ann.call(credentials.Request([], asked)).results
    assert {each.user: each.error_code for each in results} == {
        **dict.fromkeys(["", "few", "many"], ErrorCode.UNACCEPTABLE_CREDENTIAL),
        "unknown": ErrorCode.UNSUPPORTED_SASL_MECHANISM,
        "twice": ErrorCode.DUPLICATE_RESOURCE,
        "good": 0,
    }

    def listed():
        results = ann.call(describe_user_scram_credentials.Request(None)).results
        return {r.user: [(c.mechanism, c.iterations) for c in r.credential_infos] for r in results}

    assert settled(listed, lambda users: "good" in users)["good"] == [(1, 5000)]
    assert "twice" not in listed()


def bearer(key=SIGNING_KEY, algorithm="ES256", **changes):
    now = int(time.time())
    claims = {
        "sub": "olga",
        "aud": "kafka",
        "iss": "issuer",
        "iat": now,
        "exp": now + 600,
    } | changes
    given = {name: value for name, value in claims.items() if value is not None}
    token = jwt.encode(given, key, algorithm, {"kid": "one"})
    return f"n,,\x01auth=Bearer {token}\x01\x01".encode()


def test_a_signed_token_names_its_subject_and_ends_the_session_when_it_expires(client):
    choose(client, "OAUTHBEARER")
    response = say(client, bearer())
    assert (response.error_code, response.auth_bytes) == (0, b"")
    assert 500_000 < response.session_lifetime_ms <= 600_000
    assert who_is(client) == "olga"


@pytest.mark.parametrize(
    "changes",
    [
        {"key": ec.generate_private_key(ec.SECP256R1())},
        {"key": None, "algorithm": "none"},
        {"key": "x" * 32, "algorithm": "HS256"},
        *({name: None} for name in ("exp", "iat", "sub", "aud", "iss")),
        {"exp": 1000},
        {"aud": "another"},
        {"iss": "another"},
    ],
)
def test_a_token_that_is_forged_stale_or_for_another_is_refused(client, changes):
    choose(client, "OAUTHBEARER")
    response = say(client, bearer(**changes))
    if not response.error_code:
        assert json.loads(response.auth_bytes)["status"] == "invalid_token"
        response = say(client, b"\x01")
    assert response.error_code == FAILED
    assert client.is_closed_by_broker()


@pytest.mark.slow
def test_a_session_ends_unless_the_same_user_logs_in_again(guarded):
    idle, renewing, changing = (logged_in(guarded, "ann", "BRIEF") for _ in range(3))
    with idle, renewing, changing:
        time.sleep(SESSION_MS / 1000 + 0.1)
        idle.send(metadata.Request())
        assert idle.is_closed_by_broker()
        assert log_in_plain(renewing, "ann").session_lifetime_ms == SESSION_MS
        assert renewing.call(metadata.Request()).brokers
        assert log_in_plain(changing, "bob").error_code == FAILED
        assert changing.is_closed_by_broker()  # So nothing that it was authorized for is kept.


def test_a_delegation_token_stands_for_its_owner_until_it_is_expired(guarded, ann):
    renewers = [create_delegation_token.CreatableRenewers("User", "bob")]
    token = ann.call(create_delegation_token.Request(None, None, renewers, 3_600_000))
    assert (
        token.expiry_timestamp_ms == token.max_timestamp_ms == token.issue_timestamp_ms + 3_600_000
    )

    def by_token():
        # A session that begins as its token expires is closed at the next request.
        with connect(guarded, "SASL") as client, suppress(ConnectionResetError):
            login = token.token_id, b64encode(token.hmac).decode()
            if code := log_in_scram(client, *login, extensions=",tokenauth=true").error_code:
                return code
            again = client.call(create_delegation_token.Request())
            return again.principal_name, again.error_code

    assert_becomes(by_token, ("ann", ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED))
    owners = [describe_delegation_token.DescribeDelegationTokenOwner("User", "ann")]
    listed = ann.call(describe_delegation_token.Request(owners)).tokens
    assert token.hmac in [each.hmac for each in listed]
    renewal = renew_delegation_token.Request(token.hmac, 60_000)
    with logged_in(guarded, "cy") as cy, logged_in(guarded, "bob") as bob:
        assert cy.call(renewal).error_code == ErrorCode.DELEGATION_TOKEN_OWNER_MISMATCH
        assert (
            token.issue_timestamp_ms
            < bob.call(renewal).expiry_timestamp_ms
            < token.max_timestamp_ms
        )
        assert bob.call(expire_delegation_token.Request(token.hmac, 0)).error_code == 0
        settled(by_token, lambda got: got in (FAILED, None))  # Kafka lets it in, and hangs up.
        assert bob.call(renewal).error_code == ErrorCode.DELEGATION_TOKEN_EXPIRED
        assert bob.call(expire_delegation_token.Request(token.hmac, -1)).error_code == 0
        assert_becomes(lambda: bob.call(renewal).error_code, ErrorCode.DELEGATION_TOKEN_NOT_FOUND)


def test_one_who_has_not_logged_in_gets_no_delegation_token(guarded):
    with connect(guarded, "PLAINTEXT") as client:
        refusal = client.call(create_delegation_token.Request()).error_code
    assert refusal == ErrorCode.DELEGATION_TOKEN_REQUEST_NOT_ALLOWED


def test_no_secret_is_described_or_logged(guarded, client, ann):
    assert log_in_plain(client, "bob", "mistyped-secret").error_code == FAILED
    resource = describe_configs.DescribeConfigsResource(4, "1", None)
    (result,) = ann.call(describe_configs.Request([resource], True)).results
    shown = [each.value for config in result.configs for each in (config, *config.synonyms)]
    assert len(shown) > 100
    assert "-secret" not in str(shown) + guarded.output()
