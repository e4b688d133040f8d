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
    FIRST_COMMIT_WITH_EPOCH,
    FIRST_EPOCH,
    OffsetCommit,
)
from wirebroker.coordinator.groups.streams import records
from wirebroker.coordinator.groups.streams.configured_topology import (
    ConfiguredTopology,
    fingerprint_of,
    lay_out,
)
from wirebroker.coordinator.groups.streams.member_index import MemberIndex
from wirebroker.coordinator.groups.streams.members import StreamsMember, TaskOffsets
from wirebroker.coordinator.groups.streams.memory_usage import MemoryUsage, size_of_report, sizes_of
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
        self.epoch = self.assignment_epoch = FIRST_EPOCH
        self.assigned_at_ms = NEVER_MS
        self.basis = records.AssignmentInputs()
        self.topology: Topology | None = None
        self.roster = MemberIndex()
        self.targets: dict[str, Tasks] = {}
        self.footprint = MemoryUsage(context.capacity)
        # The remaining fields are soft state, as in Kafka.
        self.shutdown_asked_by: str | None = None
        self.endpoints_epoch = 0
        self.size_gate = AssignmentSizeCheck(group_id)
        self.layout: ConfiguredTopology | None = None  # As of the last heartbeat.
        self._configured_at = -1  # The image version at which it was computed.

    @property
    def settings(self) -> StreamsGroupSettings:
        return self.context.settings_of(StreamsGroupSettings, self.id)

    @property
    def state(self) -> StreamsGroupState:
        if not self.roster:
            return StreamsGroupState.EMPTY
        if not self.topology or self.topology.epoch != self.basis.validated_topology_epoch:
            return StreamsGroupState.NOT_READY
        if self.epoch > self.assignment_epoch:
            return StreamsGroupState.ASSIGNING
        if all(member.progress.has_reached(self.assignment_epoch) for member in self.roster):
            return StreamsGroupState.STABLE
        return StreamsGroupState.RECONCILING

    def member(self, member_id: str) -> StreamsMember:
        if member_id not in self.roster:
            message = f"Group {self.id!r} has no member {member_id!r}."
            raise ApiError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        return self.roster[member_id]

    def refresh_layout(self, topology: Topology, image: MetadataImage) -> ConfiguredTopology:
        configured = self.layout
        if configured is None or (
            image.version != self._configured_at
            and fingerprint_of(topology, image) != configured.fingerprint
        ):
            configured = lay_out(topology, image)
        if topology is self.topology:  # Otherwise it is not stored yet, and may never be.
            self.layout, self._configured_at = configured, image.version
        return configured

    def keep_report(self, member_id: str, task_offsets: TaskOffsets) -> None:
        self.footprint.update(size_of_report(member_id, task_offsets))
        self.roster.reports[member_id] = task_offsets
        if task_offsets == TaskOffsets():
            del self.roster.reports[member_id]

    def replay(self, record: CoordinatorRecord) -> None:
        self.footprint.update(sizes_of([record]))
        match record.key, record.value:
            case _, records.EpochValue() as value:
                self.epoch, self.basis = value.epoch, records.read_basis(value)
            case _, records.TopologyValue() as value:
                self.topology, self.layout = Topology(value.epoch, value.subtopologies), None
            case records.TopologyKey(), None:
                self.topology = self.layout = None
            case _, records.TargetEpochValue() as value:
                self.assignment_epoch = value.assignment_epoch
                self.assigned_at_ms = value.assignment_timestamp
            case records.TargetEpochKey(), None:
                self.assignment_epoch, self.assigned_at_ms = FIRST_EPOCH, NEVER_MS
            case records.MemberMetadataKey() as key, records.MemberMetadataValue() as value:
                self.roster.set_profile(key.member_id, records.read_profile(value))
            case records.MemberMetadataKey() as key, None:
                self.roster.set_profile(key.member_id, None)
                if not self.roster:
                    # The shutdown is complete, so the application may restart.
                    self.shutdown_asked_by = None
            case records.TargetKey() as key, records.TargetValue() as value:
                self.targets[key.member_id] = records.read_target(value)
            case records.TargetKey() as key, None:
                self.targets.pop(key.member_id, None)
            case records.CurrentAssignmentKey() as key, records.CurrentAssignmentValue() as value:
                self.roster.set_progress(key.member_id, records.read_progress(value))
            case records.CurrentAssignmentKey() as key, None:
                self.roster.set_progress(key.member_id, None)

    @property
    def is_vacant(self) -> bool:
        return not self.roster

    def check_empty(self) -> None:
        if self.roster:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, f"Group {self.id!r} has members.")

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        return records.group_tombstones(self.id)

    def accept_commit(self, commit: OffsetCommit) -> None:
        sender, epoch = commit.sender, commit.sender.generation
        if (epoch < 0 and not self.roster) or (commit.is_transactional and sender == ANONYMOUS):
            return
        member = self.member(sender.member_id)
        if not commit.is_transactional and commit.version < FIRST_COMMIT_WITH_EPOCH:
            message = f"A streams group requires OffsetCommit v{FIRST_COMMIT_WITH_EPOCH} or later."
            raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)
        # A commit can race with the heartbeat that bumps the epoch. It is valid if the member has
        # owned those tasks since the commit's epoch (KIP-1251).
        is_only_late = epoch < member.progress.epoch and all(
            self._has_owned(member, partition, epoch) for partition, _ in commit.partitions
        )
        if not is_only_late:
            _check_epoch(member, epoch)

    def _has_owned(
        self, member: StreamsMember, partition: TopicPartition, since_epoch: int
    ) -> bool:
        if not self.topology or partition.topic not in self.topology.readers:
            return False
        task = Task(self.topology.readers[partition.topic], partition.partition)
        assignment_epochs = member.progress.owned_since
        return task in assignment_epochs and assignment_epochs[task] <= since_epoch

    def check_offset_reader(self, member_id: str | None, member_epoch: int) -> None:
        if member_id is not None or member_epoch >= 0:
            _check_epoch(self.member(member_id or ""), member_epoch)

    def check_offsets_deletable(self) -> None:
        """Always allowed for topics that the group does not read."""

    def is_subscribed_to(self, topic: str) -> bool:
        return bool(self.roster and self.topology and topic in self.topology.readers)

    def unused_since(self, topic: str, committed_ms: int) -> int | None:
        return None if self.is_subscribed_to(topic) else committed_ms


def _check_epoch(member: StreamsMember, epoch: int) -> None:
    if epoch != member.progress.epoch:
        message = f"The member is at epoch {member.progress.epoch}, not {epoch}."
        raise ApiError(ErrorCode.STALE_MEMBER_EPOCH, message)
