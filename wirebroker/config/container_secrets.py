"""Translates the TLS and SASL variables of Kafka's container images into settings."""

import os
import re
from collections.abc import Mapping
from typing import Final

from wirebroker.config import jaas_file
from wirebroker.config.properties import unquoted
from wirebroker.config.security_views import listener_prefix
from wirebroker.config.text_file import read_text
from wirebroker.config.values import SettingError, split_list

_SECRETS: Final = "/etc/kafka/secrets"
_STORES: Final = {
    "KAFKA_SSL_KEYSTORE_FILENAME": "ssl.keystore.location",
    "KAFKA_SSL_TRUSTSTORE_FILENAME": "ssl.truststore.location",
}
_PASSWORD_FILES: Final = {
    "KAFKA_SSL_KEY_CREDENTIALS": "ssl.key.password",
    "KAFKA_SSL_KEYSTORE_CREDENTIALS": "ssl.keystore.password",
    "KAFKA_SSL_TRUSTSTORE_CREDENTIALS": "ssl.truststore.password",
}
_BITNAMI_VARIABLES: Final = re.compile(
    r"KAFKA_(TLS_\w+|CERTIFICATE_PASSWORD|CLIENT_(USERS|PASSWORDS)|MOUNTED_CONF_DIR"
    r"|(INTER_BROKER|CONTROLLER)_(USER|PASSWORD)|ZOOKEEPER_(PROTOCOL|USER|PASSWORD|TLS_\w+))"
    r"(_FILE)?"
)


class Variables:
    """Environment variables. Tracks which were read, so that the rest can be logged as ignored."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.read: set[str] = set()
        self.notices: list[str] = []
        self._texts = texts

    def raw(self, name: str) -> str:
        self.read.add(name)
        return self._texts[name]

    def get(self, name: str, default: str = "") -> str:
        """As in Bitnami's image, NAME_FILE names a file that holds the value."""
        if self._texts.get(f"{name}_FILE"):
            return _content(f"{name}_FILE", self.get(f"{name}_FILE"))
        return (unquoted(name, self.raw(name).strip()) if name in self._texts else "") or default

    def unread(self) -> list[str]:
        return [name for name in self._texts if name not in self.read]


def is_image_variable(variable: str) -> bool:
    return variable in _STORES | _PASSWORD_FILES or bool(_BITNAMI_VARIABLES.fullmatch(variable))


def security_settings(
    variables: Variables, given: Mapping[str, str], protocols: Mapping[str, str], is_bitnami: bool
) -> dict[str, str]:
    """`protocols` maps listeners to protocols. Variables for unused protocols are not read."""
    with_tls = [name for name, protocol in protocols.items() if protocol.endswith("ssl")]
    with_sasl = [name for name, protocol in protocols.items() if protocol.startswith("sasl")]
    found: dict[str, str] = {}
    if given.get("zookeeper.connect"):
        _check_zookeeper(variables)
    if with_tls:
        found |= _mounted_stores(variables)
        if is_bitnami or any(name.startswith("KAFKA_TLS_") for name in variables.unread()):
            found |= _bitnami_tls(variables, {**given, **found}, with_tls)
    if with_sasl:
        logins = _bitnami_logins(variables, given, with_sasl)
        if path := _jaas_path(variables):
            logins |= jaas_file.to_settings(_content("KAFKA_OPTS", path), path, with_sasl)
        if "sasl.jaas.config" not in given:
            found |= {name: text for name, text in logins.items() if name not in given}
    return found


def _content(variable: str, path: str) -> str:
    try:
        return read_text(path).rstrip("\r\n")
    except SettingError as error:
        raise SettingError(f"{variable}: {error}") from None


def _jaas_path(variables: Variables) -> str | None:
    option = r"""-Djava\.security\.auth\.login\.config==?["']?([^\s"']+)"""
    paths: list[str] = re.findall(option, variables.get("KAFKA_OPTS"))
    if not paths:
        variables.read.discard("KAFKA_OPTS")  # Nothing else in it has an effect.
    return paths[-1] if paths else None


