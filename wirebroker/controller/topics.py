"""Topic creation, expansion and deletion. Each decision validates before it changes anything."""

from collections.abc import Callable, Sequence

from wirebroker.config.views import ClusterSettings
from wirebroker.controller.replica_placement import ReplicaPlacer
from wirebroker.log.directory_names import MAX_COLLIDING_TOPIC_LENGTH
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import (
    TOPIC_RESOURCE,
    DeletedTopics,
    DynamicConfig,
    PartitionState,
    TopicAdded,
    TopicImage,
    TopicRemoved,
    collision_key,
)
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.create_topics import CreatableTopic
from wirebroker.protocol.topics import INTERNAL_TOPICS, check_topic_name, id_to_text, new_id

MAX_PARTITIONS_PER_REQUEST = 10_000
BROKER_DEFAULT = -1
KRAFT_METADATA_TOPIC = "__cluster_metadata"
_MAX_DELETED_TOPIC_IDS = 2000


def check_partitions_per_request(count: int) -> None:
    if count > MAX_PARTITIONS_PER_REQUEST:
        raise ApiError(
            ErrorCode.POLICY_VIOLATION,
            f"The request asks for {count} partitions; "
            f"one request may add {MAX_PARTITIONS_PER_REQUEST}.",
        )


def delete_topics(delta: MetadataDelta, topics: Sequence[TopicImage]) -> None:
    delta.changes += [TopicRemoved(topic.name) for topic in topics]
    if topics and len(delta.image.nodes) > 1:
        ids = (*delta.image.deleted_topics.topic_ids, *(id_to_text(topic.id) for topic in topics))
        delta.changes.append(DeletedTopics(ids[-_MAX_DELETED_TOPIC_IDS:]))


