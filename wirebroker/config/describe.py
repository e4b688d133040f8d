"""Config entries as DescribeConfigs reports them: each value, its source and its synonyms."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import dropwhile
from typing import Final, NamedTuple

from wirebroker.config import definitions, kafka_definitions
from wirebroker.config.broker_values import BrokerOverrides, BrokerValues
from wirebroker.config.values import Value, default_of, parse, render


class ConfigSource(IntEnum):
    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_DEFAULT_BROKER = 3
    STATIC_BROKER = 4
    DEFAULT = 5
    BROKER_LOGGER = 6
    CLIENT_METRICS = 7
    GROUP = 8


class ConfigSynonym(NamedTuple):
    name: str
    value: str | None
    source: ConfigSource


class ConfigEntry(NamedTuple):
    name: str
    value: str | None
    source: ConfigSource
    type: str = "UNKNOWN"
    synonyms: tuple[ConfigSynonym, ...] = ()  # Every candidate value, by precedence.
    read_only: bool = False
    sensitive: bool = False


_QUOTAS: Final = tuple(row[0] for row in kafka_definitions.BROKER_QUOTAS)


def new_topic(
    static: BrokerValues, dynamic: BrokerOverrides, overrides: Mapping[str, str]
) -> list[ConfigEntry]:
    """For CreateTopics, which echoes each override as it was written."""
    entries = []
    current, layers = (
        static.with_overrides(dynamic.cluster_wide, dynamic.per_broker),
        _layers(static, dynamic),
    )
    for name, definition in definitions.TOPIC.items():
        if name in overrides:
            entries.append(ConfigEntry(name, overrides[name], ConfigSource.TOPIC, definition.type))
        elif name not in definitions.TOPIC_INTERNAL:
            names = definitions.TOPIC_SYNONYMS.get(name, ())
            sources = (source for source, layer in layers for each in names if each in layer)
            text = render(current.topic_default(name))
            entries.append(
                ConfigEntry(name, text, next(sources, ConfigSource.DEFAULT), definition.type)
            )
    return entries


def topic(
    static: BrokerValues, dynamic: BrokerOverrides, overrides: Mapping[str, str]
) -> Iterator[ConfigEntry]:
    current = static.with_overrides(dynamic.cluster_wide, dynamic.per_broker)
    for name, definition in definitions.TOPIC.items():
        if name in overrides or name not in definitions.TOPIC_INTERNAL:
            names = definitions.TOPIC_SYNONYMS.get(name)
            inherited = _broker_synonyms(static, dynamic, names[0]) if names else ()
            yield _entry(
                definition, overrides, ConfigSource.TOPIC, current.topic_default(name), inherited
            )


def group(
    static: BrokerValues, dynamic: BrokerOverrides, overrides: Mapping[str, str]
) -> Iterator[ConfigEntry]:
    current = static.with_overrides(dynamic.cluster_wide, dynamic.per_broker)
    for name, definition in definitions.GROUP.items():
        if name in definitions.GROUP_SYNONYMS:
            (broker_name,) = definitions.GROUP_SYNONYMS[name]
            is_given = name in overrides or broker_name in current.originals
            if name in kafka_definitions.GROUP_INTERNAL and not is_given:
                continue
            inherited = _broker_synonyms(static, dynamic, broker_name)
        else:
            inherited = (ConfigSynonym(name, definition.default, ConfigSource.DEFAULT),)
        yield _entry(
            definition, overrides, ConfigSource.GROUP, current.group_default(name), inherited
        )


def client_metrics(overrides: Mapping[str, str]) -> Iterator[ConfigEntry]:
    for definition in definitions.CLIENT_METRICS.values():
        yield _entry(definition, overrides, ConfigSource.CLIENT_METRICS, default_of(definition), ())


def broker(static: BrokerValues, dynamic: BrokerOverrides) -> Iterator[ConfigEntry]:
    current = static.with_overrides(dynamic.cluster_wide, dynamic.per_broker)
    for name in dict.fromkeys([*definitions.BROKER, *current.originals]):
        if name in definitions.BROKER and name not in kafka_definitions.BROKER_INTERNAL + _QUOTAS:
            text = render(current[name])
        elif name in current.originals:
            text = current.originals[name]
        else:
            continue
        yield _broker_entry(name, text, _broker_synonyms(static, dynamic, name))


def all_brokers(static: BrokerValues, shared: Mapping[str, str]) -> Iterator[ConfigEntry]:
    """Only the cluster-wide dynamic configs."""
    for name, text in shared.items():
        synonyms = _broker_synonyms(static, BrokerOverrides({}, shared), name)
        cluster_wide = [
            each for each in synonyms if each.source == ConfigSource.DYNAMIC_DEFAULT_BROKER
        ]
        yield _broker_entry(name, text, cluster_wide)


def _entry(
    definition: definitions.ConfigDefinition,
    overrides: Mapping[str, str],
    source: ConfigSource,
    default: Value,
    synonyms: tuple[ConfigSynonym, ...],
) -> ConfigEntry:
    name = definition.name
    if name not in overrides:
        return ConfigEntry(name, render(default), _source(synonyms), definition.type, synonyms)
    text = render(parse(definition, overrides[name]))
    return ConfigEntry(
        name, text, source, definition.type, (ConfigSynonym(name, text, source), *synonyms)
    )


def _broker_entry(name: str, text: str | None, synonyms: Sequence[ConfigSynonym]) -> ConfigEntry:
    definition = definitions.BROKER.get(definitions.base_name(name))
    kind = definition.type if definition else "UNKNOWN"
    sensitive = kind in ("PASSWORD", "UNKNOWN")  # An unknown name might hold a secret.
    if sensitive:
        text, synonyms = None, [each._replace(value=None) for each in synonyms]
    read_only = name not in definitions.DYNAMIC
    return ConfigEntry(name, text, _source(synonyms), kind, tuple(synonyms), read_only, sensitive)


def _source(synonyms: Sequence[ConfigSynonym]) -> ConfigSource:
    return synonyms[0].source if synonyms else ConfigSource.DEFAULT


def _layers(
    static: BrokerValues, dynamic: BrokerOverrides
) -> Sequence[tuple[ConfigSource, Mapping[str, str | None]]]:
    return (
        (ConfigSource.DYNAMIC_BROKER, dynamic.per_broker),
        (ConfigSource.DYNAMIC_DEFAULT_BROKER, dynamic.cluster_wide),
        (ConfigSource.STATIC_BROKER, static.originals),
    )


def _broker_synonyms(
    static: BrokerValues, dynamic: BrokerOverrides, name: str
) -> tuple[ConfigSynonym, ...]:
    names = definitions.broker_synonyms(name)
    defaults = {
        each: render(static.default(each))
        for each in names
        if each in definitions.BROKER and each not in _QUOTAS
    }
    layers = (*_layers(static, dynamic), (ConfigSource.DEFAULT, defaults))
    found = (
        ConfigSynonym(each, layer[each], source)
        for source, layer in layers
        for each in names
        if layer.get(each) is not None
    )
    # Kafka's list starts at the requested name. So a topic whose retention comes from
    # log.retention.hours has no synonyms and reports a default source, and tools expect that.
    return tuple(dropwhile(lambda each: each.name != name, found))