def _check_zookeeper(variables: Variables) -> None:
    reason = "but wirebroker connects to ZooKeeper without TLS, SASL or ACLs"
    if (protocol := variables.get("KAFKA_ZOOKEEPER_PROTOCOL", "PLAINTEXT")) != "PLAINTEXT":
        raise SettingError(f"KAFKA_ZOOKEEPER_PROTOCOL is {protocol}, {reason}: remove it.")
    # A ZooKeeper login protects nothing without zookeeper.set.acl, which is refused.
    if _jaas_path(variables):
        variables.notices.append(
            f"KAFKA_OPTS names a JAAS file, {reason}: its Client section is ignored."
        )


def _mounted_stores(variables: Variables) -> dict[str, str]:
    found = {}
    for variable, name in (_STORES | _PASSWORD_FILES).items():
        if file_name := variables.get(variable):
            path = os.path.join(_SECRETS, file_name)
            found[name] = path if variable in _STORES else _content(variable, path)
    return found


def _bitnami_tls(
    variables: Variables, given: Mapping[str, str], listeners: list[str]
) -> dict[str, str]:
    # Unlike Kafka, Bitnami's image requires client certificates by default.
    client_auth = variables.get("KAFKA_TLS_CLIENT_AUTH", given.get("ssl.client.auth", "required"))
    found = {"ssl.client.auth": client_auth}
    for listener in listeners:
        if own := variables.get(f"KAFKA_TLS_{listener.upper()}_CLIENT_AUTH"):
            found[f"{listener_prefix(listener)}ssl.client.auth"] = own
    if any(name.endswith(("ssl.keystore.location", "ssl.keystore.key")) for name in given):
        return found
    certs = "/opt/bitnami/kafka/config/certs"
    if not os.path.isdir(certs):
        certs = f"{variables.get('KAFKA_MOUNTED_CONF_DIR', '/bitnami/kafka/config')}/certs"
    kind, password = variables.get("KAFKA_TLS_TYPE", "JKS"), "KAFKA_CERTIFICATE_PASSWORD"
    if kind == "PEM":
        found["ssl.keystore.key"] = _content("KAFKA_TLS_TYPE", f"{certs}/kafka.keystore.key")
        chain = _content("KAFKA_TLS_TYPE", f"{certs}/kafka.keystore.pem")
        found["ssl.keystore.certificate.chain"] = chain
    elif kind == "JKS":
        found["ssl.keystore.location"] = f"{certs}/kafka.keystore.jks"
    else:
        raise SettingError(f"KAFKA_TLS_TYPE is {kind!r}: use PEM or JKS.")
    trusted = f"{certs}/kafka.truststore.{kind.lower()}"
    found["ssl.truststore.location"] = variables.get("KAFKA_TLS_TRUSTSTORE_FILE", trusted)
    if secret := variables.get(password):
        found |= dict.fromkeys(_PASSWORD_FILES.values(), secret)
    return found


def _bitnami_logins(
    variables: Variables, given: Mapping[str, str], listeners: list[str]
) -> dict[str, str]:
    """The well-known default user of Bitnami's image is not created."""
    users, passwords = (
        re.findall(r"[^,;\s]+", variables.get(f"KAFKA_CLIENT_{what}"))
        for what in ("USERS", "PASSWORDS")
    )
    if len(users) != len(passwords):
        raise SettingError("KAFKA_CLIENT_PASSWORDS needs one for each of KAFKA_CLIENT_USERS.")
    if users and "SCRAM" in given.get("sasl.enabled.mechanisms", ""):
        raise SettingError(
            "KAFKA_CLIENT_USERS creates only PLAIN users here: remove SCRAM from "
            "sasl.enabled.mechanisms, or create its users as docs/operate/security.md says."
        )
    options = {f"user_{user}": password for user, password in zip(users, passwords, strict=True)}
    user, password = (variables.get(f"KAFKA_INTER_BROKER_{what}") for what in ("USER", "PASSWORD"))
    broker_options = {"username": user, "password": password, f"user_{user}": password}
    inter_broker = split_list(given.get("inter.broker.listener.name", "INTERNAL").lower())
    found = {}
    for listener in listeners:
        is_for_brokers = user and password and listener in inter_broker
        if own := options | broker_options if is_for_brokers else options:
            found[f"{listener_prefix(listener, 'plain')}sasl.jaas.config"] = jaas_file.plain_entry(
                own
            )
    return found and {"sasl.enabled.mechanisms": "PLAIN", **found}
