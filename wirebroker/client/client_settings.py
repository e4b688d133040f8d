"""A client's properties file: which of its settings are used, ignored or refused.

One file usually serves an application and every tool, so most of its settings are not for us.
"""

import re
from collections.abc import Mapping
from typing import Final

from wirebroker.client.credentials import (
    SASL_SETTINGS,
    SUPPORTED_SETTINGS,
    TLS_SETTINGS,
    protocol_of,
)
from wirebroker.config import definitions
from wirebroker.config.providers import is_provider_setting
from wirebroker.config.values import SettingError

# librdkafka's and kafka-python's names, which Kafka's tools ignore.
_JAVA_NAMES: Final = {
    r"sasl\.mechanisms": "sasl.mechanism",
    r"sasl\.(plain\.)?(username|password)": "sasl.jaas.config",
    r"ssl\.ca\.?(file|location|pem)": "ssl.truststore.location",
    r"ssl\.(cert(ificate)?|key)\.?(file|location|pem)": "ssl.keystore.location",
}
# They describe how to connect securely, but do not show that the file's author meant to.
_NO_SIGN_OF_SECURITY: Final = ("sasl.mechanism", "ssl.endpoint.identification.algorithm")


def ignored_settings(settings: Mapping[str, str]) -> list[str]:
    """Raises `SettingError` if ignoring one would weaken security or reach another cluster."""
    protocol = protocol_of(settings)
    layers = {"ssl": protocol.endswith("SSL"), "sasl": protocol.startswith("SASL")}
    ignored = []
    for name, text in settings.items():
        is_layer_used = layers.get(name.partition(".")[0], False)
        if name in (*TLS_SETTINGS, *SASL_SETTINGS) and not is_layer_used:
            is_sign = text.strip() and name not in _NO_SIGN_OF_SECURITY
            if is_sign and "security.protocol" not in settings:
                raise SettingError(
                    f"{name} has no effect while security.protocol is {protocol}: "
                    "set security.protocol."
                )
            ignored.append(name)
        elif name not in SUPPORTED_SETTINGS and not is_provider_setting(name):
            if text.strip():
                _check_safe_to_ignore(name, settings, is_layer_used)
            ignored.append(name)
    return ignored


def _check_safe_to_ignore(name: str, settings: Mapping[str, str], is_layer_used: bool) -> None:
    if name in definitions.BROKER:  # Kafka's clients and brokers share their TLS and SASL settings.
        if is_layer_used and name.endswith(".class"):
            raise SettingError(f"{name} is set, but wirebroker runs no Java class: remove it.")
        return
    meant = next((java for other, java in _JAVA_NAMES.items() if re.fullmatch(other, name)), None)
    if meant is None and name.lower().endswith(".security.protocol"):
        meant = "security.protocol"
    meant = meant or definitions.closest_name(name, SUPPORTED_SETTINGS)
    if meant is None or meant == "client.id" or meant in settings:
        return
    # With a prefix, such as schema.registry, it is for another client.
    if meant == "security.protocol" or not name.endswith(f".{meant}"):
        raise SettingError(f"wirebroker's commands do not use {name}. Did you mean {meant}?")
