"""A streams group: its replayed state, and validation of offset commits and fetches.

The group epoch is bumped when the target assignment becomes stale. The assignment epoch catches up
when a new one is computed, and each member epoch once the member has revoked its old tasks.
"""

from collections.abc import Sequence
from enum import Enum
from typing import ClassVar

from wirebroker.config.streams_views import StreamsGroupSettings
from wirebroker.coordinator.groups.assignment_checks import NEVER_MS, AssignmentSizeCheck
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.groups.group import (
    ANONYMOUS,
    INITIAL_GROUP_EPOCH,
    MIN_OFFSET_COMMIT_VERSION,
    OffsetCommit,
)
from wirebroker.coordinator.groups.streams import records
from wirebroker.coordinator.groups.streams.configured_topology import (
    ConfiguredTopology,
    configure_topology,
    metadata_hash_of,
)
from wirebroker.coordinator.groups.streams.member_index import MemberIndex
from wirebroker.coordinator.groups.streams.members import StreamsMember, TaskOffsets
from wirebroker.coordinator.groups.streams.memory_usage import (
    MemoryUsage,
    size_of_task_offsets,
    sizes_of,
)
from wirebroker.coordinator.groups.streams.tasks import Task, Tasks
from wirebroker.coordinator.groups.streams.topology import Topology
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition


class StreamsGroupState(Enum):
    EMPTY = "Empty"
    NOT_READY = "NotReady"
    ASSIGNING = "Assigning"
    RECONCILING = "Reconciling"
    STABLE = "Stable"


