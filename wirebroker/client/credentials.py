"""From the settings of a Java client to the TLS and the login that they ask for."""

import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from wirebroker.config import definitions
from wirebroker.config.security_views import TlsSettings
from wirebroker.config.values import SettingError, default_of, parse, refusal, without_empty_items
from wirebroker.security.sasl import jaas, plain, scram
from wirebroker.security.sasl.exchange import SendToken

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("PLAIN", *scram.HASHES)
_MAX_CLIENT_ID_BYTES = 2**15 - 1
TLS_SETTINGS = tuple(
    attribute.replace("_", ".")
    for attribute in TlsSettings.__annotations__
    if attribute not in ("ssl_client_auth", "ssl_principal_mapping_rules")
)
SASL_SETTINGS = ("sasl.mechanism", "sasl.jaas.config")
SUPPORTED_SETTINGS = (
    "bootstrap.servers",
    "client.id",
    "security.protocol",
    *SASL_SETTINGS,
    *TLS_SETTINGS,
)


class Login(NamedTuple):
    mechanism: str
    user: str
    password: str
    log_in: Callable[[SendToken, str, str], Awaitable[None]]


class Credentials(NamedTuple):
    client_id: str = "wirebroker"
    tls: ssl.SSLContext | None = None
    login: Login | None = None


def protocol_of(settings: Mapping[str, str]) -> str:
    protocol = settings.get("security.protocol", "PLAINTEXT").strip().upper()
    if protocol not in _PROTOCOLS:
        raise refusal("security.protocol", protocol, f"use one of {', '.join(_PROTOCOLS)}")
    return protocol


def credentials_of(settings: Mapping[str, str]) -> Credentials:
    protocol = protocol_of(settings)
    has_tls, has_sasl = protocol.endswith("SSL"), protocol.startswith("SASL")
    client_id = settings.get("client.id", Credentials().client_id).strip()
    if len(client_id.encode()) > _MAX_CLIENT_ID_BYTES:
        raise refusal("client.id", client_id, "shorten it")
    return Credentials(
        client_id, _tls(settings) if has_tls else None, _login(settings) if has_sasl else None
    )


def _tls(settings: Mapping[str, str]) -> ssl.SSLContext:
    from wirebroker.security.tls.contexts import client_context  # Slow to import.

    view = TlsSettings()
    for name in TLS_SETTINGS:
        definition = definitions.BROKER[name]
        value = default_of(definition)
        if name in settings:
            value = parse(definition, without_empty_items(definition, settings[name]))
        setattr(view, name.replace(".", "_"), value)
    return client_context(view)


def _login(settings: Mapping[str, str]) -> Login:
    mechanism = settings.get("sasl.mechanism", "GSSAPI").strip().upper()
    if mechanism not in _MECHANISMS:
        raise refusal("sasl.mechanism", mechanism, f"use one of {', '.join(_MECHANISMS)}")
    module = plain.MODULE if mechanism == "PLAIN" else scram.MODULE
    text = settings.get("sasl.jaas.config")
    options = jaas.read_options("sasl.jaas.config", text, module) if text else {}
    user, password = options.pop("username", ""), options.pop("password", "")
    if not (user and password):
        raise SettingError(f'Set sasl.jaas.config to {module} required username="" password="";')
    if options:
        raise SettingError(f"The option {min(options)} of sasl.jaas.config is not honoured.")
    log_in = plain.log_in if mechanism == "PLAIN" else scram.ScramClient(mechanism).log_in
    return Login(mechanism, user, password, log_in)
