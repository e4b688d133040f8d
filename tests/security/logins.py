"""Raw clients that log in, and the administrator's side of that."""

import hashlib
from types import SimpleNamespace

from kafka.net.sasl.scram import ScramClient

from compat_tests.harness.security import password_of
from compat_tests.harness.waiting import settled
from tests.support.client import Client
from wirebroker.protocol.messages import alter_user_scram_credentials as credentials
from wirebroker.protocol.messages import (
    create_acls,
    describe_acls,
    describe_user_scram_credentials,
    sasl_authenticate,
    sasl_handshake,
)
from wirebroker.security.acls import Acl, PatternType, PermissionType

SCRAM_NUMBERS = {"SCRAM-SHA-256": 1, "SCRAM-SHA-512": 2}


def connect(broker, listener, tls=None, client_id="tests"):
    client = Client(SimpleNamespace(host="127.0.0.1", port=broker.ports[listener]), client_id)
    if tls:
        client.socket = tls.wrap_socket(client.socket, server_hostname="localhost")
    return client


def say(client, message):
    return client.call(sasl_authenticate.Request(message))


def choose(client, mechanism):
    assert client.call(sasl_handshake.Request(mechanism)).error_code == 0


def log_in_plain(client, user, password=None):
    choose(client, "PLAIN")
    return say(client, f"\0{user}\0{password_of(user) if password is None else password}".encode())


def log_in_scram(client, user, password, mechanism="SCRAM-SHA-256", extensions=""):
    """With kafka-python's arithmetic."""
    choose(client, mechanism)
    scram = ScramClient(user, password, mechanism)
    first = scram.first_message() + extensions.encode()
    scram.auth_message += extensions.encode()
    if (reply := say(client, first)).error_code:
        return reply
    scram.process_server_first_message(reply.auth_bytes)
    if not (reply := say(client, scram.final_message())).error_code:
        scram.process_server_final_message(reply.auth_bytes)
    return reply


def logged_in(broker, user, listener="SASL", **options):
    client = connect(broker, listener, **options)
    assert log_in_plain(client, user).error_code == 0
    return client


def upsertion(user, password, mechanism="SCRAM-SHA-256", iterations=4096):
    salted = hashlib.pbkdf2_hmac(f"sha{mechanism[-3:]}", password.encode(), b"salt", iterations)
    number = SCRAM_NUMBERS[mechanism]
    return credentials.ScramCredentialUpsertion(user, number, iterations, b"salt", salted)


def add_scram_user(admin, user, password, mechanism="SCRAM-SHA-256"):
    request = credentials.Request(upsertions=[upsertion(user, password, mechanism)])
    assert admin.call(request).results[0].error_code == 0
    asked = describe_user_scram_credentials.Request(
        [describe_user_scram_credentials.UserName(user)]
    )
    settled(lambda: admin.call(asked).results[0].credential_infos)


def acl(
    user, operation, target, pattern=PatternType.LITERAL, permission=PermissionType.ALLOW, host="*"
):
    return Acl(*target, pattern, f"User:{user}", host, operation, permission)


def described_acls(admin, *wanted):
    """All of them, unless a filter's fields are given."""
    response = admin.call(describe_acls.Request(*(wanted or (1, None, 1, None, None, 1, 1))))
    assert response.error_code == 0
    return {
        Acl(
            r.resource_type,
            r.resource_name,
            r.pattern_type,
            a.principal,
            a.host,
            a.operation,
            a.permission_type,
        )
        for r in response.resources
        for a in r.acls
    }


def grant(admin, *acls):
    results = admin.call(
        create_acls.Request([create_acls.AclCreation(*each) for each in acls])
    ).results
    assert [each.error_code for each in results] == [0] * len(acls)
    settled(lambda: described_acls(admin) >= set(acls))


def codes_in(message):
    """Every error code in a reply, however deep."""
    if isinstance(message, list | tuple):
        return set().union(*map(codes_in, message))
    codes = set()
    for field in getattr(message, "FIELDS", ()):
        value = getattr(message, field.name)
        is_code = field.name.endswith("error_code") and field.name != "topic_config_error_code"
        codes |= {value} if is_code else codes_in(value)
    return codes - {0}
