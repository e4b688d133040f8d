"""What a decision of the controller is given, and what it leaves behind."""

from collections.abc import Mapping
from random import Random
from typing import Any

from wirebroker.config.settings import Settings
from wirebroker.config.views import NodeSettings, TopicSettings
from wirebroker.metadata.image import TOPIC_RESOURCE, MetadataImage, MetadataRecord, Row, Table
from wirebroker.protocol.errors import ApiError, ErrorCode


class MetadataDelta:
    """A decision reads `image` and adds to `changes`. Nothing is real until they are committed."""

    def __init__(
        self, image: MetadataImage, settings: Settings, random: Random, first_leader_epoch: int = 0
    ) -> None:
        self.image = image
        self._node_id = settings.view(NodeSettings).node_id
        self.settings = settings.under(image.broker_overrides(self._node_id))
        self.random = random
        self.first_leader_epoch = first_leader_epoch  # Of new partitions.
        self.changes: list[MetadataRecord] = []
        self._topic_settings: dict[str, TopicSettings] = {}

    def suppose(self, *changes: MetadataRecord) -> None:
        """Go on deciding as if these had been made. It is for the caller to add them."""
        self.image = self.image.after(changes, self.image.version)
        self.settings = self.settings.under(self.image.broker_overrides(self._node_id))
        self._topic_settings.clear()

    def settings_of(self, topic: str) -> TopicSettings:
        if topic not in self._topic_settings:
            overrides = self.image.overrides(TOPIC_RESOURCE, topic)
            self._topic_settings[topic] = self.settings.for_topic(overrides)
        return self._topic_settings[topic]


MAX_ROWS = 100_000
MAX_KEY_CHARACTERS = 2000


class TableEditor:
    """Each edit sees those before it."""

    def __init__(self, draft: MetadataDelta, table: Table) -> None:
        self.rows = dict(draft.image.rows(table))
        self._draft = draft
        self._table = table

    def put(self, key: str, fields: Mapping[str, Any]) -> None:
        """The fields must come back from JSON as they went in."""
        if len(key) > MAX_KEY_CHARACTERS:
            message = f"Its names may have {MAX_KEY_CHARACTERS} characters together."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if key not in self.rows and len(self.rows) >= MAX_ROWS:
            message = f"A cluster holds at most {MAX_ROWS} {self._table}."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if self.rows.get(key) != fields:
            self.rows[key] = fields
            self._draft.changes.append(Row(self._table, key, fields))

    def remove(self, key: str) -> None:
        if self.rows.pop(key, None) is not None:
            self._draft.changes.append(Row(self._table, key, None))
