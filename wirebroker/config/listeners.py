"""Listeners and advertised listeners: where the broker listens, and where clients connect."""

import re
from collections.abc import Sequence
from itertools import combinations

from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import SettingError, invalid_value, non_empty_items
from wirebroker.config.views import Endpoint

_PROTOCOL_MAP = "listener.security.protocol.map"
_INTER_BROKER_SETTINGS = ("inter.broker.listener.name", "security.inter.broker.protocol")
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


def endpoints(broker: BrokerValues, setting: str) -> tuple[Endpoint, ...]:
    """The endpoints of `listeners` or `advertised.listeners`, without a KRaft controller's."""
    for_controller = [name.upper() for name in broker.get_list("controller.listener.names")]
    found = (_endpoint(setting, text) for text in broker.get_list(setting))
    return tuple(each for each in found if each.listener not in for_controller)


def inter_broker_listener(broker: BrokerValues) -> str:
    """The name of the inter-broker listener."""
    advertised = endpoints(broker, "advertised.listeners") or endpoints(broker, "listeners")
    names = [each.listener for each in advertised]
    settings = [each for each in _INTER_BROKER_SETTINGS if broker.originals.get(each, "").strip()]
    if len(settings) > 1:
        raise SettingError(f"Both {settings[0]} and {settings[1]} are set: remove the second.")
    given = str(broker[settings[0]]).upper() if settings else ""
    if given and given not in names:
        remedy = f"name one of the advertised listeners, which are {', '.join(names)}"
        raise invalid_value(settings[0], given, remedy)
    return given or ("PLAINTEXT" if "PLAINTEXT" in names else names[0])


def check_listeners(broker: BrokerValues) -> None:
    bound, advertised = endpoints(broker, "listeners"), endpoints(broker, "advertised.listeners")
    if not bound:
        raise SettingError(
            "listeners has only listeners named in controller.listener.names: "
            "add one for clients, such as PLAINTEXT://localhost:9092."
        )
    _check_names_differ("listeners", bound)
    _check_names_differ("advertised.listeners", advertised)
    _check_ports_differ(bound)
    security_protocols(broker)
    names = [each.listener for each in bound]
    for endpoint in advertised or bound:
        if endpoint.listener not in names:
            raise SettingError(
                f"advertised.listeners names {endpoint.listener}, which is not in listeners: "
                f"add it there, or advertise only {', '.join(names)}."
            )
        if endpoint.host == "0.0.0.0":
            raise SettingError(
                f"Listener {endpoint.listener} would be advertised as 0.0.0.0, which no client can "
                "reach: set advertised.listeners to this machine's name or address."
            )
    inter_broker_listener(broker)


def _endpoint(setting: str, text: str) -> Endpoint:
    parts = re.fullmatch(r"([\w.-]+)://(?:\[([\w%.:-]+)\]|([\w%.:-]*)):(\d{1,5})", text, re.ASCII)
    if parts is None or int(parts[4]) > 65535:
        remedy = "use NAME://host:port with a port up to 65535, as in PLAINTEXT://localhost:9092"
        raise invalid_value(setting, text, remedy)
    return Endpoint(parts[1].upper(), parts[2] or parts[3], int(parts[4]))


def _check_names_differ(setting: str, found: Sequence[Endpoint]) -> None:
    for one, other in combinations(found, 2):
        if one.listener == other.listener:
            raise SettingError(
                f"{setting} names {one.listener} twice: give each listener its own name, "
                f"and its protocol in {_PROTOCOL_MAP}."
            )


def _check_ports_differ(bound: Sequence[Endpoint]) -> None:
    for one, other in combinations(bound, 2):
        # An IPv4 and an IPv6 address may share a port (KIP-797).
        if one.port == other.port != 0 and {_ip_version(one), _ip_version(other)} != {4, 6}:
            raise SettingError(
                f"listeners has both {one.listener} and {other.listener} on port {one.port}: "
                "give each its own port."
            )


def _ip_version(endpoint: Endpoint) -> int | None:
    import ipaddress

    try:
        return ipaddress.ip_address(endpoint.host).version
    except ValueError:
        return None


def is_secured(broker: BrokerValues) -> bool:
    return set(security_protocols(broker).values()) != {"PLAINTEXT"}


def security_protocols(broker: BrokerValues) -> dict[str, str]:
    """The security protocol of each listener."""
    protocols = {}
    for pair in non_empty_items(str(broker[_PROTOCOL_MAP])):
        name, _, protocol = (part.strip().upper() for part in pair.partition(":"))
        if protocol not in _PROTOCOLS:
            raise invalid_value(
                _PROTOCOL_MAP, pair, f"follow NAME: with one of {', '.join(_PROTOCOLS)}"
            )
        protocols[name] = protocol
    names = [each.listener for each in endpoints(broker, "listeners")]
    for name in names:
        if name not in protocols:
            pair = f"{name}:{name if name in _PROTOCOLS else 'PLAINTEXT'}"
            raise SettingError(
                f"listeners names {name}, which has no security protocol: add {pair} to "
                f"{_PROTOCOL_MAP}, or name it in controller.listener.names to leave it out."
            )
    return {name: protocols[name] for name in names}