class TopicCreator:
    def __init__(
        self,
        delta: MetadataDelta,
        charge_quota: Callable[[int], None],
        created: dict[str, range] | None = None,
    ) -> None:
        """`charge_quota` takes the number of new partitions, and may raise to refuse them.

        `created` has the partitions that the request's earlier slices made, and gets the new ones.
        """
        self._delta = delta
        self._charge_quota = charge_quota
        self._settings = delta.settings
        self._defaults = delta.settings.view(ClusterSettings)
        self._placer = ReplicaPlacer(delta.image)
        self._created = {} if created is None else created
        self._added = sum(map(len, self._created.values()))
        in_dry_run = (
            len(made)
            for name, made in self._created.items()
            if not delta.image.has_partition(name, made.start)
        )
        self._partitions = delta.image.partition_count + sum(in_dry_run)

    def partition_count(self, wanted: CreatableTopic) -> int:
        if wanted.assignments or wanted.num_partitions != BROKER_DEFAULT:
            return len(wanted.assignments) or wanted.num_partitions
        return self._defaults.num_partitions

    def create(self, wanted: CreatableTopic) -> tuple[TopicImage, DynamicConfig]:
        name = wanted.name
        self._check_name(name)
        values = self._settings.check_topic_overrides({c.name: c.value for c in wanted.configs})
        partitions = (
            self._place_as_assigned(wanted)
            if wanted.assignments
            else self._place_automatically(wanted)
        )
        self._charge_quota(len(partitions))
        self._partitions += len(partitions)
        self._created[name] = range(len(partitions))
        topic = TopicImage(name, new_id(self._delta.random), tuple(partitions))
        overrides = DynamicConfig(TOPIC_RESOURCE, name, values)
        self._delta.changes += [TopicAdded(name, topic.id), overrides, *partitions]
        return topic, overrides

    def _check_name(self, name: str) -> None:
        if name == KRAFT_METADATA_TOPIC:
            raise ApiError(ErrorCode.INVALID_REQUEST, f"The name {name} is reserved.")
        if name in self._delta.image.topics:
            raise ApiError(ErrorCode.TOPIC_ALREADY_EXISTS, f"Topic '{name}' already exists.")
        check_topic_name(name)
        other = self._delta.image.names_by_collision_key.get(collision_key(name))
        if other and other not in self._created:  # Kafka checks only what earlier requests made.
            raise ApiError(
                ErrorCode.INVALID_TOPIC_EXCEPTION,
                f"Topic {name!r} collides with {other!r}: Kafka counts '.' and '_' as the same.",
            )
        others = self._delta.image.topics if len(name) > MAX_COLLIDING_TOPIC_LENGTH else ()
        if other := next((each for each in others if each.lower() == name.lower()), None):
            raise ApiError(
                ErrorCode.INVALID_TOPIC_EXCEPTION,
                f"Topic {name!r} differs from {other!r} only by case, and such names may have "
                f"{MAX_COLLIDING_TOPIC_LENGTH} characters at most.",
            )

    def _place_automatically(self, wanted: CreatableTopic) -> list[PartitionState]:
        factor, count = wanted.replication_factor, self.partition_count(wanted)
        if factor == BROKER_DEFAULT:
            factor = self._defaults.default_replication_factor
        if factor < 1:
            message = f"The replication factor must be positive or -1 (the default), not {factor}."
            raise ApiError(ErrorCode.INVALID_REPLICATION_FACTOR, message)
        if count < 1:
            message = f"The partition count must be positive or -1 (the default), not {count}."
            raise ApiError(ErrorCode.INVALID_PARTITIONS, message)
        if self._defaults.lenient_replication:
            factor = min(factor, self._placer.broker_count or 1)
        return self._place(wanted.name, range(count), factor, None)

    def _place_as_assigned(self, wanted: CreatableTopic) -> list[PartitionState]:
        if (wanted.num_partitions, wanted.replication_factor) != (BROKER_DEFAULT, BROKER_DEFAULT):
            message = "With assignments, the partition count and replication factor must be -1."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        assignments = sorted(wanted.assignments, key=lambda each: each.partition_index)
        indexes = range(len(assignments))
        if [each.partition_index for each in assignments] != list(indexes):
            message = "Assigned partitions must count up from 0, each named once."
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        assigned = [each.broker_ids for each in assignments]
        return self._place(wanted.name, indexes, len(assigned[0]), assigned)

    def add_partitions(
        self, name: str, total: int, assigned: Sequence[Sequence[int]] | None
    ) -> None:
        partitions = self._delta.image.topic(name).partitions
        indexes = range(len(partitions), total)
        if not indexes:
            message = f"Topic {name!r} has {len(partitions)} partitions; {total} is no increase."
            raise ApiError(ErrorCode.INVALID_PARTITIONS, message)
        if assigned is not None and len(assigned) != len(indexes):
            message = (
                f"{len(indexes)} partitions are to be added, but {len(assigned)} are assigned."
            )
            raise ApiError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
        check_partitions_per_request(self._added + len(indexes))
        self._charge_quota(len(indexes))  # Kafka charges before it checks the assignment.
        self._delta.changes += self._place(name, indexes, len(partitions[0].replicas), assigned)
        self._partitions += len(indexes)
        self._added += len(indexes)
        self._created[name] = indexes

    def _place(
        self, name: str, indexes: range, factor: int, assigned: Sequence[Sequence[int]] | None
    ) -> list[PartitionState]:
        for replicas in assigned or ():
            self._placer.check_assignment(replicas, factor)
        # A cluster at max.partitions must still be able to create its internal topics.
        if name not in INTERNAL_TOPICS or indexes.start:
            self._check_max_partitions(len(indexes))
        return [
            self._placer.place(
                name, index, assigned[n] if assigned else self._placer.choose_replicas(name, factor)
            )._replace(leader_epoch=self._delta.first_leader_epoch)
            for n, index in enumerate(indexes)
        ]

    def _check_max_partitions(self, added: int) -> None:
        if self._partitions + added > self._defaults.max_partitions:
            raise ApiError(
                ErrorCode.POLICY_VIOLATION,
                f"The cluster has {self._partitions} partitions, and {added} more would exceed "
                f"max.partitions, which is {self._defaults.max_partitions}.",
            )
