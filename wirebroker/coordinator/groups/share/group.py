"""A share group and its members. It commits no offsets: the share coordinator has its state."""

from collections.abc import Sequence
from enum import Enum
from typing import ClassVar, NamedTuple

from wirebroker.coordinator.groups.assignment_checks import NEVER_MS, AssignmentSizeCheck
from wirebroker.coordinator.groups.group import INITIAL_GROUP_EPOCH, JOIN_EPOCH, OffsetCommit
from wirebroker.coordinator.groups.share import assignor
from wirebroker.coordinator.groups.share.assignor import Assignment
from wirebroker.coordinator.groups.share.partition_metadata import StatePartitionMetadata
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import share_group_describe as described
from wirebroker.protocol.messages import share_group_records as stored

_BYTES_PER_MEMBER, _BYTES_PER_TOPIC = 1024, 64


class ShareGroupState(Enum):
    EMPTY = "Empty"
    STABLE = "Stable"  # Members never revoke partitions, so there is no reconciling state.


class MemberMetadata(NamedTuple):
    """What a member has reported about itself."""

    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    topics: Sequence[str] = ()  # Sorted.

    @property
    def size_bytes(self) -> int:
        texts = len(self.rack_id or "") + len(self.client_id) + sum(map(len, self.topics))
        return _BYTES_PER_MEMBER + texts + _BYTES_PER_TOPIC * len(self.topics)


class ShareMember:
    def __init__(self, member_id: str) -> None:
        self.id = member_id
        self.metadata = MemberMetadata()
        self.epoch = JOIN_EPOCH
        self.previous_epoch = -1
        self.target: Assignment = {}  # Its target assignment, at the assignment epoch.
        self.assigned: Assignment = {}  # Its current assignment.

    @property
    def partition_entries(self) -> int:
        return assignor.size_of(self.target) + assignor.size_of(self.assigned)


class ShareGroup:
    TYPE: ClassVar[str] = "share"
    protocol_type = "share"
    is_removable = False  # As in Kafka, a share group never expires.

    def __init__(self, group_id: str) -> None:
        self.id = group_id
        self.members: dict[str, ShareMember] = {}
        self.epoch = self.assignment_epoch = INITIAL_GROUP_EPOCH
        self.metadata_hash = 0  # Of the subscribed topics, at the group epoch.
        self.assignment_timestamp_ms = NEVER_MS
        self.state_partitions = StatePartitionMetadata({}, {}, [])
        self.size_check = AssignmentSizeCheck(group_id)
        # The version of the last image under which a heartbeat found the group up to date.
        self.checked_image_version: int | None = None

    @property
    def state(self) -> ShareGroupState:
        return ShareGroupState.STABLE if self.members else ShareGroupState.EMPTY

    def check_empty(self) -> None:
        if self.members:
            raise ApiError(ErrorCode.NON_EMPTY_GROUP, "The share group has members.")

    def epoch_record(self, metadata_hash: int) -> CoordinatorRecord:
        """The record that bumps the group epoch."""
        value = stored.ShareGroupMetadataValue(self.epoch + 1, metadata_hash)
        return CoordinatorRecord(stored.ShareGroupMetadataKey(self.id), value)

    def tombstones(self) -> Sequence[CoordinatorRecord]:
        keys = (
            stored.ShareGroupTargetAssignmentMetadataKey,
            stored.ShareGroupStatePartitionMetadataKey,
            stored.ShareGroupMetadataKey,
        )
        return [CoordinatorRecord(key(self.id), None) for key in keys]

    def describe(self, image: MetadataImage) -> described.DescribedGroup:
        def member(each: ShareMember) -> described.Member:
            rack_id, client_id, client_host, topics = each.metadata
            assignment = described.Assignment(
                [
                    described.TopicPartitions(topic_id, image.topic_names[topic_id], indexes)
                    for topic_id, indexes in each.assigned.items()
                    if topic_id in image.topic_names
                ]
            )
            return described.Member(
                each.id, rack_id, each.epoch, client_id, client_host, topics, assignment
            )

        return described.DescribedGroup(
            group_id=self.id,
            group_state=self.state.value,
            group_epoch=self.epoch,
            assignment_epoch=self.assignment_epoch,
            assignor_name=assignor.NAME,
            members=[member(each) for each in self.members.values()],
        )

    def _has_no_offsets(self) -> ApiError:
        message = f"Group {self.id!r} is a share group, which commits no offsets."
        return ApiError(ErrorCode.GROUP_ID_NOT_FOUND, message)

    def validate_offset_commit(self, commit: OffsetCommit) -> None:
        raise self._has_no_offsets()

    def validate_offset_fetch(self, member_id: str | None, member_epoch: int) -> None:
        """Allowed, and finds no offsets: lag monitors fetch the offsets of every group."""

    def validate_offset_delete(self) -> None:
        raise self._has_no_offsets()

    def is_subscribed_to(self, topic: str) -> bool:
        return any(topic in member.metadata.topics for member in self.members.values())

    def retention_start_ms(self, topic: str, committed_ms: int) -> int | None:
        return committed_ms
