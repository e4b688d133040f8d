"""Quotas and credentials, and what a listener without SASL says to logins and tokens."""

from tests.differential.workloads import story
from wirebroker.protocol.messages import alter_client_quotas as quotas
from wirebroker.protocol.messages import alter_user_scram_credentials as credentials
from wirebroker.protocol.messages import (
    create_delegation_token,
    describe_client_quotas,
    describe_delegation_token,
    describe_user_scram_credentials,
    expire_delegation_token,
    renew_delegation_token,
    sasl_authenticate,
    sasl_handshake,
)


@story
def without_a_login(duel):
    for request in (
        sasl_handshake.Request("PLAIN"),
        sasl_authenticate.Request(b"\0ann\0secret"),
        create_delegation_token.Request(),
        describe_delegation_token.Request(None),
        renew_delegation_token.Request(b"none"),
        expire_delegation_token.Request(b"none"),
    ):
        for version in request.VERSIONS:
            duel.ask(request, version)


@story
def client_quotas(duel):
    def change(version, user, *op):
        entry = quotas.RequestedEntryData([quotas.EntityData("user", user)], [quotas.OpData(*op)])
        duel.ask(quotas.Request([entry]), version)

    def describe(version, *components):
        asked = [describe_client_quotas.ComponentData(*each) for each in components]
        duel.ask(describe_client_quotas.Request(asked), version)

    for version in quotas.Request.VERSIONS:
        user = duel.name("user")
        describe(version, ("user", 0, user))
        for value in (0, 0.5, 2.0**64, 1000):
            change(version, user, "producer_byte_rate", value)
        change(version, user, "no_such_rate", 1)
        change(version, user, "no_such_rate", 1, True)
        change(version, user, "producer_byte_rate", 0, True)
        for bad in (
            ("", 2, None),
            ("topic", 2, None),
            ("user", 0, None),
            ("user", 1, user),
            ("user", 3, None),
        ):
            describe(version, bad)
        describe(version, ("user", 2, None), ("ip", 2, None))


@story
def scram_credentials(duel):
    user, unknown = duel.name("user"), describe_user_scram_credentials.UserName(duel.name("other"))
    for mechanism, iterations in ((0, 4096), (1, 4095), (2, 16_385), (1, 4096)):
        made = credentials.ScramCredentialUpsertion(user, mechanism, iterations, b"salt", bytes(32))
        duel.ask(credentials.Request([], [made]), 0)
    for _ in range(2):
        duel.ask(credentials.Request([credentials.ScramCredentialDeletion(user, 1)]), 0)
    for count in (1, 2):
        duel.ask(describe_user_scram_credentials.Request([unknown] * count), 0)
