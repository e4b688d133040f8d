"""A streams group in the offsets topic, in Kafka's six kinds of record."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wirebroker.coordinator.groups.streams.members import (
    CurrentAssignment,
    MemberMetadata,
    MemberState,
)
from wirebroker.coordinator.groups.streams.tasks import Task, Tasks, by_subtopology, read_tasks
from wirebroker.coordinator.groups.streams.topology import Topology
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.messages import streams_group_records as stored
from wirebroker.protocol.schema import Message

EpochKey = stored.StreamsGroupMetadataKey
EpochValue = stored.StreamsGroupMetadataValue
TopologyKey = stored.StreamsGroupTopologyKey
TopologyValue = stored.StreamsGroupTopologyValue
TargetEpochKey = stored.StreamsGroupTargetAssignmentMetadataKey
TargetEpochValue = stored.StreamsGroupTargetAssignmentMetadataValue
MemberMetadataKey = stored.StreamsGroupMemberMetadataKey
MemberMetadataValue = stored.StreamsGroupMemberMetadataValue
TargetKey = stored.StreamsGroupTargetAssignmentMemberKey
TargetValue = stored.StreamsGroupTargetAssignmentMemberValue
CurrentAssignmentKey = stored.StreamsGroupCurrentMemberAssignmentKey
CurrentAssignmentValue = stored.StreamsGroupCurrentMemberAssignmentValue

GroupKey = EpochKey | TopologyKey | TargetEpochKey
MemberKey = MemberMetadataKey | TargetKey | CurrentAssignmentKey

VALUE_CLASSES: Mapping[type[Message], type[Message]] = {
    EpochKey: EpochValue,
    TopologyKey: TopologyValue,
    TargetEpochKey: TargetEpochValue,
    MemberMetadataKey: MemberMetadataValue,
    TargetKey: TargetValue,
    CurrentAssignmentKey: CurrentAssignmentValue,
}

NOT_VALIDATED = -1


class AssignmentInputs(NamedTuple):
    """All that an assignment rests on besides the members. A change starts a new group epoch."""

    fingerprint: int = 0
    validated_topology_epoch: int = NOT_VALIDATED
    configs: Mapping[str, str] = {}


def epoch_record(group_id: str, epoch: int, basis: AssignmentInputs) -> CoordinatorRecord:
    configs = [stored.LastAssignmentConfig(*pair) for pair in sorted(basis.configs.items())]
    value = EpochValue(epoch, basis.fingerprint, basis.validated_topology_epoch, configs)
    return CoordinatorRecord(EpochKey(group_id), value)


def read_basis(value: EpochValue) -> AssignmentInputs:
    configs = {each.key: each.value for each in value.last_assignment_configs or ()}
    return AssignmentInputs(value.metadata_hash, value.validated_topology_epoch, configs)


def topology_record(group_id: str, topology: Topology) -> CoordinatorRecord:
    value = TopologyValue(topology.epoch, list(topology.subtopologies.values()))
    return CoordinatorRecord(TopologyKey(group_id), value)


def assigned_record(group_id: str, epoch: int, at_ms: int) -> CoordinatorRecord:
    return CoordinatorRecord(TargetEpochKey(group_id), TargetEpochValue(epoch, at_ms))


def profile_record(group_id: str, member_id: str, profile: MemberMetadata) -> CoordinatorRecord:
    value = MemberMetadataValue(
        profile.instance_id,
        profile.rack_id,
        profile.client_id,
        profile.client_host,
        profile.rebalance_timeout_ms,
        profile.topology_epoch,
        profile.process_id,
        stored.Endpoint(*profile.endpoint) if profile.endpoint else None,
        [stored.KeyValue(*pair) for pair in sorted(profile.tags.items())],
    )
    return CoordinatorRecord(MemberMetadataKey(group_id, member_id), value)


def read_profile(value: MemberMetadataValue) -> MemberMetadata:
    endpoint = value.user_endpoint
    return MemberMetadata(
        value.instance_id,
        value.rack_id,
        value.client_id,
        value.client_host,
        value.rebalance_timeout_ms,
        value.topology_epoch,
        value.process_id,
        (endpoint.host, endpoint.port) if endpoint else None,
        {tag.key: tag.value for tag in value.client_tags},
    )


def target_record(group_id: str, member_id: str, target: Tasks) -> CoordinatorRecord:
    active, standby = ([stored.TaskIds(*each) for each in by_subtopology(role)] for role in target)
    return CoordinatorRecord(TargetKey(group_id, member_id), TargetValue(active, standby))


def read_target(value: TargetValue) -> Tasks:
    return Tasks(read_tasks(value.active_tasks), read_tasks(value.standby_tasks))


def progress_record(
    group_id: str, member_id: str, progress: CurrentAssignment
) -> CoordinatorRecord:
    def dated(tasks: Iterable[Task]) -> list[stored.RequestedTaskIds]:
        since = progress.owned_since
        return [
            stored.RequestedTaskIds(name, partitions, [since[Task(name, n)] for n in partitions])
            for name, partitions in by_subtopology(tasks)
        ]

    def undated(tasks: Iterable[Task]) -> list[stored.RequestedTaskIds]:
        return [stored.RequestedTaskIds(*each) for each in by_subtopology(tasks)]

    value = CurrentAssignmentValue(
        progress.epoch,
        progress.previous_epoch,
        progress.phase,
        active_tasks=dated(progress.assigned.active),
        standby_tasks=undated(progress.assigned.standby),
        active_tasks_pending_revocation=dated(progress.revoking.active),
        standby_tasks_pending_revocation=undated(progress.revoking.standby),
    )
    return CoordinatorRecord(CurrentAssignmentKey(group_id, member_id), value)


def read_progress(value: CurrentAssignmentValue) -> CurrentAssignment:
    owned_since = {}
    for each in (*value.active_tasks, *value.active_tasks_pending_revocation):
        epochs = each.assignment_epochs
        if epochs is None or len(epochs) != len(each.partitions):  # Kafka 4.1 stored none.
            epochs = [value.member_epoch] * len(each.partitions)
        for partition, epoch in zip(each.partitions, epochs, strict=True):
            owned_since[Task(each.subtopology_id, partition)] = epoch
    return CurrentAssignment(
        value.member_epoch,
        value.previous_member_epoch,
        # A member that waits is reconciled afresh, which suits a phase that we do not know.
        next((phase for phase in MemberState if phase == value.state), MemberState.WAITING),
        Tasks(read_tasks(value.active_tasks), read_tasks(value.standby_tasks)),
        Tasks(
            read_tasks(value.active_tasks_pending_revocation),
            read_tasks(value.standby_tasks_pending_revocation),
        ),
        owned_since,
    )


def member_tombstones(group_id: str, member_id: str) -> list[CoordinatorRecord]:
    """In the order that Kafka insists on when it loads them, as are a group's."""
    keys = (CurrentAssignmentKey, TargetKey, MemberMetadataKey)
    return [CoordinatorRecord(key(group_id, member_id), None) for key in keys]


def group_tombstones(group_id: str) -> list[CoordinatorRecord]:
    return [
        CoordinatorRecord(key(group_id), None) for key in (TargetEpochKey, EpochKey, TopologyKey)
    ]
