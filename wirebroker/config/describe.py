"""A resource's settings as clients are shown them: each value, and where it comes from."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import dropwhile
from typing import Final, NamedTuple

from wirebroker.config import definitions, kafka_definitions
from wirebroker.config.broker_values import BrokerOverrides, BrokerValues
from wirebroker.config.values import Value, default_of, parse, render


class Source(IntEnum):
    TOPIC = 1
    DYNAMIC_BROKER = 2
    DYNAMIC_DEFAULT_BROKER = 3
    STATIC_BROKER = 4
    DEFAULT = 5
    BROKER_LOGGER = 6
    CLIENT_METRICS = 7
    GROUP = 8


class Synonym(NamedTuple):
    name: str
    value: str | None
    source: Source


class Entry(NamedTuple):
    name: str
    value: str | None
    source: Source
    type: str = "UNKNOWN"
    synonyms: tuple[Synonym, ...] = ()  # Every value that could apply, the strongest first.
    read_only: bool = False
    sensitive: bool = False


_QUOTAS: Final = tuple(row[0] for row in kafka_definitions.BROKER_QUOTAS)


def new_topic(
    static: BrokerValues, dynamic: BrokerOverrides, overrides: Mapping[str, str]
) -> list[Entry]:
    """For CreateTopics, which echoes each override as it was written."""
    entries = []
    current, layers = static.overlaid(dynamic.shared, dynamic.own), _layers(static, dynamic)
    for name, definition in definitions.TOPIC.items():
        if name in overrides:
            entries.append(Entry(name, overrides[name], Source.TOPIC, definition.type))
        elif name not in kafka_definitions.TOPIC_INTERNAL:
            names = definitions.TOPIC_SYNONYMS.get(name, ())
            sources = (source for source, layer in layers for each in names if each in layer)
            text = render(current.for_topics(name))
            entries.append(Entry(name, text, next(sources, Source.DEFAULT), definition.type))
    return entries


def topic(
    static: BrokerValues, dynamic: BrokerOverrides, overrides: Mapping[str, str]
) -> Iterator[Entry]:
    current = static.overlaid(dynamic.shared, dynamic.own)
    for name, definition in definitions.TOPIC.items():
        if name in overrides or name not in kafka_definitions.TOPIC_INTERNAL:
            names = definitions.TOPIC_SYNONYMS.get(name)
            inherited = _broker_synonyms(static, dynamic, names[0]) if names else ()
            yield _entry(definition, overrides, Source.TOPIC, current.for_topics(name), inherited)


def group(
    static: BrokerValues, dynamic: BrokerOverrides, overrides: Mapping[str, str]
) -> Iterator[Entry]:
    current = static.overlaid(dynamic.shared, dynamic.own)
    for name, definition in definitions.GROUP.items():
        if name in definitions.GROUP_SYNONYMS:
            (broker_name,) = definitions.GROUP_SYNONYMS[name]
            is_given = name in overrides or broker_name in current.given
            if name in kafka_definitions.GROUP_INTERNAL and not is_given:
                continue
            inherited = _broker_synonyms(static, dynamic, broker_name)
        else:
            inherited = (Synonym(name, definition.default, Source.DEFAULT),)
        yield _entry(definition, overrides, Source.GROUP, current.for_groups(name), inherited)


def client_metrics(overrides: Mapping[str, str]) -> Iterator[Entry]:
    for definition in definitions.CLIENT_METRICS.values():
        yield _entry(definition, overrides, Source.CLIENT_METRICS, default_of(definition), ())


def broker(static: BrokerValues, dynamic: BrokerOverrides) -> Iterator[Entry]:
    current = static.overlaid(dynamic.shared, dynamic.own)
    for name in dict.fromkeys([*definitions.BROKER, *current.given]):
        if name in definitions.BROKER and name not in kafka_definitions.BROKER_INTERNAL + _QUOTAS:
            text = render(current[name])
        elif name in current.given:
            text = current.given[name]
        else:
            continue
        yield _broker_entry(name, text, _broker_synonyms(static, dynamic, name))


def all_brokers(static: BrokerValues, shared: Mapping[str, str]) -> Iterator[Entry]:
    """Only what was set for all brokers through the API."""
    for name, text in shared.items():
        synonyms = _broker_synonyms(static, BrokerOverrides({}, shared), name)
        of_this_layer = [each for each in synonyms if each.source == Source.DYNAMIC_DEFAULT_BROKER]
        yield _broker_entry(name, text, of_this_layer)


def _entry(
    definition: definitions.Definition,
    overrides: Mapping[str, str],
    source: Source,
    otherwise: Value,
    synonyms: tuple[Synonym, ...],
) -> Entry:
    name = definition.name
    if name not in overrides:
        return Entry(name, render(otherwise), _source(synonyms), definition.type, synonyms)
    text = render(parse(definition, overrides[name]))
    return Entry(name, text, source, definition.type, (Synonym(name, text, source), *synonyms))


def _broker_entry(name: str, text: str | None, synonyms: Sequence[Synonym]) -> Entry:
    definition = definitions.BROKER.get(definitions.base_name(name))
    kind = definition.type if definition else "UNKNOWN"
    sensitive = kind in ("PASSWORD", "UNKNOWN")  # A name we do not know might hold a secret.
    if sensitive:
        text, synonyms = None, [each._replace(value=None) for each in synonyms]
    read_only = name not in definitions.DYNAMIC
    return Entry(name, text, _source(synonyms), kind, tuple(synonyms), read_only, sensitive)


def _source(synonyms: Sequence[Synonym]) -> Source:
    return synonyms[0].source if synonyms else Source.DEFAULT


def _layers(
    static: BrokerValues, dynamic: BrokerOverrides
) -> Sequence[tuple[Source, Mapping[str, str | None]]]:
    return (
        (Source.DYNAMIC_BROKER, dynamic.own),
        (Source.DYNAMIC_DEFAULT_BROKER, dynamic.shared),
        (Source.STATIC_BROKER, static.given),
    )


def _broker_synonyms(
    static: BrokerValues, dynamic: BrokerOverrides, name: str
) -> tuple[Synonym, ...]:
    names = definitions.broker_synonyms(name)
    defaults = {
        each: render(static.default(each))
        for each in names
        if each in definitions.BROKER and each not in _QUOTAS
    }
    layers = (*_layers(static, dynamic), (Source.DEFAULT, defaults))
    found = (
        Synonym(each, layer[each], source)
        for source, layer in layers
        for each in names
        if layer.get(each) is not None
    )
    # Kafka's list starts at the name that was asked for. So a topic whose retention comes from
    # log.retention.hours has no synonyms and calls that a default, and tools expect as much.
    return tuple(dropwhile(lambda each: each.name != name, found))
