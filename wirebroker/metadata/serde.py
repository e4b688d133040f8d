"""Metadata records as JSON documents, for storage and for transfer between brokers."""

from typing import Any

from wirebroker.config.views import Endpoint
from wirebroker.metadata.image import (
    BrokerRegistration,
    BrokerUnregistered,
    ClusterIdentity,
    DeletedTopics,
    DynamicConfig,
    MetadataRecord,
    PartitionState,
    ProducerIdsAllocated,
    Row,
    TopicAdded,
    TopicRemoved,
)
from wirebroker.protocol.topics import id_from_text, id_to_text

Document = dict[str, Any]

# These names and the field names are stored on disk. A new field needs a default.
_CLASSES: dict[str, type[MetadataRecord]] = {
    "cluster": ClusterIdentity,
    "producer-ids": ProducerIdsAllocated,
    "broker": BrokerRegistration,
    "broker-removed": BrokerUnregistered,
    "topic": TopicAdded,
    "topic-removed": TopicRemoved,
    "partition": PartitionState,
    "settings": DynamicConfig,
    "graveyard": DeletedTopics,
    "row": Row,
}
_KINDS = {change_class: kind for kind, change_class in _CLASSES.items()}


def to_document(change: MetadataRecord) -> Document:
    document: Document = {"kind": _KINDS[type(change)], **change._asdict()}
    if isinstance(change, TopicAdded):
        document["id"] = id_to_text(change.id)
    return document


def from_document(document: Document) -> MetadataRecord:
    fields: Document = {k: tuple(v) if isinstance(v, list) else v for k, v in document.items()}
    change_class = _CLASSES[fields.pop("kind")]
    if change_class is TopicAdded:
        fields["id"] = id_from_text(fields["id"])
    elif change_class is BrokerRegistration:
        fields["endpoints"] = tuple(Endpoint(*endpoint) for endpoint in fields["endpoints"])
    return change_class(**fields)
