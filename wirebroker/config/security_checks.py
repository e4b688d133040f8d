"""Refuses security settings that, if ignored, would leave the broker silently less protected."""

import re
from typing import Final

from wirebroker.config import definitions
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.listeners import is_secured, security_protocols
from wirebroker.config.providers import PROVIDERS, is_provider_setting, placeholders
from wirebroker.config.security_views import LISTENER_SETTINGS, listener_prefix
from wirebroker.config.values import SettingError, non_empty_items, split_list

_ZOOKEEPER_SECURITY: Final = (
    "zookeeper.sasl.client",
    "zookeeper.sasl.enabled",
    "zookeeper.set.acl",
    "zookeeper.ssl.client.enable",
)
# Client-only settings, although they look like a broker's.
CLIENT_ONLY_SETTINGS: Final = re.compile(
    r"security\.protocol|sasl\.(mechanisms?|(plain\.)?(user(name)?|password))"
    r"|ssl\.(ca|cert(ificate)?|key)\.?(file|location|path|pem)"
)
# Ignoring one of these may make authentication fail, but never lets more clients in.
_SAFE_TO_MISSPELL: Final = re.compile(
    r"sasl\.(.*(inter\.broker|controller)\.protocol|kerberos\..*)"
    r"|ssl\.(endpoint\.identification\.algorithm|protocol|provider)"
)


def check_security(broker: BrokerValues) -> None:
    _check_prefixes(broker)
    _check_placeholders(broker)
    for name in _ZOOKEEPER_SECURITY if broker["zookeeper.connect"] else ():
        if broker.originals.get(name, "").strip().lower() == "true":
            raise SettingError(
                f"{name} is true, but wirebroker connects to ZooKeeper without TLS, SASL or ACLs: "
                "remove the setting.",
                name,
            )


def check_spelling(broker: BrokerValues) -> None:
    """Refuse an unknown name that may be a misspelt security setting. Others are only logged."""
    for name, text in broker.originals.items():
        base = definitions.base_name(name)
        if base not in definitions.BROKER and not is_provider_setting(name):
            closest = definitions.closest_name(base, definitions.BROKER)
            if _weakens_security_if_ignored(broker, base, closest or "", text):
                hint = f" Did you mean {closest}?" if closest else ""
                message = f"Unknown security setting {name!r}: correct or remove it.{hint}"
                raise SettingError(message, name)


def _weakens_security_if_ignored(broker: BrokerValues, name: str, closest: str, text: str) -> bool:
    if closest == "authorizer.class.name":
        return bool(text.strip())
    if closest in ("listeners", "listener.security.protocol.map"):
        return bool(re.search("(?i)ssl|sasl", text))
    if CLIENT_ONLY_SETTINGS.fullmatch(name) or _SAFE_TO_MISSPELL.fullmatch(closest):
        return False
    # Under another prefix, such as confluent.metrics.reporter, it is for a plugin's own client.
    own = re.match(r"(?i)(?:listener.*?[._])?(ssl|sasl)[._]", name)
    if not own and not (closest in LISTENER_SETTINGS and not name.endswith(f".{closest}")):
        return False
    protocols = ",".join(security_protocols(broker).values())
    layer = (own[1] if own and not closest else closest.partition(".")[0]).upper()
    return layer in protocols if layer in ("SSL", "SASL") else is_secured(broker)


def is_about_tls_or_sasl(name: str) -> bool:
    return bool(re.search(r"(^|\.)(ssl|sasl)\.", name.removeprefix("zookeeper.ssl")))


def _check_prefixes(broker: BrokerValues) -> None:
    """Refuse a mistyped listener prefix. Kafka ignores the setting, and loses its protection."""
    if not is_secured(broker):
        return
    mapped = split_list(str(broker["listener.security.protocol.map"]))
    listeners = [pair.partition(":")[0].strip() for pair in mapped]
    known = tuple(map(listener_prefix, [*listeners, *broker.get_list("controller.listener.names")]))
    for name in broker.originals:
        if name not in LISTENER_SETTINGS and definitions.base_name(name) in LISTENER_SETTINGS:
            if name != name.lower():
                raise SettingError(f"{name} would have no effect: write it as {name.lower()}.")
            if not name.startswith(known):
                names = ", ".join(security_protocols(broker)).lower()
                raise SettingError(f"{name} names no listener; the listeners are {names}.")


def _check_placeholders(broker: BrokerValues) -> None:
    """Refuse placeholders in dynamic configs: unresolved, one could become a password.

    Static settings have been resolved by now.
    """
    providers = non_empty_items(broker.originals.get(PROVIDERS, ""))
    for name, text in broker.originals.items() if providers else ():
        is_known = definitions.base_name(name) in definitions.BROKER
        if is_known and any(provider in providers for provider, *_ in placeholders(text)):
            raise SettingError(
                f"{name} has a placeholder, but {PROVIDERS} applies only to the settings that "
                "the broker starts with: write the value itself."
            )