class StreamsGroup:
    TYPE: ClassVar[str] = "streams"
    protocol_type = "streams"

    def __init__(self, group_id: str, context: GroupContext) -> None:
        self.id = group_id
        self.context = context
        self.epoch = self.assignment_epoch = INITIAL_GROUP_EPOCH
        self.assignment_timestamp_ms = NEVER_MS
        self.assignment_inputs = records.AssignmentInputs()
        self.topology: Topology | None = None
        self.members = MemberIndex()
        self.target_assignments: dict[str, Tasks] = {}
        self.memory_usage = MemoryUsage(context.capacity)
        # The remaining fields are soft state, as in Kafka.
        self.shutdown_requested_by: str | None = None
        self.endpoints_epoch = 0
        self.size_check = AssignmentSizeCheck(group_id)
        self.configured_topology: ConfiguredTopology | None = None  # As of the last heartbeat.
        self._configured_at = -1  # The image version at which it was computed.

    @property
    def settings(self) -> StreamsGroupSettings:
        return self.context.group_settings(StreamsGroupSettings, self.id)

    @property
    def state(self) -> StreamsGroupState:
        if not self.members:
            return StreamsGroupState.EMPTY
        if (
            not self.topology
            or self.topology.epoch != self.assignment_inputs.validated_topology_epoch
        ):
            return StreamsGroupState.NOT_READY
        if self.epoch > self.assignment_epoch:
            return StreamsGroupState.ASSIGNING
        if all(member.current.is_reconciled_to(self.assignment_epoch) for member in self.members):
            return StreamsGroupState.STABLE
        return StreamsGroupState.RECONCILING

    def member(self, member_id: str) -> StreamsMember:
        if member_id not in self.members:
            message = f"Group {self.id!r} has no member {member_id!r}."
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        return self.members[member_id]

    def refresh_configured_topology(
        self, topology: Topology, image: MetadataImage
    ) -> ConfiguredTopology:
        configured = self.configured_topology
        if configured is None or (
            image.version != self._configured_at
            and metadata_hash_of(topology, image) != configured.metadata_hash
        ):
            configured = configure_topology(topology, image)
        if topology is self.topology:  # Otherwise it is not stored yet, and may never be.
            self.configured_topology, self._configured_at = configured, image.version
        return configured

    def set_task_offsets(self, member_id: str, task_offsets: TaskOffsets) -> None:
        self.memory_usage.update(size_of_task_offsets(member_id, task_offsets))
        self.members.task_offsets[member_id] = task_offsets
        if task_offsets == TaskOffsets():
            del self.members.task_offsets[member_id]

    def replay(self, record: CoordinatorRecord) -> None:
        self.memory_usage.update(sizes_of([record]))
        match record.key, record.value:
            case _, records.EpochValue() as value:
                self.epoch, self.assignment_inputs = (
                    value.epoch,
                    records.read_assignment_inputs(value),
                )
            case _, records.TopologyValue() as value:
                self.topology, self.configured_topology = (
                    Topology(value.epoch, value.subtopologies),
                    None,
                )
            case records.TopologyKey(), None:
                self.topology = self.configured_topology = None
            case _, records.AssignmentEpochValue() as value:
                self.assignment_epoch = value.assignment_epoch
                self.assignment_timestamp_ms = value.assignment_timestamp
            case records.AssignmentEpochKey(), None:
                self.assignment_epoch, self.assignment_timestamp_ms = INITIAL_GROUP_EPOCH, NEVER_MS
            case records.MemberMetadataKey() as key, records.MemberMetadataValue() as value:
                self.members.set_metadata(key.member_id, records.read_member_metadata(value))
            case records.MemberMetadataKey() as key, None:
                self.members.set_metadata(key.member_id, None)
                if not self.members:
                    # The shutdown is complete, so the application may restart.
                    self.shutdown_requested_by = None
            case records.TargetAssignmentKey() as key, records.TargetAssignmentValue() as value:
                self.target_assignments[key.member_id] = records.read_target_assignment(value)
            case records.TargetAssignmentKey() as key, None:
                self.target_assignments.pop(key.member_id, None)
            case records.CurrentAssignmentKey() as key, records.CurrentAssignmentValue() as value:
                self.members.set_current_assignment(
                    key.member_id, records.read_current_assignment(value)
                )
            case records.CurrentAssignmentKey() as key, None:
                self.members.set_current_assignment(key.member_id, None)

    @property
    def is_removable(self) -> bool:
        return not self.members

    def check_empty(self) -> None:
        if self.members:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Group {self.id!r} has members.")

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        return records.group_tombstones(self.id)

    def validate_offset_commit(self, commit: OffsetCommit) -> None:
        sender, epoch = commit.sender, commit.sender.generation
        if (epoch < 0 and not self.members) or (commit.is_transactional and sender == ANONYMOUS):
            return
        member = self.member(sender.member_id)
        if not commit.is_transactional and commit.version < MIN_OFFSET_COMMIT_VERSION:
            message = (
                f"A streams group requires OffsetCommit v{MIN_OFFSET_COMMIT_VERSION} or later."
            )
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)
        # A commit can race with the heartbeat that bumps the epoch. It is valid if the member has
        # owned those tasks since the commit's epoch (KIP-1251).
        is_only_late = epoch < member.current.epoch and all(
            self._has_owned(member, partition, epoch) for partition, _ in commit.partitions
        )
        if not is_only_late:
            _check_epoch(member, epoch)

    def _has_owned(
        self, member: StreamsMember, partition: TopicPartition, since_epoch: int
    ) -> bool:
        if not self.topology or partition.topic not in self.topology.subtopology_by_topic:
            return False
        task = Task(self.topology.subtopology_by_topic[partition.topic], partition.partition)
        assignment_epochs = member.current.assignment_epochs
        return task in assignment_epochs and assignment_epochs[task] <= since_epoch

    def validate_offset_fetch(self, member_id: str | None, member_epoch: int) -> None:
        if member_id is not None or member_epoch >= 0:
            _check_epoch(self.member(member_id or ""), member_epoch)

    def validate_offset_delete(self) -> None:
        """Always allowed for topics that the group does not read."""

    def is_subscribed_to(self, topic: str) -> bool:
        return bool(self.members and self.topology and topic in self.topology.subtopology_by_topic)

    def retention_start_ms(self, topic: str, committed_ms: int) -> int | None:
        return None if self.is_subscribed_to(topic) else committed_ms


def _check_epoch(member: StreamsMember, epoch: int) -> None:
    if epoch != member.current.epoch:
        message = f"The member is at epoch {member.current.epoch}, not {epoch}."
        raise ApiError(ErrorCode.STALE_MEMBER_EPOCH, message)
