"""The bounds that a broker puts on group configs, including its own defaults for them."""

from collections.abc import Mapping

from wirebroker.config import definitions
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import SettingError, Value, invalid_value


def check_group_values(broker: BrokerValues, values: Mapping[str, Value]) -> None:
    """`values` may use group config names (`share.x`) or broker names (`group.share.x`)."""
    for name, value in values.items():
        if type(value) is int:
            _check_bounds(broker, name, value)
    by_group_name = {name.removeprefix("group."): value for name, value in values.items()}
    for kind in ("consumer", "share", "streams"):
        names = f"{kind}.heartbeat.interval.ms", f"{kind}.session.timeout.ms"
        heartbeat, session = (by_group_name.get(name, broker.group_default(name)) for name in names)
        if isinstance(heartbeat, int) and isinstance(session, int) and heartbeat >= session:
            raise SettingError(
                f"{names[0]} ({heartbeat}) is not less than {names[1]} ({session}): "
                "lower the first or raise the second."
            )


def clamp_to_bounds(broker: BrokerValues, name: str, value: int) -> int:
    min_name, max_name = _bounds_of(name)
    if min_name in definitions.BROKER and value < broker.get_int(min_name):
        return broker.get_int(min_name)
    return min(value, broker.get_int(max_name)) if max_name in definitions.BROKER else value


def _bounds_of(name: str) -> tuple[str, str]:
    # `share.session.timeout.ms` lies between `group.share.min.session.timeout.ms` and its max.
    kind, _, rest = name.removeprefix("group.").partition(".")
    rest = rest.removeprefix("num.")
    return f"group.{kind}.min.{rest}", f"group.{kind}.max.{rest}"


def _check_bounds(broker: BrokerValues, name: str, value: int) -> None:
    min_name, max_name = _bounds_of(name)
    if min_name in definitions.BROKER and value < broker.get_int(min_name):
        raise invalid_value(
            name, str(value), f"use at least {broker[min_name]}, or lower {min_name}"
        )
    if max_name in definitions.BROKER and value > broker.get_int(max_name):
        raise invalid_value(
            name, str(value), f"use at most {broker[max_name]}, or raise {max_name}"
        )
