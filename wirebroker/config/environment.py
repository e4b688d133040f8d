"""Settings from environment variables, as the apache/kafka, Confluent and Bitnami images read them.

Those images treat every KAFKA_ variable as a setting. A developer's shell also has applications'
variables, so here one counts only if it names a setting or is close to one.
"""

import logging
import re
from collections.abc import Mapping
from typing import Final, NamedTuple

from wirebroker.config import container_secrets, definitions
from wirebroker.config.container_secrets import Variables
from wirebroker.config.properties import is_path, unquoted
from wirebroker.config.providers import is_provider_setting, placeholders, resolve
from wirebroker.config.security_checks import CLIENT_ONLY_SETTINGS, is_about_tls_or_sasl
from wirebroker.config.values import SettingError, non_empty_items

_log = logging.getLogger("wirebroker.config")

_PREFIX: Final = "KAFKA_"
_BITNAMI_PREFIX: Final = "KAFKA_CFG_"
_BITNAMI_ALIASES: Final = {
    "KAFKA_CLUSTER_ID": "cluster.id",
    "KAFKA_KRAFT_CLUSTER_ID": "cluster.id",
    "KAFKA_INITIAL_CONTROLLERS": "controller.quorum.voters",
    "KAFKA_LOGS_DIRS": "log.dirs",
    "KAFKA_MAX_MESSAGE_BYTES": "message.max.bytes",
    "KAFKA_SEGMENT_BYTES": "log.segment.bytes",
    "KAFKA_ZOOKEEPER_CONNECT_TIMEOUT_MS": "zookeeper.connection.timeout.ms",
}
_COMMANDS: Final = (
    "KAFKA_BROKER_ID_COMMAND",
    "KAFKA_CONTROLLER_QUORUM_VOTERS_COMMAND",
    "KAFKA_NODE_ID_COMMAND",
)
# Kubernetes defines the last two kinds for each service, such as kafka or kafka-headless.
_UNRELATED: Final = re.compile(
    r"KAFKA_(CREATE_TOPICS\w*|HOME|VERSION|(\w+_)?SERVICE_(HOST|PORT\w*)"
    r"|(\w+_)?PORT_\d+_(TCP|UDP)\w*)"
)
_JVM_VARIABLES: Final = re.compile(r"KAFKA_((\w+_)?OPTS|JMX_\w+|(TOOLS_)?LOG4J_\w+)")
_LISTENER_SETTINGS: Final = (
    "advertised.listeners",
    "controller.listener.names",
    "listener.security.protocol.map",
    "listeners",
)


class EnvironmentSettings(NamedTuple):
    settings: dict[str, str]
    variables: dict[str, str]  # The variable behind each setting, if there is only one.
    notices: list[str]


def settings_from_environment(
    environ: Mapping[str, str], other: Mapping[str, str] | None = None
) -> dict[str, str]:
    """`other` holds the settings from other sources, which may name the listeners."""
    result = read_environment(environ, other or {})
    log_notices(result)
    return result.settings


def log_notices(result: EnvironmentSettings) -> None:
    for notice in result.notices:
        _log.info("%s", notice)


def read_environment(environ: Mapping[str, str], other: Mapping[str, str]) -> EnvironmentSettings:
    texts = {
        name: text
        for name, text in sorted(environ.items())
        if name.startswith(_PREFIX)
        and not _UNRELATED.fullmatch(name)
        and not (name.endswith("_PORT") and text.startswith(("tcp://", "udp://")))
    }
    if not texts:
        return EnvironmentSettings({}, {}, [])
    for name in _COMMANDS:
        if texts.get(name):
            remedy = f"set {name.removesuffix('_COMMAND')} itself"
            raise SettingError(f"{name} is set, but wirebroker runs no command: {remedy}.")
    variables = Variables(texts)
    is_bitnami = any(name.startswith(_BITNAMI_PREFIX) for name in texts)
    result = EnvironmentSettings({}, {}, [])
    for variable in texts:
        if (name := _setting_of(variable)) in definitions.BROKER or is_provider_setting(name):
            _add_setting(result, variables, variable, name)
    _add_implied_settings(result, environ, other)
    protocols = _protocols(resolve({**other, **result.settings}, _LISTENER_SETTINGS, environ))
    # A variable that a placeholder refers to is a value, even if it is named like a setting.
    values = (*other.values(), *texts.values())
    variables.read |= texts.keys() & {key for text in values for *_, key in placeholders(text)}
    for variable in variables.unread():
        name = _with_listener_restored(_setting_of(variable), protocols)
        if _is_meant_for_the_broker(variable, name, protocols, {**other, **result.settings}):
            _add_setting(result, variables, variable, name)
    given = {**other, **result.settings}
    result.settings.update(
        container_secrets.security_settings(variables, given, protocols, is_bitnami)
    )
    return result._replace(notices=_notices(variables) + variables.notices)


