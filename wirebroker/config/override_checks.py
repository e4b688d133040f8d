"""Validation of dynamic configs, with Kafka's error code for each failure."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Final

from wirebroker.config import definitions, kafka_definitions
from wirebroker.config.broker_checks import check_broker
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.definitions import ConfigDefinition
from wirebroker.config.group_checks import check_group_values
from wirebroker.config.listeners import endpoints, is_secured
from wirebroker.config.security_views import LISTENER_SETTINGS
from wirebroker.config.values import SettingError, Value, invalid_value, parse, split_list
from wirebroker.protocol.errors import ApiError, ErrorCode

NO_REGISTRY: Final = (
    "this broker has no schema registry. Give it --registry-port, or schema_registry=True."
)
_SAME_FOR_ALL_BROKERS: Final = (
    "max.connections",
    "max.connection.creation.rate",
    "num.network.threads",
)
# Kafka can open a listener while it runs, though it cannot advertise one.
_BOUND_AT_START: Final = ("listeners", "listener.security.protocol.map")
_THREAD_COUNTS: Final = (
    "background.threads",
    "log.cleaner.threads",
    "num.io.threads",
    "num.network.threads",
    "num.recovery.threads.per.data.dir",
    "num.replica.fetchers",
    "remote.log.manager.copier.thread.pool.size",
    "remote.log.manager.expiration.thread.pool.size",
    "remote.log.manager.follower.thread.pool.size",
    "remote.log.reader.threads",
)
_CLIENT_ATTRIBUTES: Final = (
    "client_id",
    "client_instance_id",
    "client_software_name",
    "client_software_version",
    "client_source_address",
    "client_source_port",
)


def check_topic(broker: BrokerValues, overrides: Mapping[str, str], has_registry: bool) -> None:
    with _as_api_error(ErrorCode.INVALID_CONFIG):
        _check_names("topic", definitions.TOPIC, overrides)
        values = _parse_all(definitions.TOPIC, overrides)
        names = "min.compaction.lag.ms", "max.compaction.lag.ms"
        minimum, maximum = (values.get(name, broker.topic_default(name)) for name in names)
        if isinstance(minimum, int) and isinstance(maximum, int) and minimum > maximum:
            raise SettingError(
                f"{names[0]} ({minimum}) may not be more than {names[1]} ({maximum})."
            )
        if values.get("remote.storage.enable"):
            raise SettingError("remote.storage.enable must be false: there is no tiered storage.")
        for name, *_ in () if has_registry else definitions.SCHEMA_VALIDATION:
            if values.get(name) is True:
                raise SettingError(f"{name} must be false: {NO_REGISTRY}")


def check_group(broker: BrokerValues, overrides: Mapping[str, str]) -> None:
    with _as_api_error(ErrorCode.INVALID_CONFIG):
        _check_names("group", definitions.GROUP, overrides)
        values = _parse_all(definitions.GROUP, overrides)
        check_group_values(broker, values)
        name = "streams.rack.aware.assignment.tags"
        tags = split_list(overrides.get(name, ""))
        if len(set(tags)) < len(tags):
            raise invalid_value(name, overrides[name], "list each tag once")
        name, assignors = "streams.assignor.name", broker.get_list("group.streams.assignors")
        if name in values and values[name] not in assignors:
            raise invalid_value(name, overrides[name], f"use one of {', '.join(assignors)}")
        name = "errors.deadletterqueue.topic.name"
        if str(values.get(name)).startswith("__"):
            raise invalid_value(name, overrides[name], "names that start with __ are reserved")


def check_client_metrics(overrides: Mapping[str, str]) -> None:
    with _as_api_error(ErrorCode.INVALID_REQUEST):
        _check_names("client metrics", definitions.CLIENT_METRICS, overrides)
    with _as_api_error(ErrorCode.INVALID_CONFIG):
        interval_ms = _parse_all(definitions.CLIENT_METRICS, overrides).get("interval.ms")
    with _as_api_error(ErrorCode.INVALID_REQUEST):
        if isinstance(interval_ms, int) and not 100 <= interval_ms <= 3_600_000:
            raise invalid_value("interval.ms", str(interval_ms), "use 100 to 3600000")
    with _as_api_error(ErrorCode.INVALID_CONFIG):
        for selector in split_list(overrides.get("match", "")):
            _check_selector(selector)


def check_one_broker(
    static: BrokerValues, shared: Mapping[str, str], own: Mapping[str, str]
) -> None:
    with _as_api_error(ErrorCode.INVALID_REQUEST):
        _check_dynamic(own)
        altered = static.with_overrides(shared, own)
        check_broker(altered)
        if is_secured(static):
            for name in own:
                if definitions.base_name(name) in LISTENER_SETTINGS:
                    raise SettingError(
                        f"{name} cannot be altered while wirebroker runs: restart it."
                    )
        for name in _BOUND_AT_START:
            if altered[name] != static[name]:
                raise SettingError(f"{name} cannot be altered while wirebroker runs: restart it.")


def check_all_brokers(static: BrokerValues, shared: Mapping[str, str]) -> None:
    with _as_api_error(ErrorCode.INVALID_REQUEST):
        _check_dynamic(shared)
        for name in shared:
            base = definitions.without_listener(name)
            for_a_listener = base != name and base not in _SAME_FOR_ALL_BROKERS
            if for_a_listener or name in kafka_definitions.DYNAMIC_PER_BROKER:
                raise SettingError(f"{name} cannot be set for all brokers: name one broker's id.")
        check_broker(static.with_overrides(shared))


def check_thread_counts(current: BrokerValues, altered: BrokerValues) -> None:
    """One change may at most halve or double a thread pool, also by deleting an override."""
    with _as_api_error(ErrorCode.INVALID_REQUEST):
        before, after = _thread_counts(current), _thread_counts(altered)
        for name, count in after.items():
            minimum, maximum = max(before[name] // 2, 1), before[name] * 2
            if count != before[name] and not minimum <= count <= maximum:
                advice = (
                    f"use {minimum} to {maximum}, as one change may halve or double {before[name]}"
                )
                raise invalid_value(name, str(count), advice)


def _thread_counts(broker: BrokerValues) -> dict[str, int]:
    counts = {name: broker.get_int(name) for name in _THREAD_COUNTS}
    name = "num.network.threads"  # Each listener has its own pool.
    for endpoint in endpoints(broker, "listeners"):
        own = f"listener.name.{endpoint.listener.lower()}.{name}"
        count = parse(definitions.BROKER[name], broker.originals.get(own, str(counts[name])))
        assert isinstance(count, int)
        counts[own] = count
    return counts


def _check_dynamic(overrides: Mapping[str, str]) -> None:
    """An unknown name is accepted, as in Kafka, where it may be meant for a plugin."""
    for name, text in overrides.items():
        if name in ("max.connections", "max.connection.creation.rate"):
            # Zero would lock out the client that tried to undo it.
            parse(definitions.BROKER[name]._replace(limits=("range", 1, None)), text)
        if name in definitions.BROKER and name not in definitions.DYNAMIC:
            raise SettingError(f"{name} is read-only: set it when the broker starts.")
        if name in kafka_definitions.DYNAMIC_PER_LISTENER:
            raise SettingError(f"{name} is altered per listener: use listener.name.NAME.{name}.")


def _check_selector(selector: str) -> None:
    attribute, *patterns = (part.strip() for part in selector.rstrip("=").split("="))
    if attribute not in _CLIENT_ATTRIBUTES or len(patterns) != 1:
        raise invalid_value(
            "match", selector, f"use NAME=PATTERN, naming {' or '.join(_CLIENT_ATTRIBUTES)}"
        )
    # The pattern is a Java regex. Python lacks \p{...}, spells named groups differently, and warns
    # about [a&&b].
    pattern = re.sub(r"\(\?<\w+>", "(", re.sub(r"\\[pP]\{[\w=]+\}", r"\\w", patterns[0]))
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise invalid_value(
            "match", selector, f"correct the regular expression ({error})"
        ) from None


def _check_names(
    kind: str, known: Mapping[str, ConfigDefinition], overrides: Mapping[str, str]
) -> None:
    for name in overrides:
        if name not in known:
            hint = definitions.suggestion(name, known)
            raise SettingError(f"Unknown {kind} config name: {name}.{hint}")


def _parse_all(
    known: Mapping[str, ConfigDefinition], overrides: Mapping[str, str]
) -> dict[str, Value]:
    return {name: parse(known[name], text) for name, text in overrides.items()}


@contextmanager
def _as_api_error(code: ErrorCode) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise ApiError(code, str(error)) from None
