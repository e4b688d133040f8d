"""A shard's committed offsets, and the pending offsets of open transactions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.messages.group_records import OffsetCommitKey, OffsetCommitValue
from wirebroker.protocol.schema import NO_ID
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import NO_PRODUCER

NO_EXPIRY = -1
_VERSION_WITH_EXPIRY, _VERSION_WITH_TOPIC_ID = 1, 4  # No version has both.


class _Entry(NamedTuple):
    value: OffsetCommitValue
    log_offset: int  # Of its record. The later write wins, whichever commits first.


_Entries = dict[int, _Entry]  # By producer id. The committed offset is under NO_PRODUCER.


def offset_record(
    group_id: str, partition: TopicPartition, value: OffsetCommitValue | None
) -> CoordinatorRecord:
    expires = value is not None and value.expire_timestamp != NO_EXPIRY
    version = _VERSION_WITH_EXPIRY if expires else _VERSION_WITH_TOPIC_ID
    return CoordinatorRecord(OffsetCommitKey(group_id, *partition), value, version)


class OffsetManager:
    """Kafka's OffsetMetadataManager.

    A deleted topic's offsets are hidden immediately, and removed later by `OffsetExpiration`.
    """

    def __init__(self) -> None:
        self.count = 0
        self._groups: dict[str, dict[TopicPartition, _Entries]] = {}
        self._written_by: dict[int, dict[tuple[str, TopicPartition], None]] = {}
        self._topics: Counter[tuple[str, bytes]] = Counter()
        self._image = MetadataImage()
        self._first_image: MetadataImage | None = None

    def on_metadata_update(self, image: MetadataImage) -> None:
        self._image = image
        self._first_image = self._first_image or image

    def replay(
        self, key: OffsetCommitKey, value: OffsetCommitValue | None, offset: int, producer_id: int
    ) -> None:
        partition = TopicPartition(key.topic, key.partition)
        if value is None:
            for each in list(self._entries(key.group, partition)):
                self._remove(key.group, partition, each)
            return
        self._put(key.group, partition, producer_id, _Entry(value, offset))
        if producer_id != NO_PRODUCER:
            self._written_by.setdefault(producer_id, {})[key.group, partition] = None

    def replay_end_transaction_marker(self, producer_id: int, committed: bool) -> None:
        for group_id, partition in list(self._written_by.get(producer_id, ())):
            entries = self._entries(group_id, partition)
            pending, current = entries[producer_id], entries.get(NO_PRODUCER)
            if committed and (current is None or current.log_offset < pending.log_offset):
                self._put(group_id, partition, NO_PRODUCER, pending)
            self._remove(group_id, partition, producer_id)

    def committed(self, group_id: str, partition: TopicPartition) -> OffsetCommitValue | None:
        entry = self._entries(group_id, partition).get(NO_PRODUCER)
        if entry and self._exists(partition.topic, entry.value.topic_id):
            return entry.value
        return None

    def is_pending(self, group_id: str, partition: TopicPartition) -> bool:
        return any(
            producer_id != NO_PRODUCER and self._exists(partition.topic, entry.value.topic_id)
            for producer_id, entry in self._entries(group_id, partition).items()
        )

    def has(self, group_id: str, partition: TopicPartition, producer_id: int | None = None) -> bool:
        """Includes hidden offsets. Without `producer_id`, matches committed or pending ones."""
        entries = self._entries(group_id, partition)
        return bool(entries) if producer_id is None else producer_id in entries

    def has_any(self, group_id: str) -> bool:
        return group_id in self._groups

    def partitions(self, group_id: str) -> Iterator[TopicPartition]:
        return iter(self._groups.get(group_id, ()))

    @property
    def has_deleted_topics(self) -> bool:
        return not all(self._exists(*topic) for topic in self._topics)

    def _exists(self, name: str, topic_id: bytes) -> bool:
        # An offset with an expiry time is stored without a topic id: use the id seen on loading.
        if topic_id == NO_ID and self._first_image and name in self._first_image.topics:
            topic_id = self._first_image.topics[name].id
        return topic_id in self._image.topic_names

    def _entries(self, group_id: str, partition: TopicPartition) -> Mapping[int, _Entry]:
        return self._groups.get(group_id, {}).get(partition, {})

    def _put(self, group_id: str, partition: TopicPartition, producer_id: int, new: _Entry) -> None:
        entries = self._groups.setdefault(group_id, {}).setdefault(partition, {})
        old = entries.get(producer_id)
        entries[producer_id] = new
        if old is None or old.value.topic_id != new.value.topic_id:
            self._update_count(partition, new, 1)
            if old:
                self._update_count(partition, old, -1)

    def _remove(self, group_id: str, partition: TopicPartition, producer_id: int) -> None:
        group = self._groups[group_id]
        self._update_count(partition, group[partition].pop(producer_id), -1)
        if not group[partition]:
            del group[partition]
        if not group:
            del self._groups[group_id]
        if producer_id != NO_PRODUCER:
            del self._written_by[producer_id][group_id, partition]
            if not self._written_by[producer_id]:
                del self._written_by[producer_id]

    def _update_count(self, partition: TopicPartition, entry: _Entry, change: int) -> None:
        topic = (partition.topic, entry.value.topic_id)
        self.count += change
        self._topics[topic] += change
        if not self._topics[topic]:
            del self._topics[topic]
