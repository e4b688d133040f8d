"""The metadata delta: the input of a controller decision, and the records that it produces."""

from collections.abc import Mapping
from random import Random
from typing import Any

from wirebroker.config.settings import Settings
from wirebroker.config.views import NodeSettings, TopicSettings
from wirebroker.metadata.image import TOPIC_RESOURCE, MetadataImage, MetadataRecord, Row, Table
from wirebroker.metadata.persistent_map import updated
from wirebroker.protocol.errors import ApiError, ErrorCode


class MetadataDelta:
    """A decision reads `image` and appends to `changes`, which take effect only once committed."""

    def __init__(
        self, image: MetadataImage, settings: Settings, random: Random, first_leader_epoch: int = 0
    ) -> None:
        self.image = image
        self._node_id = settings.view(NodeSettings).node_id
        self.settings = settings.with_dynamic(image.broker_overrides(self._node_id))
        self.random = random
        self.first_leader_epoch = first_leader_epoch  # For new partitions.
        self.changes: list[MetadataRecord] = []
        self._topic_settings: dict[str, TopicSettings] = {}

    def apply_tentatively(self, *changes: MetadataRecord) -> None:
        """Show these records in `image`. The caller still has to append them to `changes`."""
        self.image = self.image.apply(changes, self.image.version)
        self.settings = self.settings.with_dynamic(self.image.broker_overrides(self._node_id))
        self._topic_settings.clear()

    def topic_config(self, topic: str) -> TopicSettings:
        if topic not in self._topic_settings:
            overrides = self.image.overrides(TOPIC_RESOURCE, topic)
            self._topic_settings[topic] = self.settings.for_topic(overrides)
        return self._topic_settings[topic]


MAX_ROWS = 100_000
MAX_KEY_CHARACTERS = 2000


class TableEditor:
    """Edits one table within a delta. Each edit sees the earlier ones."""

    def __init__(self, delta: MetadataDelta, table: Table) -> None:
        self.rows = delta.image.rows(table)
        self._delta = delta
        self._table = table

    def put(self, key: str, fields: Mapping[str, Any]) -> None:
        """Insert or replace a row. The fields must survive a JSON round trip unchanged."""
        if len(key) > MAX_KEY_CHARACTERS:
            message = f"The names exceed {MAX_KEY_CHARACTERS} characters in total."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if key not in self.rows and len(self.rows) >= MAX_ROWS:
            message = f"A cluster holds at most {MAX_ROWS} {self._table}."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if self.rows.get(key) != fields:
            self.rows = updated(self.rows, {key: fields})
            self._delta.changes.append(Row(self._table, key, fields))

    def remove(self, key: str) -> None:
        if key in self.rows:
            self.rows = updated(self.rows, {key: None})
            self._delta.changes.append(Row(self._table, key, None))
