"""A broker's parsed settings, and the defaults that its topics and groups inherit from them."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from wirebroker.config import definitions
from wirebroker.config.values import Value, default_of, parse, without_empty_items

# A changed default rises to meet its minimum, or a file that Kafka accepts would be refused.
_DEFAULT_MINIMUMS: Final = {
    "queued.max.request.bytes": "socket.request.max.bytes",
    "group.consumer.heartbeat.interval.ms": "group.consumer.min.heartbeat.interval.ms",
    "group.share.heartbeat.interval.ms": "group.share.min.heartbeat.interval.ms",
    "group.streams.heartbeat.interval.ms": "group.streams.min.heartbeat.interval.ms",
}
_MS_PER_UNIT: Final = {"hours": 3_600_000, "minutes": 60_000}


class BrokerOverrides(NamedTuple):
    """The dynamic configs of one broker, and the cluster-wide defaults."""

    per_broker: Mapping[str, str]
    cluster_wide: Mapping[str, str]


class BrokerValues:
    """Raises SettingError for a value of the wrong type or out of range. Accepts unknown names."""

    def __init__(self, given: Mapping[str, str]) -> None:
        texts = dict(given)
        for name, alias in (("node.id", "broker.id"), ("broker.id", "node.id")):
            if name in given:
                texts.setdefault(alias, given[name])
        self.originals: Mapping[str, str] = texts
        self._parsed = {
            name: parse(definitions.BROKER[name], text)
            for name, text in texts.items()
            if name in definitions.BROKER
        }

    @classmethod
    def at_start(cls, given: Mapping[str, str]) -> "BrokerValues":
        """Parse static settings. Unlike dynamic configs, their lists may have empty items."""
        return cls(
            {
                name: without_empty_items(definitions.BROKER.get(definitions.base_name(name)), text)
                for name, text in given.items()
            }
        )

    def __getitem__(self, name: str) -> Value:
        return self._parsed[name] if name in self._parsed else self.default(name)

    def default(self, name: str) -> Value:
        value = default_of(definitions.BROKER[name])
        if name in _DEFAULT_MINIMUMS and isinstance(value, int):
            return max(value, self.get_int(_DEFAULT_MINIMUMS[name]))
        return value

    def with_overrides(self, *layers: Mapping[str, str]) -> "BrokerValues":
        """These values with layers of overrides applied, in increasing order of precedence."""
        return BrokerValues({k: v for layer in (self.originals, *layers) for k, v in layer.items()})

    def get_int(self, name: str) -> int:
        value = self[name]
        assert isinstance(value, int), name
        return value

    def get_list(self, name: str) -> tuple[str, ...]:
        value = self[name] or ()
        assert isinstance(value, tuple), name
        return value

    def log_dirs(self) -> tuple[str, ...]:
        return self.get_list("log.dirs") or self.get_list("log.dir")

    def topic_default(self, name: str) -> Value:
        """The value of a topic config, for a topic that does not override it."""
        for synonym in definitions.TOPIC_SYNONYMS.get(name, ()):
            value = self[synonym]
            if type(value) is int:
                value *= _MS_PER_UNIT.get(synonym.rpartition(".")[2], 1)
                return max(value, -1) if name == "retention.ms" else value  # -1: forever.
            if value is not None:
                return value
        return default_of(definitions.TOPIC[name])

    def group_default(self, name: str) -> Value:
        """The value of a group config, for a group that does not override it."""
        if name not in definitions.GROUP_SYNONYMS:
            return default_of(definitions.GROUP[name])
        (synonym,) = definitions.GROUP_SYNONYMS[name]
        if name == "streams.assignor.name":  # The broker lists them; a group has one.
            return self.get_list(synonym)[0]
        return self[synonym]
