"""The limits that a broker puts on the settings of groups, its own defaults included."""

from collections.abc import Mapping

from wirebroker.config import definitions
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import SettingError, Value, refusal


def check_group_values(broker: BrokerValues, values: Mapping[str, Value]) -> None:
    """`values` go by a group's names (`share.x`) or by the broker's (`group.share.x`)."""
    for name, value in values.items():
        if type(value) is int:
            _check_bounds(broker, name, value)
    by_group_name = {name.removeprefix("group."): value for name, value in values.items()}
    for kind in ("consumer", "share", "streams"):
        names = f"{kind}.heartbeat.interval.ms", f"{kind}.session.timeout.ms"
        heartbeat, session = (by_group_name.get(name, broker.for_groups(name)) for name in names)
        if isinstance(heartbeat, int) and isinstance(session, int) and heartbeat >= session:
            raise SettingError(
                f"{names[0]} ({heartbeat}) is not less than {names[1]} ({session}): "
                "lower the first or raise the second."
            )


def within_bounds(broker: BrokerValues, name: str, value: int) -> int:
    least, most = _bounds_of(name)
    if least in definitions.BROKER and value < broker.number(least):
        return broker.number(least)
    return min(value, broker.number(most)) if most in definitions.BROKER else value


def _bounds_of(name: str) -> tuple[str, str]:
    # `share.session.timeout.ms` lies between `group.share.min.session.timeout.ms` and its max.
    kind, _, rest = name.removeprefix("group.").partition(".")
    rest = rest.removeprefix("num.")
    return f"group.{kind}.min.{rest}", f"group.{kind}.max.{rest}"


def _check_bounds(broker: BrokerValues, name: str, value: int) -> None:
    least, most = _bounds_of(name)
    if least in definitions.BROKER and value < broker.number(least):
        raise refusal(name, str(value), f"use at least {broker[least]}, or lower {least}")
    if most in definitions.BROKER and value > broker.number(most):
        raise refusal(name, str(value), f"use at most {broker[most]}, or raise {most}")
