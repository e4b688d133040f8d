"""What a decision of the controller is given, and what it leaves behind."""

from random import Random

from wirebroker.config.settings import Settings
from wirebroker.config.views import NodeSettings, TopicSettings
from wirebroker.metadata.image import TOPIC_RESOURCE, MetadataImage, MetadataRecord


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
