"""Settings that, if passed over, would leave someone trusting a protection that is not there."""

import re
from collections.abc import Iterable
from typing import Final

from wirebroker.config import catalogue
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.listeners import is_secured, protocols_of
from wirebroker.config.security_views import OF_A_LISTENER, prefix_of
from wirebroker.config.values import SettingError, split_list

_GUARDS: Final = {
    *OF_A_LISTENER,
    "authorizer.class.name",
    "listener.security.protocol.map",
    "listeners",
}
_OF_ZOOKEEPER: Final = ("zookeeper.set.acl", "zookeeper.ssl.client.enable")


def check_security(broker: BrokerValues) -> None:
    _check_prefixes(broker)
    _check_placeholders(broker)
    for name in _OF_ZOOKEEPER if broker["zookeeper.connect"] else ():
        if broker.given.get(name, "").strip().lower() == "true":
            raise SettingError(
                f"{name} is true, but wirebroker speaks to ZooKeeper without TLS, SASL or ACLs: "
                "remove the setting."
            )


def check_spelling(names: Iterable[str]) -> None:
    """Any other unknown name is only logged. This one might be all that keeps strangers out."""
    for name in names:
        if (base := catalogue.base_name(name)) not in catalogue.BROKER:
            meant = catalogue.nearest(base, catalogue.BROKER)
            if meant in _GUARDS or is_about_tls_or_sasl(base):
                hint = f" Did you mean {meant}?" if meant else ""
                message = f"Unknown security setting {name!r}: mend or remove it.{hint}"
                raise SettingError(message, name)


def is_about_tls_or_sasl(name: str) -> bool:
    return bool(re.search(r"(^|\.)(ssl|sasl)\.", name.removeprefix("zookeeper.ssl")))


def _check_prefixes(broker: BrokerValues) -> None:
    """Kafka ignores a setting under a mistyped prefix, and so the check that it was to add."""
    mapped = split_list(str(broker["listener.security.protocol.map"]))
    listeners = [pair.partition(":")[0].strip() for pair in mapped]
    known = tuple(map(prefix_of, [*listeners, *broker.items_of("controller.listener.names")]))
    for name in broker.given:
        if name not in OF_A_LISTENER and catalogue.base_name(name) in OF_A_LISTENER:
            if name != name.lower():
                raise SettingError(f"{name} would have no effect: write it as {name.lower()}.")
            if not name.startswith(known) and is_secured(broker):
                names = ", ".join(protocols_of(broker)).lower()
                raise SettingError(f"{name} names no listener; the listeners are {names}.")


def _check_placeholders(broker: BrokerValues) -> None:
    """Left as it is, the placeholder for a password would be the password."""
    providers = split_list(broker.given.get("config.providers", ""))
    for name, text in broker.given.items():
        if any(each in providers for each in re.findall(r"\$\{([^}:]*):", text)):
            raise SettingError(
                f"{name} takes a value from config.providers, but wirebroker runs no Java class: "
                "write the value itself."
            )
