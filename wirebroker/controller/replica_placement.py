"""Replica placement: which brokers and log directories get the replicas of a new partition."""

from collections import Counter
from collections.abc import Sequence

from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode


class ReplicaPlacer:
    """Picks the least loaded, within the topic and then overall. Its own placements count too."""

    def __init__(self, image: MetadataImage) -> None:
        self._nodes = {
            node.id: node for node in image.nodes.values() if node.uncordoned_directories
        }
        self._unavailable = [node for node in image.nodes if node not in self._nodes]
        # These two are keyed by topic and broker, where a topic of None means all topics.
        self._leader_counts: Counter[tuple[str | None, int]] = Counter()
        self._replica_counts: Counter[tuple[str | None, int]] = Counter()
        # Counts each pair of first and second replica.
        self._failover_counts: Counter[tuple[int, ...]] = Counter()
        self._directory_counts: Counter[str] = Counter()
        for (replicas, directories), partitions in image.assignment_counts.items():
            self._count(None, replicas, partitions)
            self._directory_counts.update(dict.fromkeys(directories, partitions))
        self._image = image
        self._counted_topics: set[str] = set()

    @property
    def broker_count(self) -> int:
        return len(self._nodes)

    def choose_replicas(self, topic: str, replication_factor: int) -> Sequence[int]:
        """Choose the replicas, leader first. Inactive brokers are a last resort."""
        self._check_enough_brokers(replication_factor)
        self._count_existing(topic)
        nodes, leader_counts, replica_counts = (
            self._nodes,
            self._leader_counts,
            self._replica_counts,
        )
        active = [node.id for node in nodes.values() if node.is_active]
        chosen = [
            min(
                active,
                key=lambda each: (leader_counts[topic, each], leader_counts[None, each], each),
            )
        ]

        def cost(each: int) -> tuple[int, ...]:
            rack = nodes[each].rack
            return (
                not nodes[each].is_active,
                sum(rack is not None and nodes[other].rack == rack for other in chosen),
                replica_counts[topic, each],
                # Spreads a failed broker's leaderships over the other brokers.
                self._failover_counts[chosen[0], each] if len(chosen) == 1 else 0,
                replica_counts[None, each],
                each < chosen[0],
                each,
            )

        while len(chosen) < replication_factor:
            chosen.append(min((each for each in nodes if each not in chosen), key=cost))
        return chosen

    def _check_enough_brokers(self, replication_factor: int) -> None:
        if replication_factor > self.broker_count and self._unavailable:
            problem = (
                f"Only {self.broker_count} brokers can take new replicas: every log directory of "
                f"broker {self._unavailable[0]} is cordoned or offline."
            )
        elif replication_factor > self.broker_count:
            problem = (
                f"Replication factor {replication_factor} needs more brokers than the "
                f"{self.broker_count} available. With lenient.replication=true, "
                "the broker would lower it to fit."
            )
        elif not any(node.is_active for node in self._nodes.values()):
            problem = "Every broker that could take a replica is down or stopping."
        else:
            return
        raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, problem)

    def check_assignment(
        self, replicas: Sequence[int], replication_factor: int, *, is_new: bool = True
    ) -> None:
        """Validate a manual assignment. A new partition needs a replica that can lead it."""
        if not replicas:
            problem = "has no replicas"
        elif unavailable := [node for node in replicas if node in self._unavailable]:
            problem = (
                f"names broker {unavailable[0]}, whose log directories are all cordoned or offline"
            )
        elif unknown := [node for node in replicas if node not in self._nodes]:
            problem = f"names broker {unknown[0]}, which is not registered"
        elif len(set(replicas)) < len(replicas):
            problem = "names a broker twice"
        elif len(replicas) != replication_factor:
            problem = f"has {len(replicas)} replicas, where the others have {replication_factor}"
        elif is_new and not any(self._nodes[node].is_active for node in replicas):
            problem = "names only brokers that are down or stopping"
        else:
            return
        raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"An assigned partition {problem}.")

    def place(self, topic: str, partition: int, replicas: Sequence[int]) -> PartitionState:
        self._count(topic, replicas)
        self._count(None, replicas)
        directories = tuple(map(self.choose_directory, replicas))
        isr = tuple(node for node in replicas if self._nodes[node].is_active)
        return PartitionState(topic, partition, tuple(replicas), directories, isr, leader=isr[0])

    def choose_directory(self, node: int) -> str:
        directory = min(
            self._nodes[node].uncordoned_directories, key=self._directory_counts.__getitem__
        )
        self._directory_counts[directory] += 1
        return directory

    def _count_existing(self, topic: str) -> None:
        if topic in self._image.topics and topic not in self._counted_topics:
            self._counted_topics.add(topic)
            for state in self._image.topics[topic].partitions:
                self._count(topic, state.replicas)

    def _count(self, topic: str | None, replicas: Sequence[int], partitions: int = 1) -> None:
        if topic is None:
            self._failover_counts[tuple(replicas[:2])] += partitions
        self._leader_counts[topic, replicas[0]] += partitions
        for node in replicas:
            self._replica_counts[topic, node] += partitions
