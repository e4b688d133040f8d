"""Reads the metadata image from ZooKeeper, and finds the leftovers of interrupted commits.

A topic's znode says how many of its partitions exist. If it lists none, the topic does not exist.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from wirebroker.controller.backends.zookeeper import znodes
from wirebroker.controller.backends.zookeeper.connection import Znode, ZooKeeperConnection
from wirebroker.metadata.image import (
    TOPIC_RESOURCE,
    ClusterIdentity,
    DynamicConfig,
    MetadataImage,
    MetadataRecord,
    ProducerIdsAllocated,
    TopicAdded,
    TopicImage,
)

T = TypeVar("T")


class TreeReader:
    """A read that overlaps a controller's write may wrongly report znodes as unreadable."""

    def __init__(self, connection: ZooKeeperConnection) -> None:
        self.paths: set[str] = set()  # The znodes found, outside the topics' subtrees.
        self.orphans: list[str] = []  # Subtrees that are not part of the image.
        self.outdated: list[TopicImage] = []  # The topic znode lags its partitions.
        self.unreadable: list[str] = []  # Or missing. The image omits them.
        self._connection = connection
        self._changes: list[MetadataRecord] = []
        self._topics: set[str] = set()

    async def read_image(self, version: int) -> MetadataImage:
        await self._read_records()
        await self._read_topics()
        await self._read_configs()
        return MetadataImage().apply(self._changes, version)

    async def _read_records(self) -> None:
        node_ids, rows = await self._connection.children([znodes.REGISTRATIONS, znodes.ROWS])
        in_order = sorted(node_ids, key=lambda text: (len(text), text))
        decoders: dict[str, Callable[[bytes], MetadataRecord]] = {
            znodes.CLUSTER_ID: lambda data: ClusterIdentity(znodes.decode_cluster_id(data)),
            znodes.PRODUCER_IDS: lambda data: ProducerIdsAllocated(
                znodes.decode_next_producer_id(data)
            ),
            znodes.DELETED_TOPICS: znodes.decode_change,
            **{f"{znodes.REGISTRATIONS}/{each}": znodes.decode_change for each in in_order},
            **{f"{znodes.ROWS}/{each}": znodes.decode_change for each in sorted(rows)},
        }
        for path, znode in await self._read_present(list(decoders)):
            self.paths.add(path)
            if change := self._decode(path, znode, decoders[path]):
                self._changes.append(change)

    async def _read_topics(self) -> None:
        (names,) = await self._connection.children([znodes.TOPICS])
        topics: list[tuple[str, bytes, int, Znode]] = []
        for path, znode in await self._read_present([znodes.topic_path(each) for each in names]):
            match self._decode(path, znode, znodes.decode_topic):
                case (_, 0):
                    self.orphans.append(path)
                case (topic_id, count):
                    topics.append((path.rpartition("/")[2], topic_id, count, znode))
        listed = await self._connection.children([znodes.partitions_path(h[0]) for h in topics])
        paths = [znodes.state_path(name, n) for name, _, count, _ in topics for n in range(count)]
        found = zip(paths, await self._connection.read(paths), strict=True)
        for (name, topic_id, count, topic_znode), children in zip(topics, listed, strict=True):
            decoded = [
                self._decode(*next(found), partial(znodes.decode_state, name, index))
                for index in range(count)
            ]
            topic = TopicImage(name, topic_id, tuple(filter(None, decoded)))
            if len(topic.partitions) == count:
                self._add_topic(topic, topic_znode, children)

    def _add_topic(self, topic: TopicImage, topic_znode: Znode, children: Sequence[str]) -> None:
        self._topics.add(topic.name)
        self._changes += [TopicAdded(topic.name, topic.id), *topic.partitions]
        counted = {str(state.partition) for state in topic.partitions}
        self.orphans += [znodes.partition_path(topic.name, c) for c in children if c not in counted]
        if topic_znode.data != znodes.encode_topic(topic):
            self.outdated.append(topic)

    async def _read_configs(self) -> None:
        listed = await self._connection.children(list(znodes.CONFIGS.values()))
        for (kind, parent), components in zip(znodes.CONFIGS.items(), listed, strict=True):
            for path, znode in await self._read_present(
                [f"{parent}/{component}" for component in components]
            ):
                name = znodes.config_name(path.rpartition("/")[2])
                if kind == TOPIC_RESOURCE and name not in self._topics:
                    self.orphans.append(path)
                    continue
                self.paths.add(path)
                if values := self._decode(path, znode, znodes.decode_config):
                    self._changes.append(DynamicConfig(int(kind), name, values))

    async def _read_present(self, paths: Sequence[str]) -> list[tuple[str, Znode]]:
        znodes = await self._connection.read(paths)
        return [(path, znode) for path, znode in zip(paths, znodes, strict=True) if znode]

    def _decode(self, path: str, znode: Znode | None, decode: Callable[[bytes], T]) -> T | None:
        try:
            return decode(znode.data if znode else b"")
        except znodes.DECODE_ERRORS:
            self.unreadable.append(path)
            return None
