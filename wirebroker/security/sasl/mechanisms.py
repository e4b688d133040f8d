"""Builds a listener's enabled SASL mechanisms from its settings."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.listeners import inter_broker_listener
from wirebroker.config.security_views import (
    OAuthSettings,
    SaslSettings,
    for_listener,
    listener_prefix,
)
from wirebroker.config.values import SettingError
from wirebroker.security.sasl import jaas, plain, scram
from wirebroker.security.sasl.authenticator import EnabledMechanism
from wirebroker.security.sasl.exchange import Mechanism, SendToken

_SUPPORTED = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
_BUILT_IN_HANDLERS = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.scram.internals.ScramServerCallbackHandler",
)


class ClientLogin(NamedTuple):
    mechanism: str
    log_in: Callable[[SendToken], Awaitable[None]]


def enabled_mechanisms(broker: BrokerValues, listener: str) -> dict[str, EnabledMechanism]:
    names = for_listener(broker, SaslSettings, listener).sasl_enabled_mechanisms
    if not names:
        raise SettingError(f"sasl.enabled.mechanisms is empty: list {_SUPPORTED}.")
    return {
        name: EnabledMechanism(
            _mechanism(broker, listener, name),
            for_listener(broker, SaslSettings, listener, name).connections_max_reauth_ms,
        )
        for name in names
    }


def _mechanism(broker: BrokerValues, listener: str, name: str) -> Mechanism:
    settings = for_listener(broker, SaslSettings, listener, name)
    if (settings.sasl_server_callback_handler_class or None) not in (None, *_BUILT_IN_HANDLERS):
        raise SettingError(
            "sasl.server.callback.handler.class is set, but wirebroker runs no Java class: "
            "remove the setting."
        )
    if name == "PLAIN":
        options = _options(broker, listener, name)
        users = {k.removeprefix("user_"): v for k, v in options.items() if k.startswith("user_")}
        if not users:
            raise SettingError(
                f"PLAIN has no users: set {listener_prefix(listener, name)}sasl.jaas.config to "
                f'{plain.MODULE} required user_alice="secret";'
            )
        return plain.Plain(users)
    if name in scram.HASHES:
        account = _account(broker, listener, name)
        is_for_brokers = name == settings.sasl_mechanism_inter_broker_protocol
        is_for_brokers &= listener == inter_broker_listener(broker)
        return scram.Scram(name, account if is_for_brokers else None)
    if name == "OAUTHBEARER":
        from wirebroker.security.sasl.oauth import OAuthBearer

        return OAuthBearer(for_listener(broker, OAuthSettings, listener, name))
    lacking = "GSSAPI (Kerberos), which is Kafka's default" if name == "GSSAPI" else repr(name)
    raise SettingError(f"wirebroker has no {lacking}: set sasl.enabled.mechanisms to {_SUPPORTED}.")


def inter_broker_login(broker: BrokerValues, listener: str) -> ClientLogin:
    settings = for_listener(broker, SaslSettings, listener)
    name = settings.sasl_mechanism_inter_broker_protocol
    if name not in settings.sasl_enabled_mechanisms or name not in ("PLAIN", *scram.HASHES):
        raise SettingError(
            f"sasl.mechanism.inter.broker.protocol is {name}: brokers log in to each other by "
            "PLAIN or SCRAM, so name a mechanism that sasl.enabled.mechanisms lists."
        )
    if (account := _account(broker, listener, name)) is None:
        raise SettingError(
            f"Brokers have no login: give {listener_prefix(listener, name)}sasl.jaas.config "
            "a username and a password."
        )
    log_in = plain.log_in if name == "PLAIN" else scram.ScramClient(name).log_in
    return ClientLogin(name, lambda converse: log_in(converse, *account))


def _account(broker: BrokerValues, listener: str, mechanism: str) -> tuple[str, str] | None:
    options = _options(broker, listener, mechanism)
    user, password = options.get("username"), options.get("password")
    return (user, password) if user and password else None


def _options(broker: BrokerValues, listener: str, mechanism: str) -> dict[str, str]:
    text = for_listener(broker, SaslSettings, listener, mechanism).sasl_jaas_config
    setting = f"{listener_prefix(listener, mechanism)}sasl.jaas.config"
    module = plain.MODULE if mechanism == "PLAIN" else scram.MODULE
    return jaas.read_options(setting, text, module) if text else {}
