"""A resource's settings as clients are shown them: each value, and where it comes from."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from wirebroker.config import catalogue, kafka_facts
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import render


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


def new_topic(broker: BrokerValues, overrides: Mapping[str, str]) -> list[Entry]:
    """For CreateTopics, which echoes each override as it was written."""
    entries = []
    for name, definition in catalogue.TOPIC.items():
        if name in overrides:
            entries.append(Entry(name, overrides[name], Source.TOPIC, definition.type))
        elif name not in kafka_facts.TOPIC_INTERNAL:
            given = any(each in broker.given for each in catalogue.TOPIC_SYNONYMS.get(name, ()))
            source = Source.STATIC_BROKER if given else Source.DEFAULT
            entries.append(Entry(name, render(broker.for_topics(name)), source, definition.type))
    return entries
