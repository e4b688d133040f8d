"""The TLS and SASL setup of each listener, and of this broker's inter-broker connections.

An unsupported setting raises `SettingError` before any port is opened.
"""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from wirebroker.config import definitions
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.listeners import inter_broker_listener, security_protocols
from wirebroker.config.security_views import (
    JavaClassSettings,
    SaslSettings,
    TlsSettings,
    for_listener,
    listener_prefix,
)
from wirebroker.config.values import SettingError
from wirebroker.security.sasl.authenticator import EnabledMechanism

if TYPE_CHECKING:  # Their libraries take longer to import than the broker does to start.
    from wirebroker.security.sasl.mechanisms import ClientLogin
    from wirebroker.security.tls.handshake import TlsClient, TlsServer

logger = logging.getLogger("wirebroker.server")


class ListenerSecurity(NamedTuple):
    tls: "TlsServer | None" = None
    mechanisms: Mapping[str, EnabledMechanism] | None = None  # None: no SASL.
    max_sasl_frame_bytes: int = 0


class ClientSecurity(NamedTuple):
    tls: "TlsClient | None" = None
    login: "ClientLogin | None" = None


def security_by_listener(broker: BrokerValues) -> dict[str, ListenerSecurity]:
    return {
        name: _listener_security(broker, name, kind)
        for name, kind in security_protocols(broker).items()
    }


def _listener_security(broker: BrokerValues, listener: str, protocol: str) -> ListenerSecurity:
    _check_no_java(broker, listener)
    security, has_sasl = ListenerSecurity(), protocol.startswith("SASL")
    if protocol.endswith("SSL"):
        from wirebroker.security.tls.handshake import TlsServer

        settings = for_listener(broker, TlsSettings, listener)
        # As in Kafka, a SASL listener requests certificates only with the listener-prefixed
        # setting.
        if has_sasl and f"{listener_prefix(listener)}ssl.client.auth" not in broker.originals:
            if settings.ssl_client_auth != "none":
                logger.warning(
                    "Listener %s has SASL, so it requests certificates only with %sssl.client.auth",
                    listener,
                    listener_prefix(listener),
                )
            settings.ssl_client_auth = "none"
        security = security._replace(tls=TlsServer(settings, maps_principals=not has_sasl))
    if has_sasl:
        from wirebroker.security.sasl.mechanisms import enabled_mechanisms

        limit = for_listener(broker, SaslSettings, listener).sasl_server_max_receive_size
        security = security._replace(
            mechanisms=enabled_mechanisms(broker, listener), max_sasl_frame_bytes=limit
        )
    return security


def inter_broker_security(broker: BrokerValues) -> ClientSecurity:
    listener, security = inter_broker_listener(broker), ClientSecurity()
    protocol = security_protocols(broker)[listener]
    if protocol.endswith("SSL"):
        from wirebroker.security.tls.handshake import TlsClient

        security = security._replace(tls=TlsClient(for_listener(broker, TlsSettings, listener)))
    if protocol.startswith("SASL"):
        from wirebroker.security.sasl.mechanisms import inter_broker_login

        security = security._replace(login=inter_broker_login(broker, listener))
    return security


def _check_no_java(broker: BrokerValues, listener: str) -> None:
    for attribute, value in vars(for_listener(broker, JavaClassSettings, listener)).items():
        name = attribute.replace("_", ".")
        if value and value != definitions.BROKER[name].default:
            raise SettingError(f"{name} is set, but wirebroker runs no Java class: remove it.")