def _setting_of(variable: str) -> str:
    if variable in _BITNAMI_ALIASES:
        return _BITNAMI_ALIASES[variable]
    words = variable.removeprefix(_BITNAMI_PREFIX).removeprefix(_PREFIX).lower()
    return words.replace("_", ".").replace("...", "-").replace("..", "_")


def _add_setting(
    result: EnvironmentSettings, variables: Variables, variable: str, name: str
) -> None:
    text = _value(variable, name, variables.raw(variable))
    definition = definitions.BROKER.get(definitions.base_name(name))
    if not text and not (definition and definition.type == "STRING"):
        return  # A compose file turns ${UNSET} into an empty value.
    if result.settings.setdefault(name, text) != text:
        other = result.variables[name]
        raise SettingError(f"{other} and {variable} are synonyms but differ: remove one.")
    result.variables[name] = variable


def _value(variable: str, name: str, raw: str) -> str:
    """The images copy the value into a properties file, so a backslash is an escape."""
    if re.search("[\ud800-\udfff]", raw):
        raise SettingError(f"{variable} is not UTF-8 text: set it again.")
    if command := re.search(r"_\{\w+_COMMAND\}", raw):  # As in the wurstmeister/kafka image.
        remedy = "write the value itself"
        raise SettingError(
            f"{variable} has {command[0]}, but wirebroker runs no command: {remedy}."
        )
    text = unquoted(name, raw.strip())
    if "\\" not in text or is_path(name):
        return text
    import javaproperties

    try:
        return javaproperties.unescape(re.sub(r"\\\r?\n\s*", "", text))
    except javaproperties.InvalidUEscapeError:
        remedy = "write \\\\ for a backslash"
        raise SettingError(f"In {variable}, \\u lacks its four hex digits: {remedy}.") from None


def _add_implied_settings(
    result: EnvironmentSettings, environ: Mapping[str, str], other: Mapping[str, str]
) -> None:
    settings, given = result.settings, {**other, **result.settings}
    if "advertised.listeners" in settings and "listeners" not in given:
        advertised = resolve(given, ["advertised.listeners"], environ)["advertised.listeners"]
        settings["listeners"] = re.sub(r"://[^,]*:", "://:", advertised)
        result.variables["listeners"] = result.variables["advertised.listeners"]
    # Many other programs use CLUSTER_ID. The images read it only for KRaft.
    cluster_id = unquoted("cluster.id", environ.get("CLUSTER_ID", "").strip())
    if cluster_id and "process.roles" in given and "cluster.id" not in settings:
        settings["cluster.id"], result.variables["cluster.id"] = cluster_id, "CLUSTER_ID"


def _protocols(given: Mapping[str, str]) -> dict[str, str]:
    """Each listener's security protocol, in lower case. Malformed input is refused later."""
    pairs = non_empty_items(given.get("listener.security.protocol.map", "").lower())
    mapped = {name.strip(): text.strip() for name, _, text in (p.partition(":") for p in pairs)}
    left_out = non_empty_items(given.get("controller.listener.names", "").lower())
    names = (
        each.partition("://")[0] for each in non_empty_items(given.get("listeners", "").lower())
    )
    return {name: mapped.get(name, name) for name in names if name not in left_out}


def _with_listener_restored(name: str, protocols: Mapping[str, str]) -> str:
    """Accept a single underscore for the one in SASL_SSL, or for a dash in SCRAM-SHA-256."""
    for listener in sorted(protocols, key=len, reverse=True):
        dotted = f"listener.name.{re.sub('[_-]', '.', listener)}."
        if name.startswith(dotted):
            name = f"listener.name.{listener}.{name.removeprefix(dotted)}"
            break
    return name.replace(".scram.sha.", ".scram-sha-")


def _is_meant_for_the_broker(
    variable: str, name: str, protocols: Mapping[str, str], given: Mapping[str, str]
) -> bool:
    """If so and the name is unknown, `Settings` suggests one, or stops for a security setting."""
    if variable.startswith(_BITNAMI_PREFIX) or name.startswith("listener.name."):
        return True
    if container_secrets.is_image_variable(variable) or CLIENT_ONLY_SETTINGS.fullmatch(name):
        return False
    if name.startswith("zookeeper."):
        return bool(given.get("zookeeper.connect"))
    if is_about_tls_or_sasl(name):
        return any(protocol != "plaintext" for protocol in protocols.values())
    return not _JVM_VARIABLES.fullmatch(variable) and bool(
        definitions.closest_name(name, definitions.BROKER)
    )


def _notices(variables: Variables) -> list[str]:
    unread = variables.unread()
    jvm_variables = [name for name in unread if _JVM_VARIABLES.fullmatch(name)]
    groups = {
        "Read from the environment": sorted(variables.read),
        "Only for Kafka's JVM, so ignored": jvm_variables,
        "Not settings of this broker, so ignored": [n for n in unread if n not in jvm_variables],
    }
    return [f"{what}: {', '.join(names)}." for what, names in groups.items() if names]
