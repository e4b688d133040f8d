"""Builds the TLS and SASL configuration from a Java client's settings."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from wirebroker.config import definitions
from wirebroker.config.security_views import TlsSettings
from wirebroker.config.values import (
    SettingError,
    default_of,
    invalid_value,
    parse,
    without_empty_items,
)
from wirebroker.security.listener_security import ClientSecurity
from wirebroker.security.sasl import jaas, plain, scram
from wirebroker.security.sasl.mechanisms import ClientLogin

if TYPE_CHECKING:
    from wirebroker.security.tls.handshake import TlsClient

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


class Credentials(NamedTuple):
    client_id: str = "wirebroker"
    security: ClientSecurity = ClientSecurity()


def protocol_of(settings: Mapping[str, str]) -> str:
    protocol = settings.get("security.protocol", "PLAINTEXT").strip().upper()
    if protocol not in _PROTOCOLS:
        raise invalid_value("security.protocol", protocol, f"use one of {', '.join(_PROTOCOLS)}")
    return protocol


def credentials_of(settings: Mapping[str, str]) -> Credentials:
    protocol = protocol_of(settings)
    has_tls, has_sasl = protocol.endswith("SSL"), protocol.startswith("SASL")
    client_id = settings.get("client.id", Credentials().client_id).strip()
    if len(client_id.encode()) > _MAX_CLIENT_ID_BYTES:
        raise invalid_value("client.id", client_id, "shorten it")
    tls, login = _tls(settings) if has_tls else None, _login(settings) if has_sasl else None
    return Credentials(client_id, ClientSecurity(tls, login))


def _tls(settings: Mapping[str, str]) -> "TlsClient":
    from wirebroker.security.tls.handshake import TlsClient  # Slow to import.

    view = TlsSettings()
    for name in TLS_SETTINGS:
        definition = definitions.BROKER[name]
        value = default_of(definition)
        if name in settings:
            value = parse(definition, without_empty_items(definition, settings[name]))
        setattr(view, name.replace(".", "_"), value)
    return TlsClient(view)


def _login(settings: Mapping[str, str]) -> ClientLogin:
    mechanism = settings.get("sasl.mechanism", "GSSAPI").strip().upper()
    if mechanism not in _MECHANISMS:
        raise invalid_value("sasl.mechanism", mechanism, f"use one of {', '.join(_MECHANISMS)}")
    module = plain.MODULE if mechanism == "PLAIN" else scram.MODULE
    text = settings.get("sasl.jaas.config")
    options = jaas.read_options("sasl.jaas.config", text, module) if text else {}
    user, password = options.pop("username", ""), options.pop("password", "")
    if not (user and password):
        raise SettingError(f'Set sasl.jaas.config to {module} required username="" password="";')
    if options:
        raise SettingError(f"The option {min(options)} of sasl.jaas.config is not supported.")
    log_in = plain.log_in if mechanism == "PLAIN" else scram.ScramClient(mechanism).log_in
    return ClientLogin(mechanism, lambda send_token: log_in(send_token, user, password))
