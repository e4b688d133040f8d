"""Reads the Kafka sources out of a streaming query's progress report."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from wirebroker.protocol.topics import TopicPartition

Offsets = Mapping[TopicPartition, int]

_KAFKA_SOURCE = re.compile(r"Kafka\w*\[(Assign|Subscribe|SubscribePattern)\[(.*)\]\]", re.DOTALL)


class Source(NamedTuple):
    strategy: str  # Assign, Subscribe or SubscribePattern.
    argument: str
    offsets: Offsets  # The next to read.


class Progress(NamedTuple):
    batch_id: int
    is_stateful: bool
    sources: list[Source]

    @classmethod
    def of(cls, reported: Any) -> Self:
        """Spark 3.5's `lastProgress` is a dict, and the others have their JSON."""
        report = json.loads(reported.json) if hasattr(reported, "json") else reported
        sources = [
            Source(match[1], match[2], _offsets(each["endOffset"] or {}))
            for each in report["sources"]
            if (match := _KAFKA_SOURCE.fullmatch(each["description"]))
        ]
        return cls(report["batchId"], bool(report["stateOperators"]), sources)


def lowest(several: Iterable[Offsets]) -> dict[TopicPartition, int]:
    """Where several read one partition, the one that is furthest behind counts."""
    merged: dict[TopicPartition, int] = {}
    for offsets in several:
        for partition, offset in offsets.items():
            merged[partition] = min(offset, merged.get(partition, offset))
    return merged


def _offsets(by_topic: Mapping[str, Mapping[str, int]]) -> Offsets:
    return {
        TopicPartition(topic, int(index)): offset
        for topic, partitions in by_topic.items()
        for index, offset in partitions.items()
    }
