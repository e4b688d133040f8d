"""A `Cluster`'s arguments, and the broker settings and seed that follow from them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from wirebroker.client.client import Client
from wirebroker.config.per_broker import MAX_BROKERS, settings_of_brokers
from wirebroker.config.settings import SettingError, Settings
from wirebroker.config.supported import refuse_unknown
from wirebroker.devtools.seed import Seed, read_seed
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.testing.errors import ClusterError

_USUAL_REPLICAS = 3


class NewTopic(NamedTuple):
    name: str
    partitions: int = -1
    replication_factor: int = -1
    config: Mapping[str, str] | None = None


def parse_topics(topics: Mapping[str, int | Mapping[str, Any]] | None) -> list[NewTopic]:
    if not isinstance(topics, Mapping | None):
        raise ClusterError(f"topics maps names to partition counts, as in {{'a': 3}}: {topics!r}")
    plans, known = [], NewTopic._fields[1:]
    for name, given in (topics or {}).items():
        fields: dict[str, Any] = (
            dict(given) if isinstance(given, Mapping) else {"partitions": given}
        )
        if unknown := [key for key in fields if key not in known]:
            raise ClusterError(f"Topic {name!r} takes {', '.join(known)}, not {unknown[0]!r}.")
        config = as_settings(fields.pop("config", None))
        if wrong := [key for key, value in fields.items() if type(value) is not int]:
            raise ClusterError(
                f"Topic {name!r} has {wrong[0]}={fields[wrong[0]]!r}: give a number."
            )
        plans.append(NewTopic(name, **fields, config=config))
    return plans


class ClusterConfig(NamedTuple):
    brokers: int
    topics: list[NewTopic]
    config: dict[str, str]
    seed_path: str | None
    data_dir: str
    snapshot_path: str | None = None
    has_schema_registry: bool = False
    has_diagnostics: bool = True

    async def create_topics(self, client: Client) -> None:
        for topic in self.topics:
            try:
                await client.create_topic(*topic)
            except ApiError as error:
                if error.code != ErrorCode.TOPIC_ALREADY_EXISTS:
                    raise
                count = len((await client.topics([topic.name]))[0].partitions)
                if self.snapshot_path and topic.partitions not in (-1, count):
                    message = f"Topic {topic.name!r} is in the snapshot, with {count} partitions."
                    raise ApiError(ErrorCode.INVALID_PARTITIONS, message) from None

    def read(self) -> tuple[list[Settings], Seed | None]:
        if type(self.brokers) is not int or not 1 <= self.brokers <= MAX_BROKERS:
            raise SettingError(f"brokers is a count from 1 to {MAX_BROKERS}, not {self.brokers!r}")
        if "," in self.data_dir:
            raise SettingError(f"a data directory can have no comma in its path: {self.data_dir}")
        given = {
            "listeners": "PLAINTEXT://127.0.0.1:0",
            "log.dirs": self.data_dir,
            "default.replication.factor": str(min(self.brokers, _USUAL_REPLICAS)),
        }
        refuse_unknown(self.config)
        seed = None if self.seed_path is None else read_seed(self.seed_path)
        given |= (seed.settings if seed else {}) | self.config
        return settings_of_brokers(given, self.brokers), seed


def as_settings(config: Mapping[str, object] | None) -> dict[str, str]:
    return {name: _as_text(value) for name, value in (config or {}).items()}


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
