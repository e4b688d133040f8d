"""Refuses security settings that, if ignored, would leave the broker silently less protected."""

import re
from typing import Final

from wirebroker.config import definitions
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.listeners import is_secured, protocols_of
from wirebroker.config.providers import PROVIDERS, is_provider_setting, placeholders
from wirebroker.config.security_views import OF_A_LISTENER, prefix_of
from wirebroker.config.values import SettingError, items_in, split_list

_ZOOKEEPER_SECURITY: Final = (
    "zookeeper.sasl.client",
    "zookeeper.sasl.enabled",
    "zookeeper.set.acl",
    "zookeeper.ssl.client.enable",
)
# Client-only settings, although they look like a broker's.
OF_A_CLIENT: Final = re.compile(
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
        if broker.given.get(name, "").strip().lower() == "true":
            raise SettingError(
                f"{name} is true, but wirebroker connects to ZooKeeper without TLS, SASL or ACLs: "
                "remove the setting.",
                name,
            )


def check_spelling(broker: BrokerValues) -> None:
    """Refuse an unknown name that may be a misspelt security setting. Others are only logged."""
    for name, text in broker.given.items():
        base = definitions.base_name(name)
        if base not in definitions.BROKER and not is_provider_setting(name):
            closest = definitions.nearest(base, definitions.BROKER)
            if _weakens_security_if_ignored(broker, base, closest or "", text):
                hint = f" Did you mean {closest}?" if closest else ""
                message = f"Unknown security setting {name!r}: correct or remove it.{hint}"
                raise SettingError(message, name)


def _weakens_security_if_ignored(broker: BrokerValues, name: str, closest: str, text: str) -> bool:
    if closest == "authorizer.class.name":
        return bool(text.strip())
    if closest in ("listeners", "listener.security.protocol.map"):
        return bool(re.search("(?i)ssl|sasl", text))
    if OF_A_CLIENT.fullmatch(name) or _SAFE_TO_MISSPELL.fullmatch(closest):
        return False
    # Under another prefix, such as confluent.metrics.reporter, it is for a plugin's own client.
    own = re.match(r"(?i)(?:listener.*?[._])?(ssl|sasl)[._]", name)
    if not own and not (closest in OF_A_LISTENER and not name.endswith(f".{closest}")):
        return False
    protocols = ",".join(protocols_of(broker).values())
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
    known = tuple(map(prefix_of, [*listeners, *broker.items_of("controller.listener.names")]))
    for name in broker.given:
        if name not in OF_A_LISTENER and definitions.base_name(name) in OF_A_LISTENER:
            if name != name.lower():
                raise SettingError(f"{name} would have no effect: write it as {name.lower()}.")
            if not name.startswith(known):
                names = ", ".join(protocols_of(broker)).lower()
                raise SettingError(f"{name} names no listener; the listeners are {names}.")


def _check_placeholders(broker: BrokerValues) -> None:
    """Refuse placeholders in dynamic configs: unresolved, one could become a password.

    Static settings have been resolved by now.
    """
    providers = items_in(broker.given.get(PROVIDERS, ""))
    for name, text in broker.given.items() if providers else ():
        is_known = definitions.base_name(name) in definitions.BROKER
        if is_known and any(provider in providers for provider, *_ in placeholders(text)):
            raise SettingError(
                f"{name} has a placeholder, but {PROVIDERS} applies only to the settings that "
                "the broker starts with: write the value itself."
            )
