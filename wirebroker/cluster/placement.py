"""Which brokers, and which of their directories, get the replicas of a new partition."""

from collections import Counter
from collections.abc import Sequence

from wirebroker.cluster.image import Image, PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode


class Placer:
    """Always the least loaded, counting what it has itself placed."""

    def __init__(self, image: Image) -> None:
        self._nodes = {node.id: node for node in image.nodes.values() if node.open_directories}
        self._closed = [node for node in image.nodes if node not in self._nodes]
        self._leads: Counter[int] = Counter()
        self._holds: Counter[int] = Counter()
        self._directory_holds: Counter[str] = Counter()
        # With a single directory in the cluster there is no choice, and nothing to count.
        if sum(len(node.directories) for node in self._nodes.values()) > 1:
            for topic in image.topics.values():
                for state in topic.partitions:
                    self._count(state)

    @property
    def broker_count(self) -> int:
        return len(self._nodes)

    def choose(self, replication_factor: int) -> Sequence[int]:
        if replication_factor > self.broker_count and self._closed:
            raise ApiError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"Only {self.broker_count} brokers can take new replicas: every log directory of "
                f"broker {self._closed[0]} is cordoned or offline.",
            )
        if replication_factor > self.broker_count:
            raise ApiError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"Replication factor {replication_factor} needs more brokers than the "
                f"{self.broker_count} that there are. With lenient.replication=true, "
                "the broker would lower it to fit.",
            )
        leader = min(self._nodes, key=lambda node: (self._leads[node], node))
        others = sorted(self._nodes.keys() - {leader}, key=lambda node: (self._holds[node], node))
        return [leader, *others[: replication_factor - 1]]

    def check(self, replicas: Sequence[int], replication_factor: int) -> None:
        """For replicas that the client chose."""
        if not replicas:
            problem = "has no replicas"
        elif closed := [node for node in replicas if node in self._closed]:
            problem = f"names broker {closed[0]}, whose log directories are all cordoned or offline"
        elif unknown := [node for node in replicas if node not in self._nodes]:
            problem = f"names broker {unknown[0]}, which is not registered"
        elif len(set(replicas)) < len(replicas):
            problem = "names a broker twice"
        elif len(replicas) != replication_factor:
            problem = f"has {len(replicas)} replicas, where the others have {replication_factor}"
        else:
            return
        raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, f"An assigned partition {problem}.")

    def place(self, topic: str, partition: int, replicas: Sequence[int]) -> PartitionState:
        directories = tuple(
            min(self._nodes[node].open_directories, key=self._directory_holds.__getitem__)
            for node in replicas
        )
        nodes = tuple(replicas)
        state = PartitionState(topic, partition, nodes, directories, isr=nodes, leader=nodes[0])
        self._count(state)
        return state

    def _count(self, state: PartitionState) -> None:
        self._leads[state.replicas[0]] += 1
        for node, directory in zip(state.replicas, state.directories, strict=True):
            self._holds[node] += 1
            self._directory_holds[directory] += 1
